package cases

import (
	"errors"
	"math"
	"strings"
	"testing"

	"github.com/quell/quell/kernels"
	"github.com/quell/quell/kernels/reference"
)

// faulty is the reference with a fault planted by some of its hooks.
type faulty struct {
	kernels.Device
	compile func(d kernels.Device, op kernels.Op)          // may change the op
	before  func(d kernels.Device, op kernels.Op, run int) // runs count from 0
	after   func(d kernels.Device, op kernels.Op, run int)
}

type faultyProgram struct {
	kernels.Program
	device faulty
	op     kernels.Op
	runs   int
}

func (d faulty) Compile(ops []kernels.Op) (kernels.Program, error) {
	if d.compile != nil {
		d.compile(d.Device, ops[0])
	}
	program, err := d.Device.Compile(ops)
	return &faultyProgram{Program: program, device: d, op: ops[0]}, err
}

func (p *faultyProgram) Run(weightsChanged bool) error {
	if p.device.before != nil {
		p.device.before(p.device.Device, p.op, p.runs)
	}
	err := p.Program.Run(weightsChanged)
	if p.device.after != nil {
		p.device.after(p.device.Device, p.op, p.runs)
	}
	p.runs++
	return err
}

// edit changes the element that lies index elements after the start of t.
func edit(d kernels.Device, t kernels.Tensor, index int, change func(float64) float64) {
	element, bytes := kernels.Dense(nil, 0, t.Type, kernels.Vector(1)), make([]byte, t.Type.Size())
	at := t.Offset + index*len(bytes)
	err := d.Read(bytes, t.Buffer, at)
	reference.Encode(element, bytes, []float64{change(reference.Decode(element, bytes)[0])})
	if err := errors.Join(err, d.Write(t.Buffer, at, bytes)); err != nil {
		panic(err)
	}
}

func to(v float64) func(float64) float64   { return func(float64) float64 { return v } }
func plus(v float64) func(float64) float64 { return func(x float64) float64 { return x + v } }

func changeConv(change func(kernels.Device, *kernels.Conv)) faulty {
	return faulty{compile: func(d kernels.Device, op kernels.Op) { change(d, op.(*kernels.Conv)) }}
}

func afterConv(change func(kernels.Device, *kernels.Conv)) faulty {
	return faulty{after: func(d kernels.Device, op kernels.Op, _ int) { change(d, op.(*kernels.Conv)) }}
}

// staleWeights convolves with a copy of the weights, taken in Compile and again
// before each of the first renewals runs.
func staleWeights(renewals int) faulty {
	var original kernels.Tensor
	pack := func(d kernels.Device, op kernels.Op) {
		bytes := make([]byte, original.Buffer.Size())
		if err := errors.Join(d.Read(bytes, original.Buffer, 0), d.Write(op.(*kernels.Conv).W.Buffer, 0, bytes)); err != nil {
			panic(err)
		}
	}
	device := changeConv(func(d kernels.Device, op *kernels.Conv) {
		original = op.W
		op.W.Buffer, _ = d.Alloc(original.Buffer.Size())
		pack(d, op)
	})
	device.before = func(d kernels.Device, op kernels.Op, run int) {
		if run < renewals {
			pack(d, op)
		}
	}
	return device
}

