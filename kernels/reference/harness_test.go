package reference

import (
	"math"
	"math/rand/v2"
	"testing"

	"github.com/quell/quell/kernels"
)

// rig makes tensors on a reference device and runs ops on them. Its tensors are
// F64, which only this device takes, so that finite differences are sharp.
type rig struct {
	*testing.T
	device kernels.Device
	rand   *rand.Rand
}

func newRig(t *testing.T) rig { return rig{t, New(), rand.New(rand.NewPCG(1, 2))} }

func shape(n, h, w, c int) kernels.Shape { return kernels.Shape{N: n, H: h, W: w, C: c} }

func (r rig) typed(dtype kernels.DType, s kernels.Shape, values ...float64) kernels.Tensor {
	buffer, err := r.device.Alloc(s.Len() * dtype.Size())
	if err != nil {
		r.Fatal(err)
	}
	t := kernels.Dense(buffer, 0, dtype, s)
	if values != nil {
		store(t, values)
	}
	return t
}

func (r rig) tensor(s kernels.Shape, values ...float64) kernels.Tensor {
	return r.typed(kernels.F64, s, values...)
}

func (r rig) vector(values ...float64) kernels.Tensor {
	return r.tensor(kernels.Vector(len(values)), values...)
}

func (r rig) random(s kernels.Shape) kernels.Tensor {
	values := make([]float64, s.Len())
	for i := range values {
		values[i] = r.rand.NormFloat64()
	}
	return r.tensor(s, values...)
}

func structs[T any](r rig, values ...T) kernels.Tensor {
	bytes := kernels.AsBytes(values)
	t := r.typed(kernels.U8, kernels.Vector(len(bytes)))
	if err := r.device.Write(t.Buffer, 0, bytes); err != nil {
		r.Fatal(err)
	}
	return t
}

func (r rig) run(ops ...kernels.Op) {
	r.Helper()
	program, err := r.device.Compile(ops)
	if err != nil {
		r.Fatal(err)
	}
	if err := program.Run(true); err != nil {
		r.Fatal(err)
	}
}

func (r rig) expect(name string, t kernels.Tensor, want ...float64) {
	r.Helper()
	got := load(t).values
	if len(got) != len(want) {
		r.Fatalf("%s has %d elements, want %d", name, len(got), len(want))
	}
	for i, w := range want {
		near := math.Abs(got[i]-w) <= 1e-6*max(1, math.Abs(w)) || math.IsNaN(got[i]) && math.IsNaN(w)
		if !near {
			r.Fatalf("%s[%d] is %v, want %v", name, i, got[i], w)
		}
	}
}

// slopes returns the derivative of Σ y·dy in each element of x, by central
// differences; the forward ops compute y from x.
func (r rig) slopes(x, y, dy kernels.Tensor, forward ...kernels.Op) []float64 {
	const step = 1e-6
	values := load(x).values
	at := func(i int, v float64) float64 {
		values[i] = v
		store(x, values)
		r.run(forward...)
		return dot(load(y).values, load(dy).values)
	}
	slopes := make([]float64, len(values))
	for i, v := range load(x).values {
		slopes[i] = (at(i, v+step) - at(i, v-step)) / (2 * step)
		at(i, v)
	}
	if dot(slopes, slopes) == 0 {
		r.Fatal("the output does not depend on the input")
	}
	return slopes
}
