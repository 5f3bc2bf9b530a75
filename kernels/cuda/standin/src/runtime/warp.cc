// Instructions in which the lanes of a warp exchange registers.
#include "layouts.h"
#include "runtime.h"

namespace {

struct Shuffle {
  uint64_t value, result;
  int source;
};

void shuffle_lanes(Warp& warp, uint32_t lanes) {
  for (uint32_t rest = lanes; rest; rest &= rest - 1) {
    auto& mine = warp.operands<Shuffle>(__builtin_ctz(rest));
    mine.result = lanes >> mine.source & 1 ? warp.operands<Shuffle>(mine.source).value : ~uint64_t(0);
  }
}

struct Matrices {
  uint16_t *registers, *row;
};

template <bool store, bool transpose>
void move_matrices(Warp& warp, uint32_t lanes) {
  require_whole(lanes, store ? "stmatrix" : "ldmatrix");
  uint16_t* rows[32];
  for (int lane = 0; lane < 32; lane++) rows[lane] = warp.operands<Matrices>(lane).row;
  for (int lane = 0; lane < 32; lane++) {
    auto& mine = warp.operands<Matrices>(lane);
#pragma GCC unroll 8
    for (int i = 0; i < 8; i++) {
      auto [row, col] = layout::matrix(lane, i, transpose);
      store ? rows[row][col] = mine.registers[i] : mine.registers[i] = rows[row][col];
    }
  }
}

template <bool store>
void move_matrices(const char* name, const uint32_t* registers, uint32_t row, bool transpose) {
  Matrices mine{(uint16_t*)registers, (uint16_t*)shared_pointer(row, 16, 16)};
  if (store) written((char*)mine.row, 16);
  converge(name, ~0u, transpose ? move_matrices<store, true> : move_matrices<store, false>, &mine);
}

struct Fragments {
  float* d;
  const uint16_t *a, *b;
};

void multiply(Warp& warp, uint32_t lanes) {
  require_whole(lanes, "mma");
  typedef float Row __attribute__((vector_size(32)));
  float a[16][16];
  Row b[16], product[16] = {};
  for (int lane = 0; lane < 32; lane++) {
    auto& mine = warp.operands<Fragments>(lane);
#pragma GCC unroll 8
    for (int i = 0; i < 8; i++) a[layout::mma_a(lane, i).row][layout::mma_a(lane, i).col] = widen(mine.a[i]);
#pragma GCC unroll 4
    for (int i = 0; i < 4; i++) b[layout::mma_b(lane, i).col][layout::mma_b(lane, i).row] = widen(mine.b[i]);
  }
  for (int m = 0; m < 16; m++)
#pragma GCC unroll 16
    for (int k = 0; k < 16; k++) product[m] += a[m][k] * b[k];
  for (int lane = 0; lane < 32; lane++)
#pragma GCC unroll 4
    for (int i = 0; i < 4; i++) {
      auto [m, n] = layout::accumulator(lane, i);
      warp.operands<Fragments>(lane).d[i] += product[m][n];
    }
}

}  // namespace

uint64_t machine::shuffle(uint32_t mask, uint64_t value, int source) {
  Shuffle mine{value, 0, source};
  converge("a shuffle", mask, shuffle_lanes, &mine);
  return mine.result;
}

void machine::sync_warp(uint32_t mask) {
  converge("__syncwarp", mask, [](Warp&, uint32_t) {}, nullptr);
}

void machine::ldmatrix(uint32_t* registers, uint32_t row, bool transpose) {
  require(750, "ldmatrix");
  move_matrices<false>("ldmatrix", registers, row, transpose);
}

void machine::stmatrix(uint32_t row, const uint32_t* registers, bool transpose) {
  require(900, "stmatrix");
  move_matrices<true>("stmatrix", registers, row, transpose);
}

void machine::mma(float* d, const uint32_t* a, const uint32_t* b) {
  require(800, "mma");
  Fragments mine{d, (const uint16_t*)a, (const uint16_t*)b};
  converge("mma", ~0u, multiply, &mine);
}
