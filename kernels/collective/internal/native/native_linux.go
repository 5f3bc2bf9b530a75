//go:build (amd64 || arm64) && !android

package native

import (
	"time"
	"unsafe"

	"github.com/ebitengine/purego"
	"golang.org/x/sys/unix"

	"github.com/quell/quell/kernels"
)

// Library is a shared library. It stays loaded until the process ends.
type Library uintptr

// Open loads a library by name or path. The plug-ins of a global one can see its symbols.
func Open(name string, global bool) (Library, error) {
	scope := purego.RTLD_LOCAL
	if global {
		scope = purego.RTLD_GLOBAL
	}
	handle, err := purego.Dlopen(name, purego.RTLD_LAZY|scope)
	return Library(handle), err
}

// Find returns the address of a symbol, or zero.
func (l Library) Find(name string) uintptr {
	address, _ := purego.Dlsym(uintptr(l), name)
	return address
}

// Bind makes the function that target points to call address.
func Bind(target any, address uintptr) { purego.RegisterFunc(target, address) }

// Call is faster than a bound function, for one that takes only integers and pointers.
//
//go:uintptrescapes
func Call(address uintptr, args ...uintptr) int32 {
	result, _, _ := purego.SyscallN(address, args...)
	return int32(result)
}

// KeepSignals returns a function that puts the handlers of signals back as they
// are now. UCX, which MPI may load, takes over SIGHUP and SIGSEGV with handlers
// that cannot run on a goroutine's stack.
func KeepSignals() (restore func()) {
	const standardSignals, maskBytes = 32, 8
	actions := new([standardSignals][4]uint64) // the kernel's struct sigaction
	for s := 1; s < standardSignals; s++ {
		_, _, _ = unix.RawSyscall6(unix.SYS_RT_SIGACTION, uintptr(s), 0, uintptr(unsafe.Pointer(&actions[s])), maskBytes, 0, 0)
	}
	return func() {
		for s := 1; s < standardSignals; s++ { // SIGKILL and SIGSTOP refuse
			_, _, _ = unix.RawSyscall6(unix.SYS_RT_SIGACTION, uintptr(s), uintptr(unsafe.Pointer(&actions[s])), 0, maskBytes, 0, 0)
		}
	}
}

// Cores returns a bit for each processor that this process may run on.
func Cores() []byte {
	set := make([]unix.CPUSet, 1)
	_ = unix.SchedGetaffinity(0, &set[0]) // an empty set overlaps no other
	return kernels.AsBytes(set)
}

// Rest gives up the processor for d, or for zero to any thread that wants it
// now. [time.Sleep] would take a millisecond at the least.
func Rest(d time.Duration) {
	if d == 0 {
		_, _, _ = unix.Syscall(unix.SYS_SCHED_YIELD, 0, 0, 0)
		return
	}
	span := unix.NsecToTimespec(int64(d))
	_ = unix.Nanosleep(&span, nil) // waking early is harmless
}
