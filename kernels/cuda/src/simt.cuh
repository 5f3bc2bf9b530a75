// The fp32 matrix product, for every card: register tiles of TM x TN results,
// and two shared-memory buffers, one filled from registers while the other is read.
#pragma once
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

// A thread's results in a block's tile of BM x BN.
template <int BM, int BN, int TM, int TN> struct RegisterTile {
  static constexpr int ACROSS = BN / TN, THREADS = BM / TM * ACROSS;
  static constexpr int WARP_ACROSS = ACROSS < 8 ? ACROSS : 8, WARPS_ACROSS = ACROSS / WARP_ACROSS;
  float sums[TM][TN] = {};
  int across, down;

  DEVICE RegisterTile() {
    int warp = threadIdx.x / 32, lane = threadIdx.x % 32;
    across = warp % WARPS_ACROSS * WARP_ACROSS + lane % WARP_ACROSS;
    down = warp / WARPS_ACROSS * (32 / WARP_ACROSS) + lane / WARP_ACROSS;
  }

  // Where sums[i][j] lies in the block's tile.
  DEVICE int row(int i) const { return i / 4 * 4 * (BM / TM) + 4 * down + i % 4; }
  DEVICE int col(int j) const { return j / 4 * 4 * ACROSS + 4 * across + j % 4; }

  // Adds steps·BK terms of the block's tile whose corner is (first_row, first_col).
  template <bool K_MAJOR, class A, class B> DEVICE void add(const A &of_rows, const B &of_cols, int first_row, int first_col, int first_term, int steps) {
    using FeedA = Feed<A, BM, THREADS, K_MAJOR>;
    using FeedB = Feed<B, BN, THREADS, K_MAJOR>;
    struct alignas(16) Buffer {
      float a[BK][FeedA::PITCH], b[BK][FeedB::PITCH];
    };
    __shared__ Buffer buffers[2];
    FeedA a(of_rows, first_row);
    FeedB b(of_cols, first_col);
    auto fetch = [&](int step) { a.fetch(first_term + step * BK), b.fetch(first_term + step * BK); };

    fetch(0);
    for (int step = 0; step < steps; step++) {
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
  }
};
