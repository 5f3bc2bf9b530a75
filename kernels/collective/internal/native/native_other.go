//go:build !linux || !(amd64 || arm64) || android

package native

import (
	"fmt"
	"runtime"
	"time"
)

// Library is a shared library.
type Library uintptr

// Open fails.
func Open(name string, _ bool) (Library, error) {
	return 0, fmt.Errorf("%s: Quell loads it on Linux only, not on %s/%s", name, runtime.GOOS, runtime.GOARCH)
}

// Find returns zero.
func (Library) Find(string) uintptr { return 0 }

// Bind does nothing.
func Bind(any, uintptr) {}

// Call fails.
func Call(uintptr, ...uintptr) int32 { return -1 }

// KeepSignals returns a function that does nothing.
func KeepSignals() (restore func()) { return func() {} }

// Cores returns nothing.
func Cores() []byte { return nil }

// Rest sleeps for d.
func Rest(d time.Duration) { time.Sleep(d) }
