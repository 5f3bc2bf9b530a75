package cuda

import "github.com/quell/quell/kernels"

type copyParams struct {
	X     view
	Out   output
	Items items
}

func lowerCopy(op *kernels.Copy) launch {
	kernel, perPixel := "pointwise/copy_chunks", chunksOf(op.Y)
	for _, operand := range kernels.Operands(op) {
		if !chunked(*operand.Tensor) {
			kernel, perPixel = "pointwise/copy_elements", op.Y.C
		}
	}
	p := copyParams{viewOf(op.X), outputOf(op.Y, op.Epilogue), itemsOf(op.Y, perPixel)}
	return forEach(typed(kernel, op.Y), int(p.Items.Count), p)
}

// chunked reports whether each pixel of t starts a chunk.
func chunked(t kernels.Tensor) bool { return t.Offset%chunkBytes == 0 && t.Stride%lanes(t.Type) == 0 }

type dropoutParams struct {
	X                  view
	Out                output
	Step               pointer
	Items              items
	Threshold, Purpose uint32
	Scale              float32
}

func lowerDropout(op *kernels.Dropout) launch {
	p := dropoutParams{
		X: viewOf(op.X), Out: outputOf(op.Y, op.Epilogue), Step: address(op.Step), Items: itemsOf(op.Y, chunksOf(op.Y)),
		Threshold: op.Threshold(), Purpose: op.Purpose, Scale: 1 / (1 - op.P),
	}
	return forEach(typed("pointwise/dropout", op.Y), int(p.Items.Count), p)
}

type augmentParams struct {
	Images, Samples pointer
	Input, Target   view
	Items           items
	Mean, Std       [kernels.MaxImageChannels]float32
}

func lowerAugment(op *kernels.Augment) launch {
	p := augmentParams{address(op.Images), address(op.Samples), viewOf(op.Input), viewOf(op.Target), itemsOf(op.Input, 1), op.Mean, op.Std}
	return forEach(typed("pointwise/augment", op.Input), op.Input.Pixels(), p)
}
