package kernels

import (
	"fmt"
	"time"
	"unsafe"
)

// Device is a processor with its memory. Writes, runs and reads take effect in
// the order of the calls, though Write and Run may return before they have.
// Several goroutines may use a device at once, each with its own programs.
type Device interface {
	// Info describes the device.
	Info() Info
	// Alloc returns zeroed memory aligned to 256 bytes, or an [*OutOfMemoryError].
	Alloc(bytes int) (Buffer, error)
	// Write copies src to dst at offset. The caller may reuse src at once.
	Write(dst Buffer, offset int, src []byte) error
	// Read waits for earlier work, then fills dst from src at offset.
	Read(dst []byte, src Buffer, offset int) error
	// Compile prepares ops to run in order. It changes no operand's contents.
	// It may need memory of its own, and so return an [*OutOfMemoryError].
	Compile(ops []Op) (Program, error)
	// Wait returns when all earlier work is done.
	Wait() error
	// Memory reports the device's memory now.
	Memory() Memory
	// Close releases the device, with any buffers and programs still on it.
	Close() error
}

// Buffer is an allocation on a device. Implementations are comparable.
type Buffer interface {
	// Size returns the length in bytes.
	Size() int
	// Free releases the memory, once earlier work is done.
	Free()
}

// Program is a compiled list of ops.
type Program interface {
	// Run executes the ops without allocating. A device may keep convolution
	// weights in a packed form, which it renews at the start of the first run
	// and of each run with weightsChanged set; so no op of a program writes
	// weights that a later op of the same program convolves with.
	Run(weightsChanged bool) error
	// Profile runs the program once, op by op, and returns each op's time,
	// the packing of its weights included.
	Profile() ([]time.Duration, error)
	// Close releases the program's own memory.
	Close()
}

// Info describes a device.
type Info struct {
	ID    string // as --device spells it: "cpu", "cuda:0"
	Name  string // for people: "NVIDIA GeForce GTX 1080"
	ISA   string // equal on two devices that give equal bits: "avx512", "sm_61"
	Align int    // bytes; see the package comment
	BF16  bool   // whether BF16 activations are supported, and faster than F32
}

// Memory is a device's memory in bytes.
type Memory struct {
	Used int // by buffers and programs
	Peak int // the most that Used has been
	Free int // what could still be allocated
}

// OutOfMemoryError reports an allocation that does not fit.
type OutOfMemoryError struct {
	Device string
	Need   int // bytes asked for
	Free   int // bytes that were available
}

// Error names the device and both sizes.
func (e *OutOfMemoryError) Error() string {
	return fmt.Sprintf("out of memory on %s: %d MiB needed, %d MiB free", e.Device, CeilDiv(e.Need, 1<<20), e.Free>>20)
}

// AsBytes returns the memory of values, which hold no pointers, for
// [Device].Write and [Device].Read.
func AsBytes[T any](values []T) []byte {
	var zero T
	return unsafe.Slice((*byte)(unsafe.Pointer(unsafe.SliceData(values))), len(values)*int(unsafe.Sizeof(zero)))
}
