package sparse

import (
	"errors"
	"math"
	"math/rand/v2"
	"testing"

	"gonum.org/v1/gonum/mat"

	"github.com/quell/quell/solvers/locate/geom"
)

func TestAgreesWithDenseAlgebra(t *testing.T) {
	for seed, c := range []struct{ n, dim, pairs, hub int }{{1, 2, 0, 0}, {7, 3, 3, 0}, {60, 2, 70, 0}, {90, 3, 900, 0}, {170, 2, 300, 169}} {
		random := rand.New(rand.NewPCG(uint64(seed), 0))
		vec := func() geom.Vec {
			return geom.VecOf([]float64{random.NormFloat64(), random.NormFloat64(), random.NormFloat64()}[:c.dim])
		}
		var pairs [][2]int32
		for range c.pairs {
			a := random.IntN(c.n)
			pairs = append(pairs, [2]int32{int32(a), int32((a + 1 + random.IntN(c.n-1)) % c.n)})
		}
		for i := range int32(c.hub) {
			pairs = append(pairs, [2]int32{0, i + 1})
		}
		m, err := Analyze(t.Context(), c.n, c.dim, pairs, math.Inf(1))
		if err != nil {
			t.Fatal(err)
		}
		dense := mat.NewDense(c.n*c.dim, c.n*c.dim, nil)
		add := func(i, j int32, b geom.Sym) {
			for r, row := range [][3]float64{{b.XX, b.XY, b.XZ}, {b.XY, b.YY, b.YZ}, {b.XZ, b.YZ, b.ZZ}}[:c.dim] {
				for k, v := range row[:c.dim] {
					dense.Set(int(i)*c.dim+r, int(j)*c.dim+k, v+dense.At(int(i)*c.dim+r, int(j)*c.dim+k))
				}
			}
			if i <= j {
				m.Add(m.Slot(i, j), b)
			}
		}
		for _, p := range pairs {
			b := vec().Outer(1)
			add(p[0], p[0], b)
			add(p[1], p[1], b)
			add(p[0], p[1], b.Scale(-1))
			add(p[1], p[0], b.Scale(-1))
		}
		x, flat := make([]geom.Vec, c.n), []float64{}
		for i := range int32(c.n) {
			add(i, i, geom.Iso(c.dim, 0.1))
			pairs, x[i] = append(pairs, [2]int32{i, i}), vec()
			coordinates := x[i].Array()
			flat = append(flat, coordinates[:c.dim]...)
		}
		var inverse mat.Dense
		var want mat.VecDense
		if err := errors.Join(inverse.Inverse(dense), m.Factor(t.Context())); err != nil {
			t.Fatal(err)
		}
		want.MulVec(&inverse, mat.NewVecDense(len(flat), flat))
		m.Solve(x)
		for i := range x {
			if off := x[i].Sub(geom.VecOf(want.RawVector().Data[i*c.dim:][:c.dim])).Norm(); !(off < 1e-9) {
				t.Fatalf("%+v: block %d of the solution is off by %g", c, i, off)
			}
		}
		if err := m.Invert(t.Context()); err != nil {
			t.Fatal(err)
		}
		for _, p := range pairs {
			got, i, j := m.At(m.Slot(p[0], p[1])), int(p[0])*c.dim, int(p[1])*c.dim
			want := inverse.Slice(i, i+c.dim, j, j+c.dim)
			if off := math.Abs(got.Trace()-mat.Trace(want)) + math.Abs(2*got.XY-want.At(0, 1)-want.At(1, 0)); !(off < 1e-9) {
				t.Fatalf("%+v: block %v of the inverse is off by %g", c, p, off)
			}
		}
	}
}

func TestOrderKeepsAGridSparse(t *testing.T) {
	const side = 60
	var pairs [][2]int32
	for i := range int32(side * (side - 1)) {
		pairs = append(pairs, [2]int32{i, i + side}, [2]int32{i%side*side + i/side, i%side*side + i/side + 1})
	}
	m, err := Analyze(t.Context(), side*side, 2, pairs, math.Inf(1))
	if err != nil {
		t.Fatal(err)
	}
	if blocks, banded := len(m.values)/4, side*side*side; blocks > banded*2/5 {
		t.Errorf("the factor has %d blocks, where the natural order gives %d", blocks, banded)
	}
	if _, err := Analyze(t.Context(), side*side, 2, pairs, 1e5); !errors.Is(err, ErrTooLarge) {
		t.Errorf("past the limit: %v", err)
	}
}
