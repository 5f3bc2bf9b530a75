package cases_test

import (
	"fmt"

	"github.com/quell/quell/kernels"
	"github.com/quell/quell/kernels/cases"
	"github.com/quell/quell/kernels/reference"
)

func Example() {
	device := reference.New() // or the device under test
	layer := cases.Layer{
		Input: kernels.Shape{N: 2, H: 9, W: 7, C: 5}, Outputs: 12,
		Window: kernels.Square(3, 2, 1), Options: cases.Bias | cases.ReLU,
	}
	for _, c := range layer.Cases() { // or cases.All()
		relativeError, err := cases.Check(device, c, kernels.F32)
		fmt.Println(c.Name, relativeError, err)
	}
	// Output:
	// Conv/2x9x7x5-12/k3s2p1/bias+relu 0 <nil>
	// ConvTranspose/2x9x7x5-12/k3s2p1/bias+relu 0 <nil>
	// ConvWeightGrad/2x9x7x5-12/k3s2p1/bias 0 <nil>
}
