//go:build !cu

package driver

import "unsafe"

// The calls that binding_cu.go makes through gorgonia.org/cu instead.

func retainContext(d Device) (c Context, err error) {
	err = cuDevicePrimaryCtxRetain.call(uintptr(unsafe.Pointer(&c)), uintptr(d))
	return c, err
}

func releaseContext(d Device) error { return cuDevicePrimaryCtxRelease.pass(uintptr(d)) }

func setCurrent(c Context) error { return cuCtxSetCurrent.pass(uintptr(c)) }

func alloc(bytes int) (p Pointer, err error) {
	err = cuMemAlloc.call(uintptr(unsafe.Pointer(&p)), uintptr(bytes))
	return p, err
}

func free(p Pointer) error { return cuMemFree.pass(uintptr(p)) }

func memset(dst Pointer, value byte, bytes int, s Stream) error {
	return cuMemsetD8Async.pass(uintptr(dst), uintptr(value), uintptr(bytes), uintptr(s))
}

func copyToDevice(dst Pointer, src []byte, s Stream) error {
	f := frames.Get().(*frame)
	return f.finish(cuMemcpyHtoDAsync, uintptr(dst), f.hold(src), uintptr(len(src)), uintptr(s))
}

func copyToHost(dst []byte, src Pointer, s Stream) error {
	f := frames.Get().(*frame)
	return f.finish(cuMemcpyDtoHAsync, f.hold(dst), uintptr(src), uintptr(len(dst)), uintptr(s))
}

func copyOnDevice(dst, src Pointer, bytes int, s Stream) error {
	return cuMemcpyDtoDAsync.pass(uintptr(dst), uintptr(src), uintptr(bytes), uintptr(s))
}
