// Ops that work channel by channel: batch normalisation and the sums behind it.
#include "columns.cuh"

struct NormParams {
  View x, dy, y;  // dy also stands for the residual that batch_norm adds
  double *sums, *grad_sums;
  const float *gamma, *beta;
  float *mean, *variance;  // the running statistics
  float *dgamma, *dbeta;   // dbeta also takes a plain channel sum
  Partials partials;
  double per_count;  // 1/Count
  float unbias, momentum, epsilon;
  Ceiling ceiling;
  int rectify, width_log;
};

template <class T> struct Column : Walker<T> {
  using Walker<T>::V, Walker<T>::channel, Walker<T>::first, Walker<T>::step;
  static constexpr int BATCH = 4;  // pixels in flight
  const NormParams &p;

  DEVICE explicit Column(const NormParams &p) : Walker<T>(p.width_log), p(p) {}

  // Calls visit(pixel, x, dy) for each of this thread's pixels.
  template <bool WITH_DY, class Visit> DEVICE void walk(Visit visit) const {
    int pixels = channel < p.x.c ? p.x.n * p.x.h * p.x.w : 0;
    for (int base = first; base < pixels; base += BATCH * step) {
      uint4 raw_x[BATCH] = {}, raw_dy[BATCH] = {};
      UNROLL for (int b = 0; b < BATCH; b++) {
        if (base + b * step >= pixels) continue;
        raw_x[b] = load_raw<T>(p.x, base + b * step, channel);
        if (WITH_DY) raw_dy[b] = load_raw<T>(p.dy, base + b * step, channel);
      }
      UNROLL for (int b = 0; b < BATCH; b++) {
        if (base + b * step >= pixels) continue;
        float x[V], dy[V];
        unpack(raw_x[b], x);
        unpack(raw_dy[b], dy);
        visit(base + b * step, x, dy);
      }
    }
  }
};

// What one channel is normalised with.
struct Affine {
  float mean, variance, inverse, gamma, beta;

  static DEVICE Affine of(const NormParams &p, int c) {
    Affine a;
    if (p.sums) {
      double m = p.sums[c] * p.per_count;
      a.mean = float(m);
      a.variance = relu(float(p.sums[p.x.c + c] * p.per_count - m * m));
    } else {
      a.mean = p.mean[c], a.variance = p.variance[c];
    }
    a.inverse = rsqrtf(a.variance + p.epsilon);
    a.gamma = p.gamma[c], a.beta = p.beta[c];
    return a;
  }
  DEVICE float standard(float x) const { return (x - mean) * inverse; }
  DEVICE float output(float standard) const { return fmaf(gamma, standard, beta); }
  DEVICE float passed(const NormParams &p, float standard, float dy) const { return p.rectify && p.ceiling.stops(output(standard)) ? 0 : dy; }
};

// Works out each of the block's channels once, in one thread, and hands every thread its own.
template <class Item, int V, class Make> DEVICE void share(const NormParams &p, Item (&mine)[V], Make make) {
  __shared__ Item items[MAX_WIDTH * V];
  int count = V << p.width_log;
  if (int(threadIdx.x) < count) {
    int c = blockIdx.y * count + threadIdx.x;
    items[threadIdx.x] = c < p.x.c ? make(c) : Item{};
  }
  __syncthreads();
  UNROLL for (int i = 0; i < V; i++) mine[i] = items[(threadIdx.x * V & (count - 1)) + i];
}

// Serves Moments and ChannelSum.
template <class T> DEVICE void moments(const NormParams &p) {
  constexpr int V = LANES<T>;
  Column<T> column(p);
  float sums[2][V] = {};
  column.template walk<false>([&](int, float (&x)[V], float (&)[V]) {
    UNROLL for (int i = 0; i < V; i++) sums[0][i] += x[i], sums[1][i] += x[i] * x[i];
  });
  column.reduce(p.partials, p.x.c, sums, [&](int c, int which, double total) {
    if (p.sums)
      p.sums[which * p.x.c + c] = total;
    else if (which == 0)
      p.dbeta[c] = float(total);
  });
}
TYPED_KERNEL(moments, THREADS, NormParams)

