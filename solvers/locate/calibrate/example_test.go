package calibrate_test

import (
	"context"
	"fmt"
	"log"

	"github.com/quell/quell/solvers/locate/calibrate"
	"github.com/quell/quell/solvers/locate/geom"
	"github.com/quell/quell/solvers/locate/network"
	"github.com/quell/quell/solvers/locate/simulate"
)

func ExampleRanges() {
	s := simulate.Standard()
	s.Steps, s.Scale, s.RangeSigma, s.AnchorSigma, s.AgentSigma = 1, 1.07, 0.1, 0.01, 1
	n, _, err := simulate.Generate(context.Background(), s)
	if err != nil {
		log.Fatal(err)
	}
	line, err := network.Arrange(n)
	if err != nil {
		log.Fatal(err)
	}
	var start []geom.Vec
	for _, node := range line.Nodes {
		start = append(start, node.Position)
	}
	radio, err := calibrate.Ranges(context.Background(), line, 0.1, start)
	fmt.Printf("scale %.2f, offset %v, %v\n", radio.Scale, radio.Offset, err)
	// Output: scale 1.07, offset 0, <nil>
}
