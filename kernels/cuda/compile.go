package cuda

import (
	"fmt"
	"math"
	"slices"

	"github.com/quell/quell/kernels"
	"github.com/quell/quell/kernels/cuda/driver"
)

// pooledScratch is the size from which ops take turns with transient memory.
// Below it each has its own, and so runs whenever its inputs are ready.
const pooledScratch = 32 << 20

// step is an op with the variant that runs it.
type step struct {
	source int // in the list given to Compile
	op     kernels.Op
	variant
	// shared, if set, is an output of op to which other steps write the same value, in any order.
	shared *kernels.Tensor
}

// task returns a task with the accesses of the step's operands.
func (s step) task() (t task) {
	for _, operand := range kernels.Operands(s.op) {
		t.accesses = append(t.accesses, accessOf(*operand.Tensor, operand.Written && operand.Tensor != s.shared))
	}
	return t
}

// Compile chooses a kernel for each op; the first run records them as a CUDA graph. The
// first time that a card meets a convolution's shape, it checks and times the
// variants for it.
func (d *Device) Compile(ops []kernels.Op) (compiled kernels.Program, err error) {
	err = d.with(func() error {
		defer d.saveTuning()
		var steps []step
		for i, op := range ops {
			for _, part := range unfuse(op) {
				v, err := d.checkedPlan(part)
				if err != nil {
					return fmt.Errorf("%s: %w", describe(op), err)
				}
				steps = append(steps, step{source: i, op: part, variant: v})
			}
		}
		p, err := d.assemble(d.spreadUpdate(steps))
		if err == nil {
			p.ops, compiled = len(ops), p
		}
		return err
	})
	return compiled, err
}

// unfuse returns copies of the ops that make up op on this device.
func unfuse(op kernels.Op) []kernels.Op {
	parts := []kernels.Op{kernels.Clone(op)}
	switch first := parts[0].(type) {
	case *kernels.Conv:
		// Summing moments tile by tile would make them depend on the tile that timing chose.
		if first.Sums.Present() {
			parts = append(parts, &kernels.Moments{X: first.Y, Sums: first.Sums})
			first.Sums = kernels.Tensor{}
		}
	case *kernels.ConvWeightGrad:
		if first.DBias.Present() && !first.Depthwise && suitsWinograd(first.X, first.DY, first.Window) {
			parts = append(parts, &kernels.ChannelSum{X: first.DY, Sum: first.DBias})
			first.DBias = kernels.Tensor{}
		}
	}
	return parts
}

// checkedPlan is plan for an op whose operands the kernels can address.
func (d *Device) checkedPlan(op kernels.Op) (variant, error) {
	for _, operand := range kernels.Operands(op) {
		t := *operand.Tensor
		if _, err := d.locate(t.Buffer, t.Offset, t.Bytes()); err != nil {
			return variant{}, fmt.Errorf("%s: %w", operand.Name, err)
		}
		if t.Type == kernels.BF16 && !d.Info().BF16 {
			return variant{}, fmt.Errorf("%s has no bf16, which needs compute capability 8.0; use fp32", d.card.Name)
		}
		if t.Len() == 0 || t.Pixels()*t.Stride > math.MaxInt32-1<<24 {
			return variant{}, fmt.Errorf("%s is %v, and a tensor on a GPU holds from 1 to about 2 billion values; use a smaller batch", operand.Name, t.Shape)
		}
	}
	return d.plan(op)
}

// assemble gives steps their memory and their launches.
func (d *Device) assemble(steps []step) (_ *program, err error) {
	p := &program{device: d, steps: steps, packed: map[layout]pointer{}, written: map[*buffer]int{}, graphs: map[int]driver.Executable{}}
	d.programs[p] = true
	defer func() {
		if err != nil {
			p.release()
		}
	}()
	scratch, err := p.place()
	if err != nil {
		return nil, err
	}
	for i, s := range steps {
		t := s.task()
		t.accesses = append(t.accesses, access{scratch[i], scratch[i] + pointer(s.scratch), true})
		for _, operand := range kernels.Operands(s.op) {
			if operand.Written {
				p.written[operand.Tensor.Buffer.(*buffer)] = 0
			}
		}
		at := placement{scratch: scratch[i], weights: address(s.weights.w)}
		if packed, ok := p.packed[s.weights]; ok {
			at.weights = packed
			t.accesses = append(t.accesses, access{packed, packed + pointer(s.weights.bytes()), s.renews})
		}
		if t.launches, err = s.launches(at); err != nil {
			return nil, fmt.Errorf("%s: %w", describe(s.op), err)
		}
		p.tasks = append(p.tasks, t)
	}
	return p, nil
}

func accessOf(t kernels.Tensor, written bool) access {
	return access{address(t), address(t) + pointer(t.Bytes()), written}
}

// place allocates the program's own memory, and returns each step's scratch.
func (p *program) place() (scratch []pointer, err error) {
	size := 0
	reserve := func(bytes int) pointer {
		size += kernels.RoundUp(bytes, allocationUnit)
		return pointer(size - kernels.RoundUp(bytes, allocationUnit))
	}
	pooled := func(s step) bool { return s.transient && s.scratch >= pooledScratch }
	pool := 0
	for _, s := range p.steps {
		if pooled(s) {
			pool = max(pool, s.scratch)
		}
	}
	poolAt := reserve(pool)
	var layouts, renewed []layout
	for _, s := range p.steps {
		if pooled(s) {
			scratch = append(scratch, poolAt)
		} else {
			scratch = append(scratch, reserve(s.scratch))
		}
		if _, seen := p.packed[s.weights]; !seen && s.weights.bytes() > 0 {
			layouts, p.packed[s.weights] = append(layouts, s.weights), reserve(s.weights.bytes())
		}
		if s.renews {
			renewed = append(renewed, s.weights)
		}
	}
	layouts = append(slices.DeleteFunc(layouts, func(l layout) bool { return slices.Contains(renewed, l) }), renewed...)
	p.renewed = len(layouts) - len(renewed)
	if p.memory, err = p.device.alloc(size); err != nil {
		return nil, err
	}
	for i := range scratch {
		scratch[i] += p.memory.base
	}
	for _, l := range layouts {
		p.packed[l] += p.memory.base
	}
	p.packer, err = p.device.newPacker(layouts, p.packed)
	return scratch, err
}
