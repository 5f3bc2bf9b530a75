package cuda

import (
	"fmt"
	"math"
	"math/big"

	"github.com/quell/quell/kernels"
)

// checkSamples is how many values of a result are compared with the simple kernel.
const checkSamples = 2048

// The kinds of sample, as in src/simple.cu.
const (
	sampleConv = iota
	sampleConvTranspose
	sampleWeightGrad
	sampleBiasGrad
)

type fillParams struct {
	Data  pointer
	Count int32
	Seed  uint32
}

type sampleParams struct {
	X, DY, W                     view
	Out                          output
	Bias, Values                 pointer
	Kind, Count, Stride          int32
	StrideH, StrideW, PadH, PadW int32
}

// probe is one output of a convolution under trial.
type probe struct {
	result kernels.Tensor
	params sampleParams
	terms  int
	want   []float32
}

// trial is a convolution on random operands of its own, and what it should give.
type trial struct {
	device *Device
	op     kernels.Op
	memory *buffer // the samples, then the operands
	probes []probe
}

// newTrial copies op's shapes, and has the simple kernel work out samples of its results.
func (d *Device) newTrial(op kernels.Op) (_ *trial, err error) {
	t := &trial{device: d, op: kernels.Clone(op)}
	operands := kernels.Operands(t.op)
	size := kernels.RoundUp(4*(checkSamples+2), allocationUnit)
	for _, operand := range operands {
		operand.Tensor.Offset = size
		size += kernels.RoundUp(operand.Tensor.Bytes(), allocationUnit)
	}
	if t.memory, err = d.alloc(size); err != nil {
		return nil, err
	}
	for i, operand := range operands {
		operand.Tensor.Buffer = t.memory
		if err == nil && operand.Read {
			err = d.enqueue(fill(*operand.Tensor, uint32(i+1)))
		}
	}
	t.probes = probesOf(t.op)
	for i := 0; i < len(t.probes) && err == nil; i++ {
		p := &t.probes[i]
		p.params.Values = t.memory.base
		p.want, err = t.sample(typed("simple/simple_conv", *operands[0].Tensor), 32*int(p.params.Count), p)
	}
	if err != nil {
		t.memory.release()
		return nil, err
	}
	return t, nil
}

func fill(t kernels.Tensor, seed uint32) launch {
	count := t.Bytes() / t.Type.Size()
	return forEach(typed("simple/fill", t), kernels.CeilDiv(count, 4), fillParams{address(t), int32(count), seed})
}

// spread returns a stride whose multiples, modulo length, never repeat and cover
// the length evenly however few are taken: one near its golden section.
func spread(length int) int {
	for stride := int(float64(length) / math.Phi); ; stride++ {
		if new(big.Int).GCD(nil, nil, big.NewInt(int64(stride)), big.NewInt(int64(length))).Int64() == 1 {
			return stride
		}
	}
}

func probesOf(op kernels.Op) []probe {
	of := func(kind int32, result kernels.Tensor, terms int, w kernels.Window, p sampleParams) probe {
		p.Kind, p.Count, p.Stride, p.Out.Y = kind, int32(min(result.Len(), checkSamples)), int32(spread(result.Len())), viewOf(result)
		p.StrideH, p.StrideW, p.PadH, p.PadW = int32(w.Rows.Stride), int32(w.Cols.Stride), int32(w.Rows.Pad), int32(w.Cols.Pad)
		return probe{result: result, params: p, terms: terms}
	}
	if grad, ok := op.(*kernels.ConvWeightGrad); ok {
		p := sampleParams{X: viewOf(grad.X), DY: viewOf(grad.DY)}
		probes := []probe{of(sampleWeightGrad, grad.DW, grad.DY.Pixels(), grad.Window, p)}
		if grad.DBias.Present() {
			bias := kernels.Dense(grad.DBias.Buffer, grad.DBias.Offset, kernels.F32, kernels.Vector(grad.DY.C))
			probes = append(probes, of(sampleBiasGrad, bias, grad.DY.Pixels(), grad.Window, p))
		}
		return probes
	}
	c, _ := convolutionOf(op)
	kind, terms := int32(sampleConv), c.w.Len()/c.y.C
	if c.transposed {
		kind, terms = sampleConvTranspose, c.x.C*c.sweepOf(c.Rows, c.y.H).Size*c.sweepOf(c.Cols, c.y.W).Size
	}
	p := sampleParams{X: viewOf(c.x), W: viewOf(c.w), Out: outputOf(c.y, c.Epilogue), Bias: address(c.bias)}
	return []probe{of(kind, c.y, terms, c.Window, p)}
}

// sample runs a kernel on so many threads and returns p's samples, followed by the two counters.
func (t *trial) sample(kernel string, threads int, p *probe) ([]float32, error) {
	d, values := t.device, make([]float32, p.params.Count+2)
	if err := d.stream.Memset(p.params.Values, 0, 4*len(values)); err != nil {
		return nil, err
	}
	if err := d.enqueue(forEach(kernel, threads, p.params)); err != nil {
		return nil, err
	}
	if err := d.stream.CopyToHost(kernels.AsBytes(values), p.params.Values); err != nil {
		return nil, err
	}
	return values, d.stream.Synchronize()
}

// check runs the program over poisoned outputs. It returns a digest of their
// bits, and what is wrong with them, if anything is.
func (t *trial) check(p *program) (digest uint32, fault string, err error) {
	for _, probe := range t.probes {
		if err := t.device.enqueue(fill(probe.result, 0)); err != nil {
			return 0, "", err
		}
	}
	if err := t.device.enqueue(append(p.packer.launches(0, len(p.packer.layouts)), p.tasks[0].launches...)...); err != nil {
		return 0, "", err
	}
	for i := range t.probes {
		probe := &t.probes[i]
		threads := min(probe.result.Len(), max(checkSamples, probe.result.Len()/256))
		got, err := t.sample(typed("simple/inspect", probe.result), threads, probe)
		if err != nil {
			return 0, "", err
		}
		count := int(probe.params.Count)
		digest += math.Float32bits(got[count])
		if nans := math.Float32bits(got[count+1]); nans > 0 {
			return 0, fmt.Sprintf("it left %d values unwritten or NaN", nans), nil
		}
		// Operands lie in ±1, so results are mostly within the root of the number of terms.
		limit := 1e-4 * math.Sqrt(float64(probe.terms+2))
		if probe.result.Type == kernels.BF16 {
			limit *= 200
		}
		for j, want := range probe.want[:count] {
			if !(math.Abs(float64(got[j]-want)) <= limit) {
				return 0, fmt.Sprintf("it gave %g where the simple kernel gives %g", got[j], want), nil
			}
		}
	}
	return digest, "", nil
}
