// Convolutions in fp32, for every card.
#include "simt.cuh"

template <int BM, int BN, int TM, int TN, class Problem> DEVICE void multiply(const Problem &p) {
  const Share<float, BM, BN, BK> share(p.parts);
  RegisterTile<BM, BN, TM, TN> tile;
  tile.template add<Problem::K_MAJOR>(p.a(), p.b(), share.row, share.col, share.first_term, share.steps);
  UNROLL for (int j = 0; j < TN; j += 4) {
    UNROLL for (int i = 0; i < TM; i += 2) {
      int row = share.row + tile.row(i);
      deliver<float, 2>(p, (share.col + j * tile.ACROSS) / 4 + tile.across, [&](int r) { return row + r; }, [&](int r, float (&v)[4]) {
        UNROLL for (int c = 0; c < 4; c++) v[c] = tile.sums[i + r][j + c];
      });
    }
  }
}

#define CONV(BM, BN, TM, TN, BLOCKS) \
  KERNEL(conv_fp32_##BM##x##BN, BM / TM * (BN / TN), BLOCKS, ConvParams) { multiply<BM, BN, TM, TN>(p); }
#define WEIGHT_GRAD(BM, BN, TM, TN, BLOCKS) \
  KERNEL(weight_grad_fp32_##BM##x##BN, BM / TM * (BN / TN), BLOCKS, WeightGradParams) { multiply<BM, BN, TM, TN>(p); }

// tiles.go lists the same shapes.
CONV(128, 128, 16, 8, 2)
CONV(128, 64, 8, 8, 3)
CONV(64, 64, 8, 4, 4)
CONV(128, 16, 4, 4, 4)
CONV(16, 128, 4, 4, 4)
WEIGHT_GRAD(128, 128, 16, 8, 2)
WEIGHT_GRAD(64, 128, 8, 8, 3)
WEIGHT_GRAD(64, 64, 8, 4, 4)
WEIGHT_GRAD(16, 128, 4, 4, 4)

KERNEL(conv_fp32_parts, 256, 1, ConvParams) { add_parts<float>(p); }
KERNEL(weight_grad_fp32_parts, 256, 1, WeightGradParams) { add_parts<float>(p); }
