// Kernels that every card can run.
#include "probe.cuh"

// out = a + 1, four elements to a thread.
KERNEL(increment, 64, 1, Probe) {
  int i = 4 * (blockIdx.x * blockDim.x + threadIdx.x);
  if (i >= p.n + (p.fault == READ_PAST_END)) return;
  float4 v = __ldg((const float4 *)((const float *)p.a + i + (p.fault == MISALIGNED)));
  if (p.fault == DIVIDE_BY_ZERO) v.x = p.n / i;
  *(float4 *)(p.out + i - 4 * (p.fault == WRITE_BEFORE_START)) = make_float4(v.x + 1, v.y + 1, v.z + 1, v.w + 1);
}

// Reverses each run of 64 elements, through one buffer of either kind of shared memory.
DEVICE void reverse(const Probe &p, float *buffer) {
  int t = threadIdx.x;
  for (int i = t; i < p.n; i += 64) {
    if (p.fault != UNINITIALISED || t != 5) buffer[t] = ((const float *)p.a)[i];
    if (p.fault == STUCK_BARRIER && t == 0) __syncwarp();
    if (p.fault != NO_BARRIER) __syncthreads();
    p.out[i] = buffer[63 - t + (p.fault == STATIC_OVERRUN || p.fault == DYNAMIC_OVERRUN)];
    if (p.fault != NO_SECOND_BARRIER) __syncthreads();
  }
}

KERNEL(reverse_static, 64, 1, Probe) {
  __shared__ alignas(16) float buffer[64];
  reverse(p, buffer);
}

KERNEL(reverse_dynamic, 64, 1, Probe) { reverse(p, (float *)dynamic_shared()); }

// out[0] = the sum of a, 32 elements to a block; the last block to finish adds
// up the others' sums, which lie in out. b points to a counter that is 0.
KERNEL(sum, 32, 1, Probe) {
  __shared__ bool last;
  unsigned *counter = (unsigned *)p.b;
  float v = ((const float *)p.a)[32 * blockIdx.x + threadIdx.x];
  if (p.fault == STUCK_SHUFFLE && threadIdx.x == 3) __syncthreads();
  for (int mask = 16; mask > 0; mask /= 2) v += shuffle_xor(v, mask);
  if (threadIdx.x == 7) {
    p.out[blockIdx.x] = v;
    __threadfence();
    last = atomicAdd(counter, 1) == gridDim.x - 1;
  }
  if (p.fault != NO_SYNCWARP) __syncwarp();
  if (!last) return;
  v = threadIdx.x < gridDim.x ? __ldcg(p.out + threadIdx.x) : 0;
  for (int mask = 16; mask > 0; mask /= 2) v += shuffle_xor(v, mask);
  if (threadIdx.x == 0) p.out[0] = v, *counter = 0;
}

// out (n x n) = a · bᵀ, in tiles of 64 x 64, with 4 x 4 to a thread.
KERNEL(multiply, 256, 1, Probe) {
  __shared__ float4 a[16][16], b[16][16];
  int x = threadIdx.x % 16, y = threadIdx.x / 16;
  float sums[4][4] = {};
  for (int k0 = 0; k0 < p.n; k0 += 16) {
#pragma unroll
    for (int i = 0; i < 4; i++) {
      (&a[x][y].x)[i] = ((const float *)p.a)[(64 * blockIdx.y + 4 * y + i) * p.n + k0 + x];
      (&b[x][y].x)[i] = ((const float *)p.b)[(64 * blockIdx.x + 4 * y + i) * p.n + k0 + x];
    }
    __syncthreads();
    for (int k = 0; k < 16; k++) {
      float4 u = a[k][y], v = b[k][x];
      const float us[4] = {u.x, u.y, u.z, u.w}, vs[4] = {v.x, v.y, v.z, v.w};
#pragma unroll
      for (int i = 0; i < 4; i++)
#pragma unroll
        for (int j = 0; j < 4; j++) sums[i][j] += us[i] * vs[j];
    }
    __syncthreads();
  }
#pragma unroll
  for (int i = 0; i < 4; i++)
    *(float4 *)(p.out + (64 * blockIdx.y + 4 * y + i) * p.n + 64 * blockIdx.x + 4 * x) =
        make_float4(sums[i][0], sums[i][1], sums[i][2], sums[i][3]);
}
