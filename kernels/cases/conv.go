package cases

import (
	"fmt"
	"math"

	"github.com/quell/quell/kernels"
)

// Layer is a convolution, from which follow a case for each of its three ops.
type Layer struct {
	Input   kernels.Shape
	Outputs int // channels
	Window  kernels.Window
	Options Options
}

func (l Layer) detail() string {
	return fmt.Sprintf("%v-%d/%s", l.Input, l.Outputs, windowName(l.Window))
}

func (l Layer) output() kernels.Shape { return slide(l.Window, l.Input, l.Outputs) }

func (l Layer) weights(m *Maker) kernels.Tensor {
	s := shape(l.Outputs, l.Window.Rows.Size, l.Window.Cols.Size, l.Input.C)
	if l.Options.has(Depthwise) {
		s.C = 1
	}
	return m.Dense(kernels.F32, s)
}

// parameters returns weights and perhaps a bias for an op from x to y. The
// products in one output sum to about 1, so that no term of it hides another.
func (l Layer) parameters(m *Maker, x, y kernels.Tensor) (weights, bias kernels.Tensor) {
	weights = l.weights(m)
	products := float64(l.output().Pixels()*weights.Len()) / float64(y.Len())
	if !l.Options.has(Depthwise) {
		products = max(products, float64(x.C))
	}
	m.Normal(weights, 0, 1/math.Sqrt(products))
	if l.Options.has(Bias) {
		bias = m.Normal(m.floats(y.C), 0, 1)
	}
	return weights, bias
}

// Conv returns the case of the layer's forward pass.
func (l Layer) Conv() Case {
	return newCase(l.detail(), l.Options, func(m *Maker) *kernels.Conv {
		op := &kernels.Conv{X: m.Input(l.Input), Y: m.Activation(l.output()), Window: l.Window, Depthwise: l.Options.has(Depthwise)}
		op.W, op.Bias = l.parameters(m, op.X, op.Y)
		op.Epilogue = m.epilogue(op.Y, l.Options)
		if l.Options.has(Sums) {
			op.Sums = m.doubles(2 * l.Outputs)
		}
		return op
	})
}

// ConvTranspose returns the case of the adjoint, whose Y has the shape Input.
func (l Layer) ConvTranspose() Case {
	return newCase(l.detail(), l.Options&^Sums, func(m *Maker) *kernels.ConvTranspose {
		op := &kernels.ConvTranspose{X: m.Input(l.output()), Y: m.Activation(l.Input), Window: l.Window, Depthwise: l.Options.has(Depthwise)}
		op.W, op.Bias = l.parameters(m, op.X, op.Y)
		op.Epilogue = m.epilogue(op.Y, l.Options)
		return op
	})
}

// ConvWeightGrad returns the case of the layer's parameter gradients.
func (l Layer) ConvWeightGrad() Case {
	return newCase(l.detail(), l.Options&(Bias|Depthwise|layouts), func(m *Maker) *kernels.ConvWeightGrad {
		op := &kernels.ConvWeightGrad{X: m.Input(l.Input), DY: m.Input(l.output()), DW: l.weights(m), Window: l.Window, Depthwise: l.Options.has(Depthwise)}
		if l.Options.has(Bias) {
			op.DBias = m.floats(l.Outputs)
		}
		return op
	})
}

// Cases returns all three cases.
func (l Layer) Cases() []Case { return []Case{l.Conv(), l.ConvTranspose(), l.ConvWeightGrad()} }

// same returns the window that keeps an image's size.
func same(size int) kernels.Window { return kernels.Square(size, 1, size/2) }

