// Runs a launch, one block at a time, with each thread as a fiber.
//
// A thread runs until it must wait. Then another lane of its warp runs, and only
// when the whole warp waits does another warp, so each gets as far ahead as the
// kernel's barriers let it. The direction in which lanes, warps and blocks are
// taken changes from one block, and one launch, to the next.
#include <execinfo.h>
#include <sys/mman.h>

#include "runtime.h"

#pragma GCC visibility push(default)
Dim threadIdx, blockIdx, blockDim, gridDim;
#pragma GCC visibility pop

Thread* self;
const Launch* running;

char* const stacks = [] {
  char* memory = (char*)mmap(nullptr, MAX_THREADS * STACK, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
  for (int i = 0; i < MAX_THREADS; i++) mprotect(memory + i * STACK, 4096, PROT_NONE);
  return memory;
}();

// Saves the callee-saved registers and the stack pointer, and resumes another stack.
extern "C" __attribute__((visibility("hidden"))) void switch_stack(void** save, void* resume);
asm(R"(
  .pushsection .text
switch_stack:
  push %rbp; push %rbx; push %r12; push %r13; push %r14; push %r15
  mov %rsp, (%rdi)
  mov %rsi, %rsp
  pop %r15; pop %r14; pop %r13; pop %r12; pop %rbx; pop %rbp
  ret
  .popsection
)");

namespace {

struct Barrier {
  int count;
  std::vector<Thread*> waiting;
};

Thread threads[MAX_THREADS];
Warp warps[MAX_THREADS / 32];
Barrier barriers[16];
int thread_count, warp_count, live_threads;
unsigned launch_count, turn;
void* host_stack;
Failure outcome;
bool deadlocked;

bool backwards() { return turn & 1; }

template <class Predicate>
Warp* first_warp(Predicate wanted) {
  for (int i = 0; i < warp_count; i++)
    if (Warp& warp = warps[backwards() ? warp_count - 1 - i : i]; wanted(warp)) return &warp;
  return nullptr;
}

bool resume_dawdler() {
  Warp* warp = first_warp([](Warp& w) { return w.dawdling; });
  if (warp) warp->dawdling = false, warp->runnable = warp->live;
  return warp;
}

// Finds a warp to run once the running one waits.
Warp* next_warp() {
  for (;;) {
    if (Warp* warp = first_warp([](Warp& w) { return w.runnable; })) return warp;
    if (turn & 2 ? resume_dawdler() || deliver_transfer() : deliver_transfer() || resume_dawdler()) continue;
    // A waiting thread reports the deadlock, so that the message has its line.
    deadlocked = true;
    Warp* warp = first_warp([](Warp& w) { return w.live; });
    return warp->runnable = warp->live, warp;
  }
}

void resume(Warp& warp, void** save) {
  Thread* next = &warp.lanes[backwards() ? 31 - __builtin_clz(warp.runnable) : __builtin_ctz(warp.runnable)];
  if (next == self) return;
  self = next;
  threadIdx = next->index;
  switch_stack(save, next->stack_pointer);
}

[[noreturn]] void leave() {
  void* abandoned;
  switch_stack(&abandoned, host_stack);
  __builtin_unreachable();
}

bool try_release(Barrier& barrier) {
  if (int(barrier.waiting.size()) < (barrier.count ? barrier.count : live_threads)) return false;
  for (Thread* thread : barrier.waiting) wake(*thread);
  barrier.waiting.clear();
  return true;
}

// Runs the collective that thread waits in, if every lane that it needs is there.
void try_collective(Thread& thread) {
  Warp& warp = *thread.warp;
  uint32_t lanes = thread.mask & warp.live;
  if ((warp.arrived & lanes) != lanes) return;
  for (uint32_t rest = lanes; rest; rest &= rest - 1)
    if (Thread& other = warp.lanes[__builtin_ctz(rest)]; other.collective != thread.collective || other.mask != thread.mask) return;
  warp.arrived &= ~lanes;
  warp.runnable |= lanes;
  thread.collective(warp, lanes);
}

std::string waiting_threads() {
  std::string text;
  for (int first = 0, last; first < thread_count; first = last + 1) {
    for (last = first; last + 1 < thread_count && threads[last + 1].waiting == threads[first].waiting;) last++;
    if (threads[first].waiting && text.size() < 500) text += format("; threads %d-%d wait at %s", first, last, threads[first].waiting);
  }
  return text;
}

// The lines of the kernel's source that the running thread is in, innermost first.
std::string source_lines() {
  const Image& image = *running->code.image;
  void* frames[16];
  std::string addresses, lines;
  for (int i = 0, depth = backtrace(frames, 16); i < depth; i++)
    if (uintptr_t pc = uintptr_t(frames[i]); pc > image.begin && pc < image.end) addresses += format(" %zx", pc - 1 - image.begin);
  if (addresses.empty() || image.path.find('\'') != std::string::npos) return "";
  FILE* output = popen(("addr2line -s -i -e '" + image.path + "'" + addresses + " 2>/dev/null").c_str(), "r");
  for (char line[256]; output && fscanf(output, "%255s%*[^\n]", line) == 1;)
    if (strstr(line, ".cu") && strncmp(line, "ptx.cuh", 7)) lines += (lines.empty() ? " at " : ", from ") + std::string(line);
  if (output) pclose(output);
  return lines;
}

[[noreturn]] void thread_main() {
  running->code.entry();
  Warp& warp = *self->warp;
  warp.live &= ~(1u << self->lane());
  if (--live_threads == 0) end_block_async(), end_block_wgmma(), end_block_memory(), leave();
  try_release(barriers[0]);
  for (uint32_t rest = warp.arrived; rest; rest &= rest - 1) try_collective(warp.lanes[__builtin_ctz(rest)]);
  suspend(nullptr);
  __builtin_unreachable();
}

void run_block() {
  live_threads = thread_count, deadlocked = false;
  for (Barrier& barrier : barriers) barrier.waiting.clear();
  for (int i = 0; i < warp_count; i++) {
    uint32_t lanes = ~0u >> std::max(32 * (i + 1) - thread_count, 0);
    warps[i] = {&threads[32 * i], lanes, lanes, 0, false};
  }
  for (int i = 0; i < thread_count; i++) {
    // The stacks' tops are staggered, or they would all fall into one set of the cache.
    void** top = (void**)(stacks + (i + 1) * STACK - i % 64 * 320);
    top[-1] = nullptr, top[-2] = (void*)thread_main;
    threads[i].stack_pointer = top - 8;
  }
  begin_block_memory(), begin_block_async(), begin_block_wgmma();
  self = nullptr;
  resume(*next_warp(), &host_stack);
}

}  // namespace

void reset_schedule() { launch_count = 0; }

void run(const Launch& launch) {
  running = &launch, gridDim = launch.grid, blockDim = launch.block;
  thread_count = launch.block.count(), warp_count = (thread_count + 31) / 32;
  auto position = [](size_t i, Dim d) { return Dim{unsigned(i % d.x), unsigned(i / d.x % d.y), unsigned(i / d.x / d.y)}; };
  for (int i = 0; i < thread_count; i++) threads[i].index = position(i, blockDim), threads[i].id = i, threads[i].warp = &warps[i / 32];
  begin_launch_memory();
  // The parity of the count's bits has no period, so a kernel meets both directions whatever list of launches repeats.
  turn = __builtin_parity(launch_count) | (launch_count & 2), launch_count++;
  bool last_first = backwards();
  outcome = {};
  for (size_t i = 0, blocks = gridDim.count(); i < blocks; i++, turn++) {
    blockIdx = position(last_first ? blocks - 1 - i : i, gridDim);
    run_block();
    if (outcome.code) throw context().sticky = outcome;
  }
}

void fault(Result code, const char* pattern, ...) {
  char cause[1024];
  va_list arguments;
  va_start(arguments, pattern);
  vsnprintf(cause, sizeof cause, pattern, arguments);
  va_end(arguments);
  outcome = {code, format("kernel %s%s, block (%u, %u, %u), thread %d: %s", running->code.name, source_lines().c_str(),
                          blockIdx.x, blockIdx.y, blockIdx.z, self->id, cause)};
  leave();
}

void wake(Thread& thread) { thread.warp->runnable |= 1u << thread.lane(); }

void suspend(const char* waiting) {
  Warp& warp = *self->warp;
  self->waiting = waiting;
  warp.runnable &= ~(1u << self->lane());
  resume(warp.runnable ? warp : *next_warp(), &self->stack_pointer);
  if (deadlocked) fault(LAUNCH_FAILED, "deadlock%s", waiting_threads().c_str());
}

void converge(const char* name, uint32_t mask, Collective collective, void* operands) {
  Warp& warp = *self->warp;
  uint32_t lane = 1u << self->lane();
  if (!(mask & lane)) fault(ILLEGAL_INSTRUCTION, "the mask %#x of %s leaves its own lane out", mask, name);
  self->collective = collective, self->mask = mask, self->operands = operands;
  warp.arrived |= lane;
  try_collective(*self);
  if (warp.arrived & lane || warp.dawdling) suspend(name);
}

void require_whole(uint32_t lanes, const char* name) {
  if (lanes != ~0u) fault(ILLEGAL_INSTRUCTION, "%s needs all 32 lanes, and some have ended", name);
}

void dawdle(Warp& warp, uint32_t lanes) {
  require_whole(lanes, "a warp that waits");
  warp.dawdling = true, warp.runnable = 0;
}

void machine::require(int arch, const char* instruction) {
  if (card.arch() < arch) fault(ILLEGAL_INSTRUCTION, "compute capability %d.%d has no %s", card.major, card.minor, instruction);
}

void machine::barrier_sync(int id, int count) {
  if (id < 0 || id >= 16 || count % 32 || count > warp_count * 32)
    fault(ILLEGAL_INSTRUCTION, "there is no barrier %d for %d threads", id, count);
  Barrier& barrier = barriers[id];
  if (!barrier.waiting.empty() && barrier.count != count)
    fault(LAUNCH_FAILED, "barrier %d is used for two numbers of threads at once", id);
  barrier.count = count;
  barrier.waiting.push_back(self);
  if (!try_release(barrier)) return suspend(count ? "a named barrier" : "__syncthreads");
  // Even the last to arrive gives way, or its warp would always be the one to run ahead.
  resume(*next_warp(), &self->stack_pointer);
}
