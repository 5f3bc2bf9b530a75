// Compares the stand-in's layouts with CuTe's, and prints each comparison's
// name, its number of elements and the number that differ.
#include <cstdio>
#include <cute/tensor.hpp>
#include <cute/atom/copy_traits_sm75.hpp>
#include <cute/atom/copy_traits_sm90.hpp>
#include <cute/atom/mma_traits_sm80.hpp>
#include <cute/atom/mma_traits_sm90_gmma.hpp>

#include "../src/runtime/layouts.h"

namespace gmma = cute::SM90::GMMA;
using cute::bfloat16_t;
using cute::Int;

template <class Agrees>
void compare(const char* name, int rows, int cols, Agrees agrees) {
  int different = 0;
  for (int row = 0; row < rows; row++)
    for (int col = 0; col < cols; col++) different += !agrees(row, col);
  printf("\ncompared %s %d %d\n", name, rows * cols, different);
}

// CuTe maps (thread, value) to an index into a column-major matrix.
template <class Theirs>
void fragment(const char* name, Theirs theirs, int rows, layout::Cell (*ours)(int, int)) {
  compare(name, cute::size<0>(theirs), cute::size<1>(theirs), [&](int thread, int i) {
    return theirs(thread, i) == ours(thread, i).row + rows * ours(thread, i).col;
  });
}

// CuTe maps (thread, bit) on each side to the bit's place in the whole copy.
template <class Registers, class Rows>
void matrices(const char* name, Registers registers, Rows rows, bool transpose) {
  compare(name, 32, cute::size<1>(registers) / 16, [&](int lane, int i) {
    auto [row, col] = layout::matrix(lane, i, transpose);
    return registers(lane, 16 * i) == rows(row, 16 * col);
  });
}

template <class Op>
void load(const char* name, bool transpose) {
  matrices(name, typename cute::Copy_Traits<Op>::DstLayout{}, typename cute::Copy_Traits<Op>::SrcLayout{}, transpose);
}

template <class Op>
void store(const char* name, bool transpose) {
  matrices(name, typename cute::Copy_Traits<Op>::SrcLayout{}, typename cute::Copy_Traits<Op>::DstLayout{}, transpose);
}

// CuTe lays out a 256 x 64 operand and describes each 128 x 16 part of it; the
// stand-in must find every element from the descriptor alone.
template <gmma::Major major, class Atom>
void operand(const char* name, Atom atom) {
  alignas(1024) static bfloat16_t shared[256 * 64];
  auto address = [](const bfloat16_t* element) { return uint32_t(element - shared) * 2; };
  auto whole = cute::make_tensor(cute::make_smem_ptr(shared), cute::tile_to_shape(atom, cute::Shape<Int<256>, Int<64>>{}));
  uint64_t descriptors[2][4];
  for (int i = 0; i < 2; i++)
    for (int j = 0; j < 4; j++) {
      auto part = cute::local_tile(whole, cute::Shape<Int<128>, Int<16>>{}, cute::make_coord(i, j));
      auto descriptor = gmma::make_gmma_desc<major>(part);
      // On the host CuTe has no shared addresses; it says so, and leaves this field 0.
      descriptor.bitfield.start_address_ = address(cute::raw_pointer_cast(part.data())) >> 4;
      descriptors[i][j] = descriptor.desc_;
    }
  compare(name, 256, 64, [&](int mn, int k) {
    return address(&whole(mn, k)) == layout::operand(descriptors[mn / 128][k / 16], major == gmma::Major::MN, mn % 128, k % 16);
  });
}

int main() {
  using Mma = cute::MMA_Traits<cute::SM80_16x8x16_F32BF16BF16F32_TN>;
  fragment("mma.A", Mma::ALayout{}, 16, layout::mma_a);
  fragment("mma.B", Mma::BLayout{}, 8, layout::mma_b);
  fragment("mma.C", Mma::CLayout{}, 16, layout::accumulator);
  fragment("wgmma.D.n64", gmma::CLayout_64x64{}, 64, layout::accumulator);
  fragment("wgmma.D.n256", gmma::CLayout_64x256{}, 64, layout::accumulator);

  load<cute::SM75_U32x2_LDSM_N>("ldmatrix.x2", false);
  load<cute::SM75_U32x4_LDSM_N>("ldmatrix.x4", false);
  load<cute::SM75_U16x4_LDSM_T>("ldmatrix.x2.trans", true);
  load<cute::SM75_U16x8_LDSM_T>("ldmatrix.x4.trans", true);
  store<cute::SM90_U32x4_STSM_N>("stmatrix.x4", false);
  store<cute::SM90_U16x8_STSM_T>("stmatrix.x4.trans", true);

  operand<gmma::Major::K>("wgmma.K.plain", gmma::Layout_K_INTER_Atom<bfloat16_t>{});
  operand<gmma::Major::K>("wgmma.K.swizzle32", gmma::Layout_K_SW32_Atom<bfloat16_t>{});
  operand<gmma::Major::K>("wgmma.K.swizzle64", gmma::Layout_K_SW64_Atom<bfloat16_t>{});
  operand<gmma::Major::K>("wgmma.K.swizzle128", gmma::Layout_K_SW128_Atom<bfloat16_t>{});
  operand<gmma::Major::MN>("wgmma.MN.plain", gmma::Layout_MN_INTER_Atom<bfloat16_t>{});
  operand<gmma::Major::MN>("wgmma.MN.swizzle32", gmma::Layout_MN_SW32_Atom<bfloat16_t>{});
  operand<gmma::Major::MN>("wgmma.MN.swizzle64", gmma::Layout_MN_SW64_Atom<bfloat16_t>{});
  operand<gmma::Major::MN>("wgmma.MN.swizzle128", gmma::Layout_MN_SW128_Atom<bfloat16_t>{});
}
