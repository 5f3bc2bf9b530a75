package driver

import (
	"math"
	"unsafe"
)

// maxParams is the most bytes of parameters that every card takes.
const maxParams = 4096

// Module is loaded device code.
type Module uintptr

// LoadModule loads a fatbin into the current context.
func LoadModule(fatbin []byte) (m Module, err error) {
	// The driver wants an aligned image, which an embedded file is not, and
	// reads anything that it does not recognise as text up to a zero.
	image := aligned(len(fatbin) + 1)
	copy(image, fatbin)
	err = cuModuleLoadData.call(uintptr(unsafe.Pointer(&m)), uintptr(unsafe.Pointer(&image[0])))
	return m, err
}

// Unload releases the module and its functions.
func (m Module) Unload() error { return cuModuleUnload.pass(uintptr(m)) }

// Function is a kernel of a module.
type Function struct {
	handle uintptr
	name   string
	size   int // of its parameter; 0 where the driver does not tell
}

// Function finds a kernel by its unmangled name, or fails with [NotFound].
func (m Module) Function(name string) (Function, error) {
	var handle uintptr
	text := append([]byte(name), 0)
	err := cuModuleGetFunction.call(uintptr(unsafe.Pointer(&handle)), uintptr(m), uintptr(unsafe.Pointer(&text[0])))
	if err != nil {
		return Function{}, err
	}
	var offset, size int
	if cuFuncGetParamInfo.call(handle, 0, uintptr(unsafe.Pointer(&offset)), uintptr(unsafe.Pointer(&size))) != nil {
		size = 0
	}
	return Function{handle: handle, name: name, size: size}, nil
}

// Name returns the kernel's name.
func (f Function) Name() string { return f.name }

// SetMaxShared lets launches ask for this much dynamic shared memory. Without
// it, static and dynamic shared memory together have 48 KiB.
func (f Function) SetMaxShared(bytes int) error {
	const maxDynamicSharedSizeBytes = 8
	return cuFuncSetAttribute.pass(f.handle, maxDynamicSharedSizeBytes, uintptr(bytes))
}

// Launch is one run of a kernel.
type Launch struct {
	Func        Function
	Grid, Block [3]int // x, y, z; each at least 1
	Shared      int    // bytes of dynamic shared memory
	// Params is the kernel's one struct, padding at its end included, at any
	// alignment. It is copied at once. With a driver for CUDA 12.4 or later,
	// a size other than the kernel's is an error.
	Params []byte
}

// stage checks l and returns a frame whose pointer field is the driver's list of
// arguments. The other way to pass them, as one packed buffer, would need the
// padding that each architecture puts before a struct aligned to 64 bytes.
func (l *Launch) stage(s *symbol) (*frame, error) {
	if size := l.Func.size; size != 0 && len(l.Params) != size {
		return nil, s.refuse("kernel %s takes %d bytes of parameters, not %d", l.Func.name, size, len(l.Params))
	}
	if len(l.Params) > maxParams {
		return nil, s.refuse("kernel %s has %d bytes of parameters, over the limit of %d", l.Func.name, len(l.Params), maxParams)
	}
	for _, n := range [...]int{l.Grid[0], l.Grid[1], l.Grid[2], l.Block[0], l.Block[1], l.Block[2]} {
		if n < 1 || n > math.MaxInt32 {
			return nil, s.refuse("kernel %s cannot have grid %v and block %v", l.Func.name, l.Grid, l.Block)
		}
	}
	f := frames.Get().(*frame)
	f.hold(f.params[:copy(f.params[:], l.Params)])
	return f, nil
}

// Launch queues a kernel.
func (s Stream) Launch(l *Launch) error {
	f, err := l.stage(cuLaunchKernel)
	if err != nil {
		return err
	}
	return f.finish(cuLaunchKernel, l.Func.handle,
		uintptr(l.Grid[0]), uintptr(l.Grid[1]), uintptr(l.Grid[2]),
		uintptr(l.Block[0]), uintptr(l.Block[1]), uintptr(l.Block[2]),
		uintptr(l.Shared), uintptr(s), uintptr(unsafe.Pointer(&f.pointer)), 0)
}
