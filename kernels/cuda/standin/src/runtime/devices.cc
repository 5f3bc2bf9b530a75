// The cards, their contexts, errors, and the settings that tests change.
#include "runtime.h"

Card card;
std::map<Handle, std::shared_ptr<Object>> objects;

namespace {

constexpr int MAX_CARDS = 8;
Context contexts[MAX_CARDS];
std::mutex lock;
thread_local Context* current;
bool configured, initialised;
// cuGetErrorString returns the diagnosis of the latest failure. The strings are never freed.
std::map<int, const char*> diagnoses;

void clear(Context& context) {
  std::erase_if(objects, [&](auto& entry) { return entry.second->owner == &context; });
  free_all(context);
  context = {};
}

// Settings are the card's numbers and name on one line, then a compiled source file on each.
void configure(const char* settings) {
  char name[256];
  int length = 0;
  sscanf(settings, "%d %d %d %d %d %d %zu %255[^\n]%n", &card.count, &card.major, &card.minor, &card.multiprocessors,
         &card.shared, &card.driver, &card.memory, name, &length);
  if (length == 0 || card.count > MAX_CARDS || card.shared > MAX_SHARED)
    FAIL(INVALID_VALUE, "the stand-in needs a named card, at most %d of them, with at most %d bytes of shared memory",
         MAX_CARDS, MAX_SHARED);
  card.name = name;
  for (Context& context : contexts) clear(context);
  corrupted_kernel.clear();
  reset_schedule();
  load_kernels(settings + length);
  configured = true;
}

void configure_once() {
  const char* settings = getenv("QUELL_STANDIN");
  if (!configured) configure(settings ? settings : "");
}

Context& primary(int device) {
  if (!initialised) FAIL(NOT_INITIALIZED, "cuInit has not succeeded");
  if (device < 0 || device >= card.count) FAIL(INVALID_DEVICE, "invalid device ordinal");
  return contexts[device];
}

}  // namespace

std::string format(const char* pattern, ...) {
  char text[2048];
  va_list arguments;
  va_start(arguments, pattern);
  vsnprintf(text, sizeof text, pattern, arguments);
  va_end(arguments);
  return text;
}

Result call(const std::function<void()>& body) {
  std::lock_guard guard(lock);
  try {
    body();
    return SUCCESS;
  } catch (const Failure& failure) {
    diagnoses[failure.code] = strdup(failure.message.c_str());
    return failure.code;
  }
}

Context& context() {
  if (!current || !current->retained) FAIL(INVALID_CONTEXT, "this thread has no current context");
  if (current->sticky.code) throw current->sticky;
  return *current;
}

void require_driver(int version) {
  if (card.driver < version) FAIL(CALL_REQUIRES_NEWER_DRIVER, "the call came with CUDA version %d", version);
}

Handle publish(std::shared_ptr<Object> object) {
  // Handles are never reused, and lie outside the address space, since cgo keeps them in pointers.
  static Handle next = Handle(1) << 56;
  objects[next += 8] = std::move(object);
  return next;
}

EXPORT Result standin_configure(const char* settings) {
  return call([&] { configure(settings); });
}

EXPORT Result standin_corrupt(const char* kernel) {
  return call([&] { corrupted_kernel = kernel; });
}

EXPORT Result cuGetErrorName(Result code, const char** name) {
#define NAME(enumerator, value) \
  if (code == value) return *name = "CUDA_ERROR_" #enumerator, SUCCESS;
  RESULTS(NAME)
  return *name = nullptr, INVALID_VALUE;
}

EXPORT Result cuGetErrorString(Result code, const char** text) {
  std::lock_guard guard(lock);
  return (*text = diagnoses[code]) ? SUCCESS : cuGetErrorName(code, text);
}

EXPORT Result cuInit(unsigned flags) {
  return call([&] {
    configure_once();
    if (flags) FAIL(INVALID_VALUE, "the flags must be 0");
    if (card.count == 0) FAIL(NO_DEVICE, "no CUDA-capable device is detected");
    initialised = true;
  });
}

EXPORT Result cuDriverGetVersion(int* version) {
  return call([&] { configure_once(), *version = card.driver; });
}

EXPORT Result cuDeviceGetCount(int* count) {
  return call([&] { primary(0), *count = card.count; });
}

EXPORT Result cuDeviceGet(int* device, int ordinal) {
  return call([&] { primary(ordinal), *device = ordinal; });
}

EXPORT Result cuDeviceGetName(char* name, int length, int device) {
  return call([&] { primary(device), snprintf(name, length, "%s", card.name.c_str()); });
}

EXPORT Result cuDeviceGetUuid_v2(char* uuid, int device) {
  return call([&] { primary(device), memset(uuid, 'a' + device, 16); });
}

EXPORT Result cuDeviceTotalMem_v2(size_t* bytes, int device) {
  return call([&] { primary(device), *bytes = card.memory; });
}

EXPORT Result cuDeviceGetAttribute(int* value, int attribute, int device) {
  return call([&] {
    primary(device);
    switch (attribute) {
      case 16: *value = card.multiprocessors; break;
      case 75: *value = card.major; break;
      case 76: *value = card.minor; break;
      case 97: *value = card.shared; break;
      default: FAIL(INVALID_VALUE, "the stand-in lacks device attribute %d", attribute);
    }
  });
}

EXPORT Result cuDevicePrimaryCtxRetain(Context** context, int device) {
  return call([&] { (*context = &primary(device))->retained++; });
}

EXPORT Result cuDevicePrimaryCtxRelease_v2(int device) {
  return call([&] {
    Context& context = primary(device);
    if (!context.retained) FAIL(INVALID_CONTEXT, "the context is not retained");
    if (--context.retained == 0) clear(context);
  });
}

EXPORT Result cuCtxGetDevice(int* device) {
  return call([&] { *device = &context() - contexts; });
}

EXPORT Result cuCtxSetCurrent(Context* context) {
  return call([&] {
    if (context && (context < contexts || context >= contexts + card.count)) FAIL(INVALID_CONTEXT, "unknown context");
    current = context;
  });
}
