package locate_test

import (
	"context"
	"fmt"
	"log"

	"github.com/quell/quell/solvers/locate"
	"github.com/quell/quell/solvers/locate/geom"
	"github.com/quell/quell/solvers/locate/network"
)

func Example() {
	anchor := func(id string, x, y float64) network.Node {
		return network.Node{ID: id, Anchor: true, Known: true, Position: geom.Vec{X: x, Y: y}, Sigma: 0.01}
	}
	n := &network.Network{Dim: 2,
		Nodes:  []network.Node{anchor("a", 0, 0), anchor("b", 6, 0), anchor("c", 0, 8), {ID: "tag1"}, {ID: "tag2"}},
		Ranges: []network.Range{{From: 3, To: 0, Value: 5}, {From: 3, To: 1, Value: 5}, {From: 3, To: 2, Value: 5}, {From: 4, To: 0, Value: 4}, {From: 4, To: 1, Value: 7}},
	}
	r, err := locate.Solve(context.Background(), n, locate.Options{RangeSigma: 0.1})
	if err != nil {
		log.Fatal(err)
	}
	fmt.Printf("%s is %v, at %.1f, %.1f\n", r.Nodes[3].ID, r.Status[3], r.Beliefs[3].Mean.X, r.Beliefs[3].Mean.Y)
	fmt.Printf("%s is %v\n", r.Nodes[4].ID, r.Status[4])
	// Output:
	// tag1 is ok, at 3.0, 4.0
	// tag2 is ambiguous
}
