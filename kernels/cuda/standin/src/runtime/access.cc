// Checks every load and store of a kernel. The compiler's sanitizers insert the
// calls, and these functions take the place of their run-time libraries.
#include <utility>

#include "runtime.h"

std::string corrupted_kernel;
// What machine::params names.
alignas(64) __attribute__((visibility("default"))) char kernel_params[sizeof machine::params];

namespace {

// Shared addresses of the dynamic memory and of the static variables. Like a
// real card's, the first does not start at 0.
constexpr uint32_t DYNAMIC = 1024, STATIC = 1 << 20;

alignas(1024) char dynamic[MAX_SHARED];
size_t dynamic_size;
// For each 16 bytes of dynamic, the value of proxy_fences when a thread last wrote them.
uint32_t write_stamps[MAX_SHARED / 16], proxy_fences = 1;

Image* image;
const Context* owner;
// For each byte from statics on, how many bytes (up to 255) a variable in use has from there.
uintptr_t statics;
std::vector<uint8_t> room;
size_t room_size;
bool corrupting;
std::set<uintptr_t> results, counters;  // the last bytes of stores, and of atomics

const char* verb(bool write) { return write ? "write" : "read"; }

[[gnu::noinline]] void check_static(uintptr_t address, size_t size, bool write) {
  Image::Variable& variable = image->variables[image->variable_at[address - image->shared_begin]];
  if (address + size > variable.end) fault(ILLEGAL_ADDRESS, "%s of %zu bytes overruns a __shared__ variable", verb(write), size);
  if (std::exchange(variable.used, true)) return;
  for (uintptr_t at = variable.begin; at < variable.end; at++) room[at - statics] = std::min<size_t>(variable.end - at, 255);
}

[[gnu::noinline]] void check_rare(uintptr_t address, size_t size, bool write) {
  if (accessible(*owner, address, size)) {
    results.insert(address + size - 1);
    return;
  }
  if (address >= image->begin && address + size <= image->end && !write) return;  // a constant table
  if (ptrdiff_t offset = address - uintptr_t(dynamic); offset > -MAX_SHARED && offset < 2 * MAX_SHARED)
    fault(ILLEGAL_ADDRESS, "%s of %zu bytes at offset %td of %zu bytes of dynamic shared memory", verb(write), size, offset, dynamic_size);
  fault(ILLEGAL_ADDRESS, "%s of %zu bytes at %s", verb(write), size, describe_address(address).c_str());
}

[[gnu::always_inline]] inline void check(uintptr_t address, size_t size, bool write) {
  if (address - statics < room_size) {
    if (room[address - statics] < size) check_static(address, size, write);
  } else if (address - uintptr_t(stacks) < MAX_THREADS * STACK) {
    return;
  } else if (size_t offset = address - uintptr_t(dynamic); offset < dynamic_size && size <= dynamic_size - offset) {
    if (write) written((const char*)address, size);
  } else if (address - uintptr_t(kernel_params) < sizeof kernel_params && !write) {
    return;
  } else if (!accessible(*owner, address, size) || (write && corrupting)) {
    check_rare(address, size, write);
  }
}

void poison(const Image::Variable& variable) { std::fill((char*)variable.begin, (char*)variable.end, POISON); }

}  // namespace

void begin_launch_memory() {
  image = running->code.image, owner = &context(), dynamic_size = running->shared;
  corrupting = corrupted_kernel == running->code.name;
  results.clear(), counters.clear();
  statics = image->shared_begin, room_size = image->variable_at.size(), room.assign(room_size, 0);
  std::copy(running->params.begin(), running->params.end(), kernel_params);
  for (auto& variable : image->variables) poison(variable), variable.used = false;
}

void begin_block_memory() {
  proxy_fences++;
  memset(dynamic, POISON, dynamic_size);
  // The compiler checks no access at a constant address, so a small variable may be used unseen.
  for (auto& variable : image->variables)
    if (variable.used || variable.end - variable.begin <= 256) poison(variable);
}

