// The ops of the kernel methods. Functions of two points come from the matrix
// product of the convolutions, a square tile at a time, in shared memory.
#include "reduce.cuh"
#include "simt.cuh"

constexpr int SIDE = 64, THREADS = 128;

// Picked points with their rows padded to whole chunks, and their squared lengths.
struct Points {
  Matrix rows;
  float *norms;
  const int *picked;  // how many rows are real; null if all are

  DEVICE int count() const { return picked ? *picked : rows.rows; }
  DEVICE const float *row(int i) const { return static_cast<const float *>(rows.data) + unsigned(i * rows.stride); }
};

struct PickParams {
  Points to;
  const float *from;
  const int *rows;
  int width_log;  // of the threads that share a point
};

KERNEL(pick_points, 256, 1, PickParams) {
  const int width = 1 << p.width_log, features = p.to.rows.cols;
  const int i = blockIdx.x * (256 >> p.width_log) + (threadIdx.x >> p.width_log);
  const bool real = i < p.to.count(), has_row = i < p.to.rows.rows;
  const float *from = p.from + (real ? unsigned((p.rows ? p.rows[i] : i) * features) : 0);
  float norm = 0;
  for (int c = threadIdx.x % width; has_row && c < p.to.rows.stride; c += width) {
    float v = real && c < features ? from[c] : 0;
    const_cast<float *>(p.to.row(i))[c] = v;
    norm = fmaf(v, v, norm);
  }
  for (int mask = width / 2; mask > 0; mask /= 2) norm += shuffle_xor(norm, mask);
  if (has_row && threadIdx.x % width == 0) p.to.norms[i] = norm;
}

enum PairKind { SQUARED_DISTANCE, RBF, LINEAR, POLYNOMIAL };

struct PairParams {
  Points x, z;
  const int *slots;
  const double *weights;
  double *products;
  float *values;  // Pairwise's Y, or Nearest's Distance
  int *index;
  int kind, degree, outputs;  // outputs is also Nearest's k
  float gamma, coef0, cancellation;

  DEVICE float of(int i, int j, float dot) const {
    if (kind == LINEAR) return dot;
    if (kind == POLYNOMIAL) {
      float power = 1, base = fmaf(gamma, dot, coef0);
      for (int rest = degree; rest > 0; rest /= 2, base *= base)
        if (rest % 2) power *= base;
      return power;
    }
    float norms = x.norms[i] + z.norms[j], distance = fmaf(-2, dot, norms);
    if (!(distance >= cancellation * norms)) {
      distance = 0;
      for (int c = 0; c < x.rows.stride; c += 4) {
        float a[4], b[4];
        load_floats(x.row(i) + c, 4, true, a);
        load_floats(z.row(j) + c, 4, true, b);
        UNROLL for (int lane = 0; lane < 4; lane++) distance = fmaf(a[lane] - b[lane], a[lane] - b[lane], distance);
      }
    }
    return kind == RBF ? expf(-gamma * distance) : distance;
  }
};

// The values of up to SIDE picks from `row` against up to SIDE points from `col`.
struct Tile {
  float (*values)[SIDE + 1];
  int rows, cols;

  DEVICE Tile(const PairParams &p, int row, int col) : rows(min(p.x.count() - row, SIDE)), cols(min(p.z.rows.rows - col, SIDE)) {
    __shared__ float memory[SIDE][SIDE + 1];
    values = memory;
    RegisterTile<SIDE, SIDE, 8, 4> dots;
    dots.add<true>(p.x.rows, p.z.rows, row, col, 0, (p.x.rows.cols + BK - 1) / BK);  // its barriers end the use of the tile before
    UNROLL for (int i = 0; i < 8 * 4; i++) values[dots.row(i / 4)][dots.col(i % 4)] = dots.sums[i / 4][i % 4];
    __syncthreads();
    each([&](int i, int j) { values[i][j] = p.of(row + i, col + j, values[i][j]); });
    __syncthreads();
  }

  template <class Visit> DEVICE void each(Visit visit) const {
    for (int i = threadIdx.x / SIDE, j = threadIdx.x % SIDE; i < rows && j < cols; i += THREADS / SIDE) visit(i, j);
  }
};