func layers() []Layer {
	square := kernels.Square
	return []Layer{
		// Thin 3x3.
		{shape(1, 5, 7, 1), 1, same(3), 0},
		{shape(3, 13, 11, 1), 8, same(3), Bias | ReLU},
		{shape(3, 17, 19, 3), 8, same(3), Sums},
		{shape(1, 12, 21, 3), 64, same(3), Bias | ReLU},
		{shape(3, 16, 16, 8), 8, same(3), Sums | Sliced},
		{shape(1, 35, 37, 8), 8, same(3), Gate},
		{shape(3, 9, 14, 16), 8, same(3), Add | Gate | Sliced},
		{shape(8, 6, 6, 8), 16, same(3), Bias | Sums},
		{shape(1, 23, 18, 16), 16, same(3), AddInPlace},
		{shape(19, 3, 5, 5), 12, same(3), Bias | Add | ReLU | Gate | Sums},
		{shape(3, 7, 9, 12), 5, same(3), Bias | Add | Packed},
		{shape(1, 11, 13, 24), 33, same(3), Bias | ReLU | Sliced},
		{shape(3, 10, 7, 33), 24, same(3), AddInPlace | Gate},
		{shape(3, 12, 12, 32), 32, same(3), Sums},
		{shape(8, 5, 5, 48), 64, same(3), Sums},

		// Wide "same" convolutions, where tensor cores and Winograd start.
		{shape(1, 14, 14, 64), 64, same(3), 0},
		{shape(3, 14, 14, 64), 64, same(3), Bias | ReLU | Sliced},
		{shape(1, 28, 28, 64), 64, same(3), Bias | Sums},
		{shape(1, 14, 14, 128), 128, same(3), Gate},
		{shape(2, 13, 13, 64), 128, same(3), Bias | Add | ReLU | Gate | Sums},
		{shape(1, 9, 20, 128), 64, same(3), AddInPlace | Gate | Sliced},
		{shape(1, 13, 13, 192), 64, same(3), Bias | Add | Packed},
		{shape(1, 9, 20, 64), 192, same(3), Sums | Sliced},
		{shape(2, 9, 20, 72), 72, same(3), Bias | ReLU | Sums},
		{shape(1, 13, 13, 64), 72, same(5), Bias | ReLU},
		{shape(3, 4, 4, 512), 64, same(3), Bias},
		{shape(1, 4, 4, 64), 512, same(3), Gate},
		{shape(1, 10, 11, 64), 64, square(3, 1, 0), Bias},
		{shape(1, 6, 7, 64), 64, square(3, 1, 2), Add},
		{shape(2, 13, 14, 72), 64, same(3), Bias | Add | ReLU | Gate | Sums | Sliced},
		{shape(8, 7, 6, 64), 72, window([3]int{3, 1, 0}, [3]int{3, 1, 2}), 0},

		// Images smaller than the window.
		{shape(1, 1, 1, 3), 16, same(3), Bias},
		{shape(40, 1, 1, 64), 64, same(3), Bias | ReLU | Sums},
		{shape(3, 1, 9, 8), 8, same(3), Gate},
		{shape(3, 9, 1, 5), 16, same(5), Bias},
		{shape(8, 2, 2, 16), 24, same(5), Sums},

		// 1x1.
		{shape(3, 15, 17, 8), 3, same(1), Bias},
		{shape(1, 19, 21, 64), 3, same(1), Bias | Gate},
		{shape(3, 9, 9, 8), 1, same(1), Bias | Sliced},
		{shape(3, 7, 5, 33), 72, same(1), Bias | Add | ReLU | Sums},
		{shape(1, 13, 13, 128), 192, same(1), AddInPlace},
		{shape(3, 9, 8, 16), 24, square(1, 2, 0), Bias},
		{shape(1, 4, 5, 5), 8, square(1, 1, 1), Bias | ReLU},

		// 2x2 with stride 2, whose adjoint is the U-Net's way up.
		{shape(3, 12, 16, 8), 16, square(2, 2, 0), Bias},
		{shape(1, 14, 14, 64), 128, square(2, 2, 0), Bias | Sliced},
		{shape(3, 8, 6, 128), 192, square(2, 2, 0), Gate},
		{shape(3, 9, 11, 5), 12, square(2, 2, 0), Bias | Add},
		{shape(2, 19, 21, 40), 72, square(2, 2, 0), AddInPlace},
		{shape(19, 2, 2, 24), 48, square(2, 2, 0), Bias | Sliced},

		// Large windows.
		{shape(3, 39, 43, 3), 64, square(11, 4, 2), Bias | ReLU},
		{shape(3, 24, 27, 3), 16, square(11, 2, 5), Sums},
		{shape(1, 31, 22, 1), 16, square(11, 2, 5), AddInPlace},
		{shape(3, 11, 11, 16), 48, same(5), Sums},
		{shape(1, 13, 12, 5), 3, square(5, 1, 0), Bias | Sliced},

		// Strides, some past the window, and rows that no window reaches.
		{shape(3, 14, 12, 12), 24, square(3, 2, 0), Bias | Gate},
		{shape(1, 15, 15, 64), 64, square(3, 2, 1), Bias | ReLU | Sums},
		{shape(3, 16, 13, 8), 5, square(5, 3, 2), Add},
		{shape(3, 13, 10, 3), 8, square(2, 3, 0), Bias | ReLU},
		{shape(1, 18, 21, 16), 33, square(3, 4, 1), AddInPlace | Sliced},
		{shape(8, 5, 5, 8), 16, square(4, 2, 0), Bias},

		// Even windows, padding past half the window, and uneven axes.
		{shape(3, 7, 8, 24), 16, square(2, 1, 0), Bias},
		{shape(1, 6, 5, 8), 12, square(3, 1, 3), Bias | Sums},
		{shape(3, 5, 6, 3), 5, square(2, 2, 3), Bias | Gate},
		{shape(3, 9, 12, 12), 8, window([3]int{1, 1, 0}, [3]int{5, 1, 2}), Bias},
		{shape(1, 12, 9, 64), 48, window([3]int{3, 1, 1}, [3]int{1, 1, 0}), ReLU},
		{shape(3, 14, 17, 5), 16, window([3]int{3, 2, 1}, [3]int{2, 3, 0}), Bias | Add | Sliced},
		{shape(1, 11, 13, 16), 16, window([3]int{3, 1, 1}, [3]int{3, 2, 1}), Sums},
		{shape(1, 8, 9, 64), 64, window([3]int{3, 1, 0}, [3]int{3, 1, 1}), Gate},

		// Covering windows: dense layers.
		{shape(1, 1, 1, 128), 26, square(1, 1, 0), Bias},
		{shape(8, 1, 1, 256), 26, square(1, 1, 0), Bias | Gate},
		{shape(19, 1, 1, 33), 72, square(1, 1, 0), Bias | ReLU | Sliced},
		{shape(40, 1, 1, 192), 128, square(1, 1, 0), Bias | Add | ReLU | Gate | Sums},
		{shape(8, 6, 6, 64), 192, square(6, 1, 0), Bias | ReLU},
		{shape(3, 3, 3, 5), 26, square(3, 1, 0), Bias},
		{shape(19, 2, 3, 24), 26, window([3]int{2, 1, 0}, [3]int{3, 1, 0}), AddInPlace | Sliced},
		{shape(1, 4, 4, 48), 33, square(4, 1, 0), Sums | Sliced},

		// ReLU6 and its gradient, on each kind of layer.
		{shape(3, 9, 11, 3), 32, square(3, 2, 1), Bias | ReLU | Ceiling},
		{shape(3, 7, 7, 24), 144, same(1), Bias | ReLU | Ceiling},
		{shape(1, 9, 9, 64), 64, same(3), Add | Gate | Ceiling},
		{shape(8, 1, 1, 48), 26, square(1, 1, 0), Bias | ReLU | Gate | Ceiling},

		// The stem and the shortcuts of a ResNet.
		{shape(2, 21, 18, 3), 64, square(7, 2, 3), Sums},
		{shape(3, 7, 8, 64), 128, square(1, 2, 0), AddInPlace | Gate | Sums},

		// Depthwise.
		{shape(3, 14, 14, 32), 32, same(3), Depthwise | Sums},
		{shape(1, 9, 37, 144), 144, same(3), Depthwise | Bias | ReLU | Ceiling},
		{shape(8, 7, 7, 200), 200, same(3), Depthwise | Add | Gate | Ceiling | Sliced},
		{shape(3, 16, 14, 96), 96, square(3, 2, 1), Depthwise | Sums},
		{shape(3, 13, 15, 33), 33, square(3, 2, 1), Depthwise | Bias | AddInPlace | ReLU | Gate | Sums | Sliced},
		{shape(19, 1, 1, 24), 24, same(3), Depthwise | Bias | Sums},
		{shape(3, 2, 2, 1), 1, square(3, 2, 1), Depthwise},
		{shape(3, 11, 9, 5), 5, same(5), Depthwise | Bias | Add | Packed},
		{shape(1, 12, 11, 16), 16, square(2, 3, 0), Depthwise | Bias},
		{shape(3, 9, 14, 12), 12, window([3]int{3, 2, 3}, [3]int{4, 1, 0}), Depthwise | Gate},
		{shape(8, 4, 4, 40), 40, square(4, 1, 0), Depthwise | Bias | Sums},
	}
}

func convCases() []Case {
	var list []Case
	for _, l := range layers() {
		list = append(list, l.Cases()...)
	}
	// The NaN comes by way of the bias, since a transform may spread one in X.
	for _, l := range []Layer{
		{shape(1, 6, 7, 5), 8, same(3), Bias | ReLU},
		{shape(1, 9, 9, 64), 64, same(3), Bias | ReLU},
		{shape(1, 5, 6, 24), 24, same(3), Depthwise | Bias | ReLU | Ceiling},
	} {
		list = append(list, withNaN(l.Conv(), "Bias"))
	}
	return list
}
