package simulate_test

import (
	"context"
	"fmt"
	"math"
	"testing"

	"github.com/quell/quell/solvers/locate/geom"
	"github.com/quell/quell/solvers/locate/simulate"
)

func ExampleGenerate() {
	n, truth, err := simulate.Generate(context.Background(), simulate.Standard())
	fmt.Println(len(n.Nodes), len(n.Moves), len(truth), err)
	// Output: 113 1900 2000 <nil>
}

func TestRangesAreThoseWithinTheRadius(t *testing.T) {
	for dim := 2; dim <= 3; dim++ {
		s := simulate.Resized(dim, 300)
		s.Steps, s.AnchorSigma, s.AgentSigma, s.RangeSigma = 1, 0, 0, 0
		n, _, err := simulate.Generate(t.Context(), s)
		if err != nil {
			t.Fatal(err)
		}
		at := func(i int) geom.Vec { return n.Nodes[i].Position }
		var left float64
		for a := s.Anchors; a < len(n.Nodes); a++ {
			for b := range a {
				if distance := at(a).Sub(at(b)).Norm(); distance <= s.Radius {
					left += distance
				}
			}
		}
		for _, r := range n.Ranges {
			left -= r.Value
		}
		if !(math.Abs(left) < 1e-6) || len(n.Ranges) < 1500 {
			t.Errorf("%d-D: %d ranges, which miss %v m in all", dim, len(n.Ranges), left)
		}
	}
}
