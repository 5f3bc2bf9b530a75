package cases

import (
	"bytes"
	"fmt"
	"math"
	"slices"

	"github.com/quell/quell/kernels"
	"github.com/quell/quell/kernels/reference"
)

// The limits on an output's largest error over its largest reference value.
// ToleranceBF16 is for BF16 outputs and for all outputs of a BF16 convolution.
// Integer outputs must be exact.
const (
	ToleranceF32  = 1e-4
	ToleranceBF16 = 2e-2
)

// Check runs c on device with activations of type dtype. It returns the largest
// relative error among the outputs, and an error unless
//
//   - the outputs agree with the reference, NaN for NaN;
//   - no other byte changed, and compiling changed none at all;
//   - a second run gives the same bits; and
//   - a run with weightsChanged set uses the new weights.
func Check(device kernels.Device, c Case, dtype kernels.DType) (relativeError float64, err error) {
	expected, err := Expect(c, dtype)
	if err != nil {
		return 0, err
	}
	return expected.Check(device)
}

// Expected is the reference's result for a case, which is the costly part of
// [Check]. It serves any number of devices, from any number of goroutines.
type Expected struct {
	c       Case
	dtype   kernels.DType
	outputs map[string][]float64 // by operand
}

// Expect runs c on the reference.
func Expect(c Case, dtype kernels.DType) (*Expected, error) {
	f := newFixture(reference.New(), c, dtype)
	defer f.close()
	var result snapshot
	err := f.compile()
	if err == nil {
		result, err = f.run(false)
	}
	if err != nil {
		return nil, fmt.Errorf("%s in %v on the reference: %w", c.Name, dtype, err)
	}
	e := &Expected{c: c, dtype: dtype, outputs: map[string][]float64{}}
	for _, output := range outputs(f.op) {
		e.outputs[output.Name] = reference.Decode(*output.Tensor, result[output.Tensor.Buffer])
	}
	return e, nil
}

// Check is the function [Check], for e's case and type.
func (e *Expected) Check(device kernels.Device) (relativeError float64, err error) {
	f := newFixture(device, e.c, e.dtype)
	defer f.close()
	if relativeError, err = e.check(f); err != nil {
		err = fmt.Errorf("%s in %v on %s: %w", e.c.Name, e.dtype, device.Info().ID, err)
	}
	return relativeError, err
}

func (e *Expected) check(f *fixture) (float64, error) {
	f.mirror() // the weights that count are those at the first run
	if err := f.compile(); err != nil {
		return 0, err
	}
	compiled, err := f.download()
	if err != nil {
		return 0, err
	}
	if err := f.untouched(compiled, nil); err != nil {
		return 0, fmt.Errorf("compiling: %w", err)
	}

	f.mirror()
	first, worst, err := e.runAndCompare(f, false)
	if err != nil {
		return worst, err
	}
	second, err := f.run(false)
	if err != nil {
		return worst, fmt.Errorf("second run: %w", err)
	}
	for _, b := range f.blocks {
		if err := f.same(b, first[b], second[b]); err != nil {
			return worst, fmt.Errorf("between two equal runs: %w", err)
		}
	}

	if f.mirror() {
		if _, renewed, err := e.runAndCompare(f, true); err != nil {
			return renewed, fmt.Errorf("after the weights changed: %w", err)
		}
	}
	return worst, nil
}

func (e *Expected) runAndCompare(f *fixture, weightsChanged bool) (result snapshot, worst float64, err error) {
	if result, err = f.run(weightsChanged); err != nil {
		return nil, 0, err
	}
	for _, output := range outputs(f.op) {
		t := *output.Tensor
		got, want := reference.Decode(t, result[t.Buffer]), e.outputs[output.Name]
		if pool, ok := f.op.(*kernels.Pool); ok && output.Name == "Index" {
			for i, y := range e.outputs["Y"] {
				if math.IsNaN(y) && int(got[i]) < pool.Rows.Size*pool.Cols.Size {
					got[i] = want[i] // any position in the window will do
				}
			}
		}
		limit := tolerance(f.op, t.Type, e.dtype)
		relative, first, count := compare(got, want, limit)
		worst = max(worst, relative)
		if count > 0 {
			return nil, worst, fmt.Errorf("%s.%s%s is %.8g, want %.8g (%d of %d wrong; relative error %.3g, limit %g)",
				kernels.Name(f.op), output.Name, position(t.Shape, first/t.C, first%t.C),
				got[first], want[first], count, len(want), relative, limit)
		}
	}
	return result, worst, f.untouched(result, outputs(f.op))
}

