// Package nccl binds the few calls of NVIDIA's collective library that Quell
// uses. It loads libnccl.so.2 at run time, and needs no cgo.
//
// NCCL works on the GPU whose context is current on the calling thread.
package nccl

import (
	"cmp"
	"fmt"
	"os"
	"structs"
	"sync"
	"unsafe"

	"github.com/quell/quell/kernels"
	"github.com/quell/quell/kernels/collective/internal/native"
	"github.com/quell/quell/kernels/cuda/driver"
)

// LibraryEnv is the environment variable that gives the library's path, where it
// is not on the linker's. The value "off" does without it.
const LibraryEnv = "QUELL_NCCL"

// ID is what the ranks of a new communicator know one another by.
type ID [128]byte

// uniqueID is an ID as a struct, which C passes by value.
type uniqueID struct {
	_     structs.HostLayout
	words [16]uint64
}

// Library is a loaded NCCL.
type Library struct {
	// Version is its release, such as "2.27.3".
	Version string

	getUniqueID, allReduce, asyncError, destroy uintptr
	initRank                                    func(comm *uintptr, ranks int32, id uniqueID, rank int32) int32
	errorString                                 func(result int32) string
	lastError                                   func(comm uintptr) string
}

// Load opens the library, which must be release 2.13 or later.
func Load() (*Library, error) {
	name := cmp.Or(os.Getenv(LibraryEnv), "libnccl.so.2")
	if name == "off" {
		return nil, fmt.Errorf("%s is off", LibraryEnv)
	}
	handle, err := native.Open(name, false)
	if err != nil {
		return nil, fmt.Errorf("%w; install NCCL, or set %s to its path", err, LibraryEnv)
	}
	find := func(symbol string) uintptr {
		address := handle.Find(symbol)
		if address == 0 {
			err = fmt.Errorf("%s has no %s; install NCCL 2.13 or later", name, symbol)
		}
		return address
	}
	l := &Library{
		getUniqueID: find("ncclGetUniqueId"), allReduce: find("ncclAllReduce"),
		asyncError: find("ncclCommGetAsyncError"), destroy: find("ncclCommDestroy"),
	}
	initRank, errorString, lastError := find("ncclCommInitRank"), find("ncclGetErrorString"), find("ncclGetLastError")
	getVersion := find("ncclGetVersion")
	if err != nil {
		return nil, err
	}
	native.Bind(&l.initRank, initRank)
	native.Bind(&l.errorString, errorString)
	native.Bind(&l.lastError, lastError)
	var code int32
	err = l.result("ncclGetVersion", native.Call(getVersion, uintptr(unsafe.Pointer(&code))))
	l.Version = fmt.Sprintf("%d.%d.%d", code/10000, code/100%100, code%100)
	return l, err
}

func (l *Library) result(call string, code int32) error {
	if code == 0 {
		return nil
	}
	return fmt.Errorf("%s: %s (%s)", call, l.errorString(code), cmp.Or(l.lastError(0), "NCCL_DEBUG=WARN says more"))
}

// NewID returns an ID. One rank makes it, and passes it to the others.
func (l *Library) NewID() (id ID, err error) {
	err = l.result("ncclGetUniqueId", native.Call(l.getUniqueID, uintptr(unsafe.Pointer(&id))))
	return id, err
}

// Comm is one GPU's place among the ranks' GPUs.
type Comm struct {
	library *Library
	handle  uintptr    // zero once closed
	closing sync.Mutex // keeps Err and Close apart
}

// Connect returns when all ranks have called it, each with a different GPU.
func (l *Library) Connect(id ID, rank, ranks int) (*Comm, error) {
	var byValue uniqueID
	copy(kernels.AsBytes(byValue.words[:]), id[:])
	c := &Comm{library: l}
	if err := l.result("ncclCommInitRank", l.initRank(&c.handle, int32(ranks), byValue, int32(rank))); err != nil {
		return nil, err
	}
	return c, nil
}

// Sum queues on stream the replacement of count F32 or F64 values by their sum over all ranks.
func (c *Comm) Sum(stream driver.Stream, values driver.Pointer, t kernels.DType, count int) error {
	const ncclSum, ncclFloat32, ncclFloat64 = 0, 7, 8
	datatype := uintptr(ncclFloat32)
	if t == kernels.F64 {
		datatype = ncclFloat64
	}
	code := native.Call(c.library.allReduce, uintptr(values), uintptr(values), uintptr(count), datatype, ncclSum, c.handle, uintptr(stream))
	return c.library.result("ncclAllReduce", code)
}

// Err reports a failure of the network, after which queued sums never end. Any
// goroutine may call it, even once c is closed.
func (c *Comm) Err() error {
	if !c.closing.TryLock() {
		return nil
	}
	defer c.closing.Unlock()
	if c.handle == 0 {
		return nil
	}
	var state int32
	code := native.Call(c.library.asyncError, c.handle, uintptr(unsafe.Pointer(&state)))
	return c.library.result("NCCL", cmp.Or(code, state))
}

// Close releases c, once its sums have ended.
func (c *Comm) Close() error {
	c.closing.Lock()
	defer c.closing.Unlock()
	code := native.Call(c.library.destroy, c.handle)
	c.handle = 0
	return c.library.result("ncclCommDestroy", code)
}
