package plan

import (
	"errors"
	"slices"
	"time"

	"github.com/quell/quell/kernels"
)

// maxLoaded bounds the plans on the device, each of which may hold a packed
// copy of the weights. It allows full and last batches of a few modes.
const maxLoaded = 6

// Workspace runs plans on a device, one at a time. They share one arena, which
// grows to suit the largest, and must agree on what [Derived] holds. A
// Workspace is for one goroutine at a time; several can share a [State].
type Workspace struct {
	device  kernels.Device
	buffers [regions]kernels.Buffer // Input is each plan's own
	loaded  []*loaded               // the most recently used first
	raw     []byte                  // scratch for Read
}

// loaded is a plan on the device.
type loaded struct {
	plan          *Plan
	input         kernels.Buffer
	prepare, main kernels.Program
	version       int // of the weights at the last run, or -1
}

// NewWorkspace returns a workspace whose [State] region is state.
func NewWorkspace(device kernels.Device, state kernels.Buffer) *Workspace {
	return &Workspace{device: device, buffers: [regions]kernels.Buffer{State: state}}
}

// Load makes p ready to run, which [Workspace.Run] otherwise does when needed.
func (w *Workspace) Load(p *Plan) error {
	if at := slices.IndexFunc(w.loaded, func(l *loaded) bool { return l.plan == p }); at >= 0 {
		l := w.loaded[at]
		copy(w.loaded[1:], w.loaded[:at])
		w.loaded[0] = l
		return nil
	}
	alone := len(w.loaded) == 0
	err := w.load(p)
	if err == nil {
		return nil
	}
	w.Close()
	if _, full := errors.AsType[*kernels.OutOfMemoryError](err); full && !alone {
		return w.Load(p)
	}
	return err
}

func (w *Workspace) load(p *Plan) (err error) {
	if len(w.loaded) == maxLoaded {
		oldest := w.loaded[maxLoaded-1]
		w.unload(func(l *loaded) bool { return l == oldest })
	}
	for _, region := range []Region{Arena, Derived} {
		if err := w.grow(region, p.Bytes[region]); err != nil {
			return err
		}
	}
	l := &loaded{plan: p, version: -1}
	w.loaded = slices.Insert(w.loaded, 0, l)
	input, err := w.device.Alloc(p.Bytes[Input])
	if err != nil {
		return err
	}
	l.input = input
	if l.prepare, err = w.compile(p.Prepare); err != nil {
		return err
	}
	l.main, err = w.compile(p.Calls)
	return err
}

// grow replaces a region that is too small, and unloads the plans that used it.
func (w *Workspace) grow(region Region, bytes int) error {
	if bytes == 0 || w.buffers[region] != nil && w.buffers[region].Size() >= bytes {
		return nil
	}
	w.release(region)
	buffer, err := w.device.Alloc(bytes)
	if err == nil {
		w.buffers[region] = buffer
	}
	return err
}

func (w *Workspace) release(region Region) {
	w.unload(func(l *loaded) bool { return l.plan.Bytes[region] > 0 })
	if w.buffers[region] != nil {
		w.buffers[region].Free()
		w.buffers[region] = nil
	}
}

func (w *Workspace) unload(which func(*loaded) bool) {
	w.loaded = slices.DeleteFunc(w.loaded, func(l *loaded) bool {
		if !which(l) {
			return false
		}
		for _, program := range []kernels.Program{l.prepare, l.main} {
			if program != nil {
				program.Close()
			}
		}
		if l.input != nil {
			l.input.Free()
		}
		return true
	})
}

// compile returns the program of calls for the latest plan, or nil for no calls.
func (w *Workspace) compile(calls []*Call) (kernels.Program, error) {
	if len(calls) == 0 {
		return nil, nil
	}
	ops := make([]kernels.Op, len(calls))
	for i, call := range calls {
		ops[i] = kernels.Clone(call.Op)
		for _, operand := range kernels.Operands(ops[i]) {
			operand.Tensor.Buffer = w.buffer(*operand.Tensor)
		}
	}
	program, err := w.device.Compile(ops)
	if err != nil {
		return nil, err
	}
	return program, nil
}

// buffer returns where a tensor of the latest plan lies.
func (w *Workspace) buffer(t kernels.Tensor) kernels.Buffer {
	if t.Buffer == Input {
		return w.loaded[0].input
	}
	return w.buffers[t.Buffer.(Region)]
}

// Run writes the pieces of input, end to end, to p's [Input] region and starts p,
// without allocating once p is loaded. The version is a count that changes
// whenever the weights do.
func (w *Workspace) Run(p *Plan, version int, input ...[]byte) error {
	changed, err := w.stage(p, input, version)
	if err != nil || w.loaded[0].main == nil {
		return err
	}
	return w.loaded[0].main.Run(changed)
}

// Profile is [Workspace.Run] call by call. It returns the time of each of p.Calls.
func (w *Workspace) Profile(p *Plan, version int, input ...[]byte) ([]time.Duration, error) {
	if _, err := w.stage(p, input, version); err != nil || w.loaded[0].main == nil {
		return nil, err
	}
	return w.loaded[0].main.Profile()
}

// stage does all that comes before p.Calls, and reports whether the weights
// are new to p.
func (w *Workspace) stage(p *Plan, input [][]byte, version int) (changed bool, err error) {
	if err := w.Load(p); err != nil {
		return false, err
	}
	l := w.loaded[0]
	changed = l.version != version
	if changed && l.prepare != nil {
		if err := l.prepare.Run(true); err != nil {
			return false, err
		}
	}
	offset := 0
	for _, piece := range input {
		if err := w.device.Write(l.input, offset, piece); err != nil {
			return false, err
		}
		offset += len(piece)
	}
	l.version = version
	return changed, nil
}

// Read waits for the latest run and fills values from the start of t, which
// that run's list kept or had as an input. Its length is a whole number of pixels.
func (w *Workspace) Read(values []float32, t kernels.Tensor) error {
	t.Shape = kernels.Shape{N: len(values) / t.C, H: 1, W: 1, C: t.C}
	if t.Type == kernels.F32 && t.Stride == t.C {
		return w.device.Read(kernels.AsBytes(values), w.buffer(t), t.Offset)
	}
	w.raw = slices.Grow(w.raw[:0], t.Bytes())[:t.Bytes()]
	if err := w.device.Read(w.raw, w.buffer(t), t.Offset); err != nil {
		return err
	}
	get(values, t, w.raw)
	return nil
}

// Close releases everything but [State]. The workspace can be used again.
func (w *Workspace) Close() {
	w.unload(func(*loaded) bool { return true })
	w.release(Arena)
	w.release(Derived)
}