template <class T, bool RESIDUAL = false> DEVICE void batch_norm(const NormParams &p) {
  constexpr int V = LANES<T>;
  Column<T> column(p);
  Affine affine[V];
  share(p, affine, [&](int c) {
    Affine a = Affine::of(p, c);
    if (p.sums && blockIdx.x == 0) {
      p.mean[c] += p.momentum * (a.mean - p.mean[c]);
      p.variance[c] += p.momentum * (a.variance * p.unbias - p.variance[c]);
    }
    return a;
  });
  column.template walk<RESIDUAL>([&](int pixel, float (&x)[V], float (&residual)[V]) {
    UNROLL for (int i = 0; i < V; i++) {
      x[i] = affine[i].output(affine[i].standard(x[i]));
      if (RESIDUAL) x[i] += residual[i];
      if (p.rectify) x[i] = p.ceiling.rectified(x[i]);
    }
    store<T>(p.y, pixel, column.channel, x);
  });
}
TYPED_KERNEL(batch_norm, THREADS, NormParams)

template <class T> DEVICE void batch_norm_add(const NormParams &p) { batch_norm<T, true>(p); }
TYPED_KERNEL(batch_norm_add, THREADS, NormParams)

template <class T> DEVICE void norm_grad_sums(const NormParams &p) {
  constexpr int V = LANES<T>;
  Column<T> column(p);
  Affine affine[V];
  share(p, affine, [&](int c) { return Affine::of(p, c); });
  float sums[2][V] = {};
  column.template walk<true>([&](int, float (&x)[V], float (&dy)[V]) {
    UNROLL for (int i = 0; i < V; i++) {
      float standard = affine[i].standard(x[i]), g = affine[i].passed(p, standard, dy[i]);
      sums[0][i] += g, sums[1][i] += g * standard;
    }
  });
  column.reduce(p.partials, p.x.c, sums, [&](int c, int which, double total) {
    p.grad_sums[which * p.x.c + c] = total;
    (which ? p.dgamma : p.dbeta)[c] = float(total);
  });
}
TYPED_KERNEL(norm_grad_sums, THREADS, NormParams)

struct Slopes {
  Affine affine;
  float mean_g, mean_gx;
};

template <class T> DEVICE void norm_grad(const NormParams &p) {
  constexpr int V = LANES<T>;
  Column<T> column(p);
  Slopes slopes[V];
  share(p, slopes, [&](int c) {
    Slopes s;
    s.mean_g = float(p.grad_sums[c] * p.per_count), s.mean_gx = float(p.grad_sums[p.x.c + c] * p.per_count);
    s.affine = Affine::of(p, c);
    return s;
  });
  column.template walk<true>([&](int pixel, float (&x)[V], float (&dy)[V]) {
    UNROLL for (int i = 0; i < V; i++) {
      const Affine &a = slopes[i].affine;
      float standard = a.standard(x[i]);
      x[i] = a.gamma * a.inverse * (a.passed(p, standard, dy[i]) - slopes[i].mean_g - standard * slopes[i].mean_gx);
    }
    store<T>(p.y, pixel, column.channel, x);
  });
}
TYPED_KERNEL(norm_grad, THREADS, NormParams)

struct FoldParams {
  const float *w, *bias, *gamma, *beta, *mean, *variance;
  float *folded_w, *folded_bias;
  int per_output;
  float epsilon;
};

// A block takes one output channel.
KERNEL(fold_norm, THREADS, 1, FoldParams) {
  int k = blockIdx.x;
  float scale = p.gamma[k] / sqrtf(p.variance[k] + p.epsilon);
  for (int i = threadIdx.x; i < p.per_output; i += THREADS) p.folded_w[k * p.per_output + i] = scale * p.w[k * p.per_output + i];
  if (threadIdx.x == 0) p.folded_bias[k] = scale * ((p.bias ? p.bias[k] : 0) - p.mean[k]) + p.beta[k];
}
