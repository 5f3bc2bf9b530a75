// Package plan is the back end of the compiler. A [List] collects kernel calls
// over tensors that have no address yet, each written once. Compiling it fuses
// neighbouring calls and places the tensors in one arena by their lifetimes,
// and a [Workspace] runs the resulting [Plan] on a device.
package plan

import (
	"slices"

	"github.com/quell/quell/kernels"
)

// Region names a buffer that a plan addresses. It stands in for the buffer
// until the plan is loaded, so a plan's size is known before anything is
// allocated.
type Region int

// The regions.
const (
	State   Region = iota // the caller's own: parameters and whatever else lasts
	Input                 // written from the host before each run
	Arena                 // tensors that live within a run
	Derived               // tensors that change only when the weights do
	regions
)

// Size is zero: a Region has no memory of its own.
func (Region) Size() int { return 0 }

// Free does nothing.
func (Region) Free() {}

// blockAlign is where tensors start: a whole cache line and memory transaction.
const blockAlign = 256

// block is the memory of a tensor that is yet to be placed in its region.
type block struct {
	Region
	whole      kernels.Tensor
	activation bool
}

// Call is a kernel call and the layer that it belongs to.
type Call struct {
	Op    kernels.Op
	Layer string

	operands []kernels.Operand // of Op; cached, since reflection is slow
}

// List is a program being written.
type List struct {
	// Layer names the calls that are emitted next.
	Layer string

	precision  kernels.DType
	align      int
	calls      []*Call
	prepare    []*Call
	kept       []*kernels.Tensor
	emitted    map[any]kernels.Op
	inputBytes int
}

// NewList returns an empty list whose activations have the given type and are
// aligned to align bytes.
func NewList(precision kernels.DType, align int) *List {
	return &List{precision: precision, align: align, emitted: map[any]kernels.Op{}}
}

// Activation returns a new activation in the arena.
func (l *List) Activation(shape kernels.Shape) kernels.Tensor {
	b := &block{Region: Arena, activation: true}
	b.whole = kernels.Activation(b, 0, l.precision, shape, l.align)
	return b.whole
}

// Dense returns a new dense tensor in the arena.
func (l *List) Dense(t kernels.DType, shape kernels.Shape) kernels.Tensor {
	return newDense(Arena, t, shape)
}

func newDense(region Region, t kernels.DType, shape kernels.Shape) kernels.Tensor {
	b := &block{Region: region}
	b.whole = kernels.Dense(b, 0, t, shape)
	return b.whole
}

// Like returns a new tensor of the same kind and shape as t, which comes from
// [List.Activation] or [List.Dense], or else is an activation.
func (l *List) Like(t kernels.Tensor) kernels.Tensor {
	if b, ok := t.Buffer.(*block); ok && !b.activation {
		return l.Dense(t.Type, t.Shape)
	}
	return l.Activation(t.Shape)
}

// InputActivation returns a new activation at the end of the [Input] region.
func (l *List) InputActivation(shape kernels.Shape) kernels.Tensor {
	return l.input(kernels.Activation(Input, l.inputBytes, l.precision, shape, l.align))
}

// InputDense returns a new dense tensor at the end of the [Input] region.
func (l *List) InputDense(t kernels.DType, shape kernels.Shape) kernels.Tensor {
	return l.input(kernels.Dense(Input, l.inputBytes, t, shape))
}

func (l *List) input(t kernels.Tensor) kernels.Tensor {
	l.inputBytes += footprint(t)
	return t
}

// footprint includes the last pixel's padding, which vector loads may touch.
func footprint(t kernels.Tensor) int {
	return kernels.RoundUp(t.Pixels()*t.Stride*t.Type.Size(), blockAlign)
}

// Emit appends op.
func (l *List) Emit(op kernels.Op) { l.calls = append(l.calls, &Call{Op: op, Layer: l.Layer}) }

// Once emits op, whose outputs are left out, unless an equal op was passed to
// Once before; it returns the op that is in the list. The caller then adds the
// outputs that it needs and that are still missing. This is how graph nodes,
// which have one result each, share a kernel that has several.
func Once[T comparable, P interface {
	*T
	kernels.Op
}](l *List, op P) P {
	if earlier, ok := l.emitted[*op]; ok {
		return earlier.(P)
	}
	l.emitted[*op] = op
	l.Emit(op)
	return op
}

// Keep makes *t outlive the run, and has [List.Compile] store its address there.
func (l *List) Keep(t *kernels.Tensor) { l.kept = append(l.kept, t) }

// Plan is a compiled list.
type Plan struct {
	// Prepare fills the [Derived] region. It runs when the weights have changed.
	Prepare []*Call
	// Calls is the work of each run.
	Calls []*Call
	// Bytes is the size of each region but [State].
	Bytes [regions]int
}

// Size returns the bytes that the plan needs beside [State] and the device's
// own working memory.
func (p *Plan) Size() int { return p.Bytes[Input] + p.Bytes[Arena] + p.Bytes[Derived] }

// Compile fuses and places the list, which cannot be used again. For a device
// that runs independent calls at once, free is its free memory: some of that is
// spent on not reusing a tensor's memory straight away, which would make the
// later call wait. With free 0 the arena is as small as can be.
func (l *List) Compile(free int) *Plan {
	for _, call := range l.calls {
		call.refresh()
	}
	l.fuse()
	p := &Plan{Prepare: l.prepare, Calls: l.calls}
	p.Bytes[Input] = l.inputBytes
	p.Bytes[Arena], p.Bytes[Derived] = l.place(free)
	return p
}

func (c *Call) refresh() { c.operands = kernels.Operands(c.Op) }

// tensors yields every mention of a tensor in the list.
func (l *List) tensors(yield func(*kernels.Tensor) bool) {
	for _, call := range slices.Concat(l.prepare, l.calls) {
		for _, operand := range call.operands {
			if !yield(operand.Tensor) {
				return
			}
		}
	}
	slices.Values(l.kept)(yield)
}
