// Convolutions for sm_90, on wgmma and the tensor copy engine.
//
// The copy engine brings a tile of pixels into shared memory once, with its
// halo. Each tap then multiplies the same tile, through a descriptor that starts
// a few rows further on: the swizzle follows the address, so any row can be the
// first. That reads a sixth of what a patch matrix would from L2.
//
// A strided convolution is a sum of stride-1 ones, one for each phase of the
// stride, over every stride-th pixel. In a transposed one the phases are
// separate outputs instead.
#include "hopper.cuh"

constexpr int WEIGHT_TILE = 64 * ROW;  // 64 outputs by 64 inputs of one tap

enum Finish { PLAIN, RECTIFY, ADD, GATE };

// A unit of work is 64 output channels of `gang` tiles. With a gang of 1 the two
// consumer warpgroups take units in turn, and one stores while the other
// multiplies; with 2 they take a tile each and share the weights.
struct HaloConvParams {
  TensorMap x, w;
  TensorMap y[4], other[4];  // for each phase; `other` is the epilogue's Add or Gate
  const float *bias;
  Tiling tiling;
  Divisor blocks;                // of 64 outputs, for each phase if transposed
  Divisor channels, phase_cols;  // see Phase
  Divisor line;                  // positions from one row of results to the next
  int units, gang, outputs, finish;
  int slices, depth;  // of 64 inputs, for each phase unless transposed; 16s of them that are real
  int tap_rows, tap_cols, stride_h, stride_w, pad_h, pad_w;
  int pitch, group;  // pixels in a row of the halo tile; between groups of 8 positions
  int x_bytes, x_slot_bytes, x_slots, w_slots;
  int resident;  // the weights fit, and are loaded once
};

// What a slice's number stands for or, if transposed, a block's.
struct Phase {
  int channel, col, row;

  DEVICE Phase(const HaloConvParams &p, int number) {
    channel = 64 * p.channels.take(number), col = p.phase_cols.take(number), row = number;
  }
};

// Finishes a warpgroup's results and transposes them into `staged`, a row a pixel
// with no halo, which already holds the operand of an ADD or a GATE.
template <int N, Finish FINISH>
DEVICE void stage_results(const HaloConvParams &p, const float (&sums)[N / 2], const float (&bias)[2], uint32_t staged) {
  const int lane = threadIdx.x % 32, chunk = threadIdx.x % 128 / 32 * 2 + lane / 8 % 2, area = p.tiling.width * p.tiling.height;
  int first = lane / 16 * 8 + lane % 8;
  pin_register(first);  // or every address below is worked out before the main loop, and held through it
  UNROLL for (int j = 0; j < N / 16; j++) {
    int row = first + 16 * j, col = p.line.take(row);
    int pixel = col < p.tiling.width ? min(row * p.tiling.width + col, area) : area;  // one spare row takes all the halo
    uint32_t address = staged + pixel * ROW + (chunk ^ (pixel & 7)) * 16, other[4] = {}, pairs[4];
    if (FINISH >= ADD) load_matrices<true>(other, address);
    UNROLL for (int i = 0; i < 4; i++) {
      float lo = sums[8 * j + 2 * i] + bias[i % 2], hi = sums[8 * j + 2 * i + 1] + bias[i % 2];
      if (FINISH == ADD) lo += __uint_as_float(other[i] << 16), hi += __uint_as_float(other[i] & 0xffff0000u);
      pairs[i] = FINISH == RECTIFY ? pack_relu_bf16(lo, hi) : pack_bf16(lo, hi);
      if (FINISH == GATE) pairs[i] &= positive_mask_bf16(other[i]);
    }
    store_matrices_transposed(address, pairs);
  }
}

