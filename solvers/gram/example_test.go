package gram_test

import (
	"context"
	"fmt"
	"log"

	"gorgonia.org/tensor"

	"github.com/quell/quell/kernels/cpu"
	"github.com/quell/quell/solvers/gram"
)

func Example() {
	device, err := cpu.New(cpu.Options{})
	if err != nil {
		log.Fatal(err)
	}
	points, err := gram.FromTensor(tensor.New(tensor.WithShape(3, 2), tensor.WithBacking([]float64{1e9, 0, 1e9 + 3, 4, 1e9, 1})))
	if err != nil {
		log.Fatal(err)
	}
	distances, err := gram.SquaredDistances(context.Background(), device, points, points)
	if err != nil {
		log.Fatal(err)
	}
	graph, err := gram.NeighbourGraph(context.Background(), device, points, 1)
	if err != nil {
		log.Fatal(err)
	}
	fmt.Println(distances.Tensor().Shape(), distances.Row(0), graph.Index)
	// Output: (3, 3) [0 25 1] [2 2 0]
}
