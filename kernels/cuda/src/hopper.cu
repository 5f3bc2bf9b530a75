// Stride-1 convolutions for sm_90, on wgmma and the tensor copy engine.
//
// The copy engine brings a tile of pixels into shared memory once, with its
// halo, as one 128-byte row of 64 channels a pixel. Each tap then multiplies the
// same tile, through a descriptor that starts a few rows further on: the swizzle
// follows the address, so any row can be the first. That reads a sixth of what
// a patch matrix would from L2, whose bandwidth is otherwise the limit.
#include "tensor.cuh"

constexpr int ROW = 128;               // bytes: 64 channels
constexpr int WEIGHT_TILE = 64 * ROW;  // 64 outputs by 64 inputs of one tap
constexpr int MAX_SLOTS = 16;

// A tile with the 128-byte swizzle. Groups of 8 rows lie `group` bytes apart;
// in a transposed operand, runs of 64 results lie `run` bytes apart.
DEVICE uint64_t descriptor(uint32_t address, uint32_t group, uint32_t run = 16) {
  return uint64_t(group >> 4 | 1u << 30) << 32 | (address >> 4 | run >> 4 << 16);
}

// Slots of shared memory that a producer fills and consumers hand back, in a circle.
struct Ring {
  static constexpr int BARRIER_BYTES = 2 * MAX_SLOTS * 8;
  uint32_t memory, barriers;
  int slots, slot_bytes;
  int slot = 0, lap = 0;

  DEVICE void init(int consumers) const {
    for (int i = 0; i < slots; i++) mbarrier_init(barriers + 16 * i, 1), mbarrier_init(barriers + 16 * i + 8, consumers);
  }
  DEVICE uint32_t data() const { return memory + slot * slot_bytes; }
  DEVICE uint32_t full() const { return barriers + 16 * slot; }
  DEVICE uint32_t empty() const { return full() + 8; }
  DEVICE void seek(int count) { slot = count % slots, lap = count / slots & 1; }
  DEVICE void advance(int by = 1) {
    slot += by;
    if (slot >= slots) slot -= slots, lap ^= 1;
  }
  DEVICE void claim(int bytes) const {
    mbarrier_wait(empty(), lap ^ 1);
    mbarrier_expect(full(), bytes);
  }
  DEVICE void await() const { mbarrier_wait(full(), lap); }
};

// One arrival for the warp, if there is a barrier to arrive at.
DEVICE void release(uint32_t barrier) {
  if (barrier && threadIdx.x % 32 == 0) mbarrier_arrive(barrier);
}

// The warp's number, in a form that the compiler knows to be the same in all its lanes.
DEVICE int warp_number() { return __shfl_sync(0xffffffffu, int(threadIdx.x / 32), 0); }

// Cuts a batch of images into tiles.
struct Tiling {
  Divisor across, down;
  int width, height;

  struct Corner {
    int sample, row, col;
  };

  DEVICE Corner corner(int tile) const {
    int col = across.take(tile) * width, row = down.take(tile) * height;
    return {tile, row, col};
  }
};

// A unit of work is 64 output channels of `gang` tiles. With a gang of 1 the two
// consumer warpgroups take units in turn, and one stores while the other
// multiplies; with 2 they take a tile each and share the weights.
struct HaloConvParams {
  TensorMap x, w;
  Output out;
  const float *bias;
  Tiling tiling;
  Divisor blocks;  // of 64 output channels
  Divisor line;    // positions from one row of results to the next
  int units, gang, slices;  // slices of 64 input channels
  int size_h, size_w, pad_h, pad_w;
  int pitch, group;  // pixels in a row of the halo tile; between groups of 8 positions
  int x_bytes, x_slot_bytes, x_slots, w_slots;
  int resident;  // the weights fit, and are loaded once
};

