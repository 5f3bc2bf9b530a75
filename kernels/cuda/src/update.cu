// The optimizer.
#include "random.cuh"

struct UpdateParams {
  float *params;
  const float *grads;
  float *m, *v;
  const double *squared_norm;
  const Step *step;
  int *halted;
  uint2 *packed;  // if set, receives the new parameters in bf16; count is then a multiple of 4
  int count, decayed, decoupled;
  float beta2, epsilon, max_norm, weight_decay;
};

// A block has 128 KiB of reads in flight, about all that a multiprocessor can pull.
KERNEL(update, 512, 1, UpdateParams) {
  constexpr int BATCH = 4, SPAN = 512 * 4;
  const Step step = *p.step;
  const int halted = *p.halted, now = step.index + 1;
  if (halted != 0 && halted != now) return;
  const float norm = p.squared_norm ? sqrtf(float(*p.squared_norm)) : 0;
  if (!(norm < INFINITY)) {
    if (thread_number() == 0) *p.halted = now;
    return;
  }
  const float scale = p.max_norm > 0 ? fminf(1, p.max_norm / (norm + 1e-6f)) : 1;
  const float rate = step.learning_rate / step.correction1, unbias = 1 / step.correction2;
  const float coupled = p.decoupled ? 0 : p.weight_decay, shrink = p.decoupled ? step.learning_rate * p.weight_decay : 0;
  const float *moments = p.v ? p.v : p.m;
  const float rest1 = p.v ? 1 - step.beta1 : 1;
  bool finite = true;
  for (int base = blockIdx.x * BATCH * SPAN + 4 * threadIdx.x; base < p.count; base += gridDim.x * BATCH * SPAN) {
    float ws[BATCH][4], gs[BATCH][4], ms[BATCH][4], vs[BATCH][4];
    UNROLL for (int b = 0; b < BATCH; b++) {
      int first = base + b * SPAN, count = p.count - first;
      load_floats(p.params + first, count, true, ws[b]);
      load_floats(p.grads + first, count, true, gs[b]);
      load_floats(p.m + first, count, true, ms[b]);
      load_floats(moments + first, count, true, vs[b]);
    }
    UNROLL for (int b = 0; b < BATCH; b++) {
      int first = base + b * SPAN, count = p.count - first;
      float(&w)[4] = ws[b], (&m)[4] = ms[b], (&v)[4] = vs[b];
      if (!(gs[b][0] * gs[b][0] + gs[b][1] * gs[b][1] + gs[b][2] * gs[b][2] + gs[b][3] * gs[b][3] < INFINITY)) {
        finite = false;
        continue;
      }
      UNROLL for (int i = 0; i < 4; i++) {
        float decay = first + i < p.decayed ? w[i] : 0, grad = gs[b][i] * scale + coupled * decay;
        m[i] = step.beta1 * m[i] + rest1 * grad;
        v[i] = p.beta2 * v[i] + (1 - p.beta2) * grad * grad;
        float spread = v[i] * unbias * rsqrtf(fmaxf(v[i] * unbias, 1e-37f));
        w[i] -= shrink * decay + (p.v ? rate * __fdividef(m[i], spread + p.epsilon) : step.learning_rate * m[i]);
      }
      store_floats(p.params + first, count, true, w);
      store_floats(p.m + first, count, true, m);
      store_floats(p.v + first, p.v ? count : 0, true, v);
#if ARCH >= 800
      if (p.packed && count > 0) p.packed[first / 4] = make_uint2(pack_bf16(w[0], w[1]), pack_bf16(w[2], w[3]));
#endif
    }
  }
  if (!finite) *p.halted = now;
}
