package driver

import (
	"fmt"
	"sync"
	"unsafe"
)

// symbol is an entry point of the driver. Its address is zero if the driver lacks it.
type symbol struct {
	name    string
	address uintptr
}

var symbols []*symbol

func declare(name string) *symbol {
	s := &symbol{name: name}
	symbols = append(symbols, s)
	return s
}

// The names are those that CUDA 12's cuda.h links against, except that
// cuEventElapsedTime_v2 would need a driver for CUDA 12.8.
var (
	cuInit                      = declare("cuInit")
	cuDriverGetVersion          = declare("cuDriverGetVersion")
	cuGetErrorName              = declare("cuGetErrorName")
	cuGetErrorString            = declare("cuGetErrorString")
	cuDeviceGetCount            = declare("cuDeviceGetCount")
	cuDeviceGet                 = declare("cuDeviceGet")
	cuDeviceGetName             = declare("cuDeviceGetName")
	cuDeviceGetUUID             = declare("cuDeviceGetUuid_v2")
	cuDeviceTotalMem            = declare("cuDeviceTotalMem_v2")
	cuDeviceGetAttribute        = declare("cuDeviceGetAttribute")
	cuDevicePrimaryCtxRetain    = declare("cuDevicePrimaryCtxRetain")
	cuDevicePrimaryCtxRelease   = declare("cuDevicePrimaryCtxRelease_v2")
	cuCtxSetCurrent             = declare("cuCtxSetCurrent")
	cuCtxSynchronize            = declare("cuCtxSynchronize")
	cuMemGetInfo                = declare("cuMemGetInfo_v2")
	cuMemAlloc                  = declare("cuMemAlloc_v2")
	cuMemFree                   = declare("cuMemFree_v2")
	cuMemHostAlloc              = declare("cuMemHostAlloc")
	cuMemFreeHost               = declare("cuMemFreeHost")
	cuMemsetD8Async             = declare("cuMemsetD8Async")
	cuMemcpyHtoDAsync           = declare("cuMemcpyHtoDAsync_v2")
	cuMemcpyDtoHAsync           = declare("cuMemcpyDtoHAsync_v2")
	cuMemcpyDtoDAsync           = declare("cuMemcpyDtoDAsync_v2")
	cuStreamCreate              = declare("cuStreamCreate")
	cuStreamCreateWithPriority  = declare("cuStreamCreateWithPriority")
	cuStreamDestroy             = declare("cuStreamDestroy_v2")
	cuStreamWaitEvent           = declare("cuStreamWaitEvent")
	cuStreamSynchronize         = declare("cuStreamSynchronize")
	cuEventCreate               = declare("cuEventCreate")
	cuEventDestroy              = declare("cuEventDestroy_v2")
	cuEventRecord               = declare("cuEventRecord")
	cuEventSynchronize          = declare("cuEventSynchronize")
	cuEventElapsedTime          = declare("cuEventElapsedTime")
	cuModuleLoadData            = declare("cuModuleLoadData")
	cuModuleUnload              = declare("cuModuleUnload")
	cuModuleGetFunction         = declare("cuModuleGetFunction")
	cuFuncSetAttribute          = declare("cuFuncSetAttribute")
	cuFuncGetParamInfo          = declare("cuFuncGetParamInfo") // CUDA 12.4
	cuLaunchKernel              = declare("cuLaunchKernel")
	cuGraphCreate               = declare("cuGraphCreate")
	cuGraphDestroy              = declare("cuGraphDestroy")
	cuGraphAddKernelNode        = declare("cuGraphAddKernelNode_v2")
	cuGraphAddDependencies      = declare("cuGraphAddDependencies_v2") // CUDA 12.3
	cuGraphInstantiateWithFlags = declare("cuGraphInstantiateWithFlags")
	cuGraphLaunch               = declare("cuGraphLaunch")
	cuGraphExecDestroy          = declare("cuGraphExecDestroy")
	cuTensorMapEncodeTiled      = declare("cuTensorMapEncodeTiled")
)

var load = sync.OnceValue(func() error {
	find, err := openLibrary()
	if err != nil {
		return fmt.Errorf("%w: %w", ErrNoDriver, err)
	}
	for _, s := range symbols {
		s.address = find(s.name)
	}
	return nil
})

// call is for calls that take pointers to Go variables, which it moves to the heap.
//
//go:uintptrescapes
func (s *symbol) call(args ...uintptr) error {
	if err := load(); err != nil {
		return err
	}
	if s.address == 0 {
		return &Error{Call: s.name, Code: DriverTooOld, Detail: "the NVIDIA driver is too old for this call; update it"}
	}
	return s.result(invoke(s.address, args...))
}

// frame is heap memory for a call's arguments. Reusing it keeps calls from
// allocating, and unlike a goroutine's stack it never moves.
type frame struct {
	args    [11]uintptr
	pointer unsafe.Pointer // what an argument refers to
	params  [maxParams]byte
}

var frames = sync.Pool{New: func() any { return new(frame) }}

// pass is for calls that take only integers and handles. It allocates nothing.
func (s *symbol) pass(args ...uintptr) error { return frames.Get().(*frame).finish(s, args...) }

// hold keeps memory alive and in place until the frame's call ends.
func (f *frame) hold(memory []byte) uintptr {
	f.pointer = unsafe.Pointer(unsafe.SliceData(memory))
	return uintptr(f.pointer)
}

// finish makes the call and gives the frame back.
func (f *frame) finish(s *symbol, args ...uintptr) error {
	err := s.call(f.args[:copy(f.args[:], args)]...)
	f.pointer = nil
	frames.Put(f)
	return err
}

// aligned returns size bytes of the heap that start at a multiple of 64.
func aligned(size int) []byte {
	memory := make([]byte, size+63)
	return memory[-uintptr(unsafe.Pointer(&memory[0]))&63:][:size]
}
