package kernels_test

import (
	"fmt"

	"github.com/quell/quell/kernels"
)

// Two ops concatenate their outputs by writing to channel ranges of one tensor.
func ExampleTensor_Channels() {
	joined := kernels.Activation(nil, 0, kernels.BF16, kernels.Shape{N: 1, H: 2, W: 2, C: 13}, 16)
	for _, part := range []kernels.Tensor{joined.Channels(0, 8), joined.Channels(8, 5)} {
		fmt.Printf("%v at byte %d, stride %d, spanning %d bytes\n", part.Shape, part.Offset, part.Stride, part.Bytes())
	}
	// Output:
	// 1x2x2x8 at byte 0, stride 16, spanning 112 bytes
	// 1x2x2x5 at byte 16, stride 16, spanning 106 bytes
}
