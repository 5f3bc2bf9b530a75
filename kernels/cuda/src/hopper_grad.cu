// Weight gradients for sm_90, on wgmma and the tensor copy engine.
//
// A block sums over one part of the tiles of pixels, which are 8 wide. Each of
// its warpgroups multiplies 64 channels of dy by several runs of x, a run being
// 64 channels at one tap.
#include "hopper.cuh"

struct HopperGradParams {
  TensorMap x, dy;
  float *dw, *dbias;
  Tiling tiling;
  Divisor across;            // blocks that share their outputs
  Divisor slices, tap_cols;  // of 64 inputs; taps in a row
  int tiles, outputs, inputs, taps, stride_h, stride_w, pad_h, pad_w;
  int dw_stride, dbias_stride, part_stride;  // floats
  int slots, slot_bytes;
};

// For a 3x3 window of stride 1, x comes once, with its halo. A warpgroup takes a
// row of taps, whose runs lie one pixel apart.
struct Halo {
  static constexpr int TEAMS = 3, RUNS = 3, DY_TILES = 1, PITCH = 10;
  static DEVICE int run(const HopperGradParams &p, int block, int team, int i) { return (3 * team + i) * p.slices.value + block; }
  static DEVICE int x_bytes(const HopperGradParams &p) { return (p.tiling.height + 2) * PITCH * ROW; }
  static DEVICE uint64_t runs(uint32_t x, int, int team) { return descriptor(x + team * PITCH * ROW, PITCH * ROW, ROW); }
  static DEVICE void load(const HopperGradParams &p, int block, Tiling::Corner at, uint32_t x, int, uint32_t barrier) {
    copy_box(x, p.x, 64 * block, at.col - p.pad_w, at.row - p.pad_h, at.sample, barrier);
  }
};

// For any other window each run is a tile of its own, and a warpgroup takes its own outputs.
struct Boxes {
  static constexpr int TEAMS = 2, RUNS = 4, DY_TILES = 2, PITCH = 8;
  static DEVICE int run(const HopperGradParams &, int block, int, int i) { return RUNS * block + i; }
  static DEVICE int x_bytes(const HopperGradParams &p) { return RUNS * p.tiling.height * PITCH * ROW; }
  static DEVICE uint64_t runs(uint32_t x, int tile_bytes, int) { return descriptor(x, PITCH * ROW, tile_bytes); }
  static DEVICE void load(const HopperGradParams &p, int block, Tiling::Corner at, uint32_t x, int tile_bytes, uint32_t barrier) {
    UNROLL for (int i = 0; i < RUNS; i++) {
      int tap = RUNS * block + i, channel = 64 * p.slices.take(tap), sample = tap < p.taps ? at.sample : -1;
      int col = at.col * p.stride_w - p.pad_w + p.tap_cols.take(tap), row = at.row * p.stride_h - p.pad_h + tap;
      copy_box(x + i * tile_bytes, p.x, channel, col, row, sample, barrier);
    }
  }
};

// One warp adds up the tiles of dy as they go by.
DEVICE void sum_bias(const HopperGradParams &p, Ring ring, int tiles, int offset, int output) {
  const int lane = threadIdx.x % 32;
  float sum[8] = {};
  for (; tiles > 0; tiles--, ring.advance()) {
    ring.await();
    const unsigned char *dy = dynamic_shared() + ring.slot * p.slot_bytes + offset;
    _Pragma("unroll 1") for (int base = lane / 8; base < p.tiling.height * 8; base += 16) {
      UNROLL for (int pixel = base; pixel < base + 16; pixel += 4) {
        float v[8];
        unpack(*reinterpret_cast<const uint4 *>(dy + pixel * ROW + ((lane ^ pixel) & 7) * 16), v);
        UNROLL for (int i = 0; i < 8; i++) sum[i] += v[i];
      }
    }
    __syncwarp();
    release(ring.empty());
  }
  UNROLL for (int i = 0; i < 8; i++) {
    sum[i] += shuffle_xor(sum[i], 8);
    sum[i] += shuffle_xor(sum[i], 16);
    int k = output + 8 * lane + i;
    if (lane < 8 && k < p.outputs) p.dbias[size_t(blockIdx.y) * p.part_stride + k * p.dbias_stride] = sum[i];
  }
}

