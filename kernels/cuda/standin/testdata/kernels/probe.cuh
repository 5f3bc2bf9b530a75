// Each test kernel is right when fault is NONE, and has one planted fault otherwise.
#pragma once
#include "ptx.cuh"

// In the order of the Go tests' constants.
enum Fault {
  NONE, NO_BARRIER, NO_SECOND_BARRIER, NO_SYNCWARP, UNINITIALISED, READ_PAST_END, WRITE_BEFORE_START, MISALIGNED,
  STATIC_OVERRUN, DYNAMIC_OVERRUN, STUCK_BARRIER, STUCK_SHUFFLE, DIVIDE_BY_ZERO, NO_COPY_WAIT, SHORT_COPY_WAIT, NO_FULL_WAIT,
  WRONG_BYTE_COUNT, NO_EMPTY_WAIT, EARLY_RELEASE, EARLY_READ, NO_PROXY_FENCE, COPIED_MAP,
  UNFENCED_TILE, NO_WGMMA_FENCE, EARLY_WRITE, NO_WGMMA_WAIT, IDLE_WARP
};

struct Probe {
  TensorMap map_a, map_b;
  const void *a, *b;
  float *out;
  int n;
  Fault fault;
};
