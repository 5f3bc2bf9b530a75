// Package reference states the contract of every [kernels.Op] as plainly as it
// can: each op loads its operands into float64, follows its formula, and rounds
// once, as it stores. Fast devices are checked against it, by package cases.
package reference

import (
	"errors"
	"fmt"
	"slices"
	"sync"
	"time"

	"github.com/quell/quell/kernels"
)

const (
	id       = "reference"
	align    = 4
	capacity = 16 << 30 // bytes; more than this device could ever work through
)

// New returns a reference device. It takes F32 and BF16 activations, and its
// Compile refuses operands that are misaligned or reach outside their buffers.
func New() kernels.Device { return &device{} }

type device struct {
	mu         sync.Mutex
	used, peak int
}

type buffer struct {
	owner *device
	bytes []byte // nil once freed
}

func (b *buffer) Size() int { return len(b.bytes) }

func (b *buffer) Free() {
	b.owner.mu.Lock()
	defer b.owner.mu.Unlock()
	b.owner.used -= len(b.bytes)
	b.bytes = nil
}

func (*device) Info() kernels.Info {
	return kernels.Info{ID: id, Name: "float64 reference", ISA: "float64", Align: align, BF16: true}
}

func (d *device) Alloc(bytes int) (kernels.Buffer, error) {
	d.mu.Lock()
	defer d.mu.Unlock()
	if free := capacity - d.used; bytes > free {
		return nil, &kernels.OutOfMemoryError{Device: id, Need: bytes, Free: free}
	}
	d.used += bytes
	d.peak = max(d.peak, d.used)
	return &buffer{owner: d, bytes: make([]byte, bytes)}, nil
}

// span returns bytes [offset, offset+length) of one of d's buffers.
func (d *device) span(b kernels.Buffer, offset, length int) ([]byte, error) {
	own, ok := b.(*buffer)
	if !ok || own.owner != d {
		return nil, errors.New("the buffer belongs to another device")
	}
	if offset < 0 || offset+length > len(own.bytes) {
		return nil, fmt.Errorf("bytes [%d, %d) lie outside a buffer of %d", offset, offset+length, len(own.bytes))
	}
	return own.bytes[offset : offset+length], nil
}

func (d *device) Write(dst kernels.Buffer, offset int, src []byte) error {
	bytes, err := d.span(dst, offset, len(src))
	copy(bytes, src)
	return err
}

func (d *device) Read(dst []byte, src kernels.Buffer, offset int) error {
	bytes, err := d.span(src, offset, len(dst))
	copy(dst, bytes)
	return err
}

func (d *device) Compile(ops []kernels.Op) (kernels.Program, error) {
	p := slices.Clone(ops)
	for i, op := range ops {
		_, anyAlignment := op.(*kernels.Copy)
		for _, operand := range kernels.Operands(op) {
			t := operand.Tensor
			_, err := d.span(t.Buffer, t.Offset, t.Bytes())
			if t.Stride < t.C || t.Offset%t.Type.Size() != 0 || t.Offset%align != 0 && !anyAlignment {
				err = fmt.Errorf("%v %v cannot have offset %d and stride %d", t.Type, t.Shape, t.Offset, t.Stride)
			}
			if err != nil {
				return nil, fmt.Errorf("op %d, %s.%s: %w", i, kernels.Name(op), operand.Name, err)
			}
		}
		p[i] = kernels.Clone(op)
	}
	return program(p), nil
}

func (*device) Wait() error { return nil }

func (d *device) Memory() kernels.Memory {
	d.mu.Lock()
	defer d.mu.Unlock()
	return kernels.Memory{Used: d.used, Peak: d.peak, Free: capacity - d.used}
}

func (*device) Close() error { return nil }

type program []kernels.Op

func (p program) Run(bool) error {
	_, err := p.Profile()
	return err
}

func (p program) Profile() ([]time.Duration, error) {
	times := make([]time.Duration, len(p))
	for i, op := range p {
		start := time.Now()
		if err := run(op); err != nil {
			return nil, fmt.Errorf("op %d, %s: %w", i, kernels.Name(op), err)
		}
		times[i] = time.Since(start)
	}
	return times, nil
}

func (program) Close() {}

func run(op kernels.Op) error {
	switch op := op.(type) {
	case *kernels.Conv:
		return conv(op)
	case *kernels.ConvTranspose:
		return convTranspose(op)
	case *kernels.ConvWeightGrad:
		return convWeightGrad(op)
	case *kernels.ChannelSum:
		store(op.Sum, channelSums(load(op.X), 1))
	case *kernels.Copy:
		copyOp(op)
	case *kernels.Dropout:
		dropout(op)
	case *kernels.Pool:
		pool(op)
	case *kernels.PoolGrad:
		poolGrad(op)
	case *kernels.Moments:
		store(op.Sums, moments(load(op.X)))
	case *kernels.BatchNorm:
		batchNorm(op)
	case *kernels.NormGradSums:
		normGradSums(op)
	case *kernels.NormGrad:
		normGrad(op)
	case *kernels.FoldNorm:
		foldNorm(op)
	case *kernels.MSE:
		mse(op)
	case *kernels.CrossEntropy:
		return crossEntropy(op)
	case *kernels.AllReduce:
		allReduce(op)
	case *kernels.Tally:
		store(op.Total, []float64{load(op.Total).values[0] + sum(load(op.X).values)})
	case *kernels.SquaredNorm:
		x := load(op.X).values
		store(op.Sum, []float64{dot(x, x)})
	case *kernels.Update:
		update(op)
	case *kernels.Augment:
		augment(op)
	default:
		return runPairwise(op)
	}
	return nil
}
