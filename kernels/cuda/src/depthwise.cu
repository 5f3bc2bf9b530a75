// Convolutions of each channel alone. They are short of bandwidth, and count on
// the cache for the pixels that neighbouring windows share.
#include "columns.cuh"

constexpr int HELD = 9;  // taps whose weights, or sums, a thread holds in registers

struct DepthwiseParams {
  View x, dy;
  Output out;
  const float *w, *bias;  // w is [channels][taps]
  float *dw, *dbias;
  Partials partials;  // see depthwise_grad
  Items pixels;       // of the output, or of dy
  Divisor tap_cols, stride_h, stride_w;
  int taps, pad_h, pad_w, transposed, width_log;

  // Reads the chunk that a tap meets from a place, or zeros.
  template <class T> DEVICE uint4 under(const Items::Place &at, int tap, int channel) const {
    int s = tap_cols.take(tap), r = tap;
    int row = at.row * stride_h.value - pad_h + r, col = at.col * stride_w.value - pad_w + s;
    bool real = true;
    if (transposed) {
      row = at.row + pad_h - r, col = at.col + pad_w - s;
      real = row >= 0 && col >= 0 && stride_h.take(row) == 0 && stride_w.take(col) == 0;
    }
    return real && x.holds(row, col) ? load_raw<T>(x, x.pixel(at.sample, row, col), channel) : make_uint4(0, 0, 0, 0);
  }
};

// Serves Conv and ConvTranspose.
template <class T> DEVICE void depthwise(const DepthwiseParams &p) {
  constexpr int V = LANES<T>;
  const Walker<T> me(p.width_log);
  if (me.channel >= p.x.c) return;
  auto weight = [&](int tap, int i) { return tap < p.taps && me.channel + i < p.x.c ? __ldg(p.w + (me.channel + i) * p.taps + tap) : 0; };
  float held[HELD][V], bias[V] = {};
  UNROLL for (int i = 0; i < HELD * V; i++) held[i / V][i % V] = weight(i / V, i % V);
  if (p.bias) load_floats(p.bias + me.channel, p.x.c - me.channel, true, bias);
  for (int pixel = me.first; pixel < p.pixels.count; pixel += me.step) {
    const Items::Place at = p.pixels.place(pixel, 0);
    const Output::Operands in = p.out.read<T>(pixel, me.channel);
    uint4 raw[HELD] = {};
    UNROLL for (int tap = 0; tap < HELD; tap++)
      if (tap < p.taps) raw[tap] = p.under<T>(at, tap, me.channel);
    float sum[V], x[V];
    UNROLL for (int i = 0; i < V; i++) sum[i] = bias[i];
    UNROLL for (int tap = 0; tap < HELD; tap++) {
      unpack(raw[tap], x);
      UNROLL for (int i = 0; i < V; i++) sum[i] = fmaf(x[i], held[tap][i], sum[i]);
    }
    for (int tap = HELD; tap < p.taps; tap++) {
      unpack(p.under<T>(at, tap, me.channel), x);
      UNROLL for (int i = 0; i < V; i++) sum[i] = fmaf(x[i], weight(tap, i), sum[i]);
    }
    p.out.write<T>(pixel, me.channel, in, sum);
  }
}
TYPED_KERNEL(depthwise, THREADS, DepthwiseParams)

// The bias counts as one more tap, over ones. Each pair of taps has partial
// sums of its own, which follow one another in p.partials.
template <class T> DEVICE void depthwise_grad(const DepthwiseParams &p) {
  constexpr int V = LANES<T>, PAIRS = (HELD + 1) / 2;
  const Walker<T> me(p.width_log);
  for (int first = 0; first <= p.taps; first += 2 * PAIRS) {
    float sums[PAIRS][2][V] = {};
    for (int pixel = me.first; me.channel < p.x.c && pixel < p.pixels.count; pixel += me.step) {
      const Items::Place at = p.pixels.place(pixel, 0);
      uint4 raw[2 * PAIRS] = {};
      UNROLL for (int t = 0; t < 2 * PAIRS; t++)
        if (first + t < p.taps) raw[t] = p.under<T>(at, first + t, me.channel);
      float dy[V], x[V];
      load<T>(p.dy, pixel, me.channel, dy);
      UNROLL for (int t = 0; t < 2 * PAIRS; t++) {
        unpack(raw[t], x);
        UNROLL for (int i = 0; i < V; i++) sums[t / 2][t % 2][i] = fmaf(first + t == p.taps ? 1 : x[i], dy[i], sums[t / 2][t % 2][i]);
      }
    }
    UNROLL for (int pair = 0; pair < PAIRS; pair++) {
      int tap = first + 2 * pair, rows_before = tap / 2 * gridDim.y;
      if (tap > p.taps) continue;
      __syncthreads();  // the pair before has finished with shared memory
      const Partials partials = {p.partials.tickets + rows_before, p.partials.values + rows_before * gridDim.x * (2 * V << p.width_log)};
      me.reduce(partials, p.x.c, sums[pair], [&](int c, int which, double total) {
        if (tap + which < p.taps)
          p.dw[c * p.taps + tap + which] = float(total);
        else if (tap + which == p.taps && p.dbias)
          p.dbias[c] = float(total);
      });
    }
  }
}
TYPED_KERNEL(depthwise_grad, THREADS, DepthwiseParams)