// Notes the output pixel at each of a tile's N positions, or -1 where the
// position is only halo, and starts the pixel's gate on its way to L2.
template <int N> DEVICE void list_pixels(const HaloConvParams &p, int tile, int channel, int *pixels) {
  const Tiling::Corner at = p.tiling.corner(tile);
  UNROLL for (int position = threadIdx.x % 128; position < N; position += 128) {
    int row = position, col = p.line.take(row);
    bool real = col < p.tiling.width && row < p.tiling.height && at.sample < p.out.y.n && p.out.y.holds(at.row + row, at.col + col);
    int pixel = p.out.y.pixel(at.sample, at.row + row, at.col + col);
    pixels[position] = real ? pixel : -1;
    if (real && p.out.gate.data) prefetch_l2(p.out.gate.at<bf16>(pixel, channel));
  }
}

// Transposes a warpgroup's results through the tile that it has just used up, and stores them.
template <int N> DEVICE void store_tile(const HaloConvParams &p, float (&sums)[N / 2], const float (&bias)[2],
                                        uint32_t tile, const int *listed, int first_channel, int barrier) {
  int thread = threadIdx.x % 128, lane = thread % 32;
  named_barrier(barrier, 128);
  uint32_t row = tile + (lane / 16 * 8 + lane % 8) * ROW + ((thread / 32 * 2 + lane / 8 % 2) ^ (lane % 8)) * 16;
  UNROLL for (int j = 0; j < N / 16; j++) {
    uint32_t pairs[4];
    UNROLL for (int i = 0; i < 4; i++) pairs[i] = pack_bf16(sums[8 * j + 2 * i] + bias[i % 2], sums[8 * j + 2 * i + 1] + bias[i % 2]);
    store_matrices_transposed(row + 16 * j * ROW, pairs);
  }

  const Output &out = p.out;
  int channel = first_channel + thread % 8 * 8, pixels[N / 16];
  uint4 gates[N / 16];
  UNROLL for (int j = 0; j < N / 16; j++) {
    pixels[j] = channel < out.y.c ? listed[16 * j + thread / 8] : -1;
    gates[j] = make_uint4(0, 0, 0, 0);
    if (out.gate.data && pixels[j] >= 0) gates[j] = load_raw<bf16>(out.gate, pixels[j], channel);
  }
  named_barrier(barrier, 128);
  const unsigned char *mine = dynamic_shared() + (tile - shared_address(dynamic_shared())) + thread / 8 * ROW + ((thread ^ thread / 8) % 8) * 16;
  UNROLL for (int j = 0; j < N / 16; j++) {
    uint4 v = *reinterpret_cast<const uint4 *>(mine + 16 * j * ROW);
    if (out.add.data && pixels[j] >= 0) {
      uint4 add = load_raw<bf16>(out.add, pixels[j], channel);
      v = make_uint4(add_bf16(v.x, add.x), add_bf16(v.y, add.y), add_bf16(v.z, add.z), add_bf16(v.w, add.w));
    }
    if (out.rectify) v = make_uint4(relu_bf16(v.x), relu_bf16(v.y), relu_bf16(v.z), relu_bf16(v.w));
    if (out.gate.data) {
      v.x &= positive_mask_bf16(gates[j].x), v.y &= positive_mask_bf16(gates[j].y);
      v.z &= positive_mask_bf16(gates[j].z), v.w &= positive_mask_bf16(gates[j].w);
    }
    if (pixels[j] >= 0) *reinterpret_cast<uint4 *>(out.y.at<bf16>(pixels[j], channel)) = v;
  }
  fence_async_proxy();
  __syncwarp();
}