func outputs(op kernels.Op) []kernels.Operand {
	return slices.DeleteFunc(kernels.Operands(op), func(o kernels.Operand) bool { return !o.Written })
}

func tolerance(op kernels.Op, output, activations kernels.DType) float64 {
	switch {
	case output == kernels.BF16, activations == kernels.BF16 && kernels.WorkOf(op).FLOP > 0:
		return ToleranceBF16
	case output == kernels.F32, output == kernels.F64:
		return ToleranceF32
	}
	return 0
}

// compare returns the largest error over the largest finite wanted value, the
// first element past limit, and how many are. A NaN on one side only is an
// infinite error.
func compare(got, want []float64, limit float64) (relative float64, first, count int) {
	var scale float64
	for _, w := range want {
		if a := math.Abs(w); a > scale && !math.IsInf(a, 0) {
			scale = a
		}
	}
	for i, w := range want {
		if got[i] == w || math.IsNaN(got[i]) && math.IsNaN(w) {
			continue
		}
		deviation := math.Abs(got[i]-w) / scale
		if math.IsNaN(deviation) {
			deviation = math.Inf(1)
		}
		relative = max(relative, deviation)
		if deviation > limit {
			if count == 0 {
				first = i
			}
			count++
		}
	}
	return relative, first, count
}

// untouched reports the first byte that differs from the host's, outside the
// elements of the written operands.
func (f *fixture) untouched(after snapshot, written []kernels.Operand) error {
	for _, b := range f.blocks {
		want := slices.Clone(b.bytes)
		for _, operand := range written {
			if t := operand.Tensor; t.Buffer == b {
				for pixel := range t.Pixels() {
					at := t.Offset + pixel*t.Stride*t.Type.Size()
					copy(want[at:at+t.C*t.Type.Size()], after[b][at:])
				}
			}
		}
		if err := f.same(b, want, after[b]); err != nil {
			return fmt.Errorf("stray write: %w", err)
		}
	}
	return nil
}

// same describes the first difference between two images of b.
func (f *fixture) same(b *block, before, after []byte) error {
	if bytes.Equal(before, after) {
		return nil
	}
	at := 0
	for before[at] == after[at] {
		at++
	}
	place, dtype := "a buffer that is no operand", kernels.U8
	for _, operand := range kernels.Operands(f.op) {
		if operand.Tensor.Buffer != b {
			continue
		}
		var inside bool
		dtype = operand.Tensor.Type
		if place, inside = locate(kernels.Name(f.op)+"."+operand.Name, *operand.Tensor, at); inside {
			break
		}
	}
	element := kernels.Dense(b, at-at%dtype.Size(), dtype, kernels.Vector(1))
	return fmt.Errorf("%s changed from %.9g to %.9g", place, reference.Decode(element, before)[0], reference.Decode(element, after)[0])
}

// locate describes a byte of t's buffer, and reports whether it is part of t.
func locate(name string, t kernels.Tensor, at int) (place string, inside bool) {
	switch at -= t.Offset; {
	case at < 0:
		return fmt.Sprintf("the guard %d bytes before %s", -at, name), false
	case at >= t.Bytes():
		return fmt.Sprintf("the guard %d bytes past the end of %s", at-t.Bytes(), name), false
	}
	pixel, c := at/t.Type.Size()/t.Stride, at/t.Type.Size()%t.Stride
	if c >= t.C {
		return "the gap at " + name + position(t.Shape, pixel, c), false
	}
	return name + position(t.Shape, pixel, c), true
}

func position(s kernels.Shape, pixel, c int) string {
	return fmt.Sprintf("[%d,%d,%d,%d]", pixel/(s.H*s.W), pixel/s.W%s.H, pixel%s.W, c)
}
