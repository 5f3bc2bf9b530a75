// Everything that only nvcc can compile: inline PTX and the kernel declaration.
// The stand-in driver swaps this one header for an emulated twin.
// Shared memory is addressed by 32-bit offsets, from shared_address.
#pragma once
#include <stdint.h>

#ifdef __CUDA_ARCH__
#define ARCH __CUDA_ARCH__
#else
#define ARCH 0
#endif

#define DEVICE __device__ __forceinline__

#if ARCH >= 700
#define GRID_CONSTANT __grid_constant__
#else
#define GRID_CONSTANT
#endif

// On sm_90 a kernel may start before the one that it depends on has ended.
// This waits for that end, then lets the next kernel start early in its turn.
// Kernels avoid __ldg and __restrict__, whose loads may move above this wait.
DEVICE void await_inputs() {
#if ARCH >= 900
  asm volatile("griddepcontrol.wait;\n\tgriddepcontrol.launch_dependents;" ::: "memory");
#endif
}

// Declares a kernel whose one argument is the struct p. The body follows.
#define KERNEL(name, threads, minBlocks, Params)                                                         \
  static DEVICE void name##_body(const Params &p);                                                       \
  extern "C" __global__ void __launch_bounds__(threads, minBlocks) name(const GRID_CONSTANT Params p) {  \
    await_inputs();                                                                                      \
    name##_body(p);                                                                                      \
  }                                                                                                      \
  static DEVICE void name##_body(const Params &p)

// The launch's dynamic shared memory, 1024-aligned in a kernel that has no static.
DEVICE unsigned char *dynamic_shared() {
  extern __shared__ __align__(1024) unsigned char dynamic_shared_bytes[];
  return dynamic_shared_bytes;
}

DEVICE uint32_t shared_address(const void *p) { return static_cast<uint32_t>(__cvta_generic_to_shared(p)); }

// The value that lane (this lane ^ mask) passes. The whole warp calls it.
DEVICE float shuffle_xor(float v, int mask) { return __shfl_xor_sync(0xffffffffu, v, mask); }

#if ARCH >= 800

// Rounds two floats to bfloat16, ties to even; lo takes the low half.
DEVICE uint32_t pack_bf16(float lo, float hi) {
  uint32_t r;
  asm("cvt.rn.bf16x2.f32 %0, %1, %2;" : "=r"(r) : "f"(hi), "f"(lo));
  return r;
}

// Starts a copy of `bytes` (0 to 16) to a 16-byte slot, and zeroes the rest of
// the slot. Both addresses are 16-aligned. KEEP leaves the source in L1.
template <bool KEEP> DEVICE void copy_async(uint32_t to, const void *from, int bytes) {
  if (KEEP)
    asm volatile("cp.async.ca.shared.global [%0], [%1], 16, %2;" ::"r"(to), "l"(from), "r"(bytes) : "memory");
  else
    asm volatile("cp.async.cg.shared.global [%0], [%1], 16, %2;" ::"r"(to), "l"(from), "r"(bytes) : "memory");
}

DEVICE void copy_commit() { asm volatile("cp.async.commit_group;" ::: "memory"); }

// Waits until at most PENDING of this thread's committed groups are unfinished.
template <int PENDING> DEVICE void copy_wait() { asm volatile("cp.async.wait_group %0;" ::"n"(PENDING) : "memory"); }

// ldmatrix.x4: lanes 8i to 8i+7 name the rows of 8x8 matrix i, which lands in r[i].
template <bool TRANSPOSE> DEVICE void load_matrices(uint32_t (&r)[4], uint32_t row) {
  if (TRANSPOSE)
    asm volatile("ldmatrix.sync.aligned.m8n8.x4.trans.shared.b16 {%0,%1,%2,%3}, [%4];"
                 : "=r"(r[0]), "=r"(r[1]), "=r"(r[2]), "=r"(r[3]) : "r"(row) : "memory");
  else
    asm volatile("ldmatrix.sync.aligned.m8n8.x4.shared.b16 {%0,%1,%2,%3}, [%4];"
                 : "=r"(r[0]), "=r"(r[1]), "=r"(r[2]), "=r"(r[3]) : "r"(row) : "memory");
}

