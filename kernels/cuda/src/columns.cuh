// The grid of the ops that work channel by channel. A thread keeps one chunk of
// channels and walks down the pixels. A block is 2^width_log chunks wide, and a
// row of the grid shares those channels.
#pragma once
#include "reduce.cuh"

constexpr int THREADS = 256;
constexpr int MAX_WIDTH = 8;  // chunks

template <class T> struct Walker {
  static constexpr int V = LANES<T>;
  int channel, first, step, width_log;

  DEVICE explicit Walker(int width_log) : width_log(width_log) {
    channel = ((blockIdx.y << width_log) + (threadIdx.x & ((1 << width_log) - 1))) * V;
    first = thread_number() >> width_log, step = gridDim.x * THREADS >> width_log;
  }

  // Adds each thread's two sums a channel over the grid's row, and calls
  // finish(channel, which, total) once for each channel below `channels`.
  template <class Finish> DEVICE void reduce(const Partials &partials, int channels, float (&sums)[2][V], Finish finish) const {
    __shared__ float of_warp[THREADS / 32][2 * MAX_WIDTH * V];
    __shared__ double of_thread[THREADS];
    int width = 1 << width_log, count = 2 * width * V, lane = threadIdx.x % 32;
    for (int mask = 16; mask >= width; mask /= 2) {
      UNROLL for (int i = 0; i < 2 * V; i++) sums[i / V][i % V] += shuffle_xor(sums[i / V][i % V], mask);
    }
    if (lane < width) {
      UNROLL for (int i = 0; i < 2 * V; i++) of_warp[threadIdx.x / 32][(lane * V + i % V) * 2 + i / V] = sums[i / V][i % V];
    }
    __syncthreads();
    float *row = partials.values + blockIdx.y * gridDim.x * count;
    if (int(threadIdx.x) < count) {
      float sum = 0;
      UNROLL for (int warp = 0; warp < THREADS / 32; warp++) sum += of_warp[warp][threadIdx.x];
      row[blockIdx.x * count + threadIdx.x] = sum;
    }
    if (!partials.last_block()) return;
    double total = 0;
    for (int base = threadIdx.x, end = gridDim.x * count; base < end; base += 16 * THREADS) {
      float partial[16];
      UNROLL for (int b = 0; b < 16; b++) partial[b] = base + b * THREADS < end ? __ldcg(row + base + b * THREADS) : 0;
      UNROLL for (int b = 0; b < 16; b++) total += partial[b];
    }
    of_thread[threadIdx.x] = total;
    __syncthreads();
    int c = blockIdx.y * width * V + threadIdx.x / 2;
    if (int(threadIdx.x) >= count || c >= channels) return;
    for (int i = threadIdx.x + count; i < THREADS; i += count) total += of_thread[i];
    finish(c, threadIdx.x % 2, total);
  }
};
