// The fp32 matrix product, for every card: register tiles of TM x TN results,
// and two shared-memory buffers, one filled from registers while the other is read.
#include "gemm.cuh"

constexpr int BK = 8;

// One operand's way from global memory to a tile of [BK][EXTENT] floats.
template <class Operand, int EXTENT, int THREADS, bool K_MAJOR> struct Feed {
  static constexpr int PITCH = EXTENT + 4;  // puts a transposing store's two chunks on different banks
  Reader<float, Operand, EXTENT, BK, THREADS, K_MAJOR> reader;
  using Chunks = typename decltype(reader)::Chunks;
  float4 held[Chunks::COUNT];
  int counts[Chunks::COUNT];

  DEVICE Feed(const Operand &operand, int first_result) : reader(operand, first_result) {}

  DEVICE void fetch(int term) {
    reader.read(term, [&](int i, Source<float> source) {
      held[i] = *reinterpret_cast<const float4 *>(source.from);
      counts[i] = source.count;
    });
  }

  DEVICE void land(float (&tile)[BK][PITCH]) const {
    UNROLL for (int i = 0; i < Chunks::COUNT; i++) {
      if (!Chunks::has(i)) continue;
      float v[4] = {held[i].x, held[i].y, held[i].z, held[i].w};
      UNROLL for (int j = 0; j < 4; j++) {
        if (j >= counts[i]) v[j] = 0;
        if (K_MAJOR) tile[4 * Chunks::chunk() + j][Chunks::row(i)] = v[j];
      }
      if (!K_MAJOR) store_floats(&tile[Chunks::row(i)][4 * Chunks::chunk()], 4, true, v);
    }
  }
};

// A thread's COUNT values of a tile's row: groups of four, spread evenly so that a warp's reads do not collide.
template <int EXTENT, int COUNT> DEVICE void read_fragment(const float *row, int thread, float (&v)[COUNT]) {
  UNROLL for (int i = 0; i < COUNT; i += 4) {
    float4 four = *reinterpret_cast<const float4 *>(row + i * (EXTENT / COUNT) + 4 * thread);
    v[i] = four.x, v[i + 1] = four.y, v[i + 2] = four.z, v[i + 3] = four.w;
  }
}

template <int BM, int BN, int TM, int TN, class Problem> DEVICE void multiply(const Problem &p) {
  constexpr int ACROSS = BN / TN, THREADS = BM / TM * ACROSS;
  constexpr int WARP_ACROSS = ACROSS < 8 ? ACROSS : 8, WARPS_ACROSS = ACROSS / WARP_ACROSS;
  using FeedA = Feed<typename Problem::A, BM, THREADS, Problem::K_MAJOR>;
  using FeedB = Feed<typename Problem::B, BN, THREADS, Problem::K_MAJOR>;
  struct alignas(16) Buffer {
    float a[BK][FeedA::PITCH], b[BK][FeedB::PITCH];
  };
  __shared__ Buffer buffers[2];

  const Share<float, BM, BN, BK> share(p.parts);
  int warp = threadIdx.x / 32, lane = threadIdx.x % 32;
  int across = warp % WARPS_ACROSS * WARP_ACROSS + lane % WARP_ACROSS;
  int down = warp / WARPS_ACROSS * (32 / WARP_ACROSS) + lane / WARP_ACROSS;
  FeedA a(p.a(), share.row);
  FeedB b(p.b(), share.col);
  auto fetch = [&](int step) { a.fetch(share.first_term + step * BK), b.fetch(share.first_term + step * BK); };

  float sums[TM][TN] = {};
  fetch(0);
  for (int step = 0; step < share.steps; step++) {
    Buffer &buffer = buffers[step % 2];
    a.land(buffer.a);
    b.land(buffer.b);
    __syncthreads();
    fetch(step + 1);  // past the last step it reads something harmless
    UNROLL for (int k = 0; k < BK; k++) {
      float left[TM], right[TN];
      read_fragment<BM>(buffer.a[k], down, left);
      read_fragment<BN>(buffer.b[k], across, right);
      UNROLL for (int i = 0; i < TM; i++) {
        UNROLL for (int j = 0; j < TN; j++) sums[i][j] = fmaf(left[i], right[j], sums[i][j]);
      }
    }
  }

  UNROLL for (int j = 0; j < TN; j += 4) {
    UNROLL for (int i = 0; i < TM; i += 2) {
      int row = share.row + i / 4 * 4 * (BM / TM) + 4 * down + i % 4;
      deliver<float, 2>(p, (share.col + j * ACROSS) / 4 + across, [&](int r) { return row + r; }, [&](int r, float (&v)[4]) {
        UNROLL for (int c = 0; c < 4; c++) v[c] = sums[i + r][j + c];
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
