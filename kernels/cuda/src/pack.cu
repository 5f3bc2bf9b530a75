// Copies of the master weights in the form that the matrix products read:
// a row for each result, with each tap's channels padded to whole chunks.
#include "tensor.cuh"

struct PackJob {
  const float *w;  // [outputs][size_h][size_w][inputs]
  void *packed;
  int first_block;  // counted over all jobs
  int outputs, size_h, size_w, inputs;
  int transposed, rows;
  Divisor row_chunks, tap_chunks, tap_cols;
  Divisor channels, phase_cols;  // a transposed row is (phase row, phase column, padded channel)
  int tap_rows, phase_rows;
};

struct PackParams {
  const PackJob *jobs;
  int count;
};

constexpr int BATCH = 4;  // chunks a thread

template <class T> DEVICE void pack_straight(const PackJob &job, int block) {
  constexpr int V = LANES<T>;
  int first = block * BATCH * 256 + threadIdx.x, end = job.rows * job.row_chunks.value;
  float v[BATCH][V];
  UNROLL for (int b = 0; b < BATCH; b++) {
    int tap = first + b * 256, channel = job.tap_chunks.take(tap) * V;
    int count = first + b * 256 < end && tap < job.outputs * job.size_h * job.size_w ? job.inputs - channel : 0;
    load_floats(job.w + unsigned(tap * job.inputs + channel), count, job.inputs % 4 == 0, v[b]);
  }
  UNROLL for (int b = 0; b < BATCH; b++)
    if (first + b * 256 < end) static_cast<uint4 *>(job.packed)[first + b * 256] = pack(v[b]);
}

// A block takes 32 rows by 32 chunks, so that reads and writes both fill their sectors.
template <class T> DEVICE void pack_transposed(const PackJob &job, int block) {
  constexpr int V = LANES<T>;
  int across = (job.row_chunks.value + 31) / 32;
  int row = block / across * 32 + threadIdx.x % 32, first = block % across * 32 + threadIdx.x / 32 * BATCH;
  if (row >= job.rows) return;
  int phase = row, input = job.channels.take(phase), phase_col = job.phase_cols.take(phase);
  float v[BATCH][V];
  UNROLL for (int b = 0; b < BATCH; b++) {
    int tap = first + b, output = job.tap_chunks.take(tap) * V;
    int s = phase_col + job.phase_cols.value * (job.tap_cols.value - 1 - job.tap_cols.take(tap));
    int r = phase + job.phase_rows * (job.tap_rows - 1 - tap);
    bool real = tap < job.tap_rows && r < job.size_h && s < job.size_w && input < job.inputs;
    UNROLL for (int i = 0; i < V; i++)
      v[b][i] = real && output + i < job.outputs ? job.w[(((output + i) * job.size_h + r) * job.size_w + s) * job.inputs + input] : 0;
  }
  UNROLL for (int b = 0; b < BATCH; b++)
    if (first + b < int(job.row_chunks.value)) static_cast<uint4 *>(job.packed)[row * job.row_chunks.value + first + b] = pack(v[b]);
}

template <class T> DEVICE void pack_weights(const PackParams &p) {
  int block = p.jobs[0].first_block + blockIdx.x, low = 0;
  for (int high = p.count; high - low > 1;) {
    int middle = (low + high) / 2;
    (p.jobs[middle].first_block <= block ? low : high) = middle;
  }
  const PackJob job = p.jobs[low];
  if (job.transposed)
    pack_transposed<T>(job, block - job.first_block);
  else
    pack_straight<T>(job, block - job.first_block);
}
TYPED_KERNEL(pack_weights, 256, PackParams)
