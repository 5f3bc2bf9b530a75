package geom_test

import (
	"fmt"
	"math"
	"testing"

	"github.com/quell/quell/solvers/locate/geom"
)

func ExampleFitPlane() {
	mirror, thickness := geom.FitPlane(2, []geom.Vec{{X: 0, Y: 1}, {X: 4, Y: 1}, {X: 9, Y: 1}})
	fmt.Printf("%.1f %.1f\n", mirror.Reflect(geom.Vec{X: 2, Y: 4}), thickness)
	// Output: {2.0 -2.0 0.0} 0.0
}

func TestInverseAndRoot(t *testing.T) {
	for dim, a := range map[int]geom.Sym{2: {XX: 4, XY: -1, YY: 2}, 3: {XX: 4, XY: -1, YY: 2, XZ: 0.5, YZ: 1, ZZ: 3}} {
		v := geom.VecOf([]float64{1, -2, 3}[:dim])
		var squares float64
		for _, column := range a.Root() {
			squares += column.Dot(v) * column.Dot(v)
		}
		if off := a.Inverse(dim).Mul(a.Mul(v)).Sub(v).Norm() + math.Abs(squares-a.Quad(v)); !(off < 1e-10) {
			t.Errorf("%d-D: off by %g", dim, off)
		}
		if inverse := v.Outer(1).Inverse(dim); !(inverse.XX > 1e9 && inverse.YY > 1e9 && inverse.Trace() < math.Inf(1)) {
			t.Errorf("%d-D: a singular matrix gives %v", dim, inverse)
		}
	}
}
