// Pool and PoolGrad.
#include "tensor.cuh"

// kernels.Pooling.Span along one axis, in a form that serves fixed and adaptive
// windows: output o pools [o·step/scale - pad, (o·step + reach)/scale - pad).
struct Spans {
  Divisor step, scale;
  int reach, pad, inputs, outputs;
  DEVICE int from(int o) const { return max(scale.quotient(o * step.value) - pad, 0); }
  DEVICE int to(int o) const { return min(scale.quotient(o * step.value + reach) - pad, inputs); }
  // The first and the last output that pool input i.
  DEVICE int first(int i) const { return step.quotient(max(int((i + pad + 1) * scale.value) - reach, 0) + step.value - 1); }
  DEVICE int last(int i) const { return min(step.quotient((i + pad + 1) * scale.value - 1), outputs - 1); }
};

struct PoolParams {
  View x;  // DY, for the gradient
  Output out;
  uint16_t *index;
  Spans rows, cols;
  Items items;
  int average;
};

template <int N> struct alignas(2 * N) Positions {
  uint16_t at[N];
};

// A thread pools one chunk or, if WIDE, a warp does, as 4 rows by 8 columns.
template <class T, bool WIDE> DEVICE void pool_window(const PoolParams &p) {
  constexpr int V = LANES<T>;
  int item = WIDE ? thread_number() / 32 : thread_number(), lane = WIDE ? threadIdx.x % 32 : 0;
  if (item >= p.items.count) return;
  Items::Place at = p.items.place(item, V);
  int top = p.rows.from(at.row), height = p.rows.to(at.row) - top;
  int left = p.cols.from(at.col), width = p.cols.to(at.col) - left;
  float result[V];
  int position[V];
  UNROLL for (int i = 0; i < V; i++) result[i] = p.average ? 0 : -INFINITY, position[i] = 0;
  for (int r = lane / 8; r < height; r += WIDE ? 4 : 1)
    for (int s = lane % 8; s < width; s += WIDE ? 8 : 1) {
      float v[V];
      load<T>(p.x, p.x.pixel(at.sample, top + r, left + s), at.channel, v);
      UNROLL for (int i = 0; i < V; i++) {
        if (p.average)
          result[i] += v[i];
        else if (v[i] > result[i] || v[i] != v[i])
          result[i] = v[i], position[i] = r * width + s;
      }
    }
  for (int mask = WIDE ? 16 : 0; mask > 0; mask /= 2) {
    UNROLL for (int i = 0; i < V; i++) {
      float other = shuffle_xor(result[i], mask);
      int where = int(shuffle_xor(float(position[i]), mask));
      if (p.average)
        result[i] += other;
      else if (other > result[i] || other != other || (other == result[i] && where < position[i]))
        result[i] = other, position[i] = where;
    }
  }
  if (lane != 0) return;
  if (p.average) {
    UNROLL for (int i = 0; i < V; i++) result[i] /= height * width;
  }
  store<T>(p.out.y, at.pixel, at.channel, result);
  if (!p.index) return;
  uint16_t *index = p.index + at.pixel * p.x.c + at.channel;
  Positions<V> found;
  UNROLL for (int i = 0; i < V; i++) found.at[i] = uint16_t(position[i]);
  if (p.x.c % V == 0) {
    *reinterpret_cast<Positions<V> *>(index) = found;
    return;
  }
  UNROLL for (int i = 0; i < V; i++)
    if (at.channel + i < p.x.c) index[i] = found.at[i];
}

template <class T> DEVICE void pool(const PoolParams &p) { pool_window<T, false>(p); }
template <class T> DEVICE void pool_wide(const PoolParams &p) { pool_window<T, true>(p); }
TYPED_KERNEL(pool, 256, PoolParams)
TYPED_KERNEL(pool_wide, 256, PoolParams)

// Each input gathers from the windows that hold it, so no two threads add to one place.
template <class T> DEVICE void pool_grad(const PoolParams &p) {
  constexpr int V = LANES<T>;
  if (thread_number() >= p.items.count) return;
  Items::Place at = p.items.place(thread_number(), V);
  Output::Operands in = p.out.read<T>(at.pixel, at.channel);
  float sum[V] = {};
  for (int row = p.rows.first(at.row); row <= p.rows.last(at.row); row++)
    for (int col = p.cols.first(at.col); col <= p.cols.last(at.col); col++) {
      int top = p.rows.from(row), left = p.cols.from(col), width = p.cols.to(col) - left;
      int pixel = p.x.pixel(at.sample, row, col);
      float dy[V];
      load<T>(p.x, pixel, at.channel, dy);
      if (p.average) {
        float share = 1.0f / ((p.rows.to(row) - top) * width);
        UNROLL for (int i = 0; i < V; i++) sum[i] += dy[i] * share;
        continue;
      }
      const uint16_t *index = p.index + pixel * p.x.c + at.channel;
      Positions<V> found;
      if (p.x.c % V == 0) {
        found = *reinterpret_cast<const Positions<V> *>(index);
      } else {
        UNROLL for (int i = 0; i < V; i++) found.at[i] = at.channel + i < p.x.c ? index[i] : 0;
      }
      int here = (at.row - top) * width + at.col - left;
      UNROLL for (int i = 0; i < V; i++)
        if (found.at[i] == here) sum[i] += dy[i];
    }
  p.out.write<T>(at.pixel, at.channel, in, sum);
}
TYPED_KERNEL(pool_grad, 256, PoolParams)
