package cpu

import (
	"fmt"
	"slices"
	"sync"
	"time"
	"unsafe"

	"github.com/quell/quell/kernels"
)

// stage is a set of tasks that can run at once.
type stage struct {
	tasks int
	task  func(w *worker, i int)
	keeps bool // packs weights into memory that lasts from run to run
}

type program struct {
	device   *Device
	ops      [][]stage
	operands []*buffer
	memory   *buffer
	team     *team

	mu     sync.Mutex
	packed bool
}

// Compile plans ops and allocates their scratch memory.
func (d *Device) Compile(ops []kernels.Op) (kernels.Program, error) {
	p := &program{device: d, ops: make([][]stage, len(ops))}
	plan := newPlanner(d, ops)
	for i, op := range ops {
		if err := p.admit(op); err != nil {
			return nil, fmt.Errorf("op %d, %s: %w", i, kernels.Name(op), err)
		}
		p.ops[i] = plan.op(kernels.Clone(op))
	}
	var err error
	if p.memory, err = d.alloc(plan.kept.most + plan.shared.most + d.threads*plan.private.most); err != nil {
		return nil, err
	}
	p.operands = append(p.operands, p.memory)
	plan.kept.at = p.memory.at
	plan.shared.at = unsafe.Add(plan.kept.at, plan.kept.most)
	workers := make([]*worker, d.threads)
	for i := range workers {
		workers[i] = &worker{set: d.set, memory: unsafe.Add(plan.shared.at, plan.shared.most+i*plan.private.most)}
	}
	p.team = newTeam(workers)
	d.mu.Lock()
	defer d.mu.Unlock()
	d.programs[p] = true
	return p, nil
}

// admit checks that op's operands lie in this device's memory, since the
// kernels check no bounds.
func (p *program) admit(op kernels.Op) error {
	for _, operand := range kernels.Operands(op) {
		t := operand.Tensor
		if t.Type == kernels.BF16 && !p.device.info.BF16 {
			return fmt.Errorf("cpu: bf16 needs AVX512_BF16, which this processor or instruction set (%s) lacks: use fp32", p.device.info.ISA)
		}
		if min(t.N, t.H, t.W, t.C) < 1 || t.Stride < t.C {
			return fmt.Errorf("cpu: %s is empty or overlaps itself: shape %v, stride %d", operand.Name, t.Shape, t.Stride)
		}
		if _, err := p.device.window(t.Buffer, t.Offset, t.Bytes()); err != nil {
			return fmt.Errorf("%s: %w", operand.Name, err)
		}
		if b := t.Buffer.(*buffer); !slices.Contains(p.operands, b) {
			p.operands = append(p.operands, b)
		}
	}
	return nil
}

func (p *program) Run(weightsChanged bool) error { return p.run(weightsChanged, nil) }

func (p *program) Profile() ([]time.Duration, error) {
	times := make([]time.Duration, len(p.ops))
	return times, p.run(true, times)
}

func (p *program) run(weightsChanged bool, times []time.Duration) error {
	p.mu.Lock()
	defer p.mu.Unlock()
	if slices.ContainsFunc(p.operands, func(b *buffer) bool { return b.freed.Load() }) {
		return errClosed
	}
	defer leave(enter())
	for i, stages := range p.ops {
		var start time.Time
		if times != nil {
			start = time.Now()
		}
		for _, s := range stages {
			if !s.keeps || weightsChanged || !p.packed {
				p.team.run(s.tasks, s.task)
			}
		}
		if times != nil {
			times[i] = time.Since(start)
		}
	}
	p.packed = true
	return nil
}

func (p *program) Close() {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.team.stop()
	p.memory.Free()
	p.device.mu.Lock()
	defer p.device.mu.Unlock()
	delete(p.device.programs, p)
}
