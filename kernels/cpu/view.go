package cpu

import (
	"unsafe"

	"github.com/quell/quell/kernels"
	"github.com/quell/quell/kernels/cpu/internal/micro"
)

// region is memory whose address may not be known until planning is over.
type region struct{ at unsafe.Pointer }

// place is a position in a region.
type place struct {
	region *region
	offset int
}

func (p place) ptr(offset int) unsafe.Pointer { return unsafe.Add(p.region.at, p.offset+offset) }

func placeOf(t kernels.Tensor) place { return place{&t.Buffer.(*buffer).region, t.Offset} }

// values returns the elements of a dense tensor, or nil if it is left out.
func values[T any](t kernels.Tensor) []T {
	if !t.Present() {
		return nil
	}
	var element T
	return micro.Slice[T](placeOf(t).ptr(0), t.Bytes()/int(unsafe.Sizeof(element)))
}

// view is a tensor as the kernels address it. The zero view is left out.
type view struct {
	kernels.Shape
	place
	dtype        kernels.DType
	size, stride int // of an element and of a pixel
}

func viewOf(t kernels.Tensor) *view {
	if !t.Present() {
		return &view{}
	}
	return &view{t.Shape, placeOf(t), t.Type, t.Type.Size(), t.Stride * t.Type.Size()}
}

func (v *view) present() bool { return v.region != nil }

func (v *view) pixel(n, h, w int) int { return (n*v.H+h)*v.W + w }

// at returns the pixels from the given one on, starting at a channel.
func (v *view) at(pixel, channel int) micro.Strided { return v.every(1, pixel, channel) }

// every is like at, but advances by step pixels.
func (v *view) every(step, pixel, channel int) micro.Strided {
	if !v.present() {
		return micro.Strided{}
	}
	return micro.Strided{At: v.ptr(pixel*v.stride + channel*v.size), Stride: step * v.stride}
}

// padded lengthens a stride so that successive rows fall into different sets
// of the cache.
func padded(stride int) int {
	if stride%(4*cacheLine) == 0 {
		return stride + cacheLine
	}
	return stride
}
