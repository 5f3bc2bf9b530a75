// What the sm_90 kernels share: wgmma descriptors, and rings of tiles that the
// tensor copy engine fills. A tile has one 128-byte row of 64 channels a pixel.
#pragma once
#include "tensor.cuh"

constexpr int ROW = 128;  // bytes: 64 channels
constexpr int MAX_SLOTS = 16;

// A tile with the 128-byte swizzle. Groups of 8 rows lie `group` bytes apart;
// in a transposed operand, runs of 64 results lie `run` bytes apart.
DEVICE uint64_t descriptor(uint32_t address, uint32_t group, uint32_t run = 16) {
  return uint64_t(group >> 4 | 1u << 30) << 32 | (address >> 4 | run >> 4 << 16);
}

// Slots of shared memory that a producer fills and consumers hand back, in a circle.
struct Ring {
  static constexpr int BARRIER_BYTES = 2 * MAX_SLOTS * 8;
  uint32_t memory, barriers;
  int slots, slot_bytes;
  int slot = 0, lap = 0;

  DEVICE void init(int consumers) const {
    for (int i = 0; i < slots; i++) mbarrier_init(barriers + 16 * i, 1), mbarrier_init(barriers + 16 * i + 8, consumers);
  }
  DEVICE uint32_t data() const { return memory + slot * slot_bytes; }
  DEVICE uint32_t full() const { return barriers + 16 * slot; }
  DEVICE uint32_t empty() const { return full() + 8; }
  DEVICE void seek(int count) { slot = count % slots, lap = count / slots & 1; }
  DEVICE void advance(int by = 1) {
    slot += by;
    if (slot >= slots) slot -= slots, lap ^= 1;
  }
  DEVICE void claim(int bytes) const {
    mbarrier_wait(empty(), lap ^ 1);
    mbarrier_expect(full(), bytes);
  }
  DEVICE void await() const { mbarrier_wait(full(), lap); }
};

// One arrival for the warp, if there is a barrier to arrive at.
DEVICE void release(uint32_t barrier) {
  if (barrier && threadIdx.x % 32 == 0) mbarrier_arrive(barrier);
}

// The warp's number, in a form that the compiler knows to be the same in all its lanes.
DEVICE int warp_number() { return __shfl_sync(0xffffffffu, int(threadIdx.x / 32), 0); }

// Cuts a batch of images into tiles.
struct Tiling {
  Divisor across, down;
  int width, height;

  struct Corner {
    int sample, row, col;
  };

  DEVICE Corner corner(int tile) const {
    int col = across.take(tile) * width, row = down.take(tile) * height;
    return {tile, row, col};
  }
};
