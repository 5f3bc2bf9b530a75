// Asynchronous copies, and mbarriers. A copy into shared memory poisons its
// destination at once. No copy's data moves until a thread waits for it.
#include "layouts.h"
#include "runtime.h"

namespace {

struct Copy {
  char* dst;
  char data[16];
  int group;
};

struct Copies {
  std::vector<Copy> pending;
  int committed;  // groups
};
Copies copies[MAX_THREADS];

// What the stand-in keeps in a CUtensorMap.
struct TensorMap {
  static constexpr uint32_t MAGIC = 0x70616d74;
  uint32_t magic, rank, element, span;  // the last two in bytes
  uintptr_t base;
  uint64_t dims[5], strides[4];
  uint16_t box[5], steps[5];
  size_t extent(int i) const { return (box[i] + steps[i] - 1) / steps[i]; }
};
static_assert(sizeof(TensorMap) <= 128);

struct Transfer {
  uint32_t dst, span;
  std::vector<char> data;
};

struct MBarrier {
  int count = 0, pending = 0, bytes = 0, phase = 0;
  std::deque<Transfer> transfers;
  std::vector<Thread*> waiting;
};
std::map<uint32_t, MBarrier> mbarriers;
// An mbarrier's own 8 bytes hold this, so that overwriting them is noticed.
constexpr uint64_t MBARRIER_MARK = 0xffc1ffc2ffc3ffc4;

MBarrier& mbarrier(uint32_t address) {
  if (*(uint64_t*)shared_pointer(address, 8, 8) != MBARRIER_MARK || !mbarriers.contains(address))
    fault(LAUNCH_FAILED, "the mbarrier is uninitialised or overwritten");
  return mbarriers[address];
}

void try_complete(MBarrier& barrier) {
  if (barrier.pending || barrier.bytes) return;
  barrier.phase ^= 1, barrier.pending = barrier.count;
  for (Thread* thread : barrier.waiting) wake(*thread);
  barrier.waiting.clear();
}

char* chunk(const Transfer& transfer, size_t offset) {
  return shared_pointer(layout::swizzle(transfer.dst + offset, transfer.span), 16, 16);
}

size_t box_bytes(const TensorMap& map) {
  size_t bytes = map.element;
  for (uint32_t i = 0; i < map.rank; i++) bytes *= map.extent(i);
  return bytes;
}

// Calls visit(offset in the box, global address, bytes) for the part of each row that lies in the tensor.
template <class Visit>
void visit_box(const TensorMap& map, const int* coordinates, Visit visit) {
  size_t row_bytes = map.box[0] * map.element, rows = box_bytes(map) / row_bytes;
  int64_t first = std::max(coordinates[0], 0), last = std::min<int64_t>(int64_t(coordinates[0]) + map.box[0], map.dims[0]);
  for (size_t row = 0; row < rows && first < last; row++) {
    uintptr_t address = map.base + first * map.element;
    bool inside = true;
    for (size_t i = 1, rest = row; i < map.rank; rest /= map.extent(i++)) {
      uint64_t at = coordinates[i] + int64_t(rest % map.extent(i) * map.steps[i]);
      inside &= at < map.dims[i];
      address += at * map.strides[i - 1];
    }
    if (!inside) continue;
    check_global((void*)address, (last - first) * map.element, 16);
    visit(row * row_bytes + (first - coordinates[0]) * map.element, (char*)address, (last - first) * map.element);
  }
}

// Copies the box at coordinates, leaving zeros outside the tensor.
std::vector<char> read_box(const TensorMap& map, const int* coordinates) {
  std::vector<char> data(box_bytes(map));
  visit_box(map, coordinates, [&](size_t offset, char* global, size_t bytes) { memcpy(&data[offset], global, bytes); });
  return data;
}

const TensorMap& checked_map(const void* encoded, int rank, const int* coordinates) {
  machine::require(900, "TMA");
  auto& map = *static_cast<const TensorMap*>(encoded);
  if (!in_params(encoded) && !accessible(context(), uintptr_t(encoded), 128))
    fault(ILLEGAL_ADDRESS, "the tensor map is a copy, and neither a parameter nor in device memory");
  if (uintptr_t(encoded) % 64 || map.magic != TensorMap::MAGIC) fault(ILLEGAL_INSTRUCTION, "the tensor map is misaligned or not encoded");
  if (map.rank != uint32_t(rank)) fault(ILLEGAL_INSTRUCTION, "a copy of rank %d uses a tensor map of rank %u", rank, map.rank);
  if (coordinates[0] * map.element % 16) fault(ILLEGAL_INSTRUCTION, "a TMA box starts at element %d, not on 16 bytes", coordinates[0]);
  return map;
}

struct Store {
  uint32_t src;
  const TensorMap* map;
  std::vector<int> coordinates;
};
std::map<int, std::vector<Store>> stores;  // by thread

}  // namespace

