package cuda

import "github.com/quell/quell/kernels"

// wideWindow is the number of pixels from which a whole warp pools one window.
const wideWindow = 32

type spans struct {
	Step, Scale                 divisor
	Reach, Pad, Inputs, Outputs int32
}

func spansOf(p kernels.Pooling, axis kernels.Axis, inputs, outputs int) spans {
	if p.Adaptive {
		return spans{by(inputs), by(outputs), int32(inputs + outputs - 1), 0, int32(inputs), int32(outputs)}
	}
	return spans{by(axis.Stride), by(1), int32(axis.Size), int32(axis.Pad), int32(inputs), int32(outputs)}
}

type poolParams struct {
	X          view
	Out        output
	Index      pointer
	Rows, Cols spans
	Items      items
	Average    int32
}

// poolingOf fills in what both directions share.
func poolingOf(p kernels.Pooling, index kernels.Tensor, whole, pooled kernels.Shape) poolParams {
	return poolParams{
		Index: address(index), Average: flag(p.Average),
		Rows: spansOf(p, p.Rows, whole.H, pooled.H), Cols: spansOf(p, p.Cols, whole.W, pooled.W),
	}
}

func lowerPool(op *kernels.Pool) launch {
	p := poolingOf(op.Pooling, op.Index, op.X.Shape, op.Y.Shape)
	p.X, p.Out.Y, p.Items = viewOf(op.X), viewOf(op.Y), itemsOf(op.Y, chunksOf(op.Y))
	top, bottom := op.Span(op.Rows, 0, op.X.H, op.Y.H)
	left, right := op.Span(op.Cols, 0, op.X.W, op.Y.W)
	if (bottom-top)*(right-left) >= wideWindow && p.Items.Count < 1<<20 {
		return forEach(typed("pool/pool_wide", op.Y), 32*int(p.Items.Count), p)
	}
	return forEach(typed("pool/pool", op.Y), int(p.Items.Count), p)
}

func lowerPoolGrad(op *kernels.PoolGrad) launch {
	p := poolingOf(op.Pooling, op.Index, op.DX.Shape, op.DY.Shape)
	p.X, p.Out, p.Items = viewOf(op.DY), outputOf(op.DX, op.Epilogue), itemsOf(op.DX, chunksOf(op.DX))
	return forEach(typed("pool/pool_grad", op.DX), int(p.Items.Count), p)
}
