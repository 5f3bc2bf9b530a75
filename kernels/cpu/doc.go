// Package cpu runs the ops of package kernels on the host's processor, with
// generated AVX-512, AVX2 or NEON assembly where it can and portable Go elsewhere.
//
// Compiling turns each op into stages, and each stage into tasks that write
// disjoint memory. Threads take tasks in any order. Whatever decides the order
// of a sum follows from the op's shapes alone, so the bits of a result do not
// depend on the number of threads.
//
// Within this package strides and offsets are in bytes, a panel is the columns
// of one register tile of the matrix product, and to stage an operand is to
// copy a piece of it into a thread's own memory, padded with zeros.
package cpu