void begin_block_async() {
  for (size_t i = 0; i < running->block.count(); i++) copies[i].pending.clear(), copies[i].committed = 0;
  mbarriers.clear(), stores.clear();
}

void end_block_async() {
  if (!stores.empty()) fault(LAUNCH_FAILED, "the block ended with a TMA store that no thread waited for");
  for (auto& [address, barrier] : mbarriers)
    if (!barrier.transfers.empty()) fault(LAUNCH_FAILED, "the block ended with a TMA load that no thread waited for");
}

bool deliver_transfer() {
  for (auto& [address, barrier] : mbarriers) {
    if (barrier.waiting.empty() || barrier.transfers.empty()) continue;
    const Transfer& transfer = barrier.transfers.front();
    for (size_t offset = 0; offset < transfer.data.size(); offset += 16) memcpy(chunk(transfer, offset), &transfer.data[offset], 16);
    barrier.bytes -= transfer.data.size();
    barrier.transfers.pop_front();
    try_complete(barrier);
    return true;
  }
  return false;
}

void machine::cp_async(uint32_t dst, const void* src, int valid) {
  require(800, "cp.async");
  if (valid < 0 || valid > 16) fault(ILLEGAL_INSTRUCTION, "cp.async cannot read %d of 16 bytes", valid);
  Copies& mine = copies[self->id];
  Copy copy{shared_pointer(dst, 16, 16), {}, mine.committed};
  if (valid) check_global(src, valid, 16), memcpy(copy.data, src, valid);
  memset(copy.dst, POISON, 16);
  mine.pending.push_back(copy);
}

void machine::cp_async_commit() { require(800, "cp.async"), copies[self->id].committed++; }

void machine::cp_async_wait(int pending) {
  require(800, "cp.async");
  Copies& mine = copies[self->id];
  auto copy = mine.pending.begin();
  for (; copy != mine.pending.end() && copy->group < mine.committed - pending; ++copy)
    memcpy(copy->dst, copy->data, 16), written(copy->dst, 16);
  mine.pending.erase(mine.pending.begin(), copy);
}

void machine::mbarrier_init(uint32_t address, int count) {
  require(800, "mbarrier");
  if (count < 1 || count >= 1 << 20) fault(ILLEGAL_INSTRUCTION, "an mbarrier cannot count %d arrivals", count);
  char* bytes = shared_pointer(address, 8, 8);
  *(uint64_t*)bytes = MBARRIER_MARK, written(bytes, 8);
  MBarrier& barrier = mbarriers[address] = {};
  barrier.count = barrier.pending = count;
}

void machine::mbarrier_arrive(uint32_t address, int expected_bytes) {
  MBarrier& barrier = mbarrier(address);
  if (barrier.pending-- == 0) fault(LAUNCH_FAILED, "an mbarrier for %d arrivals got more in one phase", barrier.count);
  if ((barrier.bytes += expected_bytes) >= 1 << 20) fault(LAUNCH_FAILED, "an mbarrier cannot expect %d bytes", barrier.bytes);
  try_complete(barrier);
}

void machine::mbarrier_wait(uint32_t address, int parity) {
  MBarrier& barrier = mbarrier(address);
  if (parity & ~1) fault(ILLEGAL_INSTRUCTION, "an mbarrier's parity is 0 or 1, not %d", parity);
  // As on a real card, a thread that is slow to look misses a phase if the next one completes too.
  while (barrier.phase == parity) barrier.waiting.push_back(self), suspend("an mbarrier");
}

