package cuda

import (
	"github.com/quell/quell/kernels"
	"github.com/quell/quell/kernels/cuda/driver"
)

// This file is the host's side of src/hopper.cuh.

const (
	rowBytes  = 128 // a pixel's 64 channels in shared memory
	maxSlots  = 16
	ringBytes = 2 * maxSlots * 8 // a ring's barriers
)

type tiling struct {
	Across, Down  divisor
	Width, Height int32
}

func tilingOf(s kernels.Shape, width, height int) (t tiling, count int) {
	across, down := kernels.CeilDiv(s.W, width), kernels.CeilDiv(s.H, height)
	return tiling{by(across), by(down), int32(width), int32(height)}, s.N * across * down
}

// lattice is pixels of bf16 channels at regular distances.
type lattice struct {
	base    pointer
	dims    [4]int // channels, columns, rows, samples
	strides [3]int // bytes
}

func latticeOf(t kernels.Tensor, base pointer) lattice {
	pixel := 2 * t.Stride
	return lattice{base, [4]int{t.C, t.W, t.H, t.N}, [3]int{pixel, pixel * t.W, pixel * t.W * t.H}}
}

// phase returns one of the across·down lattices that interleave to make l.
func (l lattice) phase(across, down, number int) lattice {
	for i, phases := range []int{across, down} {
		first := number % phases
		l.base += pointer(first * l.strides[i])
		l.dims[i+1], l.strides[i] = kernels.CeilDiv(l.dims[i+1]-first, phases), phases*l.strides[i]
		number /= phases
	}
	return l
}

// boxes returns the map that copies 64 channels of a box of columns, rows and
// samples, taking every steps-th column and row.
func (l lattice) boxes(box [3]int, steps [2]int) (driver.TensorMap, error) {
	return driver.Tiling{
		Type: driver.BFloat16, Base: l.base, Dims: l.dims[:], Strides: l.strides[:], Swizzle: driver.Swizzle128, Promotion: driver.Promote128,
		Box: []int{64, box[0] * steps[0], box[1] * steps[1], box[2]}, Steps: []int{1, steps[0], steps[1], 1},
	}.Encode()
}

var everyPixel = [2]int{1, 1}

// withMaps returns a launch whose parameters C++ pads to the alignment of a tensor map.
func withMaps[P any](kernel string, across, rows, threads, shared int, params P) launch {
	l := onGrid(kernel, across, rows, threads, params)
	l.params, l.shared = append(l.params, make([]byte, -len(l.params)&63)...), shared
	return l
}
