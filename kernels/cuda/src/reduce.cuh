// Sums across threads and blocks, always in the same order.
#pragma once
#include "tensor.cuh"

DEVICE float warp_sum(float v) {
  UNROLL for (int mask = 16; mask > 0; mask /= 2) v += shuffle_xor(v, mask);
  return v;
}

// Combines one value from each of a block's THREADS threads; all get the result.
template <int THREADS, class V, class Combine> DEVICE V block_reduce(V v, Combine combine) {
  __shared__ V values[THREADS];
  __syncthreads();
  values[threadIdx.x] = v;
  __syncthreads();
  UNROLL for (int half = THREADS / 2; half > 0; half /= 2) {
    if (int(threadIdx.x) < half) values[threadIdx.x] = combine(values[threadIdx.x], values[threadIdx.x + half]);
    __syncthreads();
  }
  return values[0];
}

template <int THREADS, class V> DEVICE V block_sum(V v) {
  return block_reduce<THREADS>(v, [](V a, V b) { return a + b; });
}

// Where the blocks of each row of a grid leave partial sums for the last of
// them to add up. Tickets start at zero and are left so.
struct Partials {
  unsigned *tickets;
  float *values;

  // True in the block of this row that gets here last, which may then read what the others wrote.
  DEVICE bool last_block() const {
    __shared__ bool last;
    __threadfence();
    __syncthreads();
    if (threadIdx.x == 0) {
      last = atomicAdd(tickets + blockIdx.y, 1u) == gridDim.x - 1;
      if (last) tickets[blockIdx.y] = 0;
      __threadfence();
    }
    __syncthreads();
    return last;
  }

  // Adds v over all threads of this row of the grid. True in the one thread that has the total.
  template <int THREADS> DEVICE bool total(float v, double &sum) const {
    float *row = values + blockIdx.y * gridDim.x;
    v = block_sum<THREADS>(v);
    if (threadIdx.x == 0) row[blockIdx.x] = v;
    if (!last_block()) return false;
    sum = 0;
    for (unsigned i = threadIdx.x; i < gridDim.x; i += THREADS) sum += __ldcg(row + i);
    sum = block_sum<THREADS>(sum);
    return threadIdx.x == 0;
  }
};