func TestCheckCatchesPlantedFaults(t *testing.T) {
	type device = kernels.Device
	conv := Layer{shape(2, 4, 5, 3), 6, same(3), Bias | Gate | Sums | Sliced}.Conv()
	halving := windowPool(shape(3, 8, 8, 8), kernels.Square(2, 2, 0), 0)
	for name, test := range map[string]struct {
		c      Case
		device faulty
		want   string
	}{
		"wrong value": {conv, afterConv(func(d device, op *kernels.Conv) {
			edit(d, op.Y, 27*op.Y.Stride+4, plus(0.25))
		}), "Conv.Y[1,1,2,4] is "},
		"NaN":          {conv, afterConv(func(d device, op *kernels.Conv) { edit(d, op.Y, 0, to(math.NaN())) }), "Conv.Y[0,0,0,0] is NaN"},
		"no bias":      {conv, changeConv(func(_ device, op *kernels.Conv) { op.Bias = kernels.Tensor{} }), "Conv.Y["},
		"no sums":      {conv, changeConv(func(_ device, op *kernels.Conv) { op.Sums = kernels.Tensor{} }), "Conv.Sums[0,0,0,0] is NaN"},
		"gap read":     {conv, changeConv(func(_ device, op *kernels.Conv) { op.X.Stride-- }), "is NaN"},
		"gap write":    {conv, afterConv(func(d device, op *kernels.Conv) { edit(d, op.Y, 6, to(0)) }), "the gap at Conv.Y[0,0,0,6] changed from NaN to 0"},
		"NaN in a gap": {conv, afterConv(func(d device, op *kernels.Conv) { edit(d, op.Y, 6, plus(1)) }), "the gap at Conv.Y"},
		"underrun":     {conv, afterConv(func(d device, op *kernels.Conv) { edit(d, op.Y, -1, to(0)) }), "before Conv.Y"},
		"overrun":      {conv, afterConv(func(d device, op *kernels.Conv) { edit(d, op.Sums, 12, to(0)) }), "past the end of Conv.Sums"},
		"input write":  {conv, afterConv(func(d device, op *kernels.Conv) { edit(d, op.X, 1, plus(1)) }), "Conv.X[0,0,0,1] changed"},
		"compile write": {conv, changeConv(func(d device, op *kernels.Conv) {
			edit(d, op.Y, 0, to(0))
		}), "compiling: stray write: Conv.Y[0,0,0,0]"},
		"weights from compile":   {conv, staleWeights(0), "reference: Conv.Y["},
		"weights from first run": {conv, staleWeights(1), "after the weights changed: Conv.Y["},
		"unsteady bits": {conv, faulty{after: func(d device, op kernels.Op, run int) {
			edit(d, op.(*kernels.Conv).Sums, 0, plus(1e-9*float64(run)))
		}}, "between two equal runs: Conv.Sums[0,0,0,0]"},
		"gate open at zero": {conv, faulty{before: func(d device, op kernels.Op, _ int) {
			gate := op.(*kernels.Conv).Gate
			for pixel := range gate.Pixels() {
				edit(d, gate, pixel*gate.Stride, plus(1e-20))
			}
		}}, "Conv.Y["},
		"ties to the last": {halving.forward(true), faulty{before: func(d device, op kernels.Op, _ int) {
			x := op.(*kernels.Pool).X
			for i := range x.Len() {
				edit(d, x, i, plus(1e-20*float64(i))) // only a zero changes
			}
		}}, "Pool.Index["},
		"index past a NaN's window": {withNaN(halving.forward(true), "X"), faulty{after: func(d device, op kernels.Op, _ int) {
			for i := range op.(*kernels.Pool).Index.Len() {
				edit(d, op.(*kernels.Pool).Index, i, plus(4))
			}
		}}, "384 of 384 wrong"},
		"NaN swallowed": {withNaN(copyCase(shape(1, 1, 1, 8), 1, 1, ReLU), "X"), faulty{after: func(d device, op kernels.Op, _ int) {
			for i := range 8 {
				edit(d, op.(*kernels.Copy).Y, i, func(v float64) float64 {
					if math.IsNaN(v) {
						return 0
					}
					return v
				})
			}
		}}, "is 0, want NaN"},
		"one more parameter decayed": {updateCase(64, "", decayed, decoupled), faulty{compile: func(_ device, op kernels.Op) {
			op.(*kernels.Update).Decayed++
		}}, "Update.Params[0,0,0,43]"},
	} {
		for _, dtype := range dtypes {
			t.Run(name+"/"+dtype.String(), func(t *testing.T) {
				test.device.Device = reference.New()
				if _, err := Check(test.device, test.c, dtype); err == nil || !strings.Contains(err.Error(), test.want) {
					t.Errorf("got %v, want an error with %q", err, test.want)
				}
			})
		}
	}
}

func TestToleranceFollowsTheType(t *testing.T) {
	c := Layer{shape(2, 6, 6, 16), 8, same(3), Bias}.Conv()
	device := afterConv(func(d kernels.Device, op *kernels.Conv) { edit(d, op.Y, 0, plus(0.02)) })
	device.Device = reference.New()
	if relative, err := Check(device, c, kernels.BF16); err != nil || relative < 10*ToleranceF32 {
		t.Errorf("bf16: got %g, %v; want a small error that passes", relative, err)
	}
	if _, err := Check(device, c, kernels.F32); err == nil {
		t.Error("fp32 let the same error pass")
	}
}
