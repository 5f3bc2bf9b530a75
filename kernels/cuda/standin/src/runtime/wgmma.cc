// Warpgroup matrix products. Each warp computes its own 16 rows, as late as
// allowed: shared memory is read when the warp waits, after every other warp has
// run as far as it can, and the accumulator's registers are NaN until then.
#include <array>
#include <list>

#include "layouts.h"
#include "runtime.h"

namespace {

constexpr int MAX_N = 256;

struct Instruction {
  int n;
  uint64_t a, b;
  bool accumulate, transpose_a, transpose_b;
  bool operator==(const Instruction&) const = default;
};

struct Issue {
  Instruction instruction;
  float* d;
};

// An accumulator that is out of its registers.
struct Accumulator {
  std::array<float*, 32> registers;
  int n, users;
  float values[16][MAX_N];
};

struct Product {
  Instruction instruction;
  std::list<Accumulator>::iterator d;
  int group;
};

struct Unit {
  std::list<Accumulator> accumulators;
  std::deque<Product> pending;
  int committed;     // groups
  uint64_t history;  // a hash of the instructions, which the four warps of a group must agree on
  bool fenced;
};
Unit units[MAX_THREADS / 32];

template <class Visit>
void each_register(Accumulator& d, Visit visit) {
  for (int lane = 0; lane < 32; lane++)
    for (int i = 0; i < d.n / 2; i++) {
      auto [m, n] = layout::accumulator(lane, i);
      visit(d.registers[lane][i], d.values[m][n]);
    }
}

// Reads count rows of an operand, from row first on, into tile[k][mn].
template <int width>
void read_operand(float (&tile)[16][width], uint64_t descriptor, bool transpose, int first, int count) {
  auto chunk = [&](int mn, int k) {
    const char* bytes = shared_pointer(layout::operand(descriptor, transpose, first + mn, k), 16, 16);
    if (!fenced(bytes)) fault(LAUNCH_FAILED, "wgmma reads shared memory that a thread wrote, with no fence.proxy.async since");
    return (const uint16_t*)bytes;
  };
  for (int mn = 0; mn < count; mn += transpose ? 8 : 1)
    for (int k = 0; k < 16; k += transpose ? 1 : 8) {
      const uint16_t* values = chunk(mn, k);
      if (transpose) {
        for (int i = 0; i < 8; i++) tile[k][mn + i] = widen(values[i]);
      } else {
#pragma GCC unroll 8
        for (int i = 0; i < 8; i++) tile[k + i][mn] = widen(values[i]);
      }
    }
}

void execute(const Instruction& in, Accumulator& d, int warp) {
  typedef float Lanes __attribute__((vector_size(32), aligned(4)));
  float a[16][16], b[16][MAX_N + 8];
  read_operand(a, in.a, in.transpose_a, warp % 4 * 16, 16);
  read_operand(b, in.b, in.transpose_b, 0, in.n);
  for (int m = 0; m < 16; m++)
    for (int n = 0; n < in.n; n += 8) {
      Lanes &out = (Lanes&)d.values[m][n], sum = {};
#pragma GCC unroll 16
      for (int k = 0; k < 16; k++) sum += a[k][m] * (Lanes&)b[k][n];
      out = in.accumulate ? out + sum : sum;
    }
}

void issue(Warp& warp, uint32_t lanes) {
  require_whole(lanes, "wgmma");
  Unit& unit = units[warp.id()];
  const Instruction& in = warp.operands<Issue>(0).instruction;
  std::array<float*, 32> registers;
  for (int lane = 0; lane < 32; lane++) {
    if (warp.operands<Issue>(lane).instruction != in) fault(LAUNCH_FAILED, "the lanes give wgmma different operands");
    registers[lane] = warp.operands<Issue>(lane).d;
  }
  if (size_t(warp.id() / 4 + 1) * 128 > running->block.count()) fault(ILLEGAL_INSTRUCTION, "wgmma needs a whole warpgroup");
  if ((in.a | in.b) >> 49 & 7) fault(ILLEGAL_INSTRUCTION, "the stand-in has no base offset in a wgmma descriptor");
  if (!unit.fenced) fault(LAUNCH_FAILED, "wgmma comes before any wgmma.fence");
  unit.history = (unit.history * 31 + in.a) * 1000003 + in.b;

  auto d = std::find_if(unit.accumulators.begin(), unit.accumulators.end(), [&](auto& d) { return d.registers == registers; });
  if (d == unit.accumulators.end()) {
    d = unit.accumulators.emplace(d);
    d->registers = registers, d->n = in.n;
    each_register(*d, [](float& held, float& value) { value = held, memset(&held, POISON, sizeof held); });
  }
  if (d->n != in.n) fault(LAUNCH_FAILED, "wgmmas of two shapes share an accumulator with no wait between them");
  d->users++;
  unit.pending.push_back({in, d, unit.committed});
}

void retire(Warp& warp, uint32_t) {
  Unit& unit = units[warp.id()];
  for (int left = warp.operands<int>(0); !unit.pending.empty() && unit.pending.front().group < unit.committed - left;
       unit.pending.pop_front()) {
    auto d = unit.pending.front().d;
    execute(unit.pending.front().instruction, *d, warp.id());
    if (--d->users) continue;
    each_register(*d, [](float& held, float& value) {
      if (__builtin_bit_cast(int, held) != -1) fault(LAUNCH_FAILED, "an accumulator was written while a wgmma on it was in flight");
      held = value;
    });
    unit.accumulators.erase(d);
  }
}

}  // namespace

void begin_block_wgmma() {
  for (Unit& unit : units) {
    unit.accumulators.clear(), unit.pending.clear();
    unit.committed = 0, unit.history = 0, unit.fenced = false;
  }
}

void end_block_wgmma() {
  for (int i = 0; i < MAX_THREADS / 32; i++) {
    if (!units[i].pending.empty()) fault(LAUNCH_FAILED, "warp %d ended with a wgmma that it never waited for", i);
    if (units[i].history != units[i / 4 * 4].history) fault(LAUNCH_FAILED, "the warps of group %d ran different wgmmas", i / 4);
  }
}

void machine::wgmma_fence() {
  require(900, "wgmma");
  converge("wgmma.fence", ~0u, [](Warp& warp, uint32_t) { units[warp.id()].fenced = true; }, nullptr);
}

void machine::wgmma(float* d, int n, uint64_t a, uint64_t b, bool accumulate, bool transpose_a, bool transpose_b) {
  require(900, "wgmma");
  Issue mine{{n, a, b, accumulate, transpose_a, transpose_b}, d};
  converge("wgmma", ~0u, issue, &mine);
}

void machine::wgmma_commit() {
  converge("wgmma.commit_group", ~0u, [](Warp& warp, uint32_t) { units[warp.id()].committed++; }, nullptr);
}

void machine::wgmma_wait(int pending) {
  converge("wgmma.wait_group", ~0u, dawdle, nullptr);
  converge("wgmma.wait_group", ~0u, retire, &pending);
}
