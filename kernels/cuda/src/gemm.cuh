// Convolutions as implicit matrix products: where the operands come from and
// where the results go. simt.cu and mma.cu do the multiplying.
//
//   Conv, ConvTranspose   outputs[position, column] = patches[position, :] · weights[column, :]
//   ConvWeightGrad        dw[output, column]        = dy[:, output] · patches[:, column]
//
// Both sources are matrices whose rows are runs of chunks. In the first product
// the sum runs along those rows (K-major), in the second down the columns.
// Every tile shape adds the terms of a result in the same order.
#pragma once
#include "tensor.cuh"

// A chunk of an operand, of which the first `count` elements are real and the rest zero.
template <class T> struct Source {
  const T *from;
  int count;
};

struct Matrix {
  const void *data;
  int rows, cols, stride;

  template <class T> DEVICE Source<T> at(int row, int chunk) const {
    int count = row < rows ? min(max(cols - chunk * LANES<T>, 0), LANES<T>) : 0;
    return {static_cast<const T *>(data) + (count ? unsigned(row * stride + chunk * LANES<T>) : 0), count};
  }
};

// The windows of x as a matrix: a row for each position, and in it each tap's
// channels, padded to whole chunks. If `ones` is set, that chunk follows the
// last tap, which makes the bias gradient one more column of a weight gradient.
struct Patches {
  View x;
  const void *ones;
  Divisor cols, rows;        // positions
  Divisor chunks, tap_cols;  // in a tap; in a row of taps
  int positions, tap_rows, stride_h, stride_w, pad_h, pad_w;

  template <class T, bool ONES> DEVICE Source<T> at(int position, int chunk) const {
    bool real = position < positions;
    int left = cols.take(position) * stride_w - pad_w, top = rows.take(position) * stride_h - pad_h;
    int channel = chunks.take(chunk) * LANES<T>, s = tap_cols.take(chunk), r = chunk;
    if (ONES && ones && r == tap_rows && s == 0 && channel == 0) return {static_cast<const T *>(ones), real ? LANES<T> : 0};
    real = real && r < tap_rows && x.holds(top + r, left + s);
    // Two sums, so that whichever stays the same in a loop can leave it.
    unsigned offset = unsigned(x.pixel(position, top, left)) * x.stride + (unsigned(r * x.w + s) * x.stride + channel);
    return {static_cast<const T *>(x.data) + (real ? offset : 0), real ? min(x.c - channel, LANES<T>) : 0};
  }
};

// A sum cut into parts, one for each layer of the grid, leaves them here as
// [parts][rows][chunks] of floats.
struct Parts {
  float *data;  // null if the sum is whole
  int count, rows;
  Divisor chunks;
  int terms, terms_each;  // the latter a multiple of every tile's depth
  int lanes_log;          // of the threads that share a chunk when the parts are added

  template <int V> DEVICE float *at(int part, int row, int chunk) const {
    return data + (size_t(part * rows + row) * chunks.value + chunk) * V;
  }
};

// A transposed convolution's position owns phase_rows x phase_cols output
// pixels, and its columns are those pixels' channels. A convolution's owns one.
struct ConvParams {
  Patches patches;
  Matrix weights;
  Parts parts;
  Output out;
  const float *bias;
  Divisor chunks, phase_cols;
  int phase_rows, crop_h, crop_w;

  static constexpr bool K_MAJOR = true;
  template <class T> DEVICE Source<T> a(int row, int chunk) const { return patches.at<T, false>(row, chunk); }
  template <class T> DEVICE Source<T> b(int row, int chunk) const { return weights.at<T>(row, chunk); }

  struct Slot {
    int pixel, channel;  // pixel is negative outside the output
    Output::Operands in;
  };

  template <class T> DEVICE Slot locate(int position, int chunk) const {
    Slot slot = {-1, chunks.take(chunk) * LANES<T>, {}};
    int col = patches.cols.take(position) * phase_cols.value + phase_cols.take(chunk) - crop_w;
    int row = patches.rows.take(position) * phase_rows + chunk - crop_h;
    if (position < out.y.n && chunk < phase_rows && out.y.holds(row, col)) {
      slot.pixel = out.y.pixel(position, row, col);
      slot.in = out.read<T>(slot.pixel, slot.channel);
    }
    return slot;
  }

  template <class T> DEVICE void put(const Slot &slot, float (&v)[LANES<T>]) const {
    if (slot.pixel < 0) return;
    if (bias) {
      float b[LANES<T>];
      load_floats(bias + slot.channel, out.y.c - slot.channel, true, b);
      UNROLL for (int i = 0; i < LANES<T>; i++) v[i] += b[i];
    }
    out.write<T>(slot.pixel, slot.channel, slot.in, v);
  }
};

