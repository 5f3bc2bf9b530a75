package cuda

import (
	"errors"
	"fmt"
	"math"
	"slices"
	"time"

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

type program struct {
	device *Device
	ops    int
	steps  []step
	tasks  []task // one for each step
	memory *buffer
	packer packer
	packed map[layout]pointer
	// The packer's layouts from `renewed` on are those that the program's own
	// Update keeps current, so long as nothing else writes to their buffer.
	renewed int
	written map[*buffer]int           // the buffers that a run writes, and their counts after the last
	graphs  map[int]driver.Executable // by the number of layouts that they pack first
	fresh   bool                      // the weights have been packed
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
		if first.DBias.Present() && suitsWinograd(first.X, first.DY, first.Window) {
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

// packing returns the task that packs the first count layouts.
func (p *program) packing(count int) []task {
	t := task{launches: p.packer.launches(0, count)}
	for _, l := range p.packer.layouts[:count] {
		t.accesses = append(t.accesses, accessOf(l.w, false), access{p.packed[l], p.packed[l] + pointer(l.bytes()), true})
	}
	if len(t.launches) == 0 {
		return nil
	}
	return []task{t}
}

func (p *program) Run(weightsChanged bool) error {
	return p.device.with(func() error { return p.run(weightsChanged) })
}

// stale returns how many of the layouts a run must pack first.
func (p *program) stale(weightsChanged bool) int {
	all := len(p.packer.layouts)
	switch {
	case !p.fresh:
		return all
	case !weightsChanged:
		return 0
	case p.renewed < all:
		if b := p.packer.layouts[p.renewed].w.Buffer.(*buffer); b.writes == p.written[b] {
			return p.renewed
		}
	}
	return all
}

// ran notes that a run has been queued.
func (p *program) ran() {
	p.fresh = true
	for b := range p.written {
		b.writes++
		p.written[b] = b.writes
	}
}

func (p *program) run(weightsChanged bool) (err error) {
	if !p.device.programs[p] {
		return errors.New("the program is closed")
	}
	stale := p.stale(weightsChanged)
	graph, ok := p.graphs[stale]
	if !ok {
		if graph, err = p.device.record(append(p.packing(stale), p.tasks...)); err != nil {
			return err
		}
		p.graphs[stale] = graph
	}
	p.ran()
	return p.device.stream.LaunchGraph(graph)
}

func (p *program) Profile() ([]time.Duration, error) {
	times := make([]time.Duration, p.ops)
	return times, p.device.with(func() error {
		if err := p.device.enqueue(p.packer.launches(p.renewed, len(p.packer.layouts))...); err != nil {
			return err
		}
		p.ran()
		packed := 0
		each, err := p.device.timed(len(p.steps), func(i int) error {
			launches := p.tasks[i].launches
			if packed < p.renewed && p.packer.layouts[packed] == p.steps[i].weights {
				launches = append(p.packer.launches(packed, packed+1), launches...)
				packed++
			}
			return p.device.enqueue(launches...)
		})
		for i, t := range each {
			times[p.steps[i].source] += t
		}
		return err
	})
}

func (p *program) Close() {
	_ = p.device.with(func() error {
		p.release()
		return nil
	})
}

func (p *program) release() {
	if !p.device.programs[p] {
		return
	}
	for _, b := range []*buffer{p.memory, p.packer.table} {
		if b != nil {
			b.release()
		}
	}
	for _, graph := range p.graphs {
		_ = graph.Destroy()
	}
	delete(p.device.programs, p)
}

// timed queues count pieces of work, and returns how long each took on the card.
func (d *Device) timed(count int, work func(i int) error) ([]time.Duration, error) {
	for len(d.events) <= count {
		event, err := driver.NewEvent(true)
		if err != nil {
			return nil, err
		}
		d.events = append(d.events, event)
	}
	err := d.stream.Record(d.events[0])
	for i := 0; i < count && err == nil; i++ {
		err = errors.Join(work(i), d.stream.Record(d.events[i+1]))
	}
	if err == nil {
		err = d.stream.Synchronize()
	}
	times := make([]time.Duration, count)
	for i := 0; i < count && err == nil; i++ {
		times[i], err = d.events[i+1].Since(d.events[i])
	}
	return times, err
}
