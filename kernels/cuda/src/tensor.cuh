// Tensors, and the chunk: the 16 bytes of neighbouring channels that one thread
// moves at a time. Argument structs here and in the kernels have twins in the Go package.
#pragma once
#include "ptx.cuh"

#define UNROLL _Pragma("unroll")

struct bf16 {
  uint16_t bits;
};

// Elements in a chunk.
template <class T> constexpr int LANES = 16 / sizeof(T);

// Division of a number below 2^31 by a constant, as a multiplication.
struct Divisor {
  uint32_t value, magic, shift;
  DEVICE int quotient(int n) const { return (__umulhi(n, magic) + n) >> shift; }
  // Returns n's remainder and leaves the quotient in n.
  DEVICE int take(int &n) const {
    int q = quotient(n), r = n - q * value;
    n = q;
    return r;
  }
};

// A channels-last tensor of fewer than 2^31 elements; data is null where it is left out.
struct View {
  void *data;
  int n, h, w, c, stride;
  DEVICE int pixel(int sample, int row, int col) const { return (sample * h + row) * w + col; }
  DEVICE bool holds(int row, int col) const { return unsigned(row) < unsigned(h) && unsigned(col) < unsigned(w); }
  template <class T> DEVICE T *at(int pixel, int channel) const {
    return static_cast<T *>(data) + unsigned(pixel * stride + channel);
  }
};

DEVICE float widen(float x) { return x; }
DEVICE float widen(bf16 x) { return __uint_as_float(uint32_t(x.bits) << 16); }
DEVICE void narrow(float &to, float x) { to = x; }

// Unlike fmaxf, this keeps NaN.
DEVICE float relu(float x) { return x < 0 ? 0 : x; }

// ReLU's upper bound. It is NaN where there is none, so that no comparison holds.
struct Ceiling {
  float value;
  DEVICE float rectified(float x) const { return x > value ? value : relu(x); }
  // Whether no gradient passes where the output was y.
  DEVICE bool stops(float y) const { return y <= 0 || y >= value; }
};

DEVICE void unpack(uint4 raw, float (&v)[4]) {
  v[0] = __uint_as_float(raw.x), v[1] = __uint_as_float(raw.y), v[2] = __uint_as_float(raw.z), v[3] = __uint_as_float(raw.w);
}

DEVICE uint4 pack(const float (&v)[4]) {
  return make_uint4(__float_as_uint(v[0]), __float_as_uint(v[1]), __float_as_uint(v[2]), __float_as_uint(v[3]));
}

#if ARCH >= 800
DEVICE void narrow(bf16 &to, float x) { to.bits = uint16_t(pack_bf16(x, 0)); }

DEVICE void unpack(uint4 raw, float (&v)[8]) {
  const uint32_t pairs[4] = {raw.x, raw.y, raw.z, raw.w};
  UNROLL for (int i = 0; i < 4; i++) {
    v[2 * i] = __uint_as_float(pairs[i] << 16);
    v[2 * i + 1] = __uint_as_float(pairs[i] & 0xffff0000u);
  }
}

DEVICE uint4 pack(const float (&v)[8]) {
  return make_uint4(pack_bf16(v[0], v[1]), pack_bf16(v[2], v[3]), pack_bf16(v[4], v[5]), pack_bf16(v[6], v[7]));
}

