// The bf16 matrix product on tensor cores, for sm_80 and later: a cp.async
// pipeline STAGES deep, ldmatrix, and mma.sync on warp tiles of WM x WN.
#include "gemm.cuh"

// One operand's tile in shared memory: EXTENT results by BK terms.
template <int EXTENT, int BK, int THREADS, bool K_MAJOR> struct Tile {
  static constexpr int ROWS = K_MAJOR ? EXTENT : BK, CHUNKS = (K_MAJOR ? BK : EXTENT) / 8, BYTES = EXTENT * BK * 2;
  using Chunks = Deal<ROWS, CHUNKS, THREADS>;

  // Swizzled, so that one chunk of eight neighbouring rows covers all banks.
  static DEVICE uint32_t offset(int row, int chunk) {
    constexpr int PERIOD = CHUNKS < 8 ? CHUNKS : 8;
    return (row * CHUNKS + (chunk ^ (row / (8 / PERIOD) % PERIOD))) * 16;
  }

  template <bool KEEP, class At> static DEVICE void fetch(uint32_t tile, int origin, int term, At at) {
    UNROLL for (int i = 0; i < Chunks::COUNT; i++) {
      if (!Chunks::has(i)) continue;
      Source<bf16> source = at((K_MAJOR ? origin : term) + Chunks::row(i), (K_MAJOR ? term : origin) / 8 + Chunks::chunk());
      copy_async<KEEP>(tile + offset(Chunks::row(i), Chunks::chunk()), source.from, 2 * source.count);
    }
  }

  // Reads 16 results by 16 terms as four 8x8 matrices: r[1] is 8 results on from r[0], and r[2] 8 terms.
  static DEVICE void read(uint32_t tile, int result, int term, uint32_t (&r)[4]) {
    int lane = threadIdx.x % 32;
    result += lane & 8, term += lane / 16 * 8;
    load_matrices<!K_MAJOR>(r, tile + (K_MAJOR ? offset(result + lane % 8, term / 8) : offset(term + lane % 8, result / 8)));
  }
};

template <int BM, int BN, int BK, int WM, int WN, int STAGES, class Problem> DEVICE void multiply(const Problem &p) {
  constexpr int THREADS = BM / WM * (BN / WN) * 32;
  constexpr bool K_MAJOR = Problem::K_MAJOR;
  using A = Tile<BM, BK, THREADS, K_MAJOR>;
  using B = Tile<BN, BK, THREADS, K_MAJOR>;
  const Share<bf16, BM, BN, BK> share(p.parts);
  const uint32_t memory = shared_address(dynamic_shared());
  int warp = threadIdx.x / 32, lane = threadIdx.x % 32, down = warp / (BN / WN) * WM, across = warp % (BN / WN) * WN;

  auto stage = [&](int step) { return memory + unsigned(step) % STAGES * (A::BYTES + B::BYTES); };
  // Neighbouring taps read the same pixels, so patches stay in L1.
  auto fetch = [&](int step) {
    if (step < share.steps) {
      int term = share.first_term + step * BK;
      A::template fetch<K_MAJOR>(stage(step), share.row, term, [&](int row, int chunk) { return p.template a<bf16>(row, chunk); });
      B::template fetch<!K_MAJOR>(stage(step) + A::BYTES, share.col, term, [&](int row, int chunk) { return p.template b<bf16>(row, chunk); });
    }
    copy_commit();
  };

  float sums[WM / 16][WN / 8][4] = {};
  UNROLL for (int step = 0; step < STAGES - 1; step++) fetch(step);
  for (int step = 0; step < share.steps; step++) {
    copy_wait<STAGES - 2>();
    __syncthreads();
    UNROLL for (int k = 0; k < BK; k += 16) {
      uint32_t a[WM / 16][4], b[WN / 16][4];
      UNROLL for (int i = 0; i < WM / 16; i++) A::read(stage(step), down + 16 * i, k, a[i]);
      UNROLL for (int j = 0; j < WN / 16; j++) B::read(stage(step) + A::BYTES, across + 16 * j, k, b[j]);
      if (k == 0) fetch(step + STAGES - 1);
      UNROLL for (int i = 0; i < WM / 16; i++) {
        UNROLL for (int j = 0; j < WN / 8; j++) mma(sums[i][j], a[i], b[j / 2][j % 2], b[j / 2][j % 2 + 2]);
      }
    }
  }

  // A thread has pairs of results; shared memory regroups them into chunks.
  constexpr int PITCH = BN + 8;
  float *results = reinterpret_cast<float *>(dynamic_shared());
  __syncthreads();
  UNROLL for (int i = 0; i < WM / 8; i++) {
    UNROLL for (int j = 0; j < WN / 8; j++) {
      const float *pair = sums[i / 2][j] + i % 2 * 2;
      *reinterpret_cast<float2 *>(results + (down + 8 * i + lane / 4) * PITCH + across + 8 * j + lane % 4 * 2) = make_float2(pair[0], pair[1]);
    }
  }
  __syncthreads();
  using Chunks = Deal<BM, BN / 8, THREADS>;
  static_assert(BM % Chunks::PASS == 0, "every thread delivers as many chunks");
  constexpr int BATCH = Chunks::COUNT < 4 ? Chunks::COUNT : 4;
  _Pragma("unroll 1") for (int base = 0; base < Chunks::COUNT; base += BATCH)
    deliver<bf16, BATCH>(p, share.col / 8 + Chunks::chunk(), [&](int i) { return share.row + Chunks::row(base + i); },
                         [&](int i, float (&v)[8]) { load_floats(results + Chunks::row(base + i) * PITCH + 8 * Chunks::chunk(), 8, true, v); });
}

#define CONV(BM, BN, BK, WM, WN, STAGES, BLOCKS) \
  KERNEL(conv_bf16_##BM##x##BN, BM / WM * (BN / WN) * 32, BLOCKS, ConvParams) { multiply<BM, BN, BK, WM, WN, STAGES>(p); }
#define WEIGHT_GRAD(BM, BN, BK, WM, WN, STAGES, BLOCKS) \
  KERNEL(weight_grad_bf16_##BM##x##BN, BM / WM * (BN / WN) * 32, BLOCKS, WeightGradParams) { multiply<BM, BN, BK, WM, WN, STAGES>(p); }

// tiles.go lists the same shapes.
CONV(128, 128, 64, 64, 64, 3, 2)
CONV(128, 64, 32, 64, 32, 3, 3)
CONV(64, 64, 32, 32, 32, 4, 4)
CONV(128, 16, 32, 32, 16, 4, 4)
CONV(32, 32, 64, 16, 16, 4, 4)
CONV(16, 128, 64, 16, 32, 3, 4)
WEIGHT_GRAD(128, 128, 64, 64, 64, 3, 2)
WEIGHT_GRAD(64, 128, 32, 32, 64, 4, 3)
WEIGHT_GRAD(64, 64, 32, 32, 32, 4, 4)
WEIGHT_GRAD(32, 32, 64, 16, 16, 4, 4)
WEIGHT_GRAD(16, 128, 32, 16, 32, 4, 4)

KERNEL(conv_bf16_parts, 256, 1, ConvParams) { add_parts<bf16>(p); }
KERNEL(weight_grad_bf16_parts, 256, 1, WeightGradParams) { add_parts<bf16>(p); }
