package cuda_test

import (
	"fmt"
	"log"

	"github.com/quell/quell/kernels"
	"github.com/quell/quell/kernels/cases"
	"github.com/quell/quell/kernels/cuda"
)

// This checks the first GPU against the reference.
func Example() {
	device, err := cuda.Open(0, cuda.Options{Log: func(line string) { log.Print(line) }})
	if err != nil {
		fmt.Println("no GPU:", err)
		return
	}
	defer func() { _ = device.Close() }()
	for _, c := range cases.All() {
		if _, err := cases.Check(device, c, kernels.F32); err != nil {
			fmt.Println(c.Name, err)
		}
	}
}
