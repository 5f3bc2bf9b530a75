package mpi

import (
	"unsafe"

	"github.com/quell/quell/kernels"
	"github.com/quell/quell/kernels/collective/internal/native"
)

// Comm is a group of ranks. All of them make the same calls on it in the same
// order, with buffers of the same size, which is under 2 GiB.
type Comm struct {
	library *Library
	handle  uintptr
}

// Rank returns this process's place in the group.
func (c Comm) Rank() int { return c.number(c.library.rank) }

// Size returns the number of ranks.
func (c Comm) Size() int { return c.number(c.library.size) }

func (c Comm) number(function uintptr) int {
	var n int32
	native.Call(function, c.handle, uintptr(unsafe.Pointer(&n)))
	return int(n)
}

// Duplicate returns the same group, with an order of calls of its own.
func (c Comm) Duplicate() Comm {
	other := Comm{library: c.library}
	native.Call(c.library.duplicate, c.handle, uintptr(unsafe.Pointer(&other.handle)))
	return other
}

// Machine returns the ranks that share memory with this one.
func (c Comm) Machine() Comm {
	l, other := c.library, Comm{library: c.library}
	native.Call(l.splitType, c.handle, l.sharedMemory, 0, l.noInfo, uintptr(unsafe.Pointer(&other.handle)))
	return other
}

// Gather returns every rank's bytes, end to end in the order of the ranks.
func (c Comm) Gather(own []byte) []byte {
	l, all := c.library, make([]byte, len(own)*c.Size())
	native.Call(l.allgather, uintptr(unsafe.Pointer(&own[0])), uintptr(len(own)), l.byteType,
		uintptr(unsafe.Pointer(&all[0])), uintptr(len(own)), l.byteType, c.handle)
	return all
}

// Sum adds up F32 or F64 values in place. It keeps a core busy while it waits.
func (c Comm) Sum(t kernels.DType, values []byte) {
	l := c.library
	native.Call(l.allreduce, l.inPlace, uintptr(unsafe.Pointer(&values[0])), uintptr(len(values)/t.Size()), l.floats(t), l.sum, c.handle)
}

func (l *Library) floats(t kernels.DType) uintptr {
	if t == kernels.F64 {
		return l.f64s
	}
	return l.f32s
}

// Request is a call in progress. It gets further only while [Request.Done] is asked.
type Request struct {
	library *Library
	handle  uintptr
	done    int32
	memory  []byte // which MPI uses until then
}

// BeginSum starts a [Comm.Sum].
func (c Comm) BeginSum(t kernels.DType, values []byte) *Request {
	return c.beginReduction(values, len(values)/t.Size(), c.library.floats(t), c.library.sum)
}

// BeginOr starts to replace each word with the bits that any rank has set in it.
func (c Comm) BeginOr(words []uint64) *Request {
	return c.beginReduction(kernels.AsBytes(words), len(words), c.library.uint64s, c.library.or)
}

func (c Comm) beginReduction(memory []byte, count int, datatype, op uintptr) *Request {
	l, r := c.library, &Request{library: c.library, memory: memory}
	native.Call(l.iallreduce, l.inPlace, uintptr(unsafe.Pointer(&memory[0])), uintptr(count), datatype, op, c.handle, uintptr(unsafe.Pointer(&r.handle)))
	return r
}

// BeginBarrier starts a request that is done when all ranks have started it.
func (c Comm) BeginBarrier() *Request {
	r := &Request{library: c.library}
	native.Call(c.library.ibarrier, c.handle, uintptr(unsafe.Pointer(&r.handle)))
	return r
}

// Done reports whether the call has ended.
func (r *Request) Done() bool {
	native.Call(r.library.test, uintptr(unsafe.Pointer(&r.handle)), uintptr(unsafe.Pointer(&r.done)), r.library.noStatus)
	return r.done != 0
}