// d (16x8, fp32) += a (16x16, bf16) · b (16x8, bf16), across a warp.
DEVICE void mma(float (&d)[4], const uint32_t (&a)[4], uint32_t b0, uint32_t b1) {
  asm("mma.sync.aligned.m16n8k16.row.col.f32.bf16.bf16.f32 {%0,%1,%2,%3}, {%4,%5,%6,%7}, {%8,%9}, {%0,%1,%2,%3};"
      : "+f"(d[0]), "+f"(d[1]), "+f"(d[2]), "+f"(d[3])
      : "r"(a[0]), "r"(a[1]), "r"(a[2]), "r"(a[3]), "r"(b0), "r"(b1));
}

#endif
#if ARCH >= 900

// pack_bf16 of max(lo, 0) and max(hi, 0), with NaN kept.
DEVICE uint32_t pack_relu_bf16(float lo, float hi) {
  uint32_t r;
  asm("cvt.rn.relu.bf16x2.f32 %0, %1, %2;" : "=r"(r) : "f"(hi), "f"(lo));
  return r;
}

// 0 in each half of a bfloat16 pair that is <= 0, else 0xffff.
DEVICE uint32_t positive_mask_bf16(uint32_t a) {
  asm("set.gtu.u32.bf16x2 %0, %0, %1;" : "+r"(a) : "r"(0u));
  return a;
}

// stmatrix.x4.trans: the inverse of load_matrices<true>.
DEVICE void store_matrices_transposed(uint32_t row, const uint32_t (&r)[4]) {
  asm volatile("stmatrix.sync.aligned.m8n8.x4.trans.shared.b16 [%0], {%1,%2,%3,%4};"
               ::"r"(row), "r"(r[0]), "r"(r[1]), "r"(r[2]), "r"(r[3]) : "memory");
}

// A barrier among `threads` threads. Barrier 0 is __syncthreads.
DEVICE void named_barrier(int id, int threads) { asm volatile("bar.sync %0, %1;" ::"r"(id), "r"(threads) : "memory"); }

// Orders this thread's shared-memory accesses before later ones by the copy engine or wgmma.
DEVICE void fence_async_proxy() { asm volatile("fence.proxy.async.shared::cta;" ::: "memory"); }

DEVICE void mbarrier_init(uint32_t barrier, int arrivals) {
  asm volatile("mbarrier.init.shared::cta.b64 [%0], %1;" ::"r"(barrier), "r"(arrivals) : "memory");
}

DEVICE void mbarrier_arrive(uint32_t barrier) {
  asm volatile("mbarrier.arrive.shared::cta.b64 _, [%0];" ::"r"(barrier) : "memory");
}

// Arrives, and holds the phase open until copies have delivered `bytes`.
DEVICE void mbarrier_expect(uint32_t barrier, int bytes) {
  asm volatile("mbarrier.arrive.expect_tx.shared::cta.b64 _, [%0], %1;" ::"r"(barrier), "r"(bytes) : "memory");
}

// Waits until the barrier's current phase no longer has this parity. A new
// barrier is in phase 0, so a wait on parity 1 returns at once.
DEVICE void mbarrier_wait(uint32_t barrier, int parity) {
  asm volatile("{\n\t.reg .pred done;\nWAIT:\n\t"
               "mbarrier.try_wait.parity.shared::cta.b64 done, [%0], %1;\n\t"
               "@!done bra WAIT;\n}" ::"r"(barrier), "r"(parity) : "memory");
}

// What cuTensorMapEncodeTiled writes.
struct alignas(64) TensorMap {
  unsigned char opaque[128];
};

// Copies the box of a four-dimensional map at (i, j, k, l), innermost first, to
// 1024-aligned shared memory. What lies outside the tensor arrives as zeros.
DEVICE void copy_box(uint32_t to, const TensorMap &map, int i, int j, int k, int l, uint32_t barrier) {
  asm volatile("cp.async.bulk.tensor.4d.shared::cluster.global.tile.mbarrier::complete_tx::bytes"
               " [%0], [%1, {%2,%3,%4,%5}], [%6];"
               ::"r"(to), "l"(&map), "r"(i), "r"(j), "r"(k), "r"(l), "r"(barrier) : "memory");
}

// Starts the opposite copy, which leaves out what lies outside the tensor. No coordinate is negative.
DEVICE void store_box(uint32_t from, const TensorMap &map, int i, int j, int k, int l) {
  asm volatile("cp.async.bulk.tensor.4d.global.shared::cta.tile.bulk_group [%1, {%2,%3,%4,%5}], [%0];\n\tcp.async.bulk.commit_group;"
               ::"r"(from), "l"(&map), "r"(i), "r"(j), "r"(k), "r"(l) : "memory");
}

// Waits until this thread's store_box calls have read their shared memory.
DEVICE void store_wait() { asm volatile("cp.async.bulk.wait_group.read 0;" ::: "memory"); }

