package cuda

import (
	"math/bits"

	"github.com/quell/quell/kernels"
)

type normParams struct {
	X, DY, Y                    view
	Sums, GradSums, Gamma, Beta pointer
	Mean, Variance              pointer
	DGamma, DBeta               pointer
	Partials                    partials
	PerCount                    float64
	Unbias, Momentum, Epsilon   float32
	Ceiling                     float32
	Rectify, WidthLog           int32
}

func normOf(n kernels.Norm) normParams {
	return normParams{
		Sums: address(n.Sums), Gamma: address(n.Gamma), Beta: address(n.Beta), Epsilon: n.Epsilon, Rectify: flag(n.Rectify),
		Ceiling: ceilingOf(n.Ceiling), PerCount: 1 / float64(max(n.Count, 1)), Unbias: float32(n.Count) / float32(max(n.Count-1, 1)),
	}
}

// columnGrid is the grid of src/columns.cuh.
type columnGrid struct{ across, rows, widthLog int }

// columnFloats is the most partial sums that a block leaves: two for each lane of eight chunks.
const columnFloats = 2 * 8 * 8

// columnGridOf covers x with about `blocks` blocks at most, whose threads take perThread pixels or more.
func columnGridOf(x kernels.Tensor, blocks, perThread int) columnGrid {
	const maxWidthLog = 3
	widthLog := min(bits.Len(uint(chunksOf(x)-1)), maxWidthLog)
	rows := kernels.CeilDiv(chunksOf(x), 1<<widthLog)
	return columnGrid{min(kernels.CeilDiv(x.Pixels(), perThread*blockThreads>>widthLog), max(blocks/rows, 1)), rows, widthLog}
}

// normPixels is the least that a thread of src/norm.cu takes.
const normPixels = 4

// columns returns the launch of a kernel that walks down the channels of x.
func columns(kernel string, x kernels.Tensor, blocks int, p normParams) launch {
	grid := columnGridOf(x, blocks, normPixels)
	p.X, p.WidthLog = viewOf(x), int32(grid.widthLog)
	return onGrid(typed(kernel, x), grid.across, grid.rows, blockThreads, p)
}

// columnSums is columns for a kernel that sums.
func columnSums(kernel string, x kernels.Tensor, p normParams) variant {
	const blocks = reductionBlocks / 2
	grid := columnGridOf(x, blocks, normPixels)
	return reduction(grid.across, grid.rows, columnFloats, func(sums partials) launch {
		p.Partials = sums
		return columns(kernel, x, blocks, p)
	})
}

func lowerBatchNorm(op *kernels.BatchNorm) launch {
	p := normOf(op.Norm)
	p.Y, p.Mean, p.Variance, p.Momentum = viewOf(op.Y), address(op.RunningMean), address(op.RunningVar), op.Momentum
	if op.Add.Present() {
		p.DY = viewOf(op.Add)
		return columns("norm/batch_norm_add", op.X, 2*reductionBlocks, p)
	}
	return columns("norm/batch_norm", op.X, 3*reductionBlocks, p)
}

func lowerNormGradSums(op *kernels.NormGradSums) variant {
	p := normOf(op.Norm)
	p.DY, p.GradSums, p.DGamma, p.DBeta = viewOf(op.DY), address(op.GradSums), address(op.DGamma), address(op.DBeta)
	return columnSums("norm/norm_grad_sums", op.X, p)
}

func lowerNormGrad(op *kernels.NormGrad) launch {
	p := normOf(op.Norm)
	p.DY, p.Y, p.GradSums = viewOf(op.DY), viewOf(op.DX), address(op.GradSums)
	return columns("norm/norm_grad", op.X, 2*reductionBlocks, p)
}

type foldParams struct {
	W, Bias, Gamma, Beta, Mean, Variance, FoldedW, FoldedBias pointer
	PerOutput                                                 int32
	Epsilon                                                   float32
}

func lowerFoldNorm(op *kernels.FoldNorm) launch {
	outputs := op.Gamma.Len()
	return onGrid("norm/fold_norm", outputs, 1, blockThreads, foldParams{
		address(op.W), address(op.Bias), address(op.Gamma), address(op.Beta), address(op.RunningMean), address(op.RunningVar),
		address(op.FoldedW), address(op.FoldedBias), int32(op.W.Len() / outputs), op.Epsilon,
	})
}
