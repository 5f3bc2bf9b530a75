package network_test

import (
	"fmt"
	"log"
	"math"
	"testing"

	"github.com/quell/quell/solvers/locate/geom"
	"github.com/quell/quell/solvers/locate/network"
)

func pair() *network.Network {
	return &network.Network{Dim: 2, Nodes: []network.Node{{ID: "n10", Known: true, Anchor: true}, {ID: "n9"}}}
}

func ExampleArrange() {
	n := pair()
	n.Ranges = []network.Range{{Time: 2.5, From: 0, To: 1, Value: 4}, {Time: 1, From: 1, To: 0, Value: 3}}
	line, err := network.Arrange(n)
	if err != nil {
		log.Fatal(err)
	}
	fmt.Println(line.Nodes[0].ID, line.Nodes[1].ID, line.Times, line.Step(1))
	// Output: n9 n10 [1 2.5] [{0 1 4}]
}

func TestMotion(t *testing.T) {
	for name, c := range map[string]struct {
		moves           []float64 // the times of moves by 2 m, among the steps 0 to 6
		from, to        int
		shift, variance float64
	}{
		"no odometry":              {nil, 1, 4, 0, 0.75},
		"every step":               {[]float64{1, 2, 3, 4, 5, 6}, 1, 4, 6, 0.75},
		"backwards":                {[]float64{1, 2, 3, 4, 5, 6}, 4, 1, -6, 0.75},
		"a move at the first time": {[]float64{0, 1, 2}, network.Before, 0, 2, 0.25},
		"two moves lost":           {[]float64{1, 2, 5, 6}, 2, 4, 0, 0.5 + 4*4/2},
		"its own clock":            {[]float64{2, 4, 6}, 0, 3, 3, 0.75},
	} {
		n := pair()
		for time := range 7 {
			n.Ranges = append(n.Ranges, network.Range{Time: float64(time), To: 1, Value: 1})
		}
		for _, time := range c.moves {
			n.Moves = append(n.Moves, network.Sample{Time: time, Node: 1, Vec: geom.Vec{X: 2}})
		}
		line, err := network.Arrange(n)
		if err != nil {
			t.Fatal(err)
		}
		line.MotionSigma = 0.5
		if shift, variance := line.Motion(0, c.from, c.to); !(math.Abs(shift.X-c.shift)+math.Abs(variance-c.variance) < 1e-12) {
			t.Errorf("%s: %v with a variance of %v", name, shift, variance)
		}
		if _, variance := line.Motion(1, c.from, c.to); variance != 0 {
			t.Errorf("%s: the anchor drifts", name)
		}
	}
}

func TestMirroredRangesCountOnce(t *testing.T) {
	for back, want := range map[float64]int{0: 1, 0.01: 2} {
		n := pair()
		for _, time := range []float64{0, 1, 2} {
			n.Ranges = append(n.Ranges, network.Range{Time: time, To: 1, Value: time + 3}, network.Range{Time: time, From: 1, Value: time + 3 + back})
		}
		line, err := network.Arrange(n)
		if err != nil || len(line.Step(2)) != want || line.Step(2)[0].Value != 5 || len(line.Ranges) != 3*want {
			t.Errorf("with directions %v apart: %+v, %v", back, line, err)
		}
	}
}