void machine::tma_load(uint32_t dst, const void* encoded, uint32_t barrier, int rank, const int* coordinates) {
  auto& map = checked_map(encoded, rank, coordinates);
  if (!fenced(shared_pointer(barrier, 8, 8))) fault(LAUNCH_FAILED, "TMA uses an mbarrier with no fence.proxy.async since its init");
  Transfer transfer{dst, map.span, read_box(map, coordinates)};
  shared_pointer(dst, transfer.data.size(), 128);
  for (size_t offset = 0; offset < transfer.data.size(); offset += 16) memset(chunk(transfer, offset), POISON, 16);
  mbarrier(barrier).transfers.push_back(std::move(transfer));
}

void machine::tma_store(uint32_t src, const void* encoded, int rank, const int* coordinates) {
  auto& map = checked_map(encoded, rank, coordinates);
  if (*std::min_element(coordinates, coordinates + rank) < 0) fault(ILLEGAL_INSTRUCTION, "a TMA store starts before its tensor");
  const char* shared = shared_pointer(src, box_bytes(map), 128);
  for (size_t offset = 0; offset < box_bytes(map); offset += 16)
    if (!fenced(shared + offset)) fault(LAUNCH_FAILED, "TMA reads shared memory that a thread wrote, with no fence.proxy.async since");
  stores[self->id].push_back({src, &map, {coordinates, coordinates + rank}});
}

void machine::tma_store_wait() {
  for (const Store& store : stores[self->id])
    visit_box(*store.map, store.coordinates.data(), [&](size_t offset, char* global, size_t bytes) {
      for (size_t done = 0; done < bytes; done += 16) {
        size_t size = std::min<size_t>(bytes - done, 16);
        memcpy(global + done, shared_pointer(layout::swizzle(store.src + offset + done, store.map->span), 16, 16), size);
        stored(global + done, size);
      }
    });
  stores.erase(self->id);
}

EXPORT Result cuTensorMapEncodeTiled(TensorMap* encoded, int type, uint32_t rank, uintptr_t base, const uint64_t* dims,
                                     const uint64_t* strides, const uint32_t* box, const uint32_t* steps, int interleave,
                                     unsigned swizzle, unsigned promotion, int fill) {
  return call([&] {
    context();
    if (card.major < 9) FAIL(NOT_SUPPORTED, "a tensor map needs compute capability 9.0");
    auto need = [](bool met, const char* rule) {
      if (!met) FAIL(INVALID_VALUE, "a tensor map needs %s", rule);
    };
    need(uintptr_t(encoded) % 64 == 0, "to lie at a multiple of 64 bytes");
    need((type == 7 || type == 9) && !interleave && !fill && swizzle <= 3 && promotion <= 3, "options that the stand-in has");
    need(rank >= 1 && rank <= 5, "a rank from 1 to 5");
    need(base % 16 == 0, "a base that is a multiple of 16");
    TensorMap map{TensorMap::MAGIC, rank, type == 7 ? 4u : 2u, 16u << swizzle, base, {}, {}, {}, {}};
    size_t bytes = map.element;
    for (uint32_t i = 0; i < rank; i++) {
      need(dims[i] >= 1 && dims[i] <= uint64_t(1) << 32, "dimensions from 1 to 2^32");
      need(box[i] >= 1 && box[i] <= 256, "a box from 1 to 256 along each dimension");
      need(steps[i] >= 1 && steps[i] <= 8 && steps[0] == 1, "steps from 1 to 8, and 1 along the first dimension");
      map.dims[i] = dims[i], map.box[i] = box[i], map.steps[i] = steps[i];
      bytes *= map.extent(i);
      if (i == 0) continue;
      need(strides[i - 1] % 16 == 0 && strides[i - 1] >> 40 == 0, "strides that are multiples of 16 below 2^40");
      map.strides[i - 1] = strides[i - 1];
    }
    need(box[0] * map.element % 16 == 0, "a box whose rows are multiples of 16 bytes");
    need(!swizzle || box[0] * map.element == map.span, "a box whose rows are as long as the swizzle (the stand-in has no shorter ones)");
    need(bytes <= size_t(card.shared), "a box that fits shared memory");
    memset(encoded, 0, 128);
    *encoded = map;
  });
}
