// Device memory, pinned memory and the copies between them.
#include <sys/mman.h>

#include "runtime.h"

namespace {

// Allocations come from one reserved range, at least a granule apart. An address
// is used again only after all others have been, so that stale pointers fault.
constexpr size_t ARENA = size_t(512) << 30, GRANULE = 64 << 10;
constexpr size_t LEAD = 256;  // bytes into its first granule, so that no more alignment is relied on
constexpr size_t MOST_POISON = 64 << 20;

struct Allocation {
  uintptr_t begin, end;
  const Context* owner;
  mutable size_t exposed = 0;  // the value of visit when a kernel last used it
};

void* reserve(size_t size, int protection) {
  void* memory = mmap(nullptr, size, protection, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
  if (memory == MAP_FAILED) perror("CUDA stand-in: mmap"), abort();
  return memory;
}

const uintptr_t arena = uintptr_t(reserve(ARENA + GRANULE, PROT_NONE)) / GRANULE * GRANULE + GRANULE;
// The allocation in each granule, or null.
const auto granules = static_cast<const Allocation**>(reserve(ARENA / GRANULE * sizeof(void*), PROT_READ | PROT_WRITE));
std::map<uintptr_t, Allocation> allocations;
std::map<uintptr_t, Allocation> pinned;
uintptr_t cursor = arena + GRANULE;
int mappings;
size_t visit = 1;  // counts the outermost Mappings

uintptr_t round_up(uintptr_t address) { return (address + GRANULE - 1) / GRANULE * GRANULE; }

// Maps a range until the outermost Mapping ends. The cost goes by its size.
void* expose(uintptr_t address, size_t size) {
  mprotect((void*)(address / GRANULE * GRANULE), address % GRANULE + size, PROT_READ | PROT_WRITE);
  return (void*)address;
}

[[gnu::always_inline]] inline const Allocation* holder(const Context& owner, uintptr_t address, size_t size) {
  const Allocation* in = address - arena < ARENA ? granules[(address - arena) / GRANULE] : nullptr;
  return in && in->owner == &owner && address >= in->begin && address <= in->end && size <= in->end - address ? in : nullptr;
}

void mark(const Allocation& allocation, const Allocation* value) {
  std::fill(granules + (allocation.begin - arena) / GRANULE, granules + (round_up(allocation.end) - arena) / GRANULE, value);
}

uintptr_t place(size_t size) {
  for (int laps = 0; laps < 2;) {
    uintptr_t begin = cursor + LEAD, next = round_up(begin + size) + GRANULE;
    auto neighbour = allocations.lower_bound(cursor);
    if (next > arena + ARENA) {
      cursor = arena + GRANULE, laps++;
    } else if (neighbour != allocations.end() && neighbour->first < next) {
      cursor = round_up(neighbour->second.end) + GRANULE;
    } else {
      return cursor = next, begin;
    }
  }
  FAIL(OUT_OF_MEMORY, "out of address space");
}

void release(const Allocation& allocation) {
  mark(allocation, nullptr);
  madvise((void*)(allocation.begin - LEAD), round_up(allocation.end) - (allocation.begin - LEAD), MADV_DONTNEED);
}

void check_range(uintptr_t address, size_t size) {
  if (!holder(context(), address, size))
    FAIL(INVALID_VALUE, "%zu bytes at %s do not fit an allocation", size, describe_address(address).c_str());
}

bool is_pinned(const void* pointer, size_t size) {
  uintptr_t address = uintptr_t(pointer);
  if (address - arena < ARENA) FAIL(INVALID_VALUE, "the host pointer is a device address");
  auto next = pinned.upper_bound(address);
  if (next == pinned.begin() || address >= (--next)->second.end) return false;
  if (address + size > next->second.end) FAIL(INVALID_VALUE, "the copy overruns its pinned memory");
  return true;
}

}  // namespace

Mapping::Mapping() { mappings++; }

Mapping::~Mapping() {
  if (--mappings == 0) mprotect((void*)arena, ARENA, PROT_NONE), visit++;
}

[[gnu::always_inline]] inline bool accessible(const Context& owner, uintptr_t address, size_t size) {
  const Allocation* in = holder(owner, address, size);
  if (in && in->exposed != visit) expose(in->begin, in->end - in->begin), in->exposed = visit;
  return in;
}

std::string describe_address(uintptr_t address) {
  for (auto& [begin, allocation] : allocations)
    if (address + GRANULE / 2 >= begin && address < allocation.end + GRANULE / 2)
      return format("offset %td of an allocation of %zu bytes", ptrdiff_t(address - begin), allocation.end - begin);
  return format("%#zx, %s", address, address - arena < ARENA ? "which is free" : "which is not device memory");
}

void free_all(const Context& owner) {
  std::erase_if(allocations, [&](auto& entry) { return entry.second.owner == &owner && (release(entry.second), true); });
  std::erase_if(pinned, [&](auto& entry) {
    return entry.second.owner == &owner && munmap((void*)entry.first, entry.second.end - entry.first) == 0;
  });
}

EXPORT Result cuMemGetInfo_v2(size_t* free, size_t* total) {
  return call([&] { *free = card.memory - context().used, *total = card.memory; });
}

EXPORT Result cuMemAlloc_v2(uintptr_t* pointer, size_t size) {
  return call([&] {
    Context& owner = context();
    if (size == 0) FAIL(INVALID_VALUE, "an allocation cannot be empty");
    if (size > card.memory - owner.used) FAIL(OUT_OF_MEMORY, "out of memory");
    uintptr_t begin = *pointer = place(size);
    Allocation& allocation = allocations[begin] = {begin, begin + size, &owner};
    mark(allocation, &allocation);
    owner.used += size;
    size_t poisoned = std::min(size, MOST_POISON);
    Mapping mapping;
    memset(expose(begin, poisoned), POISON, poisoned);
  });
}

EXPORT Result cuMemFree_v2(uintptr_t pointer) {
  return call([&] {
    finish_all();
    auto entry = allocations.find(pointer);
    if (entry == allocations.end() || entry->second.owner != &context())
      FAIL(INVALID_VALUE, "cannot free %s", describe_address(pointer).c_str());
    context().used -= entry->second.end - pointer;
    release(entry->second);
    allocations.erase(entry);
  });
}

EXPORT Result cuMemHostAlloc(void** pointer, size_t size, unsigned) {
  return call([&] {
    Context& owner = context();
    void* memory = mmap(nullptr, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (memory == MAP_FAILED) FAIL(size ? OUT_OF_MEMORY : INVALID_VALUE, "cannot pin %zu bytes", size);
    memset(memory, POISON, std::min(size, MOST_POISON));
    pinned[uintptr_t(memory)] = {uintptr_t(memory), uintptr_t(memory) + size, &owner};
    *pointer = memory;
  });
}

EXPORT Result cuMemFreeHost(void* pointer) {
  return call([&] {
    finish_all();
    auto entry = pinned.find(uintptr_t(pointer));
    if (entry == pinned.end()) FAIL(INVALID_VALUE, "the memory is not pinned");
    munmap(pointer, entry->second.end - entry->first);
    pinned.erase(entry);
  });
}

EXPORT Result cuMemsetD8Async(uintptr_t dst, unsigned char value, size_t size, Handle stream) {
  return call([&] { check_range(dst, size), enqueue(stream, [=] { memset(expose(dst, size), value, size); }); });
}

EXPORT Result cuMemcpyHtoDAsync_v2(uintptr_t dst, const char* src, size_t size, Handle stream) {
  return call([&] {
    check_range(dst, size);
    if (is_pinned(src, size)) return enqueue(stream, [=] { memcpy(expose(dst, size), src, size); });
    enqueue(stream, [=, staged = std::string(src, size)] { memcpy(expose(dst, size), staged.data(), size); });
  });
}

EXPORT Result cuMemcpyDtoHAsync_v2(void* dst, uintptr_t src, size_t size, Handle stream) {
  return call([&] {
    bool later = is_pinned(dst, size);
    check_range(src, size);
    enqueue(stream, [=] { memcpy(dst, expose(src, size), size); });
    if (!later) finish(stream);
  });
}

EXPORT Result cuMemcpyDtoDAsync_v2(uintptr_t dst, uintptr_t src, size_t size, Handle stream) {
  return call([&] {
    if (dst < src + size && src < dst + size) FAIL(INVALID_VALUE, "the source and the destination overlap");
    check_range(dst, size), check_range(src, size);
    enqueue(stream, [=] { memcpy(expose(dst, size), expose(src, size), size); });
  });
}
