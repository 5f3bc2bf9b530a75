package cuda

import "github.com/quell/quell/kernels"

type depthwiseParams struct {
	X, DY                                  view
	Out                                    output
	W, Bias, DW, DBias                     pointer
	Partials                               partials
	Pixels                                 items
	TapCols, StrideH, StrideW              divisor
	Taps, PadH, PadW, Transposed, WidthLog int32
}

// depthwiseOver fills in what all three passes share, for a walk over the pixels
// of walked. A thread takes enough of them to repay loading its weights.
func depthwiseOver(x, walked kernels.Tensor, w kernels.Window, blocks int) (p depthwiseParams, grid columnGrid) {
	grid = columnGridOf(walked, blocks, 8)
	return depthwiseParams{
		X: viewOf(x), Pixels: itemsOf(walked, 1), TapCols: by(w.Cols.Size), StrideH: by(w.Rows.Stride), StrideW: by(w.Cols.Stride),
		Taps: int32(w.Rows.Size * w.Cols.Size), PadH: int32(w.Rows.Pad), PadW: int32(w.Cols.Pad), WidthLog: int32(grid.widthLog),
	}, grid
}

func lowerDepthwise(c convolution) launch {
	p, grid := depthwiseOver(c.x, c.y, c.Window, 2*reductionBlocks)
	p.Out, p.W, p.Bias, p.Transposed = outputOf(c.y, c.Epilogue), address(c.w), address(c.bias), flag(c.transposed)
	return onGrid(typed("depthwise/depthwise", c.x), grid.across, grid.rows, blockThreads, p)
}

func lowerDepthwiseGrad(op *kernels.ConvWeightGrad) variant {
	p, grid := depthwiseOver(op.X, op.DY, op.Window, reductionBlocks/2)
	p.DY, p.DW, p.DBias = viewOf(op.DY), address(op.DW), address(op.DBias)
	pairs := int(p.Taps)/2 + 1
	return reduction(grid.across, pairs*grid.rows, columnFloats, func(sums partials) launch {
		p.Partials = sums
		return onGrid(typed("depthwise/depthwise_grad", op.X), grid.across, grid.rows, blockThreads, p)
	})
}
