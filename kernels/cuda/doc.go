// Package cuda is the [kernels.Device] for NVIDIA GPUs, from the GTX 1080 on.
// Its kernels are embedded, so it needs the NVIDIA driver and nothing else.
//
// Compiling a list of ops goes through these terms:
//
//   - A variant is one way to run an op. Most ops have one. A convolution has
//     families of them, and the variants of a family give identical bits.
//   - A trial runs a convolution's variants on random operands, compares each
//     with the simple kernel, and times those that agree. The times are cached.
//   - A step is an op with its chosen variant, and a task is a step's launches
//     with the memory that they touch.
//   - A program is its tasks recorded as one CUDA graph, with an edge wherever
//     two tasks conflict, so that the rest run side by side.
//
// The kernels' sources are in src, and src/build.sh compiles them into fatbin.
// Tests run those sources under package standin or, with QUELL_TEST_GPU=1, the
// embedded kernels on the first real card.
package cuda