// Results are 64 channels by N positions. If TRANSPOSED, the same packed weights
// are read the other way round and from the last tap back.
template <int N, bool TRANSPOSED> DEVICE void halo_conv(const HaloConvParams &p) {
  const uint32_t memory = shared_address(dynamic_shared()), weights = memory + p.x_slots * p.x_slot_bytes;
  const uint32_t barriers = weights + p.w_slots * WEIGHT_TILE, turns = barriers + 2 * Ring::BARRIER_BYTES;
  Ring xs = {memory, barriers, p.x_slots, p.x_slot_bytes};
  Ring ws = {weights, barriers + Ring::BARRIER_BYTES, p.w_slots, WEIGHT_TILE};
  const int warp = warp_number(), taps = p.size_h * p.size_w;
  if (threadIdx.x == 0) {
    xs.init(4);
    ws.init(4 * p.gang);
    mbarrier_init(turns, 4), mbarrier_init(turns + 8, 4);
    fence_async_proxy();
  }
  __syncthreads();

  if (warp == 8) {
    if (threadIdx.x % 32 != 0) return;
    for (int unit = blockIdx.x; unit < p.units; unit += gridDim.x)
      for (int slice = 0; slice < p.slices; slice++)
        for (int member = 0; member < p.gang; member++, xs.advance()) {
          Tiling::Corner at = p.tiling.corner(p.blocks.quotient(unit) * p.gang + member);
          xs.claim(p.x_bytes);
          copy_box(xs.data(), p.x, 64 * slice, at.col - p.pad_w, at.row - p.pad_h, at.sample, xs.full());
        }
    return;
  }
  if (warp == 9) {
    if (threadIdx.x % 32 != 0) return;
    for (int unit = blockIdx.x; unit < (p.resident ? int(gridDim.x) : p.units); unit += gridDim.x) {
      int tile = unit, channel = 64 * p.blocks.take(tile);
      for (int slice = 0; slice < p.slices; slice++)
        for (int tap = 0; tap < taps; tap++, ws.advance()) {
          ws.claim(WEIGHT_TILE);
          if (TRANSPOSED)
            copy_box(ws.data(), p.w, channel, taps - 1 - tap, 64 * slice, 0, ws.full());
          else
            copy_box(ws.data(), p.w, 64 * slice, tap, channel, 0, ws.full());
        }
    }
    return;
  }

  const int team = warp / 4, member = p.gang == 2 ? team : 0;
  int *pixels = reinterpret_cast<int *>(dynamic_shared() + (turns + 16 - memory)) + team * N;
  for (int round = team - member; int(blockIdx.x + round * gridDim.x) < p.units; round += 3 - p.gang) {
    int tile = blockIdx.x + round * gridDim.x, channel = 64 * p.blocks.take(tile);
    list_pixels<N>(p, tile * p.gang + member, channel, pixels);
    float sums[N / 2] = {}, bias[2];
    UNROLL for (int i = 0; i < 2; i++) {
      int c = channel + warp % 4 * 16 + 8 * i + threadIdx.x % 32 / 4;
      bias[i] = p.bias && c < p.out.y.c ? p.bias[c] : 0;
    }
    xs.seek(round * p.slices * p.gang + member);
    ws.seek(p.resident ? 0 : round * p.slices * taps);
    pin_registers(sums);
    if (p.gang == 1 && round > 0) mbarrier_wait(turns + 8 * team, (round - 1) / 2 & 1);

    uint32_t used_x = 0, used_w = 0, x = 0;  // slots that the products in flight still read
    for (int slice = 0; slice < p.slices; slice++, xs.advance(p.gang)) {
      xs.await();
      x = xs.data();
      for (int tap = 0, shift = 0, s = 0; tap < taps; tap++, ws.advance()) {
        uint64_t a = descriptor(ws.data(), 8 * ROW), b = descriptor(x + shift * ROW, p.group * ROW);
        ws.await();
        wgmma_fence();
        UNROLL for (int k = 0; k < 4; k++) wgmma<TRANSPOSED, 0>(sums, a + k * (TRANSPOSED ? ROW : 2), b + 2 * k, 1);
        wgmma_commit();
        wgmma_wait<1>();
        release(used_w);
        release(used_x);
        used_w = ws.empty(), used_x = 0;
        shift++;
        if (++s == p.size_w) s = 0, shift += p.pitch - p.size_w;
      }
      used_x = xs.empty();
    }
    if (p.gang == 1) release(turns + 8 * (team ^ 1));
    wgmma_wait<0>();
    pin_registers(sums);
    release(used_w);
    store_tile<N>(p, sums, bias, x, pixels, channel, 1 + team);
    release(used_x);
  }
}

