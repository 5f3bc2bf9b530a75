// Ops that work channel by channel: batch normalisation and the sums behind it.
//
// A thread keeps one chunk of channels and walks down the pixels. A block is
// 2^width_log chunks wide, and a row of the grid shares those channels.
#include "reduce.cuh"

constexpr int THREADS = 256;
constexpr int MAX_WIDTH = 8;  // chunks

struct NormParams {
  View x, dy, y;
  double *sums, *grad_sums;
  const float *gamma, *beta;
  float *mean, *variance;  // the running statistics
  float *dgamma, *dbeta;   // dbeta also takes a plain channel sum
  Partials partials;
  double per_count;  // 1/Count
  float unbias, momentum, epsilon;
  int rectify, width_log;
};

template <class T> struct Column {
  static constexpr int V = LANES<T>;
  static constexpr int BATCH = 4;  // pixels in flight
  const NormParams &p;
  int channel, first;

  DEVICE explicit Column(const NormParams &p) : p(p) {
    channel = ((blockIdx.y << p.width_log) + (threadIdx.x & ((1 << p.width_log) - 1))) * V;
    first = thread_number() >> p.width_log;
  }

  // Calls visit(pixel, x, dy) for each of this thread's pixels.
  template <bool GRADIENT, class Visit> DEVICE void walk(Visit visit) const {
    int pixels = channel < p.x.c ? p.x.n * p.x.h * p.x.w : 0, step = gridDim.x * THREADS >> p.width_log;
    for (int base = first; base < pixels; base += BATCH * step) {
      uint4 raw_x[BATCH] = {}, raw_dy[BATCH] = {};
      UNROLL for (int b = 0; b < BATCH; b++) {
        if (base + b * step >= pixels) continue;
        raw_x[b] = load_raw<T>(p.x, base + b * step, channel);
        if (GRADIENT) raw_dy[b] = load_raw<T>(p.dy, base + b * step, channel);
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

  // Adds each thread's two sums a channel over the grid's row, and calls
  // finish(channel, which, total) once for each.
  template <class Finish> DEVICE void reduce(float (&sums)[2][V], Finish finish) const {
    __shared__ float of_warp[THREADS / 32][2 * MAX_WIDTH * V];
    __shared__ double of_thread[THREADS];
    int width = 1 << p.width_log, count = 2 * width * V, lane = threadIdx.x % 32;
    for (int mask = 16; mask >= width; mask /= 2) {
      UNROLL for (int i = 0; i < 2 * V; i++) sums[i / V][i % V] += shuffle_xor(sums[i / V][i % V], mask);
    }
    if (lane < width) {
      UNROLL for (int i = 0; i < 2 * V; i++) of_warp[threadIdx.x / 32][(lane * V + i % V) * 2 + i / V] = sums[i / V][i % V];
    }
    __syncthreads();
    float *row = p.partials.values + blockIdx.y * gridDim.x * count;
    if (int(threadIdx.x) < count) {
      float sum = 0;
      UNROLL for (int warp = 0; warp < THREADS / 32; warp++) sum += of_warp[warp][threadIdx.x];
      row[blockIdx.x * count + threadIdx.x] = sum;
    }
    if (!p.partials.last_block()) return;
    double total = 0;
    for (int base = threadIdx.x, end = gridDim.x * count; base < end; base += 16 * THREADS) {
      float partial[16];
      UNROLL for (int b = 0; b < 16; b++) partial[b] = base + b * THREADS < end ? __ldcg(row + base + b * THREADS) : 0;
      UNROLL for (int b = 0; b < 16; b++) total += partial[b];
    }
    of_thread[threadIdx.x] = total;
    __syncthreads();
    int c = blockIdx.y * width * V + threadIdx.x / 2;
    if (int(threadIdx.x) >= count || c >= p.x.c) return;
    for (int i = threadIdx.x + count; i < THREADS; i += count) total += of_thread[i];
    finish(c, threadIdx.x % 2, total);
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
  DEVICE float passed(const NormParams &p, float standard, float dy) const { return p.rectify && output(standard) <= 0 ? 0 : dy; }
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
  column.reduce(sums, [&](int c, int which, double total) {
    if (p.sums)
      p.sums[which * p.x.c + c] = total;
    else if (which == 0)
      p.dbeta[c] = float(total);
  });
}
TYPED_KERNEL(moments, THREADS, NormParams)

template <class T> DEVICE void batch_norm(const NormParams &p) {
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
  column.template walk<false>([&](int pixel, float (&x)[V], float (&)[V]) {
    UNROLL for (int i = 0; i < V; i++) {
      x[i] = affine[i].output(affine[i].standard(x[i]));
      if (p.rectify) x[i] = relu(x[i]);
    }
    store<T>(p.y, pixel, column.channel, x);
  });
}
TYPED_KERNEL(batch_norm, THREADS, NormParams)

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
  column.reduce(sums, [&](int c, int which, double total) {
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
