// State that the parts of the stand-in driver share. One lock guards all of it,
// and kernels run on the thread that waits for them. The .cc files are compiled
// together, as one translation unit.
#pragma once
#include <algorithm>
#include <cstdarg>
#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <deque>
#include <functional>
#include <map>
#include <memory>
#include <mutex>
#include <set>
#include <string>
#include <vector>

#include "../include/machine.h"

#define EXPORT extern "C" __attribute__((visibility("default")))
#define PRINTF(n) __attribute__((format(printf, n, n + 1)))

// The CUresults that the stand-in returns.
#define RESULTS(X)                                                                                             \
  X(INVALID_VALUE, 1) X(OUT_OF_MEMORY, 2) X(NOT_INITIALIZED, 3) X(CALL_REQUIRES_NEWER_DRIVER, 36)              \
  X(NO_DEVICE, 100) X(INVALID_DEVICE, 101) X(INVALID_IMAGE, 200) X(INVALID_CONTEXT, 201)                       \
  X(NO_BINARY_FOR_GPU, 209) X(UNSUPPORTED_PTX_VERSION, 222) X(INVALID_HANDLE, 400) X(NOT_FOUND, 500)           \
  X(NOT_READY, 600) X(ILLEGAL_ADDRESS, 700) X(ILLEGAL_INSTRUCTION, 715) X(MISALIGNED_ADDRESS, 716)             \
  X(LAUNCH_FAILED, 719) X(NOT_SUPPORTED, 801)
#define ENUMERATOR(name, code) name = code,
enum Result { SUCCESS = 0, RESULTS(ENUMERATOR) };

// Memory that holds no value yet is filled with this byte: a NaN in every floating-point type.
constexpr int POISON = 0xff;
constexpr int DEFAULT_SHARED = 48 << 10, MAX_SHARED = 227 << 10, MAX_THREADS = 1024;

struct Dim {
  unsigned x, y, z;
  size_t count() const { return size_t(x) * y * z; }
};

inline float widen(uint16_t bf16) { return __builtin_bit_cast(float, uint32_t(bf16) << 16); }

// ---- devices.cc: the cards, their contexts and errors

struct Card {
  int count, major, minor, multiprocessors, shared, driver;
  size_t memory;
  std::string name;
  int arch() const { return major * 100 + minor * 10; }
};
extern Card card;

struct Failure {
  Result code = SUCCESS;
  std::string message;
};
std::string format(const char* pattern, ...) PRINTF(1);
// Ends the driver call in progress with an error.
#define FAIL(code, ...) throw Failure{code, format(__VA_ARGS__)}

struct Context {
  int retained = 0;
  size_t used = 0;  // bytes of device memory
  Failure sticky;   // a kernel's fault, which every later call returns
};
// The calling thread's context; fails if it has none, or one that has faulted.
Context& context();
void require_driver(int version);
// Runs the body of a driver call.
Result call(const std::function<void()>& body);

// Anything that a handle stands for.
struct Object {
  Context* owner = &context();
  virtual ~Object() = default;
};
using Handle = uintptr_t;
extern std::map<Handle, std::shared_ptr<Object>> objects;
Handle publish(std::shared_ptr<Object> object);

template <class T>
std::shared_ptr<T> find(Handle handle) {
  Context& current = context();
  auto entry = objects.find(handle);
  auto object = entry == objects.end() ? nullptr : std::dynamic_pointer_cast<T>(entry->second);
  if (!object) FAIL(INVALID_HANDLE, "the handle is unknown, destroyed or of another kind");
  if (object->owner != &current) FAIL(INVALID_HANDLE, "the handle belongs to another context");
  return object;
}

template <class T>
Result destroy(Handle handle) {
  return call([&] { find<T>(handle), objects.erase(handle); });
}

// ---- memory.cc

// Device memory is mapped only while one of these exists, so that the host cannot read it.
struct Mapping {
  Mapping();
  ~Mapping();
};
// Reports whether the range lies in an allocation of owner's, and maps that for the running kernel.
inline bool accessible(const Context& owner, uintptr_t address, size_t size);
std::string describe_address(uintptr_t address);
void free_all(const Context& owner);

// ---- streams.cc

void enqueue(Handle stream, std::function<void()> work);
void finish(Handle stream);
void finish_all();

// ---- modules.cc

// The static __shared__ variables of one compiled source file.
struct Image {
  struct Variable {
    uintptr_t begin = 0, end = 0;
    bool used = false;  // by the running kernel
  };
  uintptr_t begin, end;                // of everything loaded
  uintptr_t shared_begin, shared_end;  // of the variables
  std::vector<Variable> variables;     // the first is empty
  std::vector<uint16_t> variable_at;   // for each byte from shared_begin
  std::string path;
};

struct Code : machine::Kernel {
  Image* image;
};

struct Launch {
  Code code;
  Dim grid, block;
  unsigned shared, max_static;  // bytes of shared memory: dynamic, and left for static variables
  std::vector<char> params;
};
Launch prepare(Handle function, Dim grid, Dim block, unsigned shared, void** params, void** extra);
void load_kernels(const std::string& paths);

// ---- block.cc: running a kernel

struct Warp;
using Collective = void (*)(Warp& warp, uint32_t lanes);

struct Thread {
  void* stack_pointer;
  Dim index;
  int id;
  Warp* warp;
  const char* waiting;  // for what, in words
  Collective collective;
  uint32_t mask;
  void* operands;
  int lane() const { return id % 32; }
};

struct Warp {
  Thread* lanes;
  uint32_t live, runnable, arrived;
  bool dawdling;
  int id() const { return lanes->id / 32; }
  template <class T>
  T& operands(int lane) {
    return *static_cast<T*>(lanes[lane].operands);
  }
};

extern Thread* self;
extern const Launch* running;
void run(const Launch& launch);
void reset_schedule();
// Ends the launch, from one of its threads.
[[noreturn]] void fault(Result code, const char* pattern, ...) PRINTF(2);
void suspend(const char* waiting);
void wake(Thread& thread);
// Waits for the lanes in mask, the last of which runs the collective for all.
void converge(const char* name, uint32_t mask, Collective collective, void* operands);
void require_whole(uint32_t lanes, const char* name);
// A collective that holds the warp back until no other can run.
void dawdle(Warp& warp, uint32_t lanes);

// ---- access.cc: what a kernel may touch

constexpr size_t STACK = 128 << 10;
extern char* const stacks;
extern std::string corrupted_kernel;
char* shared_pointer(uint32_t address, size_t size, size_t alignment);
void check_global(const void* pointer, size_t size, size_t alignment);
// Records a write to device memory that no checked instruction made.
void stored(const void* pointer, size_t size);
// Records a write that the asynchronous proxy does not see until a fence.
void written(const char* shared, size_t size);
bool fenced(const char* shared);
bool in_params(const void* pointer);
void begin_launch_memory();
void begin_block_memory();
void end_block_memory();

// ---- async.cc and wgmma.cc

void begin_block_async();
void end_block_async();
// Completes a transfer that some thread is waiting for, if there is one.
bool deliver_transfer();
void begin_block_wgmma();
void end_block_wgmma();
