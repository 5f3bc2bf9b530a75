package cpu_test

import (
	"errors"
	"fmt"
	"log"

	"github.com/quell/quell/kernels"
	"github.com/quell/quell/kernels/cpu"
)

// A ReLU on four values.
func Example() {
	device, err := cpu.New(cpu.Options{})
	if err != nil {
		log.Fatal(err)
	}
	memory, err := device.Alloc(32)
	if err != nil {
		log.Fatal(err)
	}
	x, y := kernels.Dense(memory, 0, kernels.F32, kernels.Vector(4)), kernels.Dense(memory, 16, kernels.F32, kernels.Vector(4))
	program, err := device.Compile([]kernels.Op{&kernels.Copy{X: x, Y: y, Epilogue: kernels.Epilogue{ReLU: true}}})
	if err != nil {
		log.Fatal(err)
	}
	values := []float32{-2, 1, -1, 3}
	if err := errors.Join(
		device.Write(memory, x.Offset, kernels.AsBytes(values)),
		program.Run(false),
		device.Read(kernels.AsBytes(values), memory, y.Offset),
		device.Close(),
	); err != nil {
		log.Fatal(err)
	}
	fmt.Println(values)
	// Output: [0 1 0 3]
}
