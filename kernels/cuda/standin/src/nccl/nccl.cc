// A stand-in for libnccl.so.2, written from nccl.h and NCCL's manual. Ranks are
// processes that meet in shared memory, and it reaches the cards through the
// public calls of whichever CUDA driver the process has loaded.
#include <dlfcn.h>
#include <fcntl.h>
#include <sys/mman.h>
#include <unistd.h>

#include <algorithm>
#include <atomic>
#include <cstdint>
#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <random>
#include <vector>

#define EXPORT extern "C" __attribute__((visibility("default")))

enum ncclResult_t { ncclSuccess, ncclUnhandledCudaError, ncclSystemError, ncclInternalError, ncclInvalidArgument, ncclInvalidUsage, ncclRemoteError };
enum ncclDataType_t { ncclFloat32 = 7, ncclFloat64 = 8 };
enum ncclRedOp_t { ncclSum = 0 };
struct ncclUniqueId {
  char internal[128];
};

namespace {

constexpr int MAX_RANKS = 8;
constexpr size_t PIECE = 1 << 20;

// What the ranks share. It starts as zeros.
struct Board {
  std::atomic<uint64_t> arrivals;
  struct Seat {
    int card;
    size_t count;
    ncclDataType_t type;
    alignas(8) char values[PIECE];
  } seats[MAX_RANKS];
};

struct Failure {
  ncclResult_t code;
  const char* message;
};
std::atomic<const char*> last_error = "";

template <class Body>
ncclResult_t guard(Body body) {
  try {
    return body(), ncclSuccess;
  } catch (const Failure& failure) {
    return last_error = failure.message, failure.code;
  }
}

template <class... Arguments>
void cuda(const char* name, Arguments... arguments) {
  static void* driver = dlopen("libcuda.so.1", RTLD_LAZY);
  auto function = driver ? reinterpret_cast<int (*)(Arguments...)>(dlsym(driver, name)) : nullptr;
  if (!function || function(arguments...) != 0) throw Failure{ncclUnhandledCudaError, name};
}

int current_card() {
  int card;
  return cuda("cuCtxGetDevice", &card), card;
}

}  // namespace

struct ncclComm {
  Board* board;
  int rank, ranks;
  uint64_t meetings = 0;
  std::atomic<int> sums = 0;

  Board::Seat& own() { return board->seats[rank]; }

  void meet() {
    board->arrivals++, meetings++;
    while (board->arrivals < meetings * ranks) usleep(100);
  }

  // Every rank adds in the same order, and so gets the same bits.
  template <class T>
  void add(char* values, size_t bytes) {
    memcpy(own().values, values, bytes);
    meet();
    for (size_t i = 0; i < bytes / sizeof(T); i++) {
      T sum = 0;
      for (int r = 0; r < ranks; r++) sum += reinterpret_cast<T*>(board->seats[r].values)[i];
      reinterpret_cast<T*>(values)[i] = sum;
    }
    meet();
  }
};

EXPORT ncclResult_t ncclGetVersion(int* version) { return *version = 21300, ncclSuccess; }

EXPORT const char* ncclGetErrorString(ncclResult_t result) {
  const char* names[] = {"no error", "unhandled cuda error", "unhandled system error", "internal error", "invalid argument", "invalid usage", "remote error"};
  return names[result];
}

EXPORT const char* ncclGetLastError(ncclComm*) { return last_error; }

// The name of the shared memory fills the identifier, so all of it must arrive.
EXPORT ncclResult_t ncclGetUniqueId(ncclUniqueId* id) {
  std::random_device random;
  std::generate(id->internal, id->internal + 127, [&] { return 'a' + random() % 26; });
  memcpy(id->internal, "/quell-nccl-", 12), id->internal[127] = 0;
  return ncclSuccess;
}

EXPORT ncclResult_t ncclCommInitRank(ncclComm** made, int ranks, ncclUniqueId id, int rank) {
  return guard([&] {
    if (ranks > MAX_RANKS || rank < 0 || rank >= ranks) throw Failure{ncclInvalidArgument, "the rank is out of range"};
    if (strnlen(id.internal, 128) != 127) throw Failure{ncclInvalidArgument, "the identifier is not from ncclGetUniqueId"};
    int card = current_card(), file = shm_open(id.internal, O_CREAT | O_RDWR, 0600);
    void* memory = ftruncate(file, sizeof(Board)) ? MAP_FAILED : mmap(nullptr, sizeof(Board), PROT_READ | PROT_WRITE, MAP_SHARED, file, 0);
    close(file);
    if (memory == MAP_FAILED) throw Failure{ncclSystemError, "there is no shared memory"};
    auto comm = new ncclComm{static_cast<Board*>(memory), rank, ranks};
    comm->own().card = card;
    comm->meet();
    shm_unlink(id.internal);
    for (int a = 0; a < ranks; a++)
      for (int b = 0; b < a; b++)
        if (comm->board->seats[a].card == comm->board->seats[b].card) throw Failure{ncclInvalidUsage, "two ranks have the same GPU"};
    *made = comm;
  });
}

EXPORT ncclResult_t ncclAllReduce(const void* from, void* to, size_t count, ncclDataType_t type, ncclRedOp_t op, ncclComm* comm, void* stream) {
  return guard([&] {
    if (op != ncclSum || (type != ncclFloat32 && type != ncclFloat64)) throw Failure{ncclInvalidArgument, "the stand-in only sums floats"};
    if (current_card() != comm->own().card) throw Failure{ncclInvalidUsage, "another GPU is current"};
    comm->own().count = count, comm->own().type = type;
    comm->meet();
    for (int r = 0; r < comm->ranks; r++)
      if (comm->board->seats[r].count != count || comm->board->seats[r].type != type) throw Failure{ncclInvalidUsage, "the ranks' calls differ"};

    std::vector<char> values(count * (type == ncclFloat32 ? 4 : 8));
    cuda("cuMemcpyDtoHAsync_v2", values.data(), from, values.size(), stream);
    cuda("cuMemsetD8Async", to, uint8_t(0xff), values.size(), stream);
    cuda("cuStreamSynchronize", stream);
    for (size_t done = 0; done < values.size(); done += PIECE) {
      size_t bytes = std::min(PIECE, values.size() - done);
      type == ncclFloat32 ? comm->add<float>(&values[done], bytes) : comm->add<double>(&values[done], bytes);
    }
    cuda("cuMemcpyHtoDAsync_v2", to, values.data(), values.size(), stream);
    comm->sums++;
  });
}

// With QUELL_STANDIN_NETWORK=down, the network fails once a sum has been queued.
EXPORT ncclResult_t ncclCommGetAsyncError(ncclComm* comm, ncclResult_t* state) {
  const char* network = getenv("QUELL_STANDIN_NETWORK");
  *state = network && !strcmp(network, "down") && comm->sums ? ncclRemoteError : ncclSuccess;
  return ncclSuccess;
}

EXPORT ncclResult_t ncclCommDestroy(ncclComm* comm) {
  munmap(comm->board, sizeof(Board));
  delete comm;
  return ncclSuccess;
}
