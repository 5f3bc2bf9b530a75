// Ops in which each output stands alone: Copy, Dropout and Augment.
#include "random.cuh"

struct CopyParams {
  View x;
  Output out;
  Items items;
};

template <class T> DEVICE void copy_chunks(const CopyParams &p) {
  if (thread_number() >= p.items.count) return;
  Items::Place at = p.items.place(thread_number(), LANES<T>);
  Output::Operands in = p.out.read<T>(at.pixel, at.channel);
  float v[LANES<T>] = {};
  if (p.x.holds(at.row, at.col)) load<T>(p.x, p.x.pixel(at.sample, at.row, at.col), at.channel, v);
  p.out.write<T>(at.pixel, at.channel, in, v);
}
TYPED_KERNEL(copy_chunks, 256, CopyParams)

template <class T> DEVICE void copy_elements(const CopyParams &p) {
  if (thread_number() >= p.items.count) return;
  Items::Place at = p.items.place(thread_number(), 1);
  float v = p.x.holds(at.row, at.col) ? widen(*p.x.at<T>(p.x.pixel(at.sample, at.row, at.col), at.channel)) : 0;
  narrow(*p.out.y.at<T>(at.pixel, at.channel), p.out.finish<T>(at.pixel, at.channel, v));
}
TYPED_KERNEL(copy_elements, 256, CopyParams)

struct DropoutParams {
  View x;
  Output out;
  const Step *step;
  Items items;
  uint32_t threshold, purpose;
  float scale;
};

template <class T> DEVICE void dropout(const DropoutParams &p) {
  if (thread_number() >= p.items.count) return;
  Items::Place at = p.items.place(thread_number(), LANES<T>);
  Output::Operands in = p.out.read<T>(at.pixel, at.channel);
  float v[LANES<T>];
  load<T>(p.x, at.pixel, at.channel, v);
  const Step step = *p.step;
  int first = (at.row * p.x.w + at.col) * p.x.c + at.channel;
  uint32_t kept = 0;  // a bit for each element, from the start of first's group of four
  for (int group = 0; 4 * group < first % 4 + LANES<T>; group++) {
    Words r = philox(step.key[0], step.key[1], first / 4 + group, step.first_sample + at.sample, step.index, p.purpose);
    UNROLL for (int i = 0; i < 4; i++) kept |= uint32_t(r.word[i] >= p.threshold) << (4 * group + i);
  }
  UNROLL for (int i = 0; i < LANES<T>; i++) v[i] = kept >> (first % 4 + i) & 1 ? v[i] * p.scale : 0;
  p.out.write<T>(at.pixel, at.channel, in, v);
}
TYPED_KERNEL(dropout, 256, DropoutParams)

enum Noise { NO_NOISE, GAUSSIAN, UNIFORM, SALT_PEPPER };

struct Sample {
  float warp[6], gain, shift;
  int noise;
  float level;
  uint32_t key[2], grain;

  DEVICE uint32_t cell(int row, int col, int width) const {
    uint32_t mask = (1u << grain) - 1;
    return ((row + (key[0] & mask)) >> grain) * width + ((col + (key[1] & mask)) >> grain);
  }
};

struct AugmentParams {
  const uint8_t *images;
  const Sample *samples;
  View input, target;
  Items items;
  float mean[4], std[4];
};

DEVICE float clip(float v, float top) { return fminf(fmaxf(v, 0), top); }

DEVICE void corrupt(const Sample &s, uint32_t cell, float (&v)[4]) {
  if (s.noise == NO_NOISE) return;
  Words r = philox(s.key[0], s.key[1], cell, 0, 0, 0);
  UNROLL for (int c = 0; c < 4; c++) {
    if (s.noise == GAUSSIAN) {
      float angle = 3.14159265358979f * (2 * unit(r.word[c | 1]) - 1);  // half a turn from the contract's
      v[c] -= s.level * sqrtf(-2 * logf(unit(r.word[c & 2]))) * (c % 2 ? __sinf(angle) : __cosf(angle));
    } else if (s.noise == UNIFORM) {
      v[c] += s.level * (2 * unit(r.word[c]) - 1);
    } else if (unit(r.word[0]) < s.level) {
      v[c] = unit(r.word[1]) < 0.5f ? 1 : 0;
    }
    v[c] = clip(v[c], 1);
  }
}

template <class T> DEVICE void augment(const AugmentParams &p) {
  if (thread_number() >= p.items.count) return;
  Items::Place at = p.items.place(thread_number(), LANES<T>);
  const View &in = p.input;
  const Sample s = p.samples[at.sample];
  float x = clip(s.warp[0] * at.col + s.warp[1] * at.row + s.warp[2], in.w - 1);
  float y = clip(s.warp[3] * at.col + s.warp[4] * at.row + s.warp[5], in.h - 1);
  int left = int(x), top = int(y), right = min(left + 1, in.w - 1), bottom = min(top + 1, in.h - 1);
  float v[4] = {};
  UNROLL for (int c = 0; c < 4; c++) {
    if (c >= in.c) continue;
    auto along = [&](int row) {
      float a = p.images[in.pixel(at.sample, row, left) * in.c + c], b = p.images[in.pixel(at.sample, row, right) * in.c + c];
      return a + (b - a) * (x - left);
    };
    float upper = along(top), lower = along(bottom);
    v[c] = clip(s.gain * ((upper + (lower - upper) * (y - top)) / 255) + s.shift, 1);
  }
  auto standardise = [&](const View &to) {
    float out[LANES<T>] = {};
    UNROLL for (int c = 0; c < 4; c++)
      if (c < in.c) out[c] = (v[c] - p.mean[c]) / p.std[c];
    store<T>(to, at.pixel, 0, out);
  };
  if (p.target.data) standardise(p.target);
  corrupt(s, s.cell(at.row, at.col, in.w), v);
  standardise(in);
}
TYPED_KERNEL(augment, 256, AugmentParams)