#define HALO_CONV(N)                                                                \
  KERNEL(halo_conv_##N, 320, 1, HaloConvParams) { halo_conv<N, false>(p); }         \
  KERNEL(halo_conv_transposed_##N, 320, 1, HaloConvParams) { halo_conv<N, true>(p); }

// hopper.go lists the same sizes.
HALO_CONV(64)
HALO_CONV(112)
HALO_CONV(192)
HALO_CONV(208)
HALO_CONV(224)
HALO_CONV(256)

// A block sums 64 outputs by 3x3 taps by 64 inputs over one part of the tiles,
// which are 8 pixels wide.
struct HaloWeightGradParams {
  TensorMap x, dy;
  float *dw, *dbias;
  Tiling tiling;
  Divisor slices;  // of 64 inputs
  int tiles, outputs, inputs, pad_h, pad_w;
  int dw_stride, dbias_stride, part_stride;  // floats
  int slots, slot_bytes;
};

// Each of three warpgroups takes a row of taps. The row's three taps are one
// product, 192 wide: three runs of 64 channels that lie one pixel apart.
KERNEL(halo_weight_grad, 448, 1, HaloWeightGradParams) {
  constexpr int PITCH = 10;
  const uint32_t memory = shared_address(dynamic_shared());
  Ring ring = {memory, memory + p.slots * p.slot_bytes, p.slots, p.slot_bytes};
  const int warp = warp_number(), lane = threadIdx.x % 32, dy_bytes = p.tiling.height * 8 * ROW;
  int output = blockIdx.x, input = 64 * p.slices.take(output);
  output *= 64;
  const int first = int(uint64_t(p.tiles) * blockIdx.y / gridDim.y), end = int(uint64_t(p.tiles) * (blockIdx.y + 1) / gridDim.y);
  const bool sum_bias = p.dbias && input == 0;
  if (threadIdx.x == 0) {
    ring.init(12 + sum_bias);
    fence_async_proxy();
  }
  __syncthreads();

  if (warp == 12) {
    if (lane != 0) return;
    for (int tile = first; tile < end; tile++, ring.advance()) {
      Tiling::Corner at = p.tiling.corner(tile);
      ring.claim(dy_bytes + (p.tiling.height + 2) * PITCH * ROW);
      copy_box(ring.data(), p.dy, output, at.col, at.row, at.sample, ring.full());
      copy_box(ring.data() + dy_bytes, p.x, input, at.col - p.pad_w, at.row - p.pad_h, at.sample, ring.full());
    }
    return;
  }
  if (warp == 13) {
    if (!sum_bias) return;
    float sum[8] = {};
    for (int tile = first; tile < end; tile++, ring.advance()) {
      ring.await();
      const unsigned char *dy = dynamic_shared() + ring.slot * p.slot_bytes;
      for (int base = lane / 8; base < p.tiling.height * 8; base += 16) {
        UNROLL for (int pixel = base; pixel < base + 16; pixel += 4) {
          float v[8];
          unpack(*reinterpret_cast<const uint4 *>(dy + pixel * ROW + ((lane ^ pixel) % 8) * 16), v);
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
    return;
  }

  const int tap_row = warp / 4;
  float sums[96] = {};
  pin_registers(sums);
  uint32_t used = 0;
  for (int tile = first; tile < end; tile++, ring.advance()) {
    uint64_t a = descriptor(ring.data(), 8 * ROW), b = descriptor(ring.data() + dy_bytes + tap_row * PITCH * ROW, PITCH * ROW, ROW);
    ring.await();
    _Pragma("unroll 1") for (int row = 0; row < p.tiling.height; row += 2) {
      wgmma_fence();
      wgmma<1, 1>(sums, a + row * (8 * ROW / 16), b + row * (PITCH * ROW / 16), 1);
      wgmma_commit();
    }
    wgmma_wait<1>();
    release(used);
    used = ring.empty();
  }
  wgmma_wait<0>();
  pin_registers(sums);
  UNROLL for (int half = 0; half < 2; half++) {
    int k = output + warp % 4 * 16 + 8 * half + lane / 4, c = input + lane % 4 * 2;
    if (k >= p.outputs) continue;
    float *to = p.dw + size_t(blockIdx.y) * p.part_stride + size_t(k) * p.dw_stride + 3 * tap_row * p.inputs + c;
    UNROLL for (int j = 0; j < 24; j++)
      if (c + j % 8 * 8 < p.inputs)
        *reinterpret_cast<float2 *>(to + j / 8 * p.inputs + j % 8 * 8) = make_float2(sums[4 * j + 2 * half], sums[4 * j + 2 * half + 1]);
  }
}
