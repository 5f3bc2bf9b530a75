#include "ptx.cuh"

struct Scale {
  float *x;
  float factor, shift;
};

// Each thread of a grid in three dimensions takes one element, through shared memory.
KERNEL(scale, 256, 1, Scale) {
  int thread = (threadIdx.z * blockDim.y + threadIdx.y) * blockDim.x + threadIdx.x;
  int block = (blockIdx.z * gridDim.y + blockIdx.y) * gridDim.x + blockIdx.x;
  float *x = p.x + block * blockDim.x * blockDim.y * blockDim.z + thread, *shared = (float *)dynamic_shared() + thread;
  *shared = *x * p.factor;
  *x = *shared + p.shift;
}