// Declares name_fp32 and, where the card has it, name_bf16, from the function template name<T>.
#define TYPED_KERNEL(name, threads, Params)                      \
  KERNEL(name##_fp32, threads, 1, Params) { name<float>(p); }    \
  KERNEL(name##_bf16, threads, 1, Params) { name<bf16>(p); }
#else
#define TYPED_KERNEL(name, threads, Params) KERNEL(name##_fp32, threads, 1, Params) { name<float>(p); }
#endif

// Reads a whole chunk. Lanes past the tensor's last channel hold anything.
template <class T> DEVICE uint4 load_raw(const View &x, int pixel, int channel) {
  return *reinterpret_cast<const uint4 *>(x.at<T>(pixel, channel));
}

template <class T> DEVICE void load(const View &x, int pixel, int channel, float (&v)[LANES<T>]) {
  unpack(load_raw<T>(x, pixel, channel), v);
}

// Writes the lanes of a chunk that lie inside the tensor.
template <class T> DEVICE void store(const View &y, int pixel, int channel, const float (&v)[LANES<T>]) {
  T *to = y.at<T>(pixel, channel);
  if (channel + LANES<T> <= y.c) {
    *reinterpret_cast<uint4 *>(to) = pack(v);
    return;
  }
  UNROLL for (int i = 0; i < LANES<T>; i++)
    if (channel + i < y.c) narrow(to[i], v[i]);
}

// Reads the first count of N floats, and zeroes the rest. aligned says that from is 16-aligned.
template <int N> DEVICE void load_floats(const float *from, int count, bool aligned, float (&v)[N]) {
  if (aligned && count >= N) {
    UNROLL for (int i = 0; i < N; i += 4) {
      float4 four = *reinterpret_cast<const float4 *>(from + i);
      v[i] = four.x, v[i + 1] = four.y, v[i + 2] = four.z, v[i + 3] = four.w;
    }
    return;
  }
  UNROLL for (int i = 0; i < N; i++) v[i] = i < count ? from[i] : 0;
}

template <int N> DEVICE void store_floats(float *to, int count, bool aligned, const float (&v)[N]) {
  if (aligned && count >= N) {
    UNROLL for (int i = 0; i < N; i += 4) *reinterpret_cast<float4 *>(to + i) = make_float4(v[i], v[i + 1], v[i + 2], v[i + 3]);
    return;
  }
  UNROLL for (int i = 0; i < N; i++)
    if (i < count) to[i] = v[i];
}

// An output with its kernels.Epilogue. Reading and writing are separate steps,
// so that a thread can have several reads in flight.
struct Output {
  View y, add, gate;
  int rectify;
  Ceiling ceiling;

  struct Operands {
    uint4 add, gate;
  };

  template <class T> DEVICE Operands read(int pixel, int channel) const {
    Operands in = {};
    if (add.data) in.add = load_raw<T>(add, pixel, channel);
    if (gate.data) in.gate = load_raw<T>(gate, pixel, channel);
    return in;
  }

  template <class T> DEVICE void write(int pixel, int channel, const Operands &in, float (&v)[LANES<T>]) const {
    float other[LANES<T>];
    if (add.data) {
      unpack(in.add, other);
      UNROLL for (int i = 0; i < LANES<T>; i++) v[i] += other[i];
    }
    if (rectify) {
      UNROLL for (int i = 0; i < LANES<T>; i++) v[i] = ceiling.rectified(v[i]);
    }
    if (gate.data) {
      unpack(in.gate, other);
      UNROLL for (int i = 0; i < LANES<T>; i++) v[i] = ceiling.stops(other[i]) ? 0 : v[i];
    }
    store<T>(y, pixel, channel, v);
  }

  // The epilogue for one element, whatever its alignment.
  template <class T> DEVICE float finish(int pixel, int channel, float v) const {
    if (add.data) v += widen(*add.at<T>(pixel, channel));
    if (rectify) v = ceiling.rectified(v);
    return gate.data && ceiling.stops(widen(*gate.at<T>(pixel, channel))) ? 0 : v;
  }
};

// Numbers the items of a tensor, chunks or elements, in memory order.
struct Items {
  Divisor channels, cols, rows;
  int count;

  struct Place {
    int pixel, sample, row, col, channel;
  };

  DEVICE Place place(int item, int lanes) const {
    Place at;
    at.channel = channels.take(item) * lanes;
    at.pixel = item;
    at.col = cols.take(item);
    at.row = rows.take(item);
    at.sample = item;
    return at;
  }
};

DEVICE int thread_number() { return blockIdx.x * blockDim.x + threadIdx.x; }
