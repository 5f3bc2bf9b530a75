// The self-check: test data, the convolutions written as their contracts are,
// and a digest of a result.
#include "random.cuh"
#include "reduce.cuh"

struct FillParams {
  void *data;
  int count;
  uint32_t seed;  // 0 fills with NaN
};

template <class T> DEVICE void fill(const FillParams &p) {
  int first = 4 * thread_number();
  Words r = philox(p.seed, 0, first, 0, 0, 0);
  UNROLL for (int i = 0; i < 4; i++)
    if (first + i < p.count) narrow(static_cast<T *>(p.data)[first + i], p.seed ? 2 * unit(r.word[i]) - 1 : NAN);
}
TYPED_KERNEL(fill, 256, FillParams)

enum Kind { CONV, CONV_TRANSPOSE, WEIGHT_GRAD, BIAS_GRAD };

// Samples of a result: number i is element i·stride modulo the result's length.
struct SampleParams {
  View x, dy, w;
  Output out;
  const float *bias;
  float *values;
  int kind, count, stride;
  int stride_h, stride_w, pad_h, pad_w;

  DEVICE Items::Place place(int sample) const {
    const View &y = out.y;
    int element = int(uint64_t(sample) * stride % (y.n * y.h * y.w * y.c)), pixel = element / y.c;
    return {pixel, pixel / y.w / y.h, pixel / y.w % y.h, pixel % y.w, element % y.c};
  }
};

// A warp works out one sample.
template <class T> DEVICE void simple_conv(const SampleParams &p) {
  int sample = thread_number() / 32, lane = threadIdx.x % 32;
  if (sample >= p.count) return;
  const Items::Place at = p.place(sample);
  auto input = [&](int n, int row, int col, int c) { return p.x.holds(row, col) ? widen(*p.x.at<T>(p.x.pixel(n, row, col), c)) : 0; };
  auto weight = [&](int k, int r, int s, int c) { return *p.w.at<float>(p.w.pixel(k, r, s), c); };
  float sum = 0;
  if (p.kind >= WEIGHT_GRAD) {
    for (int pixel = lane; pixel < p.dy.n * p.dy.h * p.dy.w; pixel += 32) {
      int n = pixel / p.dy.w / p.dy.h, row = pixel / p.dy.w % p.dy.h * p.stride_h - p.pad_h, col = pixel % p.dy.w * p.stride_w - p.pad_w;
      sum += p.kind == BIAS_GRAD ? widen(*p.dy.at<T>(pixel, at.channel))
                                 : widen(*p.dy.at<T>(pixel, at.sample)) * input(n, row + at.row, col + at.col, at.channel);
    }
    sum = warp_sum(sum);
  } else {
    for (int term = lane; term < p.w.h * p.w.w * p.x.c; term += 32) {
      int c = term % p.x.c, s = term / p.x.c % p.w.w, r = term / p.x.c / p.w.w;
      int row = at.row + p.pad_h - r, col = at.col + p.pad_w - s;
      if (p.kind == CONV)
        sum += input(at.sample, at.row * p.stride_h - p.pad_h + r, at.col * p.stride_w - p.pad_w + s, c) * weight(at.channel, r, s, c);
      else if (row % p.stride_h == 0 && col % p.stride_w == 0)
        sum += input(at.sample, row / p.stride_h, col / p.stride_w, c) * weight(c, r, s, at.channel);
    }
    sum = p.out.finish<T>(at.pixel, at.channel, warp_sum(sum) + (p.bias ? p.bias[at.channel] : 0));
  }
  if (lane == 0) p.values[sample] = sum;
}
TYPED_KERNEL(simple_conv, 256, SampleParams)

// Writes the samples of out.y and after them two counters, which start at zero:
// a digest of all of its elements, and how many of them are NaN.
template <class T> DEVICE void inspect(const SampleParams &p) {
  const View &y = p.out.y;
  unsigned digest = 0, nans = 0;
  for (int i = thread_number(); i < y.n * y.h * y.w * y.c; i += gridDim.x * blockDim.x) {
    if (i < p.count) p.values[i] = widen(*y.at<T>(p.place(i).pixel, p.place(i).channel));
    float v = widen(*y.at<T>(i / y.c, i % y.c));
    uint32_t mixed = (__float_as_uint(v) + i) * 0x9E3779B1u;
    digest += (mixed ^ mixed >> 15) * 0x85EBCA6Bu;
    nans += v != v;
  }
  unsigned *counters = reinterpret_cast<unsigned *>(p.values + p.count);
  atomicAdd(counters, digest);
  if (nans) atomicAdd(counters + 1, nans);
}
TYPED_KERNEL(inspect, 256, SampleParams)
