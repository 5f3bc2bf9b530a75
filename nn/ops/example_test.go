package ops_test

import (
	"fmt"
	"log"

	"gorgonia.org/gorgonia"
	"gorgonia.org/tensor"

	"github.com/quell/quell/kernels"
	"github.com/quell/quell/nn/ops"
)

// A convolution among gorgonia's own ops, with its gradient.
func Example() {
	g := gorgonia.NewGraph()
	input := func(name string, values ...float32) *gorgonia.Node {
		value := tensor.New(tensor.WithShape(1, 1, len(values), 1), tensor.WithBacking(values))
		return gorgonia.NodeFromAny(g, value, gorgonia.WithName(name))
	}
	x, w := input("x", 1, 2, 3), input("w", 1, -2)
	window := kernels.Window{Rows: kernels.Axis{Size: 1, Stride: 1}, Cols: kernels.Axis{Size: 2, Stride: 1}}

	y := gorgonia.Must(ops.Conv(x, w, nil, window))
	cost := gorgonia.Must(gorgonia.Sum(gorgonia.Must(gorgonia.Square(y))))
	gradients, err := gorgonia.Grad(cost, w)
	if err != nil {
		log.Fatal(err)
	}
	if err := gorgonia.NewTapeMachine(g).RunAll(); err != nil {
		log.Fatal(err)
	}
	fmt.Println(cost.Value(), gradients[0].Value().Data())
	// Output: 25 [-22 -36]
}

func ExampleEngine() {
	a := tensor.New(tensor.WithShape(2, 2), tensor.WithBacking([]float32{1, 2, 3, 4}), tensor.WithEngine(ops.Engine{}))
	product, err := a.MatMul(a)
	if err != nil {
		log.Fatal(err)
	}
	fmt.Println(product.Data())
	// Output: [7 10 15 22]
}
