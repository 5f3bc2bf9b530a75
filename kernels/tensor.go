package kernels

import (
	"fmt"
	"math"
)

// DType is the type of a tensor's elements.
type DType uint8

// The element types.
const (
	F32  DType = iota // float32
	BF16              // bfloat16
	F64               // float64
	U8                // uint8, and the bytes of a struct
	U16               // uint16
	I32               // int32
)

// Size returns the bytes in one element.
func (t DType) Size() int { return [...]int{F32: 4, BF16: 2, F64: 8, U8: 1, U16: 2, I32: 4}[t] }

// String returns the type's name as flags and reports spell it.
func (t DType) String() string {
	return [...]string{F32: "fp32", BF16: "bf16", F64: "fp64", U8: "uint8", U16: "uint16", I32: "int32"}[t]
}

// ToBF16 rounds x to the nearest bfloat16, ties to even.
func ToBF16(x float32) uint16 {
	bits := math.Float32bits(x)
	if math.IsNaN(float64(x)) {
		return uint16(bits>>16) | 0x40
	}
	return uint16((bits + 0x7fff + bits>>16&1) >> 16)
}

// FromBF16 widens a bfloat16.
func FromBF16(x uint16) float32 { return math.Float32frombits(uint32(x) << 16) }

// Shape is the extent of a tensor: samples, rows, columns, channels.
type Shape struct{ N, H, W, C int }

// Vector returns the shape of n values in a row.
func Vector(n int) Shape { return Shape{N: 1, H: 1, W: 1, C: n} }

// Pixels returns N·H·W.
func (s Shape) Pixels() int { return s.N * s.H * s.W }

// Len returns the number of elements.
func (s Shape) Len() int { return s.Pixels() * s.C }

// String returns the shape as NxHxWxC.
func (s Shape) String() string { return fmt.Sprintf("%dx%dx%dx%d", s.N, s.H, s.W, s.C) }

// Tensor is a view of device memory. Element (n, h, w, c) lies
// ((n·H + h)·W + w)·Stride + c elements after Offset. The zero Tensor stands
// for an optional operand that is left out.
type Tensor struct {
	Shape
	Type   DType
	Buffer Buffer
	Offset int // bytes from the start of Buffer
	Stride int // elements from one pixel to the next, at least C
}

// Dense returns a tensor with no gaps between its pixels.
func Dense(buffer Buffer, offset int, t DType, s Shape) Tensor {
	return Tensor{Shape: s, Type: t, Buffer: buffer, Offset: offset, Stride: s.C}
}

// Activation returns a tensor whose pixels are a multiple of align bytes apart.
func Activation(buffer Buffer, offset int, t DType, s Shape, align int) Tensor {
	x := Dense(buffer, offset, t, s)
	x.Stride = RoundUp(s.C, max(align/t.Size(), 1))
	return x
}

// Present reports whether the operand was given.
func (t Tensor) Present() bool { return t.Buffer != nil }

// Channels returns the view of channels [from, from+count).
func (t Tensor) Channels(from, count int) Tensor {
	t.Offset += from * t.Type.Size()
	t.C = count
	return t
}

// Bytes returns the distance from the first element to the end of the last.
func (t Tensor) Bytes() int {
	if t.Len() == 0 {
		return 0
	}
	return ((t.Pixels()-1)*t.Stride + t.C) * t.Type.Size()
}

// CeilDiv returns a/b rounded up, for a ≥ 0 and b > 0.
func CeilDiv(a, b int) int { return (a + b - 1) / b }

// RoundUp returns the least multiple of b that is at least a.
func RoundUp(a, b int) int { return CeilDiv(a, b) * b }
