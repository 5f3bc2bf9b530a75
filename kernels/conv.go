package kernels

// Axis is a sliding window along rows or along columns: tap t of output o reads
// input o·Stride - Pad + t.
type Axis struct{ Size, Stride, Pad int }

// Outputs returns how many windows fit in the padded inputs.
func (a Axis) Outputs(inputs int) int {
	if inputs+2*a.Pad < a.Size {
		return 0
	}
	return (inputs+2*a.Pad-a.Size)/a.Stride + 1
}

// Window is a two-dimensional sliding window.
type Window struct{ Rows, Cols Axis }

// Square returns the window that is the same along both axes.
func Square(size, stride, pad int) Window {
	axis := Axis{Size: size, Stride: stride, Pad: pad}
	return Window{Rows: axis, Cols: axis}
}

// Covers reports whether the window is exactly one image of shape s. A dense
// layer is a convolution with such a window, and devices treat it as the plain
// matrix product that it is.
func (w Window) Covers(s Shape) bool {
	return w.Rows.Size == s.H && w.Cols.Size == s.W && w.Rows.Pad == 0 && w.Cols.Pad == 0
}

// Conv is a convolution over zero-padded inputs, and the input gradient of a
// transposed convolution:
//
//	Y[n,p,q,k] = Epilogue(Bias[k] + Σ X[n, row(p,r), col(q,s), c] · W[k,r,s,c])
//
// Y has Window's Outputs for X along each axis.
//
// If Depthwise is set, here and in the two gradients, each channel is convolved
// alone. The activations then agree in C, the weights are
// [C, Rows.Size, Cols.Size, 1], and the formulas read k for c in an activation
// and 0 for c in the weights, with no sum over channels.
type Conv struct {
	X    Tensor `use:"in"`
	W    Tensor `use:"in"` // [Y.C, Rows.Size, Cols.Size, X.C]
	Bias Tensor `use:"in"` // optional, [Y.C]
	Y    Tensor `use:"out"`
	Sums Tensor `use:"out"` // optional: the [Moments] of Y, before or after its rounding to BF16
	Window
	Epilogue
	Depthwise bool
}

// ConvTranspose is the adjoint of [Conv]: a transposed convolution, and the
// input gradient of a convolution.
//
//	Y[n,h,w,c] = Epilogue(Bias[c] + Σ X[n,p,q,k] · W[k,r,s,c])   over row(p,r) = h, col(q,s) = w
//
// X has Window's Outputs for Y along each axis.
type ConvTranspose struct {
	X    Tensor `use:"in"`
	W    Tensor `use:"in"` // [X.C, Rows.Size, Cols.Size, Y.C]
	Bias Tensor `use:"in"` // optional, [Y.C]
	Y    Tensor `use:"out"`
	Window
	Epilogue
	Depthwise bool
}

// ConvWeightGrad is the gradient of [Conv] in its parameters. With the two
// activations exchanged it is the weight gradient of [ConvTranspose].
//
//	DW[k,r,s,c] = Σ DY[n,p,q,k] · X[n, row(p,r), col(q,s), c]
//	DBias[k]    = Σ DY[n,p,q,k]
type ConvWeightGrad struct {
	X     Tensor `use:"in"`
	DY    Tensor `use:"in"`
	DW    Tensor `use:"out"`
	DBias Tensor `use:"out"` // optional
	Window
	Depthwise bool
}

// ChannelSum adds up each channel of X: the bias gradient of [ConvTranspose].
type ChannelSum struct {
	X   Tensor `use:"in"`
	Sum Tensor `use:"out"` // F32 [X.C]
}

func (*Conv) op()           {}
func (*ConvTranspose) op()  {}
func (*ConvWeightGrad) op() {}
func (*ChannelSum) op()     {}
