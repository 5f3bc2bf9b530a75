// The keywords, types and functions that nvcc gives every kernel, for g++. A
// kernel that needs another one adds it here.
#pragma once
#include <math.h>

#include "machine.h"

#define __device__
#define __host__
#define __forceinline__ inline __attribute__((always_inline))
#define __noinline__ __attribute__((noinline))
#define __align__(n) __attribute__((aligned(n)))
// Blocks run one at a time, so a static variable belongs to the running one.
#define __shared__ static __align__(64)
// g++ takes no standard attribute after "static".
#define alignas(n) __align__(n)

#define VECTORS(name, T)                                                                         \
  struct alignas(2 * sizeof(T)) name##2 { T x, y; };                                             \
  struct name##3 { T x, y, z; };                                                                 \
  struct alignas(4 * sizeof(T) < 16 ? 4 * sizeof(T) : 16) name##4 { T x, y, z, w; };             \
  __forceinline__ name##2 make_##name##2(T x, T y) { return {x, y}; }                            \
  __forceinline__ name##3 make_##name##3(T x, T y, T z) { return {x, y, z}; }                    \
  __forceinline__ name##4 make_##name##4(T x, T y, T z, T w) { return {x, y, z, w}; }
VECTORS(float, float) VECTORS(double, double) VECTORS(int, int) VECTORS(uint, unsigned)
VECTORS(ushort, unsigned short) VECTORS(uchar, unsigned char)
#undef VECTORS

// They change whenever another fiber runs, but never as one thread sees them.
extern "C" __attribute__((visibility("default"))) const uint3 threadIdx, blockIdx, blockDim, gridDim;

// ---- Threads working together

__forceinline__ void __syncthreads() { machine::barrier_sync(0, 0); }
__forceinline__ void __syncwarp(unsigned mask = ~0u) { machine::sync_warp(mask); }
__forceinline__ void __threadfence() {}

namespace machine {

__forceinline__ int lane() { return (threadIdx.x + blockDim.x * (threadIdx.y + blockDim.y * threadIdx.z)) % 32; }

template <class T>
__forceinline__ T exchange(unsigned mask, T value, int source) {
  static_assert(sizeof(T) <= 8);
  uint64_t bits = 0;
  __builtin_memcpy(&bits, &value, sizeof value);
  bits = shuffle(mask, bits, source);
  __builtin_memcpy(&value, &bits, sizeof value);
  return value;
}

}  // namespace machine

template <class T>
__forceinline__ T __shfl_sync(unsigned mask, T value, int source, int width = 32) {
  return machine::exchange(mask, value, (machine::lane() & -width) | (source & (width - 1)));
}
template <class T>
__forceinline__ T __shfl_xor_sync(unsigned mask, T value, int bits, int width = 32) {
  int lane = machine::lane(), source = lane ^ (bits & 31);
  return machine::exchange(mask, value, source <= (lane | (width - 1)) ? source : lane);
}

__forceinline__ unsigned atomicAdd(unsigned* counter, unsigned step) {
  machine::atomic(counter, sizeof *counter);
  return (*counter += step) - step;
}

// ---- Loads with a hint for the cache

template <class T> __forceinline__ T __ldg(const T* from) { return *from; }
template <class T> __forceinline__ T __ldcg(const T* from) { return *from; }

// ---- Arithmetic

__forceinline__ float __uint_as_float(unsigned x) { return __builtin_bit_cast(float, x); }
__forceinline__ float __int_as_float(int x) { return __builtin_bit_cast(float, x); }
__forceinline__ unsigned __float_as_uint(float x) { return __builtin_bit_cast(unsigned, x); }
__forceinline__ int __float_as_int(float x) { return __builtin_bit_cast(int, x); }
__forceinline__ unsigned __umulhi(unsigned a, unsigned b) { return uint64_t(a) * b >> 32; }

#define MIN_MAX(T)                                          \
  __forceinline__ T min(T a, T b) { return a < b ? a : b; } \
  __forceinline__ T max(T a, T b) { return a > b ? a : b; }
MIN_MAX(int) MIN_MAX(unsigned) MIN_MAX(long) MIN_MAX(unsigned long) MIN_MAX(long long) MIN_MAX(unsigned long long)
#undef MIN_MAX
__forceinline__ unsigned min(unsigned a, int b) { return min(a, unsigned(b)); }
__forceinline__ unsigned min(int a, unsigned b) { return min(unsigned(a), b); }
__forceinline__ unsigned max(unsigned a, int b) { return max(a, unsigned(b)); }
__forceinline__ unsigned max(int a, unsigned b) { return max(unsigned(a), b); }
__forceinline__ float min(float a, float b) { return fminf(a, b); }
__forceinline__ float max(float a, float b) { return fmaxf(a, b); }
__forceinline__ double min(double a, double b) { return fmin(a, b); }
__forceinline__ double max(double a, double b) { return fmax(a, b); }

// The C library has, or may have, functions with these names.
#define __expf(x) expf(x)
#define __logf(x) logf(x)
#define __sinf(x) sinf(x)
#define __cosf(x) cosf(x)
#define rsqrtf(x) (1 / sqrtf(x))
__forceinline__ float __fdividef(float a, float b) { return a / b; }
