package driver

import (
	"errors"
	"fmt"
	"unsafe"
)

// ErrNoDriver is what [Init] wraps where the driver cannot be loaded.
var ErrNoDriver = errors.New("no NVIDIA driver found")

// Code is a CUresult other than success.
type Code int

// The codes that callers tell apart.
const (
	InvalidValue       Code = 1
	OutOfMemory        Code = 2
	DriverTooOld       Code = 36 // the driver lacks the call
	NoDevice           Code = 100
	InvalidDevice      Code = 101
	InvalidImage       Code = 200 // also a fatbin in a format newer than the driver
	InvalidContext     Code = 201
	NoKernelImage      Code = 209 // the fatbin has no code for this card
	UnsupportedPTX     Code = 222 // the fatbin's PTX is newer than the driver
	NotFound           Code = 500
	IllegalAddress     Code = 700
	IllegalInstruction Code = 715
	MisalignedAddress  Code = 716
	LaunchFailed       Code = 719
	NotSupported       Code = 801
	DriverMismatch     Code = 803 // the library and the kernel module differ in version
)

// Error returns the driver's name for the code.
func (c Code) Error() string {
	if c == DriverTooOld { // which such a driver has no name for
		return "CUDA_ERROR_CALL_REQUIRES_NEWER_DRIVER"
	}
	if name := c.text(cuGetErrorName); name != "" {
		return name
	}
	return fmt.Sprintf("CUDA error %d", int(c))
}

// text asks the driver for one of its strings about c.
func (c Code) text(getter *symbol) string {
	var text *byte
	if getter.address == 0 || invoke(getter.address, uintptr(c), uintptr(unsafe.Pointer(&text))) != 0 {
		return ""
	}
	length := 0
	for *(*byte)(unsafe.Add(unsafe.Pointer(text), length)) != 0 {
		length++
	}
	return string(unsafe.Slice(text, length))
}

// Error is a failed call.
type Error struct {
	Call   string
	Code   Code
	Detail string // the cause, in words
}

// Error names the call, the cause and the code.
func (e *Error) Error() string { return fmt.Sprintf("%s: %s (%v)", e.Call, e.Detail, e.Code) }

// Unwrap returns the code.
func (e *Error) Unwrap() error { return e.Code }

// result turns what a call returned into an error.
func (s *symbol) result(code Code) error {
	if code == 0 {
		return nil
	}
	return &Error{Call: s.name, Code: code, Detail: code.text(cuGetErrorString)}
}

// refuse reports arguments that the driver would misread.
func (s *symbol) refuse(format string, args ...any) error {
	return &Error{Call: s.name, Code: InvalidValue, Detail: fmt.Sprintf(format, args...)}
}
