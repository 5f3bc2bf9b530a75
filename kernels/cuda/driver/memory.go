package driver

import "unsafe"

// Pointer is an address in device memory.
type Pointer uint64

// MemoryInfo returns the free and the total bytes of the current context's card.
func MemoryInfo() (free, total int, err error) {
	err = cuMemGetInfo.call(uintptr(unsafe.Pointer(&free)), uintptr(unsafe.Pointer(&total)))
	return free, total, err
}

// Alloc returns uninitialised device memory aligned to 256 bytes. The size is positive.
func Alloc(bytes int) (Pointer, error) { return alloc(bytes) }

// Free releases memory from [Alloc]. Work that uses it must have finished.
func Free(p Pointer) error { return free(p) }

// AllocPinned returns page-locked host memory, outside Go's heap, which copies
// read and write asynchronously. The size is positive.
func AllocPinned(bytes int) ([]byte, error) {
	var first *byte
	if err := cuMemHostAlloc.call(uintptr(unsafe.Pointer(&first)), uintptr(bytes), 0); err != nil {
		return nil, err
	}
	return unsafe.Slice(first, bytes), nil
}

// FreePinned releases memory from [AllocPinned].
func FreePinned(memory []byte) error {
	return cuMemFreeHost.call(uintptr(unsafe.Pointer(unsafe.SliceData(memory))))
}

// Memset fills bytes of device memory with value.
func (s Stream) Memset(dst Pointer, value byte, bytes int) error {
	if bytes == 0 {
		return nil
	}
	return memset(dst, value, bytes, s)
}

// CopyToDevice copies src to dst. Pinned memory is read when the stream gets
// there; other memory has been read when the call returns.
func (s Stream) CopyToDevice(dst Pointer, src []byte) error {
	if len(src) == 0 {
		return nil
	}
	return copyToDevice(dst, src, s)
}

// CopyToHost fills dst from src. Pinned memory is written when the stream gets
// there; for other memory the call waits until then.
func (s Stream) CopyToHost(dst []byte, src Pointer) error {
	if len(dst) == 0 {
		return nil
	}
	return copyToHost(dst, src, s)
}

// Copy copies bytes within the device.
func (s Stream) Copy(dst, src Pointer, bytes int) error {
	if bytes == 0 {
		return nil
	}
	return copyOnDevice(dst, src, bytes, s)
}
