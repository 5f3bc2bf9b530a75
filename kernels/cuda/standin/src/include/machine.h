// What emulated kernels call in the stand-in driver: one function for each kind
// of instruction that involves other threads or asynchronous hardware. Each acts
// for the running thread. A shared address is 32 bits, as in PTX.
#pragma once
#include <stddef.h>
#include <stdint.h>

#pragma GCC visibility push(default)
namespace machine {

struct Kernel {
  const char* name;
  void (*entry)();
  int max_threads;
  size_t params_size;
};
void declare(const Kernel& kernel);
// The running kernel's struct. Its fixed address spares reads of it from being checked.
alignas(64) extern const char params[4096] asm("kernel_params");

// Faults unless the card has the architecture, spelt as __CUDA_ARCH__ is.
void require(int arch, const char* instruction);

unsigned char* dynamic_shared();
uint32_t shared_address(const void* pointer);
// Checks the target of an atomic operation.
void atomic(const void* pointer, size_t size);

// Waits at barrier id for count threads, or for all that have not ended if count is 0.
void barrier_sync(int id, int count);
void sync_warp(uint32_t mask);
// Exchanges values among the lanes in mask; returns that of lane source.
uint64_t shuffle(uint32_t mask, uint64_t value, int source);

// These move four matrices.
void ldmatrix(uint32_t* registers, uint32_t row, bool transpose);
void stmatrix(uint32_t row, const uint32_t* registers, bool transpose);
// d += a·b in bfloat16, for m16n8k16.
void mma(float* d, const uint32_t* a, const uint32_t* b);

// Copies 16 bytes, of which the first valid come from src and the rest are zero.
void cp_async(uint32_t dst, const void* src, int valid);
void cp_async_commit();
void cp_async_wait(int pending);

void mbarrier_init(uint32_t barrier, int count);
void mbarrier_arrive(uint32_t barrier, int expected_bytes);
void mbarrier_wait(uint32_t barrier, int parity);
void tma_load(uint32_t dst, const void* map, uint32_t barrier, int rank, const int* coordinates);
void tma_store(uint32_t src, const void* map, int rank, const int* coordinates);
// Waits until the thread's stores have read their shared memory.
void tma_store_wait();
void fence_proxy_async();

void wgmma_fence();
// d = a·b, plus d if accumulate, in bfloat16, for m64 n k16. A transposed operand is MN-major.
void wgmma(float* d, int n, uint64_t a, uint64_t b, bool accumulate, bool transpose_a, bool transpose_b);
void wgmma_commit();
void wgmma_wait(int pending);

}  // namespace machine
#pragma GCC visibility pop