KERNEL(pairwise, THREADS, 4, PairParams) {
  const int n = p.z.rows.rows, across = (n + SIDE - 1) / SIDE, row = blockIdx.x / across * SIDE, col = blockIdx.x % across * SIDE;
  if (row >= p.x.count()) return;
  const Tile tile(p, row, col);
  tile.each([&](int i, int j) { p.values[unsigned((p.slots ? p.slots[row + i] : row + i) * n + col + j)] = tile.values[i][j]; });
}

// A block owns SIDE columns of the result, and a thread always the same ones of those.
KERNEL(kernel_product, THREADS, 4, PairParams) {
  const int n = p.z.rows.rows, col = blockIdx.x * SIDE, j = threadIdx.x % SIDE;
  const int outputs = col + j < n ? p.outputs : 0;
  for (int t = threadIdx.x / SIDE; t < outputs; t += THREADS / SIDE) p.products[unsigned(t * n + col + j)] = 0;
  for (int row = 0; row < p.x.count(); row += SIDE) {
    const Tile tile(p, row, col);
    for (int t = threadIdx.x / SIDE; t < outputs; t += THREADS / SIDE) {
      const double *weights = p.weights + unsigned(t * p.x.rows.rows + row);
      double sum = 0;
      for (int i = 0; i < tile.rows; i++) sum = fma(weights[i], double(tile.values[i][j]), sum);
      p.products[unsigned(t * n + col + j)] += sum;
    }
  }
}

// A block owns SIDE rows of X, and a thread keeps one row's list sorted by insertion.
KERNEL(nearest, THREADS, 4, PairParams) {
  const int row = blockIdx.x * SIDE, i = threadIdx.x, k = p.outputs;
  float farthest = 0;  // of a full list
  for (int col = 0; col < p.z.rows.rows; col += SIDE) {
    const Tile tile(p, row, col);
    for (int j = 0; i < tile.rows && j < tile.cols; j++) {
      const float distance = tile.values[i][j];
      if (col + j >= k && distance >= farthest) continue;
      float *distances = p.values + unsigned((row + i) * k);
      int *index = p.index + unsigned((row + i) * k), at = min(col + j, k - 1);
      for (; at > 0 && distances[at - 1] > distance; at--) distances[at] = distances[at - 1], index[at] = index[at - 1];
      distances[at] = distance, index[at] = col + j;
      if (col + j >= k - 1) farthest = distances[k - 1];
    }
  }
}

struct SparseParams {
  const int *starts, *columns;
  const double *values;
  const void *x;
  double *y;
  Divisor cols;
  int count;
};

template <class T> DEVICE void sparse_product(const SparseParams &p) {
  if (thread_number() >= p.count) return;
  constexpr int BATCH = 8;  // reads in flight
  int i = thread_number(), j = p.cols.take(i);
  double sum = 0;
  for (int base = p.starts[i], end = p.starts[i + 1]; base < end; base += BATCH) {
    T x[BATCH] = {};
    UNROLL for (int b = 0; b < BATCH; b++)
      if (base + b < end) x[b] = static_cast<const T *>(p.x)[p.columns[base + b] * p.cols.value + j];
    UNROLL for (int b = 0; b < BATCH; b++)
      if (base + b < end) sum = fma(p.values[base + b], double(x[b]), sum);
  }
  p.y[thread_number()] = sum;
}
KERNEL(sparse_product_fp32, 256, 1, SparseParams) { sparse_product<float>(p); }
KERNEL(sparse_product_fp64, 256, 1, SparseParams) { sparse_product<double>(p); }

struct GatherParams {
  const float *x;
  const int *rows, *columns;
  float *y;
  Divisor cols;
  int count, stride;
};

KERNEL(gather, 256, 1, GatherParams) {
  if (thread_number() >= p.count) return;
  int i = thread_number(), j = p.cols.take(i);
  p.y[thread_number()] = p.x[unsigned(p.rows[i] * p.stride + p.columns[j])];
}
