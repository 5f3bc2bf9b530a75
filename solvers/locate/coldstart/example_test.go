package coldstart_test

import (
	"context"
	"fmt"
	"log"

	"github.com/quell/quell/solvers/locate/coldstart"
	"github.com/quell/quell/solvers/locate/geom"
	"github.com/quell/quell/solvers/locate/model"
	"github.com/quell/quell/solvers/locate/network"
)

func Example() {
	line, err := network.Arrange(&network.Network{Dim: 2,
		Nodes:  []network.Node{{ID: "a", Known: true}, {ID: "b", Known: true}, {ID: "c", Known: true}, {ID: "tag"}},
		Ranges: []network.Range{{From: 0, To: 3, Value: 5}, {From: 1, To: 3, Value: 5}, {From: 2, To: 3, Value: 5}}})
	if err != nil {
		log.Fatal(err)
	}
	standing := []coldstart.Standing{{}, {Prior: geom.Gaussian{Mean: geom.Vec{X: 6}}}, {Prior: geom.Gaussian{Mean: geom.Vec{Y: 8}}},
		{Loose: true, Prior: geom.Gaussian{Mean: geom.Nowhere()}, Guess: geom.Nowhere()}}
	scene := coldstart.Scenes(line, model.New(model.Nominal(0.1)), 0, standing)[0]
	if _, err := scene.Place(context.Background()); err != nil {
		log.Fatal(err)
	}
	fmt.Printf("%s %.1f\n", line.Nodes[scene.Nodes[1]].ID, scene.X[1])
	// Output: tag {3.0 4.0 0.0}
}
