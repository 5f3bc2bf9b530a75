package cuda

import (
	"fmt"
	"math/bits"

	"github.com/quell/quell/kernels"
)

// This file plans the kernels of src/pairwise.cu.

const pairSide, pairThreads = 64, 128

type points struct {
	Rows          matrix
	Norms, Picked pointer
}

type pickParams struct {
	To         points
	From, Rows pointer
	WidthLog   int32
}

type pairParams struct {
	X, Z                                    points
	Slots, Weights, Products, Values, Index pointer
	Kind, Degree, Outputs                   int32
	Gamma, Coef0, Cancellation              float32
}

type sparseParams struct {
	Starts, Columns, Values, X, Y pointer
	Cols                          divisor
	Count                         int32
}

type gatherParams struct {
	X, Rows, Columns, Y pointer
	Cols                divisor
	Count, Stride       int32
}

// lowerPairwise returns the one way to run an op of the kernel methods.
func lowerPairwise(op kernels.Op) (variant, error) {
	tilesOf := func(count int) int { return kernels.CeilDiv(count, pairSide) }
	switch op := op.(type) {
	case *kernels.Pairwise:
		p := pairParams{Slots: address(op.Slots), Values: address(op.Y)}
		return overPairs("pairwise", tilesOf(op.Most(op.X))*tilesOf(op.Z.N), op.X, op.Picks, op.Z, op.PairFunc, p), nil
	case *kernels.KernelProduct:
		p := pairParams{Weights: address(op.Weights), Products: address(op.Y), Outputs: int32(op.Y.N)}
		return overPairs("kernel_product", tilesOf(op.Z.N), op.X, op.Picks, op.Z, op.PairFunc, p), nil
	case *kernels.Nearest:
		p := pairParams{Values: address(op.Distance), Index: address(op.Index), Outputs: int32(op.Index.C)}
		return overPairs("nearest", tilesOf(op.X.N), op.X, kernels.Picks{}, op.Z, kernels.PairFunc{Kind: kernels.SquaredDistance}, p), nil
	case *kernels.SparseProduct:
		p := sparseParams{address(op.Starts), address(op.Columns), address(op.Values), address(op.X), address(op.Y), by(op.Y.C), int32(op.Y.Len())}
		return only(forEach(typed("pairwise/sparse_product", op.X), op.Y.Len(), p)), nil
	case *kernels.Gather:
		p := gatherParams{address(op.X), address(op.Rows), address(op.Columns), address(op.Y), by(op.Y.C), int32(op.Y.Len()), int32(op.X.Stride)}
		return only(forEach("pairwise/gather", op.Y.Len(), p)), nil
	}
	return variant{}, fmt.Errorf("no CUDA kernel for %T", op)
}

// overPairs returns the variant that copies both sets of points into scratch, as
// the matrix product reads them, and then runs a kernel on them.
func overPairs(kernel string, blocks int, x kernels.Tensor, picks kernels.Picks, z kernels.Tensor, f kernels.PairFunc, base pairParams) variant {
	base.Kind, base.Degree, base.Gamma, base.Coef0, base.Cancellation = int32(f.Kind), int32(f.Degree), f.Gamma, f.Coef0, kernels.Cancellation
	stride := kernels.RoundUp(x.C, lanes(kernels.F32))
	widthLog := min(bits.Len(uint(stride-1)), 5)
	bytes := func(rows int) int { return kernels.RoundUp(4*rows*(stride+1), chunkBytes) }
	pick := func(to pointer, from kernels.Tensor, picks kernels.Picks) (points, launch) {
		rows := picks.Most(from)
		picked := points{matrix{to, int32(rows), int32(from.C), int32(stride)}, to + pointer(4*rows*stride), address(picks.Count)}
		return picked, forEach("pairwise/pick_points", rows<<widthLog, pickParams{picked, address(from), address(picks.Rows), int32(widthLog)})
	}
	return variant{scratch: bytes(picks.Most(x)) + bytes(z.N), transient: true, launches: func(at placement) ([]launch, error) {
		p, launches := base, make([]launch, 2)
		p.X, launches[0] = pick(at.scratch, x, picks)
		p.Z, launches[1] = pick(at.scratch+pointer(bytes(picks.Most(x))), z, kernels.Picks{})
		return append(launches, onGrid("pairwise/"+kernel, blocks, 1, pairThreads, p)), nil
	}}
}
