package spawn_test

import (
	"context"
	"fmt"
	"log"

	"github.com/quell/quell/solvers/locate/geom"
	"github.com/quell/quell/solvers/locate/model"
	"github.com/quell/quell/solvers/locate/network"
	"github.com/quell/quell/solvers/locate/spawn"
)

func Example() {
	f := spawn.New(model.New(model.Nominal(0.1)), 2, 4, 100, 0)
	copy(f.Beliefs, []geom.Gaussian{{}, {Mean: geom.Vec{X: 6}}, {Mean: geom.Vec{Y: 8}}, {Mean: geom.Vec{X: 2, Y: 3}, Cov: geom.Iso(2, 4)}})
	if err := f.Step(context.Background(), []network.Pair{{A: 0, B: 3, Value: 5}, {A: 1, B: 3, Value: 5}, {A: 2, B: 3, Value: 5}}); err != nil {
		log.Fatal(err)
	}
	fmt.Printf("%.1f\n", f.Beliefs[3].Mean)
	// Output: {3.0 4.0 0.0}
}
