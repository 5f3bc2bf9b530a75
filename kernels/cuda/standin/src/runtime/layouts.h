// Where the matrix instructions keep each element. The tests compare every
// function here with CuTe's description of the same instruction.
#pragma once
#include <stdint.h>

namespace layout {

struct Cell {
  int row, col;
};

// Element i of a lane's operands of mma.m16n8k16. A is (m, k), B is (n, k), and
// a register holds two elements, the lower half first.
constexpr Cell mma_a(int lane, int i) { return {lane / 4 + (i & 2) * 4, lane % 4 * 2 + (i & 1) + (i & 4) * 2}; }
constexpr Cell mma_b(int lane, int i) { return {lane / 4, lane % 4 * 2 + (i & 1) + (i & 2) * 4}; }

// Element i of a thread's accumulator, as (m, n): of mma for the first warp's
// first four elements, and of wgmma for a whole warpgroup.
constexpr Cell accumulator(int thread, int i) {
  return {thread / 32 * 16 + thread % 32 / 4 + (i & 2) * 4, thread % 4 * 2 + (i & 1) + i / 4 * 8};
}

// Element i of a lane's registers for ldmatrix and stmatrix, as (the lane that
// gives the row's address, the element in that row).
constexpr Cell matrix(int lane, int i, bool transpose) {
  int major = lane / 4, minor = lane % 4 * 2 + i % 2;
  return transpose ? Cell{i / 2 * 8 + minor, major} : Cell{i / 2 * 8 + major, minor};
}

// Permutes the 16-byte chunks of a shared address within span bytes; 16 leaves them alone.
constexpr uint32_t swizzle(uint32_t address, uint32_t span) { return address ^ (address >> 3 & (span - 16)); }

// The shared address of 16-bit element (mn, k) of a wgmma operand.
constexpr uint32_t operand(uint64_t descriptor, bool transpose, int mn, int k) {
  auto field = [=](int bit) { return uint32_t(descriptor >> bit & 0x3fff) << 4; };
  uint32_t start = field(0), leading = field(16), stride = field(32);
  uint32_t span = descriptor >> 62 ? 256 >> (descriptor >> 62) : 16;
  if (!transpose) {
    uint32_t half = span == 16 ? leading : 16;
    return swizzle(start + mn / 8 * stride + mn % 8 * span + k / 8 * half + k % 8 * 2, span);
  }
  uint32_t along_mn = span == 16 ? stride : leading, along_k = span == 16 ? leading : stride;
  return swizzle(start + mn * 2 / span * along_mn + mn * 2 % span + k / 8 * along_k + k % 8 * span, span);
}

}  // namespace layout
