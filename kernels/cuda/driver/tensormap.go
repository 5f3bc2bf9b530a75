package driver

import "unsafe"

// TensorMap is an encoded CUtensorMap. In a kernel's parameters it lies at a
// multiple of 64 bytes.
type TensorMap = [128]byte

// ElementType is a CUtensorMapDataType.
type ElementType int

// The element types of a tensor map.
const (
	Float32  ElementType = 7
	BFloat16 ElementType = 9
)

// Swizzle is a CUtensorMapSwizzle: the span of shared memory within which
// 16-byte chunks are permuted.
type Swizzle int

// The swizzles.
const (
	NoSwizzle Swizzle = iota
	Swizzle32
	Swizzle64
	Swizzle128
)

// Promotion is a CUtensorMapL2promotion: the bytes that the L2 cache fetches at a time.
type Promotion int

// The promotions.
const (
	NoPromotion Promotion = iota
	Promote64
	Promote128
	Promote256
)

// Tiling describes a tensor of one to five dimensions, innermost first, and the
// box that one TMA load copies from it. Elements outside the tensor read as zero.
type Tiling struct {
	Type    ElementType
	Base    Pointer // a multiple of 16
	Dims    []int   // elements
	Strides []int   // bytes, multiples of 16, of each dimension but the first
	// Box is the extent in elements, each at most 256. Box[0] spans a
	// multiple of 16 bytes, and no more than the swizzle does.
	Box []int
	// Steps is optional: the load takes every Steps[i]-th element, at most
	// every eighth, of the Box[i] along each dimension but the first.
	Steps     []int
	Swizzle   Swizzle
	Promotion Promotion
}

// Encode returns the tensor map. It needs compute capability 9.0.
func (t Tiling) Encode() (TensorMap, error) {
	const maxRank, noInterleave, fillZero = 5, 0, 0
	rank := len(t.Dims)
	if rank > maxRank || len(t.Strides) != rank-1 || len(t.Box) != rank || (t.Steps != nil && len(t.Steps) != rank) {
		return TensorMap{}, cuTensorMapEncodeTiled.refuse("%+v does not have one rank from 1 to %d", t, maxRank)
	}
	dims, strides, box := widen[uint64](t.Dims), widen[uint64](t.Strides), widen[uint32](t.Box)
	steps := widen[uint32](t.Steps)
	encoded := (*TensorMap)(aligned(len(TensorMap{})))
	err := cuTensorMapEncodeTiled.call(uintptr(unsafe.Pointer(encoded)), uintptr(t.Type), uintptr(rank), uintptr(t.Base),
		uintptr(unsafe.Pointer(&dims)), uintptr(unsafe.Pointer(&strides)), uintptr(unsafe.Pointer(&box)), uintptr(unsafe.Pointer(&steps)),
		noInterleave, uintptr(t.Swizzle), uintptr(t.Promotion), fillZero)
	return *encoded, err
}

// widen converts values to the driver's type, and pads them with ones.
func widen[T uint32 | uint64](values []int) [5]T {
	wide := [5]T{1, 1, 1, 1, 1}
	for i, v := range values {
		wide[i] = T(v)
	}
	return wide
}
