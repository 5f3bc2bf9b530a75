package reference_test

import (
	"fmt"
	"log"

	"github.com/quell/quell/kernels"
	"github.com/quell/quell/kernels/reference"
)

func Example() {
	device := reference.New()
	buffer, err := device.Alloc(32)
	if err != nil {
		log.Fatal(err)
	}
	values := []float32{-1, 2, -3, 4}
	if err := device.Write(buffer, 0, kernels.AsBytes(values)); err != nil {
		log.Fatal(err)
	}
	x := kernels.Dense(buffer, 0, kernels.F32, kernels.Vector(4))
	y := kernels.Dense(buffer, 16, kernels.F32, kernels.Vector(4))
	program, err := device.Compile([]kernels.Op{&kernels.Copy{X: x, Y: y, Epilogue: kernels.Epilogue{ReLU: true}}})
	if err != nil {
		log.Fatal(err)
	}
	if err := program.Run(false); err != nil {
		log.Fatal(err)
	}
	if err := device.Read(kernels.AsBytes(values), buffer, y.Offset); err != nil {
		log.Fatal(err)
	}
	fmt.Println(values)
	// Output: [0 2 0 4]
}
