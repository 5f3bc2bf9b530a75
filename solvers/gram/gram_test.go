package gram

import (
	"context"
	"errors"
	"math"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"gonum.org/v1/gonum/floats"
	"gonum.org/v1/gonum/mat"
	"gorgonia.org/tensor"

	"github.com/quell/quell/kernels"
	"github.com/quell/quell/kernels/cpu"
)

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func open(t *testing.T) kernels.Device {
	device := must(cpu.New(cpu.Options{}))
	t.Cleanup(func() {
		if used := device.Memory().Used; used != 0 {
			t.Errorf("%d bytes are still allocated", used)
		}
	})
	return device
}

func build(rows, cols int, value func(i, j int) float64) *mat.Dense {
	x := mat.NewDense(rows, cols, nil)
	x.Apply(func(i, j int, _ float64) float64 { return value(i, j) }, x)
	return x
}

func random(rows, cols int, mean float64) *mat.Dense {
	r := rand.New(rand.NewPCG(uint64(rows), uint64(cols)))
	return build(rows, cols, func(_, _ int) float64 { return mean + r.NormFloat64() })
}

func exactDistances(x, z *mat.Dense) *mat.Dense {
	return build(x.RawMatrix().Rows, z.RawMatrix().Rows, func(i, j int) float64 {
		return math.Pow(floats.Distance(x.RawRowView(i), z.RawRowView(j), 2), 2)
	})
}

func TestDistancesFarFromTheOrigin(t *testing.T) {
	device := open(t)
	for _, features := range []int{3, 100} {
		x := random(90, features, 1e9)
		x.Set(0, 0, 1e13) // which would drag a mean away from the rest
		x.SetRow(7, x.RawRowView(3))
		got, want := must(SquaredDistances(t.Context(), device, x, x)), exactDistances(x, x)
		for i := range 90 * 90 {
			if g, w := got.At(i/90, i%90), want.At(i/90, i%90); !(math.Abs(g-w) <= 1e-5*w) {
				t.Fatalf("%d features: distance [%d, %d] is %g, want %g", features, i/90, i%90, g, w)
			}
		}
	}
}

func TestKernelsAndTheirProducts(t *testing.T) {
	device, x, z, weights := open(t), random(70, 40, 0.5), random(33, 40, 0), random(33, 3, 0)
	var dots mat.Dense
	dots.Mul(x, z.T())
	distances := exactDistances(x, z)
	for kernel, value := range map[Kernel]func(i, j int) float64{
		{Kind: RBF, Gamma: 0.02}: func(i, j int) float64 { return math.Exp(-0.02 * distances.At(i, j)) },
		{Kind: Linear}:           dots.At,
		{Kind: Polynomial, Gamma: 0.1, Coef0: 1, Degree: 3}: func(i, j int) float64 { return math.Pow(0.1*dots.At(i, j)+1, 3) },
	} {
		want := build(70, 33, value)
		if !mat.EqualApprox(must(kernel.Matrix(t.Context(), device, x, z)), want, 1e-5) {
			t.Errorf("%+v: wrong matrix", kernel)
		}
		var product mat.Dense
		if product.Mul(want, weights); !mat.EqualApprox(must(kernel.Product(t.Context(), device, x, z, weights)), &product, 1e-4) {
			t.Errorf("%+v: wrong product", kernel)
		}
	}
}

func TestRBFIsAccurateOverItsRange(t *testing.T) {
	x, origin := build(1200, 1, func(i, _ int) float64 { return float64(i) / 64 }), mat.NewDense(1, 1, nil)
	for _, isa := range cpu.ISAs() {
		got := must(Kernel{Kind: RBF, Gamma: 1}.Matrix(t.Context(), must(cpu.New(cpu.Options{ISA: isa})), x, origin))
		for i, v := range got.Data {
			exponent := x.At(i, 0) * x.At(i, 0)
			if want := math.Exp(-exponent); !(math.Abs(float64(v)-want) <= 1.2e-7*(1+exponent)*want+2e-38) || i == 0 && v != 1 {
				t.Fatalf("%s: exp(-%g) is %g, want %g", isa, exponent, v, want)
			}
		}
	}
}

// Each of these takes several blocks, of which the last is short.
func TestBlocks(t *testing.T) {
	device, x, z := open(t), random(1001, 2, 0), random(4200, 2, 0)
	distances := must(SquaredDistances(t.Context(), device, x, z))
	for _, i := range []int{0, 500, 1000} {
		want := exactDistances(mat.NewDense(1, 2, x.RawRowView(i)), z)
		if !mat.EqualApprox(&Matrix{1, 4200, distances.Row(i)}, want, 1e-5) {
			t.Errorf("row %d of the distances is wrong", i)
		}
	}
	few, weights := random(3, 2, 0), random(3, 1100, 0)
	var want mat.Dense
	want.Mul(must(Kernel{Kind: Linear}.Matrix(t.Context(), device, x, few)), weights)
	if !mat.EqualApprox(must(Kernel{Kind: Linear}.Product(t.Context(), device, x, few, weights)), &want, 1e-12) {
		t.Error("the product is wrong")
	}
}

