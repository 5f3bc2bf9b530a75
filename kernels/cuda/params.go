package cuda

import (
	"math"
	"math/bits"

	"github.com/quell/quell/kernels"
	"github.com/quell/quell/kernels/cuda/driver"
)

// The structs of this package whose fields are exported mirror, field for field,
// the C++ structs of the same names in src. These are the ones in tensor.cuh.

type pointer = driver.Pointer

// chunkBytes is what a thread moves at a time, and so the alignment of activations.
const chunkBytes = 16

// lanes returns the elements in a chunk.
func lanes(t kernels.DType) int { return chunkBytes / t.Size() }

// chunksOf returns the chunks in one pixel of t.
func chunksOf(t kernels.Tensor) int { return kernels.CeilDiv(t.C, lanes(t.Type)) }

// address returns where t starts, or null if it is left out.
func address(t kernels.Tensor) pointer {
	if !t.Present() {
		return 0
	}
	return t.Buffer.(*buffer).base + pointer(t.Offset)
}

func flag(b bool) int32 {
	if b {
		return 1
	}
	return 0
}

type divisor struct{ Value, Magic, Shift uint32 }

// by returns the divisor for d ≥ 1 (Granlund and Montgomery, 1994).
func by(d int) divisor {
	shift := bits.Len(uint(d - 1))
	return divisor{Value: uint32(d), Magic: uint32((uint64(1)<<shift-uint64(d))<<32/uint64(d) + 1), Shift: uint32(shift)}
}

type view struct {
	Data               pointer
	N, H, W, C, Stride int32
}

func viewOf(t kernels.Tensor) view {
	return view{address(t), int32(t.N), int32(t.H), int32(t.W), int32(t.C), int32(t.Stride)}
}

type output struct {
	Y, Add, Gate view
	Rectify      int32
	Ceiling      float32
}

func ceilingOf(ceiling float32) float32 {
	if ceiling > 0 {
		return ceiling
	}
	return float32(math.NaN())
}

func outputOf(y kernels.Tensor, e kernels.Epilogue) output {
	return output{viewOf(y), viewOf(e.Add), viewOf(e.Gate), flag(e.ReLU), ceilingOf(e.Ceiling)}
}

type items struct {
	Channels, Cols, Rows divisor
	Count                int32
}

// itemsOf numbers perPixel items in each pixel of t.
func itemsOf(t kernels.Tensor, perPixel int) items {
	return items{by(perPixel), by(t.W), by(t.H), int32(t.Pixels() * perPixel)}
}
