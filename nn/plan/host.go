package plan

import (
	"encoding/binary"
	"math"

	"github.com/quell/quell/kernels"
)

// Put stores values, a whole number of pixels, at the start of t. The tensor
// is F32 or BF16, and input is the host's copy of its [Input] region.
func Put(input []byte, t kernels.Tensor, values []float32) {
	for pixel := range len(values) / t.C {
		from, to := values[pixel*t.C:][:t.C], input[t.Offset+pixel*t.Stride*t.Type.Size():]
		if t.Type == kernels.F32 {
			copy(to, kernels.AsBytes(from))
			continue
		}
		for c, value := range from {
			binary.NativeEndian.PutUint16(to[2*c:], kernels.ToBF16(value))
		}
	}
}

// get is the reverse of Put, from bytes that start at t's first element.
func get(values []float32, t kernels.Tensor, raw []byte) {
	for pixel := range t.Pixels() {
		from, to := raw[pixel*t.Stride*t.Type.Size():], values[pixel*t.C:][:t.C]
		for c := range to {
			if t.Type == kernels.F32 {
				to[c] = math.Float32frombits(binary.NativeEndian.Uint32(from[4*c:]))
			} else {
				to[c] = kernels.FromBF16(binary.NativeEndian.Uint16(from[2*c:]))
			}
		}
	}
}