struct WeightGradParams {
  Patches patches;
  Matrix dy;
  Parts parts;
  float *dw, *dbias;

  static constexpr bool K_MAJOR = false;
  template <class T> DEVICE Source<T> a(int row, int chunk) const { return dy.at<T>(row, chunk); }
  template <class T> DEVICE Source<T> b(int row, int chunk) const { return patches.at<T, true>(row, chunk); }

  struct Slot {
    int output, chunk;
  };

  template <class T> DEVICE Slot locate(int output, int chunk) const { return {output, chunk}; }

  template <class T> DEVICE void put(const Slot &slot, float (&v)[LANES<T>]) const {
    if (slot.output >= dy.cols) return;
    int tap = slot.chunk, channel = patches.chunks.take(tap) * LANES<T>;
    int taps = patches.tap_rows * patches.tap_cols.value, inputs = patches.x.c;
    if (tap < taps)
      store_floats(dw + unsigned((slot.output * taps + tap) * inputs + channel), inputs - channel, inputs % 4 == 0, v);
    else if (tap == taps && channel == 0 && dbias)
      dbias[slot.output] = v[0];
  }
};

// The block's share of a product. Tiles that read the same rows of A are neighbours in the grid.
template <class T, int BM, int BN, int BK> struct Share {
  int row, col, first_term, steps;

  DEVICE explicit Share(const Parts &parts) {
    int across = (parts.chunks.value * LANES<T> + BN - 1) / BN;
    row = blockIdx.x / across * BM, col = blockIdx.x % across * BN;
    first_term = blockIdx.y * parts.terms_each;
    steps = (min(parts.terms_each, parts.terms - first_term) + BK - 1) / BK;
  }
};

// Deals the chunks of a ROWS x CHUNKS tile to a block's threads, each of which keeps one column.
template <int ROWS, int CHUNKS, int THREADS> struct Deal {
  static_assert(THREADS % CHUNKS == 0, "a thread keeps one column");
  static constexpr int PASS = THREADS / CHUNKS, COUNT = (ROWS + PASS - 1) / PASS;
  static DEVICE int chunk() { return threadIdx.x % CHUNKS; }
  static DEVICE int row(int i) { return threadIdx.x / CHUNKS + i * PASS; }
  static DEVICE bool has(int i) { return ROWS % PASS == 0 || row(i) < ROWS; }
};

// Hands on COUNT chunks of results; result(i, v) fills in the one at (row(i), chunk).
template <class T, int COUNT, class Problem, class Row, class Result>
DEVICE void deliver(const Problem &p, int chunk, Row row, Result result) {
  float v[LANES<T>];
  if (p.parts.data) {
    UNROLL for (int i = 0; i < COUNT; i++) {
      if (row(i) >= p.parts.rows || chunk >= int(p.parts.chunks.value)) continue;
      result(i, v);
      store_floats(p.parts.template at<LANES<T>>(blockIdx.y, row(i), chunk), LANES<T>, true, v);
    }
    return;
  }
  typename Problem::Slot slots[COUNT];
  UNROLL for (int i = 0; i < COUNT; i++) slots[i] = p.template locate<T>(row(i), chunk);
  UNROLL for (int i = 0; i < COUNT; i++) {
    result(i, v);
    p.template put<T>(slots[i], v);
  }
}

// Adds up the parts of a sum. The threads that share a chunk are in one warp.
template <class T, class Problem> DEVICE void add_parts(const Problem &p) {
  constexpr int V = LANES<T>, BATCH = 4;
  int lanes = 1 << p.parts.lanes_log, per_warp = 32 >> p.parts.lanes_log, lane = threadIdx.x % 32 / per_warp;
  int row = thread_number() / 32 * per_warp + threadIdx.x % per_warp, chunk = p.parts.chunks.take(row);
  int count = row < p.parts.rows ? p.parts.count : 0;
  float sum[V] = {};
  for (int base = lane; base < count; base += BATCH * lanes) {
    float v[BATCH][V] = {};
    UNROLL for (int b = 0; b < BATCH; b++)
      if (base + b * lanes < count) load_floats(p.parts.template at<V>(base + b * lanes, row, chunk), V, true, v[b]);
    UNROLL for (int i = 0; i < BATCH * V; i++) sum[i % V] += v[i / V][i % V];
  }
  for (int mask = 16; mask >= per_warp; mask /= 2) {
    UNROLL for (int i = 0; i < V; i++) sum[i] += shuffle_xor(sum[i], mask);
  }
  if (lane == 0 && count > 0) p.template put<T>(p.template locate<T>(row, chunk), sum);
}
