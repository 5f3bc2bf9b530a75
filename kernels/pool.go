package kernels

// MaxPoolArea is the most pixels in a max-pooling window, so that a position in
// it fits a U16.
const MaxPoolArea = 1 << 16

// Pooling says which inputs each output pools, and how.
type Pooling struct {
	Window        // unused if Adaptive; its padding is less than its size
	Adaptive bool // the windows follow from the two shapes, as in PyTorch
	Average  bool // the mean of the inputs inside the image; else their maximum
}

// Span returns the inputs [from, to) that output o pools along axis, which is
// p.Rows or p.Cols.
func (p Pooling) Span(axis Axis, o, inputs, outputs int) (from, to int) {
	if p.Adaptive {
		return o * inputs / outputs, CeilDiv((o+1)*inputs, outputs)
	}
	from = o*axis.Stride - axis.Pad
	return max(from, 0), min(from+axis.Size, inputs)
}

// Pool reduces each window of X to one pixel of Y.
type Pool struct {
	X Tensor `use:"in"`
	Y Tensor `use:"out"`
	// Index is optional, and only for the maximum: dense U16 of Y's shape. It
	// receives the position of the first maximum, counted row by row within
	// the two Spans. Where there is a NaN, it is any position in the window.
	Index Tensor `use:"out"`
	Pooling
}

// PoolGrad hands each element of DY back to the inputs that it came from.
type PoolGrad struct {
	DY    Tensor `use:"in"`
	Index Tensor `use:"in"` // from [Pool]; left out for the average
	DX    Tensor `use:"out"`
	Pooling
	Epilogue
}

func (*Pool) op()     {}
func (*PoolGrad) op() {}
