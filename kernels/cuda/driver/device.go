package driver

import (
	"bytes"
	"unsafe"
)

// Init loads and starts the driver; calling it again is harmless. It fails with
// [ErrNoDriver] where there is no driver, and with [NoDevice] where there is no card.
func Init() error { return cuInit.pass(0) }

// Version returns the newest CUDA that the driver supports, as 1000·major +
// 10·minor. It answers even where [Init] finds no card.
func Version() (int, error) {
	var version int32
	err := cuDriverGetVersion.call(uintptr(unsafe.Pointer(&version)))
	return int(version), err
}

// DeviceCount returns the number of cards.
func DeviceCount() (int, error) {
	var count int32
	err := cuDeviceGetCount.call(uintptr(unsafe.Pointer(&count)))
	return int(count), err
}

// Device is a card.
type Device int32

// GetDevice returns the card with an ordinal below [DeviceCount].
func GetDevice(ordinal int) (d Device, err error) {
	if ordinal != int(int32(ordinal)) {
		return 0, cuDeviceGet.result(InvalidDevice)
	}
	err = cuDeviceGet.call(uintptr(unsafe.Pointer(&d)), uintptr(ordinal))
	return d, err
}

// Name returns the card's product name.
func (d Device) Name() (string, error) {
	var buffer [256]byte
	err := cuDeviceGetName.call(uintptr(unsafe.Pointer(&buffer)), uintptr(len(buffer)), uintptr(d))
	name, _, _ := bytes.Cut(buffer[:], []byte{0})
	return string(name), err
}

// UUID returns the card's unique identifier, or that of its MIG instance.
func (d Device) UUID() (id [16]byte, err error) {
	err = cuDeviceGetUUID.call(uintptr(unsafe.Pointer(&id)), uintptr(d))
	return id, err
}

// TotalMemory returns the card's memory in bytes.
func (d Device) TotalMemory() (total int, err error) {
	err = cuDeviceTotalMem.call(uintptr(unsafe.Pointer(&total)), uintptr(d))
	return total, err
}

// Attribute is a CUdevice_attribute.
type Attribute int

// The attributes that Quell reads.
const (
	Multiprocessors   Attribute = 16
	ComputeMajor      Attribute = 75
	ComputeMinor      Attribute = 76
	SharedMemoryOptIn Attribute = 97 // the most bytes a block can have, after [Function.SetMaxShared]
)

// Attribute returns one of the card's properties.
func (d Device) Attribute(a Attribute) (int, error) {
	var value int32
	err := cuDeviceGetAttribute.call(uintptr(unsafe.Pointer(&value)), uintptr(a), uintptr(d))
	return int(value), err
}

// Context owns memory, modules, streams and events. The zero Context is none.
type Context uintptr

// RetainContext returns the card's primary context, which every library in the
// process shares. It does not make it current.
func (d Device) RetainContext() (Context, error) { return retainContext(d) }

// ReleaseContext undoes one [Device.RetainContext]. The last release destroys
// everything in the context.
func (d Device) ReleaseContext() error { return releaseContext(d) }

// SetCurrent binds the context to the calling OS thread, which the caller has locked.
func (c Context) SetCurrent() error { return setCurrent(c) }

// Synchronize waits for all work in the current context.
func Synchronize() error { return cuCtxSynchronize.pass() }