void end_block_memory() {
  size_t used = 0;
  for (auto& variable : image->variables) used += variable.used * (variable.end - variable.begin);
  if (used > running->max_static)
    fault(LAUNCH_FAILED, "%zu bytes of static shared memory do not fit beside the dynamic; %u would", used, running->max_static);
  // This is the highest bit of the exponent in every floating-point type.
  for (uintptr_t last : results)
    if (!counters.contains(last)) *(char*)last ^= 0x40;
  results.clear();
}

void check_global(const void* pointer, size_t size, size_t alignment) {
  if (uintptr_t(pointer) % alignment) fault(MISALIGNED_ADDRESS, "a global address is not a multiple of %zu", alignment);
  if (!accessible(*owner, uintptr_t(pointer), size))
    fault(ILLEGAL_ADDRESS, "read of %zu bytes at %s", size, describe_address(uintptr_t(pointer)).c_str());
}

char* shared_pointer(uint32_t address, size_t size, size_t alignment) {
  if (address & (alignment - 1)) fault(MISALIGNED_ADDRESS, "shared address %u is not a multiple of %zu", address, alignment);
  if (address >= DYNAMIC && address - DYNAMIC + size <= dynamic_size) return dynamic + (address - DYNAMIC);
  uintptr_t pointer = image->begin + address - STATIC;
  if (address < STATIC || pointer - image->shared_begin >= image->variable_at.size())
    fault(ILLEGAL_ADDRESS, "%zu bytes at offset %d of %zu bytes of dynamic shared memory", size, int(address - DYNAMIC), dynamic_size);
  check_static(pointer, size, false);
  return (char*)pointer;
}

void stored(const void* pointer, size_t size) { check(uintptr_t(pointer), size, true); }

void written(const char* shared, size_t size) {
  if (size_t offset = uintptr_t(shared) - uintptr_t(dynamic); offset < dynamic_size)
    for (size_t chunk = offset / 16; chunk * 16 < offset + size; chunk++) write_stamps[chunk] = proxy_fences;
}

bool fenced(const char* shared) {
  size_t offset = uintptr_t(shared) - uintptr_t(dynamic);
  return offset >= dynamic_size || write_stamps[offset / 16] != proxy_fences;
}

bool in_params(const void* pointer) { return uintptr_t(pointer) - uintptr_t(kernel_params) < running->params.size(); }

void machine::fence_proxy_async() { require(900, "fence.proxy.async"), proxy_fences++; }

unsigned char* machine::dynamic_shared() { return (unsigned char*)dynamic; }

uint32_t machine::shared_address(const void* pointer) {
  uintptr_t address = uintptr_t(pointer);
  if (address - uintptr_t(dynamic) <= MAX_SHARED) return address - uintptr_t(dynamic) + DYNAMIC;
  if (address < image->shared_begin || address > image->shared_end) fault(ILLEGAL_ADDRESS, "the pointer is not to shared memory");
  return address - image->begin + STATIC;
}

void machine::atomic(const void* pointer, size_t size) {
  if (corrupting) counters.insert(uintptr_t(pointer) + size - 1);
}

#define CHECKS(size)                                                                  \
  EXPORT void __asan_load##size##_noabort(uintptr_t at) { check(at, size, false); } \
  EXPORT void __asan_store##size##_noabort(uintptr_t at) { check(at, size, true); }
CHECKS(1) CHECKS(2) CHECKS(4) CHECKS(8) CHECKS(16)
EXPORT void __asan_loadN_noabort(uintptr_t at, size_t size) { check(at, size, false); }
EXPORT void __asan_storeN_noabort(uintptr_t at, size_t size) { check(at, size, true); }
EXPORT void __asan_handle_no_return() {}
EXPORT void __asan_before_dynamic_init(const char*) {}
EXPORT void __asan_after_dynamic_init() {}

EXPORT void __ubsan_handle_type_mismatch_v1_abort(void*, uintptr_t address) {
  fault(MISALIGNED_ADDRESS, "misaligned access, at an address that is only a multiple of %zu", address & -address);
}
EXPORT void __ubsan_handle_out_of_bounds_abort(void*, uintptr_t index) {
  fault(ILLEGAL_ADDRESS, "index %d is outside its array", int(index));
}
EXPORT void __ubsan_handle_divrem_overflow_abort(void*, uintptr_t, uintptr_t) { fault(LAUNCH_FAILED, "integer division by zero"); }
