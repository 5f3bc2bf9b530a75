// Kernels for tensor cores. The products are out (n x n, fp32) = a · bᵀ (bf16).
#include "probe.cuh"

// A warp makes 16 x 16 of the product.
KERNEL(multiply_mma, 32, 1, Probe) {
  int lane = threadIdx.x;
  uint32_t a = shared_address(dynamic_shared()) + 16 * lane, b = a + 512;
  float d[2][4] = {};
  for (int k = 0; k < p.n; k += 16) {
    int offset = lane % 16 * p.n + k + lane / 16 * 8;
    copy_async<true>(a, (const uint16_t *)p.a + 16 * blockIdx.y * p.n + offset, 16);
    copy_commit();
    copy_async<false>(b, (const uint16_t *)p.b + 16 * blockIdx.x * p.n + offset, 16);
    copy_commit();
    if (p.fault == SHORT_COPY_WAIT) copy_wait<1>();
    else if (p.fault != NO_COPY_WAIT) copy_wait<0>();
    __syncwarp();
    uint32_t as[4], bs[4];
    load_matrices<false>(as, a);
    load_matrices<false>(bs, b);
    for (int j = 0; j < 2; j++) mma(d[j], as, bs[j], bs[j + 2]);
  }
  for (int j = 0; j < 2; j++)
    for (int i = 0; i < 4; i++)
      p.out[(16 * blockIdx.y + lane / 4 + i / 2 * 8) * p.n + 16 * blockIdx.x + 8 * j + lane % 4 * 2 + i % 2] = d[j][i];
}

// A warpgroup makes 64 x 64 of the product, from two stages that a fifth warp
// fills. With TRANSPOSED, the maps are of aᵀ and bᵀ.
template <int TRANSPOSED> DEVICE void multiply_tiles(const Probe &p) {
  constexpr int TILE = 64 * 128;
  uint32_t tiles = shared_address(dynamic_shared()), full = tiles + 4 * TILE, empty = full + 16;
  int t = threadIdx.x, steps = (p.n + 63) / 64;
  if (t == 0) {
    for (int s = 0; s < 2; s++) mbarrier_init(full + 8 * s, 1), mbarrier_init(empty + 8 * s, 128);
    if (p.fault != NO_PROXY_FENCE) fence_async_proxy();
  }
  __syncthreads();
  if (t >= 128) {
    TensorMap copy = p.map_a;
    for (int step = 0, s = 0; t == 128 && step < steps; s = ++step % 2) {
      if (p.fault != NO_EMPTY_WAIT) mbarrier_wait(empty + 8 * s, (step / 2 + 1) % 2);
      mbarrier_expect(full + 8 * s, 2 * TILE + 16 * (p.fault == WRONG_BYTE_COUNT));
      int k = 64 * step, m = 64 * blockIdx.y, n = 64 * blockIdx.x;
      copy_box(tiles + 2 * s * TILE, p.fault == COPIED_MAP ? copy : p.map_a, TRANSPOSED ? m : k, TRANSPOSED ? k : m, 0, 0, full + 8 * s);
      copy_box(tiles + (2 * s + 1) * TILE, p.map_b, TRANSPOSED ? n : k, TRANSPOSED ? k : n, 0, 0, full + 8 * s);
    }
    return;
  }
  auto describe = [](uint32_t address) { return 1ull << 62 | 1024ull >> 4 << 32 | address >> 4; };
  float d[32], first = 0;
  for (int step = 0, s = 0; step < steps; s = ++step % 2) {
    if (p.fault != NO_FULL_WAIT) mbarrier_wait(full + 8 * s, step / 2 % 2);
    if (p.fault == UNFENCED_TILE) dynamic_shared()[2 * s * TILE] = 0;
    if (p.fault != NO_WGMMA_FENCE) wgmma_fence();
    for (int k = 0; k < (p.fault == IDLE_WARP && t < 32 ? 3 : 4); k++) {
      uint32_t a = tiles + 2 * s * TILE + k * (TRANSPOSED ? 2048 : 32);
      wgmma<TRANSPOSED, TRANSPOSED>(d, describe(a), describe(a + TILE), step + k > 0);
    }
    wgmma_commit();
    if (p.fault == EARLY_RELEASE) mbarrier_arrive(empty + 8 * s);
    if (p.fault == EARLY_READ) first = d[0];
    if (p.fault == EARLY_WRITE) d[0] = 0;
    if (p.fault != NO_WGMMA_WAIT) wgmma_wait<0>();
    pin_registers(d);
    if (p.fault != EARLY_READ) first = d[0];
    if (p.fault != EARLY_RELEASE) mbarrier_arrive(empty + 8 * s);
  }
  named_barrier(1, 128);
  for (int i = 0; i < 32; i++) {
    int m = 64 * blockIdx.y + t / 32 * 16 + t % 32 / 4 + i / 2 % 2 * 8, n = 64 * blockIdx.x + i / 4 * 8 + t % 4 * 2 + i % 2;
    if (m < p.n && n < p.n) p.out[m * p.n + n] = i ? d[i] : first;
  }
}

KERNEL(multiply_wgmma, 160, 1, Probe) { multiply_tiles<0>(p); }
KERNEL(multiply_wgmma_transposed, 160, 1, Probe) { multiply_tiles<1>(p); }

// For a of 32 x 8, out = max(2·a, 0) with each 8 x 8 transposed twice, once by
// stmatrix and once by ldmatrix.
KERNEL(rectify, 32, 1, Probe) {
  const float *in = (const float *)p.a + 8 * threadIdx.x;
  uint32_t row = shared_address(dynamic_shared()) + 16 * threadIdx.x, r[4];
  for (int i = 0; i < 4; i++) r[i] = pack_bf16(in[2 * i], in[2 * i + 1]);
  store_matrices_transposed(row, r);
  __syncwarp();
  load_matrices<true>(r, row);
  for (int i = 0; i < 4; i++) {
    uint32_t rectified = pack_relu_bf16(in[2 * i], in[2 * i + 1]), masked = r[i] & positive_mask_bf16(r[i]);
    *(float2 *)(p.out + 8 * threadIdx.x + 2 * i) = make_float2(__uint_as_float(rectified << 16) + __uint_as_float(masked << 16),
                                                               __uint_as_float(rectified & 0xffff0000u) + __uint_as_float(masked & 0xffff0000u));
  }
}