func TestNeighbourGraph(t *testing.T) {
	const n, k = 300, 4
	x := random(n, 5, 1e6)
	for i := range 8 { // more duplicates than neighbours
		x.SetRow(i, x.RawRowView(0))
	}
	graph, exact := must(NeighbourGraph(t.Context(), open(t), x, k)), exactDistances(x, x)
	for i := range n {
		exact.Set(i, i, math.Inf(1))
		want := slices.Sorted(slices.Values(exact.RawRowView(i)))
		for rank, j := range graph.Index[i*k:][:k] {
			if got := float64(graph.Distance[i*k+rank]); exact.At(i, int(j)) != want[rank] || !(math.Abs(got-want[rank]) <= 1e-5) {
				t.Fatalf("neighbour %d of %d is %d at %g, want one at %g", rank, i, j, got, want[rank])
			}
		}
	}
}

func TestLaplacian(t *testing.T) {
	// 0 and 1 list each other, 2 lists 1, and 3 is too far for its edge to weigh anything.
	graph := &Neighbours{K: 1, Index: []int32{1, 0, 1, 2}, Distance: []float32{1, 1, 2, 4}}
	weight := func(squared float64) float64 { return 4 - squared }
	a, b := -3/math.Sqrt(15), -2/math.Sqrt(10)
	for normalized, want := range map[bool][]float64{
		false: {3, -3, 0, 0, -3, 5, -2, 0, 0, -2, 2, 0, 0, 0, 0, 0},
		true:  {1, a, 0, 0, a, 1, b, 0, 0, b, 1, 0, 0, 0, 0, 0},
	} {
		if got := graph.Laplacian(weight, normalized); !mat.EqualApprox(got, mat.NewDense(4, 4, want), 1e-15) {
			t.Errorf("normalized %v: got\n%v", normalized, mat.Formatted(got))
		}
	}
}

func TestSparsePowers(t *testing.T) {
	device := open(t)
	l := must(NeighbourGraph(t.Context(), device, random(40, 3, 0), 3)).Laplacian(func(d float64) float64 { return math.Exp(-d) }, true)
	for power, cols := range map[int]int{1: 27001, 2: 1, 5: 70} {
		x := random(40, cols, 0)
		var raised, want mat.Dense
		raised.Pow(mat.DenseCopyOf(l), power)
		if want.Mul(&raised, x); !mat.EqualApprox(must(l.Product(t.Context(), device, x, power)), &want, 1e-12) {
			t.Errorf("power %d on %d columns is wrong", power, cols)
		}
	}
}

func TestFromTensor(t *testing.T) {
	for _, backing := range []func() any{
		func() any { return []float32{1, 2, 3, 4, 5, 6} }, func() any { return []float64{1, 2, 3, 4, 5, 6} },
	} {
		plain := func() *tensor.Dense { return tensor.New(tensor.WithShape(3, 2), tensor.WithBacking(backing())) }
		want, turned, wide := mat.NewDense(3, 2, []float64{1, 2, 3, 4, 5, 6}), plain(), plain()
		if err := errors.Join(turned.T(), wide.Reshape(2, 3)); err != nil {
			t.Fatal(err)
		}
		for input, want := range map[*tensor.Dense]mat.Matrix{
			plain(): want, turned: want.T(),
			must(plain().Slice(tensor.S(1, 3))).(*tensor.Dense):   want.Slice(1, 3, 0, 2),
			must(wide.Slice(nil, tensor.S(1, 3))).(*tensor.Dense): mat.NewDense(2, 2, []float64{2, 3, 5, 6}),
		} {
			if got := must(FromTensor(input)); !mat.Equal(got, want) {
				t.Errorf("%v became\n%v", input, mat.Formatted(got))
			}
		}
	}
	single := &Matrix{1, 1, []float32{7}}
	if !mat.Equal(must(FromTensor(single.Tensor())), single) {
		t.Error("a single element did not come back")
	}
}

func failure[T any](_ T, err error) error { return err }

func TestBadInput(t *testing.T) {
	ctx, device, x, spoilt := t.Context(), open(t), random(5, 2, 0), random(5, 2, 0)
	spoilt.Set(2, 1, math.NaN())
	cancelled, cancel := context.WithCancel(ctx)
	cancel()
	stray := &Sparse{Starts: []int32{0, 1}, Columns: []int32{1}, Values: []float64{1}}
	for want, err := range map[string]error{
		"[2, 1] is NaN":    failure(SquaredDistances(ctx, device, x, spoilt)),
		"is NaN: values":   failure(SquaredDistances(ctx, device, spoilt, x)),
		"no rows":          failure(SquaredDistances(ctx, device, &mat.Dense{}, x)),
		"of 2 features":    failure(SquaredDistances(ctx, device, x, x.T())),
		"canceled":         failure(SquaredDistances(cancelled, device, x, x)),
		"unknown kernel":   failure(Kernel{}.Matrix(ctx, device, x, x)),
		"gamma is 0":       failure(Kernel{Kind: RBF}.Matrix(ctx, device, x, x)),
		"degree":           failure(Kernel{Kind: Polynomial, Gamma: 1}.Matrix(ctx, device, x, x)),
		"do not fit 5":     failure(Kernel{Kind: Linear}.Product(ctx, device, x, x, x.T())),
		"6 neighbours":     failure(Nearest(ctx, device, x, x, 6)),
		"5 neighbours":     failure(NeighbourGraph(ctx, device, x, 5)),
		"do not agree":     failure(stray.Product(ctx, device, random(1, 1, 0), 1)),
		"float32 or float": failure(FromTensor(tensor.New(tensor.WithShape(1, 2), tensor.WithBacking([]int{1, 2})))),
	} {
		if err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("want an error with %q, got %v", want, err)
		}
	}
}
