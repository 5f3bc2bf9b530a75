package batch_test

import (
	"context"
	"fmt"
	"log"
	"math"
	"testing"

	"github.com/quell/quell/solvers/locate/batch"
	"github.com/quell/quell/solvers/locate/geom"
	"github.com/quell/quell/solvers/locate/model"
	"github.com/quell/quell/solvers/locate/network"
)

func ExampleSolver() {
	ctx, x := context.Background(), []geom.Vec{{}, {X: 6}, {X: 2, Y: 2}}
	p := &batch.Problem{Dim: 2,
		Priors: []batch.Prior{batch.Firm(2, geom.Gaussian{Mean: x[0]}, 0.1), batch.Firm(2, geom.Gaussian{Mean: x[1]}, 0.1), batch.Faint(2, x[2], 5)},
		Ranges: []batch.Range{{A: 0, B: 2, Measured: 5}, {A: 1, B: 2, Measured: 5}}}
	s, err := batch.NewSolver(ctx, p, model.New(model.Nominal(0.1)), batch.MaxWork)
	if err == nil {
		err = s.Minimize(ctx, x, 4, batch.Fine)
	}
	if err != nil {
		log.Fatal(err)
	}
	fmt.Printf("%.1f\n", x[2])
	// Output: {3.0 4.0 0.0}
}

// A step with no range has no point. Its belief must be what a point would have had.
func TestStepsBetweenPoints(t *testing.T) {
	track := func(far float64) []geom.Gaussian {
		n := &network.Network{Dim: 2, Nodes: []network.Node{{ID: "a", Anchor: true, Known: true}, {ID: "b", Known: true, Position: geom.Vec{X: 9, Y: 3}, Sigma: 1}}}
		start := make([]geom.Vec, 10)
		for step, value := range []float64{10, far, far, 12, far} {
			start[2*step+1] = n.Nodes[1].Position
			n.Moves = append(n.Moves, network.Sample{Time: float64(step * step), Node: 1, Vec: geom.Vec{Y: 0.5}})
			if value > 0 {
				n.Ranges = append(n.Ranges, network.Range{Time: float64(step * step), To: 1, Value: value})
			}
		}
		line, err := network.Arrange(n)
		if err != nil {
			t.Fatal(err)
		}
		line.MotionSigma = 0.4
		s, err := batch.NewSmoother(t.Context(), line, model.New(model.Nominal(0.2)), start, nil, batch.MaxWork)
		if err == nil {
			err = s.Minimize(t.Context(), s.X, 1, 1e-12)
		}
		if err == nil {
			err = s.Marginals(t.Context(), geom.Sym{XX: 1e-3, XY: 1e-3, YY: 0.01})
		}
		if err != nil {
			t.Fatal(err)
		}
		beliefs := make([]geom.Gaussian, len(start))
		s.Track(beliefs, true)
		return beliefs
	}
	bridged := track(0)
	for k, want := range track(1e9) { // so wild a range makes a point, and has no weight
		got := bridged[k]
		if off := got.Mean.Sub(want.Mean).Norm() + math.Abs(got.Cov.XY-want.Cov.XY) + math.Abs(got.Cov.Trace()-want.Cov.Trace()); !(off < 1e-3) {
			t.Errorf("position %d is %v, want %v", k, got, want)
		}
	}
}
