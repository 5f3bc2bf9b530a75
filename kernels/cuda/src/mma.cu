// The bf16 matrix product on tensor cores, for sm_80 and later: a cp.async
// pipeline STAGES deep, ldmatrix, and mma.sync on warp tiles of WM x WN.
#include "gemm.cuh"

// One operand's tiles in shared memory: EXTENT results by BK terms.
template <class Operand, int EXTENT, int BK, int THREADS, bool K_MAJOR> struct Tile {
  static constexpr int BYTES = EXTENT * BK * 2;
  Reader<bf16, Operand, EXTENT, BK, THREADS, K_MAJOR> reader;
  using Chunks = typename decltype(reader)::Chunks;
  static constexpr int ROW = decltype(reader)::CHUNKS * 16, PERIOD = ROW < 128 ? ROW / 16 : 8;
  static_assert(Chunks::PASS % 8 == 0, "a thread's rows have one swizzle");
  uint32_t to, from;  // the thread's first chunk to fill, and its row of the first matrices to read

  // Swizzled, so that one chunk of eight neighbouring rows covers all banks.
  static DEVICE uint32_t offset(unsigned row, unsigned chunk) { return row * ROW + (chunk ^ (row / (8 / PERIOD) % PERIOD)) * 16; }

  // result and term place, within 16 by 16, the 8x8 matrix that this lane names a row of.
  DEVICE Tile(const Operand &operand, int first_result, unsigned result, unsigned term) : reader(operand, first_result) {
    to = offset(Chunks::row(0), Chunks::chunk());
    from = K_MAJOR ? offset(result + threadIdx.x % 8, term / 8) : offset(term + threadIdx.x % 8, result / 8);
  }

  template <bool KEEP> DEVICE void fetch(uint32_t tile, int term) {
    reader.read(term, [&](int i, Source<bf16> source) { copy_async<KEEP>(tile + to + i * Chunks::PASS * ROW, source.from, 2 * source.count); });
  }

  // Reads the 16 results by 16 terms that lie this far on from the first.
  DEVICE void read(uint32_t tile, int results, int terms, uint32_t (&r)[4]) const {
    load_matrices<!K_MAJOR>(r, tile + (from ^ 2 * (K_MAJOR ? terms : results)) + (K_MAJOR ? results : terms) * ROW);
  }
};

template <int BM, int BN, int BK, int WM, int WN, int STAGES, class Problem> DEVICE void multiply(const Problem &p) {
  constexpr int THREADS = BM / WM * (BN / WN) * 32;
  constexpr bool K_MAJOR = Problem::K_MAJOR;
  using A = Tile<typename Problem::A, BM, BK, THREADS, K_MAJOR>;
  using B = Tile<typename Problem::B, BN, BK, THREADS, K_MAJOR>;
  const Share<bf16, BM, BN, BK> share(p.parts);
  const uint32_t memory = shared_address(dynamic_shared());
  int warp = threadIdx.x / 32, lane = threadIdx.x % 32, down = warp / (BN / WN) * WM, across = warp % (BN / WN) * WN;
  A left(p.a(), share.row, down + (lane & 8), lane / 16 * 8);
  B right(p.b(), share.col, across + lane / 16 * 8, lane & 8);

  constexpr int STAGE = A::BYTES + B::BYTES;
  uint32_t filling = memory, reading = memory;
  auto advance = [&](uint32_t &stage) { stage = stage == memory + (STAGES - 1) * STAGE ? memory : stage + STAGE; };
  // Neighbouring taps read the same pixels, so patches stay in L1.
  auto fetch = [&](int step) {
    if (step < share.steps) {
      left.template fetch<K_MAJOR>(filling, share.first_term + step * BK);
      right.template fetch<!K_MAJOR>(filling + A::BYTES, share.first_term + step * BK);
    }
    copy_commit();
    advance(filling);
  };

  float sums[WM / 16][WN / 8][4] = {};
  _Pragma("unroll 1") for (int step = 0; step < STAGES - 1; step++) fetch(step);
  for (int step = 0; step < share.steps; step++, advance(reading)) {
    copy_wait<STAGES - 2>();
    __syncthreads();
    UNROLL for (int k = 0; k < BK; k += 16) {
      uint32_t a[WM / 16][4], b[WN / 16][4];
      UNROLL for (int i = 0; i < WM / 16; i++) left.read(reading, 16 * i, k, a[i]);
      UNROLL for (int j = 0; j < WN / 16; j++) right.read(reading + A::BYTES, 16 * j, k, b[j]);
      if (k == 0) fetch(step + STAGES - 1);
      UNROLL for (int i = 0; i < WM / 16; i++) {
        UNROLL for (int j = 0; j < WN / 8; j++) mma(sums[i][j], a[i], b[j / 2][j % 2 * 2], b[j / 2][j % 2 * 2 + 1]);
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
CONV(128, 128, 32, 64, 32, 4, 2)
CONV(128, 64, 32, 64, 32, 3, 3)
CONV(64, 64, 32, 32, 32, 4, 4)
CONV(128, 16, 32, 32, 16, 4, 4)
CONV(32, 32, 64, 16, 16, 4, 4)
CONV(16, 128, 64, 16, 32, 3, 4)
WEIGHT_GRAD(128, 128, 32, 64, 32, 4, 2)
WEIGHT_GRAD(64, 128, 32, 32, 64, 4, 3)
WEIGHT_GRAD(64, 64, 32, 32, 32, 4, 4)
WEIGHT_GRAD(32, 32, 64, 16, 16, 4, 4)
WEIGHT_GRAD(16, 128, 32, 16, 32, 4, 4)

KERNEL(conv_bf16_parts, 256, 1, ConvParams) { add_parts<bf16>(p); }
KERNEL(weight_grad_bf16_parts, 256, 1, WeightGradParams) { add_parts<bf16>(p); }
