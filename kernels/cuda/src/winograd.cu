// The transforms of Winograd's F(4x4, 3x3) (Lavin and Gray, 2016), which turn a
// 3x3 convolution into 36 matrix products with a quarter of the multiplications:
//
//   y  = Aᵀ [(G w Gᵀ) ⊙ (Bᵀ x B)] A
//   dw = Gᵀ [Σ (A dy Aᵀ) ⊙ (Bᵀ x B)] G
//
// A thread transforms one tile of one channel. simt.cu does the products.
#include "tensor.cuh"

struct Bt {
  static DEVICE float at(int i, int j) {
    constexpr float m[6][6] = {{4, 0, -5, 0, 1, 0},  {0, -4, -4, 1, 1, 0}, {0, 4, -4, -1, 1, 0},
                               {0, -2, -1, 2, 1, 0}, {0, 2, -1, -2, 1, 0}, {0, 4, 0, -5, 0, 1}};
    return m[i][j];
  }
};

struct G {
  static DEVICE float at(int i, int j) {
    constexpr float m[6][3] = {{6, 0, 0}, {-4, -4, -4}, {-4, 4, -4}, {1, 2, 4}, {1, -2, 4}, {0, 0, 24}};
    return m[i][j] / 24;
  }
};

struct At {
  static DEVICE float at(int i, int j) {
    constexpr float m[4][6] = {{1, 1, 1, 1, 1, 0}, {0, 1, -1, 2, -2, 0}, {0, 1, 1, 4, 4, 0}, {0, 1, -1, 8, -8, 1}};
    return m[i][j];
  }
};

template <class M> struct Transposed {
  static DEVICE float at(int i, int j) { return M::at(j, i); }
};

// out = (M in)ᵀ
template <class M, int TO, int FROM, int COLS> DEVICE void half_transform(const float (&in)[FROM][COLS], float (&out)[COLS][TO]) {
  UNROLL for (int col = 0; col < COLS; col++) {
    UNROLL for (int i = 0; i < TO; i++) {
      out[col][i] = 0;
      UNROLL for (int j = 0; j < FROM; j++)
        if (M::at(i, j) != 0) out[col][i] = fmaf(M::at(i, j), in[j][col], out[col][i]);
    }
  }
}

// out = M in Mᵀ, where read(r, s) gives in.
template <class M, int FROM, int TO, class Read> DEVICE void transform(Read read, float (&out)[TO][TO]) {
  float in[FROM][FROM], half[FROM][TO];
  UNROLL for (int i = 0; i < FROM * FROM; i++) in[i / FROM][i % FROM] = read(i / FROM, i % FROM);
  half_transform<M>(in, half);
  half_transform<M>(half, out);
}

// Transformed values: 36 planes, each with a row for a tile or an output channel.
struct Planes {
  float *data;
  int row_stride, plane_stride;

  DEVICE float &at(int plane, int row, int channel) const { return data[unsigned(plane * plane_stride + row * row_stride + channel)]; }
  DEVICE void write(int row, int channel, const float (&v)[6][6]) const {
    UNROLL for (int i = 0; i < 36; i++) at(i, row, channel) = v[i / 6][i % 6];
  }
};

struct WinogradParams {
  View x;  // or the weights
  Output out;
  const float *bias;
  Planes planes;
  Items tiles;  // its "pixels" are tiles; those past the batch are zeros
  int pad_h, pad_w, transposed, parts;
};

template <class M, int SIZE> DEVICE void transform_pixels(const WinogradParams &p) {
  if (thread_number() >= p.tiles.count) return;
  const Items::Place at = p.tiles.place(thread_number(), 1);
  float v[6][6];
  transform<M, SIZE>([&](int r, int s) {
    int row = 4 * at.row - p.pad_h + r, col = 4 * at.col - p.pad_w + s;
    return at.sample < p.x.n && p.x.holds(row, col) ? *p.x.at<float>(p.x.pixel(at.sample, row, col), at.channel) : 0;
  }, v);
  p.planes.write(at.pixel, at.channel, v);
}

KERNEL(winograd_input, 256, 1, WinogradParams) { transform_pixels<Bt, 6>(p); }
KERNEL(winograd_gradient, 256, 1, WinogradParams) { transform_pixels<Transposed<At>, 4>(p); }

// A block takes 8 rows by 32 terms, which fills its sectors whichever way it reads.
KERNEL(winograd_weights, 256, 1, WinogradParams) {
  int row = 8 * blockIdx.y + threadIdx.x / 32, term = 32 * blockIdx.x + threadIdx.x % 32;
  int output = p.transposed ? term : row, input = p.transposed ? row : term;
  if (output >= p.x.n || input >= p.x.c) return;
  float v[6][6];
  transform<G, 3>([&](int r, int s) { return *p.x.at<float>(9 * output + (p.transposed ? 8 - 3 * r - s : 3 * r + s), input); }, v);
  p.planes.write(row, term, v);
}

KERNEL(winograd_output, 256, 1, WinogradParams) {
  if (thread_number() >= p.tiles.count) return;
  const Items::Place at = p.tiles.place(thread_number(), 1);
  const View &y = p.out.y;
  float v[4][4], bias = p.bias ? p.bias[at.channel] : 0;
  transform<At, 6>([&](int r, int s) { return p.planes.at(6 * r + s, at.pixel, at.channel); }, v);
  auto each_output = [&](auto visit) {
    UNROLL for (int i = 0; i < 16; i++) {
      int row = 4 * at.row + i / 4, col = 4 * at.col + i % 4;
      if (y.holds(row, col)) visit(y.pixel(at.sample, row, col), v[i / 4][i % 4]);
    }
  };
  // Two passes, so that no read waits behind a write that might overlap it.
  each_output([&](int pixel, float &value) { value = p.out.finish<float>(pixel, at.channel, value + bias); });
  each_output([&](int pixel, float &value) { *y.at<float>(pixel, at.channel) = value; });
}

// Each plane comes as several parts of the sum over tiles.
KERNEL(winograd_weight_grad, 256, 1, WinogradParams) {
  const View &dw = p.out.y;
  int output = thread_number() / dw.c, input = thread_number() % dw.c;
  if (output >= dw.n) return;
  float sums[36] = {}, v[3][3];
  for (int part = 0; part < p.parts; part++) {
    UNROLL for (int i = 0; i < 36; i++) sums[i] += p.planes.at(i * p.parts + part, output, input);
  }
  transform<Transposed<G>, 6>([&](int r, int s) { return sums[6 * r + s]; }, v);
  UNROLL for (int i = 0; i < 9; i++) *dw.at<float>(9 * output + i, input) = v[i / 3][i % 3];
}
