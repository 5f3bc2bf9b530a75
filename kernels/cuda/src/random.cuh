// The device's twins of kernels.Philox, kernels.Unit and kernels.Step.
#pragma once
#include "tensor.cuh"

struct Words {
  uint32_t word[4];
};

DEVICE Words philox(uint32_t k0, uint32_t k1, uint32_t a, uint32_t b, uint32_t c, uint32_t d) {
  UNROLL for (int round = 0; round < 10; round++) {
    uint64_t p = uint64_t(0xD2511F53u) * a, q = uint64_t(0xCD9E8D57u) * c;
    a = uint32_t(q >> 32) ^ b ^ k0, b = uint32_t(q);
    c = uint32_t(p >> 32) ^ d ^ k1, d = uint32_t(p);
    k0 += 0x9E3779B9u, k1 += 0xBB67AE85u;
  }
  return {{a, b, c, d}};
}

DEVICE float unit(uint32_t word) { return (float(word >> 9) + 0.5f) * (1.0f / (1 << 23)); }

struct Step {
  uint32_t key[2], index, first_sample;
  float learning_rate, beta1, correction1, correction2;
};
