//go:build cu

package driver

import (
	"reflect"
	"unsafe"

	"gorgonia.org/cu"
)

// convert changes one handle into another: cu wraps each in a struct of one unexported field.
func convert[To, From any](handle From) To { return *(*To)(unsafe.Pointer(&handle)) }

// from translates an error of cu, which is a CUresult of an unexported type.
func (s *symbol) from(err error) error {
	if code := reflect.ValueOf(err); code.CanInt() {
		return s.result(Code(code.Int()))
	}
	return err
}

func retainContext(d Device) (Context, error) {
	c, err := cu.Device(d).RetainPrimaryCtx()
	return convert[Context](c), cuDevicePrimaryCtxRetain.from(err)
}

func releaseContext(d Device) error {
	return cuDevicePrimaryCtxRelease.from(cu.Device(d).ReleasePrimaryCtx())
}

func setCurrent(c Context) error {
	return cuCtxSetCurrent.from(cu.SetCurrentContext(convert[cu.CUContext](c)))
}

func alloc(bytes int) (Pointer, error) {
	p, err := cu.MemAlloc(int64(bytes))
	return Pointer(p), cuMemAlloc.from(err)
}

func free(p Pointer) error { return cuMemFree.from(cu.MemFree(cu.DevicePtr(p))) }

func memset(dst Pointer, value byte, bytes int, s Stream) error {
	return cuMemsetD8Async.from(cu.MemsetD8Async(cu.DevicePtr(dst), value, int64(bytes), convert[cu.Stream](s)))
}

func copyToDevice(dst Pointer, src []byte, s Stream) error {
	err := cu.MemcpyHtoDAsync(cu.DevicePtr(dst), unsafe.Pointer(&src[0]), int64(len(src)), convert[cu.Stream](s))
	return cuMemcpyHtoDAsync.from(err)
}

func copyToHost(dst []byte, src Pointer, s Stream) error {
	err := cu.MemcpyDtoHAsync(unsafe.Pointer(&dst[0]), cu.DevicePtr(src), int64(len(dst)), convert[cu.Stream](s))
	return cuMemcpyDtoHAsync.from(err)
}

func copyOnDevice(dst, src Pointer, bytes int, s Stream) error {
	err := cu.MemcpyDtoDAsync(cu.DevicePtr(dst), cu.DevicePtr(src), int64(bytes), convert[cu.Stream](s))
	return cuMemcpyDtoDAsync.from(err)
}
