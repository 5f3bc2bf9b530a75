// Ops that end in a few numbers: MSE, CrossEntropy, Tally and SquaredNorm.
#include "reduce.cuh"

struct MSEParams {
  View x, target, dx;
  float *loss;
  Partials partials;
  Divisor chunks;  // in a pixel
  float scale;
};

// A row of the grid takes one sample.
template <class T> DEVICE void mse(const MSEParams &p) {
  int area = p.x.h * p.x.w;
  float elements = float(area * p.x.c), slope = 2 * p.scale / elements, squares = 0;
  for (int item = thread_number(); item < area * int(p.chunks.value); item += gridDim.x * blockDim.x) {
    int pixel = item, channel = p.chunks.take(pixel) * LANES<T>;
    pixel += blockIdx.y * area;
    float x[LANES<T>], target[LANES<T>];
    load<T>(p.x, pixel, channel, x);
    load<T>(p.target, pixel, channel, target);
    UNROLL for (int i = 0; i < LANES<T>; i++) {
      float error = channel + i < p.x.c ? x[i] - target[i] : 0;
      squares += error * error;
      x[i] = slope * error;
    }
    if (p.dx.data) store<T>(p.dx, pixel, channel, x);
  }
  double sum;
  if (p.partials.total<256>(squares, sum)) p.loss[blockIdx.y] = float(sum) / elements;
}
TYPED_KERNEL(mse, 256, MSEParams)

struct CrossEntropyParams {
  View x, dx;
  const int *labels;
  const float *weights;
  float *loss;
  float scale;
};

// A warp takes one sample.
template <class T> DEVICE void cross_entropy(const CrossEntropyParams &p) {
  int n = blockIdx.x, label = p.labels[n];
  const T *x = p.x.at<T>(n, 0);
  float weight = p.weights ? p.weights[n] : 1, top = -INFINITY, sum = 0;
  for (int c = threadIdx.x; c < p.x.c; c += 32) top = fmaxf(top, widen(x[c]));
  UNROLL for (int mask = 16; mask > 0; mask /= 2) top = fmaxf(top, shuffle_xor(top, mask));
  for (int c = threadIdx.x; c < p.x.c; c += 32) sum += expf(widen(x[c]) - top);
  sum = warp_sum(sum);
  if (threadIdx.x == 0) p.loss[n] = weight * (logf(sum) + (top - widen(x[label])));
  if (!p.dx.data) return;
  for (int c = threadIdx.x; c < p.x.c; c += 32)
    narrow(*p.dx.at<T>(n, c), p.scale * weight * (expf(widen(x[c]) - top) / sum - (c == label)));
}
TYPED_KERNEL(cross_entropy, 32, CrossEntropyParams)

struct SumParams {
  const float *x;
  double *sum;
  Partials partials;
  int count;
};

KERNEL(tally, 64, 1, SumParams) {
  double sum = 0;
  for (int i = threadIdx.x; i < p.count; i += 64) sum += p.x[i];
  sum = block_sum<64>(sum);
  if (threadIdx.x == 0) *p.sum += sum;
}

KERNEL(squared_norm, 256, 1, SumParams) {
  constexpr int BATCH = 4;  // loads in flight
  float squares = 0;
  for (int base = blockIdx.x * BATCH * 1024; base < p.count; base += gridDim.x * BATCH * 1024) {
    float v[BATCH][4];
    UNROLL for (int b = 0; b < BATCH; b++) {
      int first = base + b * 1024 + threadIdx.x * 4;
      load_floats(p.x + first, p.count - first, true, v[b]);
    }
    UNROLL for (int b = 0; b < BATCH; b++) squares += v[b][0] * v[b][0] + v[b][1] * v[b][1] + v[b][2] * v[b][2] + v[b][3] * v[b][3];
  }
  double sum;
  if (p.partials.total<256>(squares, sum)) *p.sum = sum;
}