DEVICE void wgmma_fence() { asm volatile("wgmma.fence.sync.aligned;" ::: "memory"); }
DEVICE void wgmma_commit() { asm volatile("wgmma.commit_group.sync.aligned;" ::: "memory"); }

template <int PENDING> DEVICE void wgmma_wait() {
  asm volatile("wgmma.wait_group.sync.aligned %0;" ::"n"(PENDING) : "memory");
}

// Makes the compiler forget what it knows of a value.
DEVICE void pin_register(int &value) { asm volatile("" : "+r"(value)); }

// Keeps the compiler from moving uses of an accumulator across a wgmma_wait.
template <int COUNT> DEVICE void pin_registers(float (&d)[COUNT]) {
#pragma unroll
  for (int i = 0; i < COUNT; i++) asm volatile("" : "+f"(d[i])::"memory");
}

// wgmma<TA, TB>(d, a, b, accumulate) starts d (64xN, fp32) = a (64x16) · b (16xN),
// plus d if accumulate, across a warpgroup. N is twice d's length; a and b are
// descriptors of bf16 tiles, K-major unless TA or TB is set. The scalar
// operands come first, so that the accumulator's numbers are the same for every N.
#define REGISTERS_32 "%3,%4,%5,%6,%7,%8,%9,%10,%11,%12,%13,%14,%15,%16,%17,%18,%19,%20,%21,%22,%23,%24,%25,%26,%27,%28,%29,%30,%31,%32,%33,%34"
#define REGISTERS_56 REGISTERS_32 ",%35,%36,%37,%38,%39,%40,%41,%42,%43,%44,%45,%46,%47,%48,%49,%50,%51,%52,%53,%54,%55,%56,%57,%58"
#define REGISTERS_96 REGISTERS_56 ",%59,%60,%61,%62,%63,%64,%65,%66,%67,%68,%69,%70,%71,%72,%73,%74,%75,%76,%77,%78" \
                                  ",%79,%80,%81,%82,%83,%84,%85,%86,%87,%88,%89,%90,%91,%92,%93,%94,%95,%96,%97,%98"
#define REGISTERS_104 REGISTERS_96 ",%99,%100,%101,%102,%103,%104,%105,%106"
#define REGISTERS_112 REGISTERS_104 ",%107,%108,%109,%110,%111,%112,%113,%114"
#define REGISTERS_128 REGISTERS_112 ",%115,%116,%117,%118,%119,%120,%121,%122,%123,%124,%125,%126,%127,%128,%129,%130"
#define EIGHT(i) "+f"(d[i]), "+f"(d[i + 1]), "+f"(d[i + 2]), "+f"(d[i + 3]), "+f"(d[i + 4]), "+f"(d[i + 5]), "+f"(d[i + 6]), "+f"(d[i + 7])
#define OPERANDS_32 EIGHT(0), EIGHT(8), EIGHT(16), EIGHT(24)
#define OPERANDS_56 OPERANDS_32, EIGHT(32), EIGHT(40), EIGHT(48)
#define OPERANDS_96 OPERANDS_56, EIGHT(56), EIGHT(64), EIGHT(72), EIGHT(80), EIGHT(88)
#define OPERANDS_104 OPERANDS_96, EIGHT(96)
#define OPERANDS_112 OPERANDS_104, EIGHT(104)
#define OPERANDS_128 OPERANDS_112, EIGHT(112), EIGHT(120)
#define WGMMA(N, COUNT, TA_AT, TB_AT)                                                                        \
  template <int TA, int TB> DEVICE void wgmma(float (&d)[COUNT], uint64_t a, uint64_t b, int accumulate) {   \
    asm volatile("{\n\t.reg .pred keep;\n\tsetp.ne.b32 keep, %2, 0;\n\t"                                     \
                 "wgmma.mma_async.sync.aligned.m64n" #N "k16.f32.bf16.bf16 {" REGISTERS_##COUNT "},"         \
                 " %0, %1, keep, 1, 1, %" #TA_AT ", %" #TB_AT ";\n}"                                         \
                 : "+l"(a), "+l"(b), "+r"(accumulate), OPERANDS_##COUNT : "n"(TA), "n"(TB));                 \
  }
WGMMA(64, 32, 35, 36)
WGMMA(112, 56, 59, 60)
WGMMA(192, 96, 99, 100)
WGMMA(208, 104, 107, 108)
WGMMA(224, 112, 115, 116)
WGMMA(256, 128, 131, 132)

#endif