// Results are 64 channels by N positions. If TRANSPOSED, the same packed weights
// are read the other way round and from the last tap back.
template <int N, bool TRANSPOSED> DEVICE void halo_conv(const HaloConvParams &p) {
  const uint32_t memory = shared_address(dynamic_shared()), weights = memory + p.x_slots * p.x_slot_bytes;
  const uint32_t staging = weights + p.w_slots * WEIGHT_TILE, barriers = staging + 2 * N * ROW, turns = barriers + 2 * Ring::BARRIER_BYTES;
  Ring xs = {memory, barriers, p.x_slots, p.x_slot_bytes};
  Ring ws = {weights, barriers + Ring::BARRIER_BYTES, p.w_slots, WEIGHT_TILE};
  const int warp = warp_number(), taps = p.tap_rows * p.tap_cols;
  if (threadIdx.x == 0) {
    xs.init(4);
    ws.init(4 * p.gang);
    for (int team = 0; team < 2; team++) mbarrier_init(turns + 8 * team, 4), mbarrier_init(turns + 16 + 8 * team, 1);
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
          if (TRANSPOSED) {
            copy_box(xs.data(), p.x, 64 * slice, at.col - p.pad_w, at.row - p.pad_h, at.sample, xs.full());
          } else {
            const Phase phase(p, slice);
            copy_box(xs.data(), p.x, phase.channel, at.col * p.stride_w + phase.col - p.pad_w,
                     at.row * p.stride_h + phase.row - p.pad_h, at.sample, xs.full());
          }
        }
    return;
  }
  if (warp == 9) {
    if (threadIdx.x % 32 != 0) return;
    for (int unit = blockIdx.x; unit < (p.resident ? int(gridDim.x) : p.units); unit += gridDim.x) {
      int tile = unit, block = p.blocks.take(tile);
      for (int slice = 0; slice < p.slices; slice++) {
        const Phase phase(p, TRANSPOSED ? block : slice);
        for (int r = 0; r < p.tap_rows; r++)
          for (int s = 0; s < p.tap_cols; s++, ws.advance()) {
            int row = TRANSPOSED ? p.tap_rows - 1 - r : r, col = TRANSPOSED ? p.tap_cols - 1 - s : s;
            ws.claim(WEIGHT_TILE);
            copy_box(ws.data(), p.w, phase.channel, phase.col + col * p.stride_w, phase.row + row * p.stride_h,
                     64 * (TRANSPOSED ? slice : block), ws.full());
          }
      }
    }
    return;
  }

  const int team = warp / 4, member = p.gang == 2 ? team : 0;
  const uint32_t staged = staging + team * N * ROW, staged_ready = turns + 16 + 8 * team;
  const bool leader = threadIdx.x % 128 == 0;
  for (int round = team - member, lap = 0; int(blockIdx.x + round * gridDim.x) < p.units; round += 3 - p.gang, lap ^= 1) {
    int tile = blockIdx.x + round * gridDim.x, block = p.blocks.take(tile);
    const Tiling::Corner at = p.tiling.corner(tile * p.gang + member);
    const int phase = TRANSPOSED ? p.channels.quotient(block) : 0, channel = 64 * (block - phase * p.channels.value);
    float sums[N / 2] = {}, bias[2];
    UNROLL for (int i = 0; i < 2; i++) {
      int c = channel + warp % 4 * 16 + 8 * i + threadIdx.x % 32 / 4;
      bias[i] = p.bias && c < p.outputs ? p.bias[c] : 0;
    }
    xs.seek(round * p.slices * p.gang + member);
    ws.seek(p.resident ? 0 : round * p.slices * taps);
    pin_registers(sums);
    if (leader) {
      store_wait();
      mbarrier_expect(staged_ready, p.finish < ADD ? 0 : p.tiling.width * p.tiling.height * ROW);
      if (p.finish >= ADD) copy_box(staged, p.other[phase], channel, at.col, at.row, at.sample, staged_ready);
    }
    __syncwarp();
    if (p.gang == 1 && round > 0) mbarrier_wait(turns + 8 * team, (round - 1) / 2 & 1);

    uint32_t used_x = 0, used_w = 0;  // slots that the products in flight still read
    for (int slice = 0; slice < p.slices; slice++, xs.advance(p.gang)) {
      xs.await();
      for (int tap = 0, shift = 0, s = 0; tap < taps; tap++, ws.advance()) {
        uint64_t a = descriptor(ws.data(), 8 * ROW), b = descriptor(xs.data() + shift * ROW, p.group * ROW);
        ws.await();
        auto multiply = [&](int depth) {
          wgmma_fence();
          UNROLL for (int k = 0; k < depth; k++) wgmma<TRANSPOSED, 0>(sums, a + k * (TRANSPOSED ? ROW : 2), b + 2 * k, 1);
          wgmma_commit();
        };
        if (p.depth > 2)
          multiply(4);
        else if (p.depth > 1)
          multiply(2);
        else
          multiply(1);
        wgmma_wait<1>();
        release(used_w);
        release(used_x);
        used_w = ws.empty(), used_x = 0;
        shift++;
        if (++s == p.tap_cols) s = 0, shift += p.pitch - p.tap_cols;
      }
      used_x = xs.empty();
    }
    if (p.gang == 1) release(turns + 8 * (team ^ 1));
    wgmma_wait<0>();
    pin_registers(sums);
    release(used_w);
    release(used_x);

    mbarrier_wait(staged_ready, lap);
    if (p.finish == GATE)
      stage_results<N, GATE>(p, sums, bias, staged);
    else if (p.finish == ADD)
      stage_results<N, ADD>(p, sums, bias, staged);
    else if (p.finish == RECTIFY)
      stage_results<N, RECTIFY>(p, sums, bias, staged);
    else
      stage_results<N, PLAIN>(p, sums, bias, staged);
    fence_async_proxy();
    named_barrier(1 + team, 128);
    if (leader) store_box(staged, p.y[phase], channel, at.col, at.row, at.sample);
  }
  if (leader) store_wait();
}

#define HALO_CONV(N)                                                                \
  KERNEL(halo_conv_##N, 320, 1, HaloConvParams) { halo_conv<N, false>(p); }         \
  KERNEL(halo_conv_transposed_##N, 320, 1, HaloConvParams) { halo_conv<N, true>(p); }

// hopperconv.go lists the same sizes.
HALO_CONV(64)
HALO_CONV(112)
HALO_CONV(192)
HALO_CONV(208)
HALO_CONV(224)
