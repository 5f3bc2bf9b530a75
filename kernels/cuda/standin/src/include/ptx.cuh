// The emulated twin of the kernels' ptx.cuh, which documents each function.
#pragma once
#include "builtins.h"

#define ARCH 900
#define DEVICE __forceinline__

#define KERNEL(name, threads, minBlocks, Params)                                                   \
  static DEVICE void name##_body(const Params &p);                                                 \
  static void name##_entry() { name##_body(*reinterpret_cast<const Params *>(machine::params)); }  \
  __attribute__((constructor)) static void name##_declare() {                                      \
    static_assert(sizeof(Params) <= sizeof machine::params);                                       \
    machine::declare({#name, name##_entry, threads, sizeof(Params)});                              \
  }                                                                                                \
  static DEVICE void name##_body(const Params &p)

DEVICE unsigned char *dynamic_shared() { return machine::dynamic_shared(); }
DEVICE uint32_t shared_address(const void *p) { return machine::shared_address(p); }
DEVICE float shuffle_xor(float v, int mask) { return __shfl_xor_sync(0xffffffffu, v, mask); }

namespace machine {

DEVICE uint32_t to_bf16(float x) {
  uint32_t bits = __float_as_uint(x);
  return x != x ? 0x7fff : (bits + 0x7fff + (bits >> 16 & 1)) >> 16;
}
DEVICE float low(uint32_t pair) { return __uint_as_float(pair << 16); }
DEVICE float high(uint32_t pair) { return __uint_as_float(pair & 0xffff0000u); }

}  // namespace machine

DEVICE uint32_t pack_bf16(float lo, float hi) {
  machine::require(800, "bfloat16");
  return machine::to_bf16(lo) | machine::to_bf16(hi) << 16;
}

template <bool KEEP> DEVICE void copy_async(uint32_t to, const void *from, int bytes) { machine::cp_async(to, from, bytes); }
DEVICE void copy_commit() { machine::cp_async_commit(); }
template <int PENDING> DEVICE void copy_wait() { machine::cp_async_wait(PENDING); }

template <bool TRANSPOSE> DEVICE void load_matrices(uint32_t (&r)[4], uint32_t row) { machine::ldmatrix(r, row, TRANSPOSE); }

DEVICE void mma(float (&d)[4], const uint32_t (&a)[4], uint32_t b0, uint32_t b1) {
  const uint32_t b[2] = {b0, b1};
  machine::mma(d, a, b);
}

DEVICE uint32_t pack_relu_bf16(float lo, float hi) { return pack_bf16(lo <= 0 ? 0 : lo, hi <= 0 ? 0 : hi); }

DEVICE uint32_t positive_mask_bf16(uint32_t a) {
  machine::require(900, "set.bf16x2");
  return (machine::low(a) <= 0 ? 0 : 0xffffu) | (machine::high(a) <= 0 ? 0 : 0xffff0000u);
}

DEVICE void store_matrices_transposed(uint32_t row, const uint32_t (&r)[4]) { machine::stmatrix(row, r, true); }
DEVICE void named_barrier(int id, int threads) { machine::barrier_sync(id, threads); }
DEVICE void fence_async_proxy() { machine::fence_proxy_async(); }

DEVICE void mbarrier_init(uint32_t barrier, int arrivals) { machine::mbarrier_init(barrier, arrivals); }
DEVICE void mbarrier_arrive(uint32_t barrier) { machine::mbarrier_arrive(barrier, 0); }
DEVICE void mbarrier_expect(uint32_t barrier, int bytes) { machine::mbarrier_arrive(barrier, bytes); }
DEVICE void mbarrier_wait(uint32_t barrier, int parity) { machine::mbarrier_wait(barrier, parity); }

struct alignas(64) TensorMap {
  unsigned char opaque[128];
};

DEVICE void copy_box(uint32_t to, const TensorMap &map, int i, int j, int k, int l, uint32_t barrier) {
  const int coordinates[4] = {i, j, k, l};
  machine::tma_load(to, &map, barrier, 4, coordinates);
}

DEVICE void store_box(uint32_t from, const TensorMap &map, int i, int j, int k, int l) {
  const int coordinates[4] = {i, j, k, l};
  machine::tma_store(from, &map, 4, coordinates);
}

DEVICE void store_wait() { machine::tma_store_wait(); }

DEVICE void wgmma_fence() { machine::wgmma_fence(); }
DEVICE void wgmma_commit() { machine::wgmma_commit(); }
template <int PENDING> DEVICE void wgmma_wait() { machine::wgmma_wait(PENDING); }
DEVICE void pin_register(int &) {}
template <int COUNT> DEVICE void pin_registers(float (&)[COUNT]) {}

template <int TA, int TB, int COUNT> DEVICE void wgmma(float (&d)[COUNT], uint64_t a, uint64_t b, int accumulate) {
  static_assert(COUNT % 4 == 0 && COUNT <= 128);
  machine::wgmma(d, 2 * COUNT, a, b, accumulate, TA, TB);
}
