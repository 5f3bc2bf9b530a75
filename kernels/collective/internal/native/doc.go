// Package native is what MPI and NCCL need of the operating system: shared
// libraries without cgo, signals, and the scheduler. It works on Linux, on
// x86-64 and arm64; elsewhere no library can be opened.
package native
