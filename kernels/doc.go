// Package kernels is the boundary between Quell and the hardware: a [Device]
// holds memory and runs lists of operations, and each [Op] is a small struct
// whose comment is its contract. Package reference states every contract in
// float64, packages cpu and cuda implement them, and package cases checks and
// times any device.
//
// # Tensors
//
// An activation (or its gradient) is a channels-last [Tensor] of [F32] or
// [BF16]. All activations of one op have the same type. An activation's offset
// and pixel stride, in bytes, are multiples of [Info].Align; only [Copy] takes
// others. Elements between a pixel's last channel and the next pixel belong to
// someone else: an op neither writes them nor lets their values, which may be
// NaN, reach its result.
//
// Every other tensor is dense and starts at a multiple of 16 bytes. Parameters
// and their gradients are always F32. Convolution weights have the shape
// [outputs, kernel height, kernel width, inputs].
//
// An op's outputs overlap none of its other operands, except that an
// [Epilogue]'s Add may be the output itself, and that distinct channel ranges
// of one tensor do not count as overlapping.
//
// # Arithmetic
//
// Sums are accumulated in float32 or better. With BF16 activations a device
// may round weights to bfloat16. A result depends on the operands and on
// [Info].ISA, never on the number of threads, on timing or on earlier runs.
// NaN passes through ReLU and max pooling, so that a diverged run is noticed.
package kernels
