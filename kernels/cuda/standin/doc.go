// Package standin is a CUDA driver for tests on machines without a GPU. It is a
// libcuda.so.1 that implements the calls of package driver, and that runs the
// kernels' own .cu sources, compiled by g++, with each thread of a block as a
// fiber. It proves logic and never speed, and says nothing of races between
// blocks, which it runs one at a time.
//
// A test calls [Use] and then uses package driver as it would on a real [Card].
// [Environ] and the command in the folder run do the same for another process.
// Builds are kept, by their contents, in quell-standin under [os.UserCacheDir],
// which is safe to delete.
//
// # Sources
//
// Kernels keep all inline PTX in ptx.cuh, and the build swaps that header for its
// twin, src/include/ptx.cuh: a function added to one is added to the other. CUDA's
// built-ins are in src/include/builtins.h. The twin is always the sm_90 variant;
// an instruction that the posed card lacks faults when it is reached. A fatbin is
// only checked for code that the card could run, and every module has every kernel.
//
// # What it catches
//
// Everything happens as late, and in as awkward an order, as CUDA allows, and
// memory without a value holds NaN. These mistakes therefore give wrong results:
//
//   - A missing barrier. Each warp runs as far ahead as it can, each lane likewise
//     within its warp, and the direction changes between blocks and launches.
//   - Reading shared, device or pinned memory that nothing has written.
//   - A missing wait for cp.async, TMA or wgmma, or handing back a tile that wgmma
//     has yet to read.
//   - A missing wait between streams, or reusing pinned memory too soon. Work is
//     done only when something waits for it.
//   - A missing edge in a graph. Nodes run last first, or shuffled on every second
//     launch, as far as the edges allow.
//
// These end the launch, and every later call in the context, with an error that
// names the kernel, line, block and thread:
//
//   - An access outside an allocation, an array or the block's shared memory; a
//     misaligned one; integer division by zero.
//   - Deadlock, as from a barrier or shuffle that some threads skip.
//   - Misuse of an mbarrier, a tensor map or wgmma, or a missing proxy fence.
//
// A call fails at once for a thread without the context, a stale handle, a copy
// that overruns, or a launch beyond the card's limits or the kernel's bounds. A
// host read of device memory is a segmentation fault.
//
// # NCCL
//
// [NCCL] builds src/nccl, a stand-in for the calls of package nccl. A sum reads its
// values when it is queued, having run only what its stream waits for, and leaves
// NaN in their place until something waits for that stream. So a missing wait on
// either side gives wrong results. It refuses ranks that share a card or that
// disagree on a call.
//
// # Layouts
//
// The layouts of the matrix instructions are in src/runtime/layouts.h. A test
// compares them with CuTe's when QUELL_CUTLASS_INCLUDE and QUELL_CUDA_INCLUDE name
// the include folders of CUTLASS and of the CUDA toolkit.
package standin
