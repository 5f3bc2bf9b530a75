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

// An operand is addressed in two halves, a Row and a Col, because one of them
// stays the same through a block's whole sum and is worked out once.
struct Matrix {
  const void *data;
  int rows, cols, stride;

  struct Row {
    unsigned offset;
    bool real;
  };
  struct Col {
    int offset, count;
  };

  DEVICE Row row(int i) const { return {unsigned(i) * stride, i < rows}; }
  template <class T> DEVICE Col col(int chunk) const { return {chunk * LANES<T>, min(cols - chunk * LANES<T>, LANES<T>)}; }

  template <class T> DEVICE Source<T> at(Row row, Col col) const {
    bool real = row.real && col.count > 0;
    return {static_cast<const T *>(data) + (real ? row.offset + col.offset : 0), real ? col.count : 0};
  }
};

// The windows of x as a matrix: a row for each position, and in it each tap's
// channels, padded to whole chunks. With ONES, the chunk `ones`, if set, follows
// the last tap, which makes the bias gradient one more column of a weight gradient.
template <bool ONES> struct Patches {
  View x;
  const void *ones;
  Divisor cols, rows;        // positions
  Divisor chunks, tap_cols;  // in a tap; in a row of taps
  int positions, tap_rows, stride_h, stride_w, pad_h, pad_w;

  static constexpr int OUTSIDE = -(1 << 29);  // a row that no image has
  struct Row {
    unsigned offset;
    int top, left;
  };
  struct Col {
    unsigned offset;
    int r, s, count;
    bool is_ones;
  };

  DEVICE Row row(int position) const {
    bool real = position < positions;
    int left = cols.take(position) * stride_w - pad_w, top = rows.take(position) * stride_h - pad_h;
    return {unsigned(x.pixel(position, top, left)) * x.stride, real ? top : OUTSIDE, left};
  }

  template <class T> DEVICE Col col(int chunk) const {
    int channel = chunks.take(chunk) * LANES<T>, s = tap_cols.take(chunk), r = chunk;
    return {unsigned(r * x.w + s) * x.stride + channel, r < tap_rows ? r : OUTSIDE, s, min(x.c - channel, LANES<T>),
            ONES && ones && r == tap_rows};
  }

  // The ones need no zeros past the last position: there the other operand has them.
  template <class T> DEVICE Source<T> at(Row row, Col col) const {
    bool real = x.holds(row.top + col.r, row.left + col.s);
    return {static_cast<const T *>(col.is_ones ? ones : x.data) + (real ? row.offset + col.offset : 0), real || col.is_ones ? col.count : 0};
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
  Patches<false> patches;
  Matrix weights;
  Parts parts;
  Output out;
  const float *bias;
  Divisor chunks, phase_cols;
  int phase_rows, crop_h, crop_w;

  using A = Patches<false>;
  using B = Matrix;
  static constexpr bool K_MAJOR = true;
  DEVICE const A &a() const { return patches; }
  DEVICE const B &b() const { return weights; }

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
  Patches<true> patches;
  Matrix dy;
  Parts parts;
  float *dw, *dbias;

  using A = Matrix;
  using B = Patches<true>;
  static constexpr bool K_MAJOR = false;
  DEVICE const A &a() const { return dy; }
  DEVICE const B &b() const { return patches; }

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

// A thread's chunks of one operand's tiles, which span EXTENT results and BK terms.
template <class T, class Operand, int EXTENT, int BK, int THREADS, bool K_MAJOR> struct Reader {
  static constexpr int ROWS = K_MAJOR ? EXTENT : BK, CHUNKS = (K_MAJOR ? BK : EXTENT) / LANES<T>;
  using Chunks = Deal<ROWS, CHUNKS, THREADS>;
  const Operand &operand;
  typename Operand::Row rows[Chunks::COUNT];
  typename Operand::Col col;

  DEVICE Reader(const Operand &operand, int first_result) : operand(operand) { K_MAJOR ? move_rows(first_result) : move_col(first_result); }

  DEVICE void move_rows(int first) {
    UNROLL for (int i = 0; i < Chunks::COUNT; i++) rows[i] = operand.row(first + Chunks::row(i));
  }
  DEVICE void move_col(int first) { col = operand.template col<T>(unsigned(first) / LANES<T> + Chunks::chunk()); }

  // Calls visit(i, source) for each of the thread's chunks in the tile that starts at this term.
  template <class Visit> DEVICE void read(int term, Visit visit) {
    K_MAJOR ? move_col(term) : move_rows(term);
    UNROLL for (int i = 0; i < Chunks::COUNT; i++)
      if (Chunks::has(i)) visit(i, operand.template at<T>(rows[i], col));
  }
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
