package plan_test

import (
	"fmt"
	"log"

	"github.com/quell/quell/kernels"
	"github.com/quell/quell/kernels/reference"
	"github.com/quell/quell/nn/plan"
)

// A sum and a ReLU, written as two calls, run as one.
func Example() {
	device, shape := reference.New(), kernels.Vector(3)
	list := plan.NewList(kernels.F32, device.Info().Align)
	a, b := list.InputActivation(shape), list.InputActivation(shape)
	sum, result := list.Activation(shape), list.Activation(shape)
	list.Emit(&kernels.Copy{X: a, Y: sum, Epilogue: kernels.Epilogue{Add: b}})
	list.Emit(&kernels.Copy{X: sum, Y: result, Epilogue: kernels.Epilogue{ReLU: true}})
	list.Keep(&result)
	p := list.Compile(0)

	input, values := make([]byte, p.Bytes[plan.Input]), make([]float32, 3)
	plan.Put(input, a, []float32{1, 2, 3})
	plan.Put(input, b, []float32{-5, 0, 5})
	workspace := plan.NewWorkspace(device, nil)
	if err := workspace.Run(p, 0, input); err != nil {
		log.Fatal(err)
	}
	if err := workspace.Read(values, result); err != nil {
		log.Fatal(err)
	}
	workspace.Close()
	fmt.Println(len(p.Calls), values)
	// Output: 1 [0 2 8]
}