// After the warpgroups that multiply comes a warp that loads, then one for each tile of dy that sums it.
template <class Form> DEVICE void weight_grad(const HopperGradParams &p) {
  const uint32_t memory = shared_address(dynamic_shared());
  Ring ring = {memory, memory + p.slots * p.slot_bytes, p.slots, p.slot_bytes};
  const int warp = warp_number(), lane = threadIdx.x % 32, team = warp / 4, tile_bytes = p.tiling.height * 8 * ROW;
  int output = blockIdx.x;
  const int block = p.across.take(output), dy_bytes = Form::DY_TILES * tile_bytes;
  output *= 64 * Form::DY_TILES;
  const int first = p.tiles * blockIdx.y / gridDim.y, end = p.tiles * (blockIdx.y + 1) / gridDim.y;
  const bool with_bias = p.dbias && block == 0;
  if (threadIdx.x == 0) {
    ring.init(4 * Form::TEAMS + (with_bias ? Form::DY_TILES : 0));
    fence_async_proxy();
  }
  __syncthreads();

  if (team == Form::TEAMS) {
    int summed = warp % 4 - 1;
    if (summed >= 0 && with_bias) sum_bias(p, ring, end - first, summed * tile_bytes, output + 64 * summed);
    if (summed >= 0 || lane != 0) return;
    for (int tile = first; tile < end; tile++, ring.advance()) {
      Tiling::Corner at = p.tiling.corner(tile);
      ring.claim(dy_bytes + Form::x_bytes(p));
      UNROLL for (int i = 0; i < Form::DY_TILES; i++) copy_box(ring.data() + i * tile_bytes, p.dy, output + 64 * i, at.col, at.row, at.sample, ring.full());
      Form::load(p, block, at, ring.data() + dy_bytes, tile_bytes, ring.full());
    }
    return;
  }

  float sums[32 * Form::RUNS] = {};
  pin_registers(sums);
  uint32_t used = 0;
  for (int tile = first; tile < end; tile++, ring.advance()) {
    uint64_t a = descriptor(ring.data() + team % Form::DY_TILES * tile_bytes, 8 * ROW), b = Form::runs(ring.data() + dy_bytes, tile_bytes, team);
    ring.await();
    _Pragma("unroll 1") for (int row = 0; row < p.tiling.height; row += 2) {
      wgmma_fence();
      wgmma<1, 1>(sums, a + row * (8 * ROW / 16), b + row * (Form::PITCH * ROW / 16), 1);
      wgmma_commit();
      if (row > 0) continue;
      wgmma_wait<1>();
      release(used);
    }
    used = ring.empty();
  }
  wgmma_wait<0>();
  pin_registers(sums);

  const int k = output + team % Form::DY_TILES * 64 + warp % 4 * 16 + lane / 4;
  UNROLL for (int i = 0; i < Form::RUNS; i++) {
    int tap = Form::run(p, block, team, i), input = 64 * p.slices.take(tap);
    int chunks = tap < p.taps ? (p.inputs - input) / 8 : 0;
    float *to = p.dw + size_t(blockIdx.y) * p.part_stride + size_t(k) * p.dw_stride + tap * p.inputs + input + lane % 4 * 2;
    UNROLL for (int half = 0; half < 2; half++, to += 8 * p.dw_stride) {
      int count = k + 8 * half < p.outputs ? chunks : 0;
      UNROLL for (int j = 0; j < 8; j++)
        if (j < count) *reinterpret_cast<float2 *>(to + 8 * j) = make_float2(sums[32 * i + 4 * j + 2 * half], sums[32 * i + 4 * j + 2 * half + 1]);
    }
  }
}

// hoppergrad.go lists the same forms.
KERNEL(weight_grad_halo, 448, 1, HopperGradParams) { weight_grad<Halo>(p); }
KERNEL(weight_grad_boxes, 352, 1, HopperGradParams) { weight_grad<Boxes>(p); }
