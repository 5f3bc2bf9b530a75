// Package micro defines the innermost loops of the CPU device. Each kernel
// takes one struct of arguments, and has a portable version here that states
// what the generated assembly of packages x86 and neon does.
//
// Strides and steps are in bytes, and counts are at least 1. A kernel may read
// a whole vector where only a part is wanted, so memory ends in [Slack] spare
// bytes; what it finds there reaches only lanes that nobody uses.
package micro

import "unsafe"

// Slack is how many bytes past its operands a kernel may read.
const Slack = 256

// Set is the kernels of one instruction set. Arrays of two are indexed by the
// activations' type, kernels.F32 or kernels.BF16; a set without BF16 leaves
// those entries nil.
type Set struct {
	Lanes int // float32 values in a vector
	// TileRows[v-1] is the height of the register tile that is v vectors wide.
	TileRows []int
	// Gemm[t][v-1] multiplies operands of type t in tiles v vectors wide.
	Gemm      [2][]func(*Gemm)
	Dot       func(*Dot)
	Transpose func(*Transpose)
	// Pair rounds two float32 rows to BF16 and interleaves them.
	Pair func(*Transform)
	// Gather copies float32 pixels, or interleaves pairs of BF16 ones.
	Gather [2]func(*Transform)
	// Winograd works in float32 on activations of either type.
	Winograd [2]Winograd
	// WinogradBF16 rounds the transformed operands to BF16.
	WinogradBF16 Winograd
	// Both work in float32.
	Depthwise, DepthwiseGrad func(*Depthwise)

	Move                      [2][2]func(*Rows) // by the types of X and Y
	Normalize, NormGrad       [2]func(*Rows)
	Moments, NormGradSums     [2]func(*Rows)
	Residual, Route           [2]func(*Rows)
	MaxPool, AveragePool      [2]func(*Pool)
	Adam, SGD                 func(*Update)
	Warp                      func(*Warp)
	Gaussian, Uniform, Pepper func(*Noise)

	Pairwise Pairwise
}

// Generic returns the portable kernels.
func Generic() *Set {
	return &Set{
		Lanes:         genericLanes,
		TileRows:      []int{2},
		Gemm:          [2][]func(*Gemm){{gemm}},
		Dot:           dot,
		Gather:        [2]func(*Transform){transformBy(Matrix{{1}})},
		Transpose:     transpose,
		Winograd:      [2]Winograd{genericWinograd()},
		Depthwise:     depthwise,
		DepthwiseGrad: depthwiseGrad,
		Move:          [2][2]func(*Rows){{move}},
		Normalize:     [2]func(*Rows){normalize},
		NormGrad:      [2]func(*Rows){normGrad},
		Moments:       [2]func(*Rows){moments},
		NormGradSums:  [2]func(*Rows){normGradSums},
		Residual:      [2]func(*Rows){residual},
		Route:         [2]func(*Rows){route},
		MaxPool:       [2]func(*Pool){maxPool},
		AveragePool:   [2]func(*Pool){averagePool},
		Adam:          adam,
		SGD:           sgd,
		Warp:          warp,
		Gaussian:      gaussian,
		Uniform:       uniform,
		Pepper:        pepper,
		Pairwise:      genericPairwise(),
	}
}

const genericLanes = 4

// Strided is a sequence of rows or pixels.
type Strided struct {
	At     unsafe.Pointer
	Stride int
}

// Row returns the address of row i.
func (s Strided) Row(i int) unsafe.Pointer { return unsafe.Add(s.At, i*s.Stride) }

// Floats returns the first n float32 values of row i.
func (s Strided) Floats(i, n int) []float32 { return Slice[float32](s.Row(i), n) }

// Slice returns the n values at p.
func Slice[T any](p unsafe.Pointer, n int) []T { return unsafe.Slice((*T)(p), n) }

func float(p unsafe.Pointer, offset int) *float32 { return (*float32)(unsafe.Add(p, offset)) }
