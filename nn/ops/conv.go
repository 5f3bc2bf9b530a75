package ops

import (
	"fmt"

	"gorgonia.org/gorgonia"
	"gorgonia.org/tensor"

	"github.com/quell/quell/kernels"
)

// Conv convolves x with w, of shape [outputs, window rows, window columns, C],
// and adds bias, which may be nil.
func Conv(x, w, bias *gorgonia.Node, window kernels.Window) (*gorgonia.Node, error) {
	return conv(x, w, bias, window, false)
}

// DepthwiseConv convolves each channel of x alone, with w of shape
// [C, window rows, window columns, 1], and adds bias, which may be nil.
func DepthwiseConv(x, w, bias *gorgonia.Node, window kernels.Window) (*gorgonia.Node, error) {
	return conv(x, w, bias, window, true)
}

func conv(x, w, bias *gorgonia.Node, window kernels.Window, depthwise bool) (*gorgonia.Node, error) {
	in, err := activationShape(x)
	if err != nil {
		return nil, err
	}
	rows, cols, err := slide(window, in)
	if err != nil {
		return nil, err
	}
	outputs, inputs := ShapeOf(w.Shape()).N, in.C
	if depthwise {
		outputs, inputs = in.C, 1
	}
	if err := expectParameters(w, bias, outputs, outputs, window.Rows.Size, window.Cols.Size, inputs); err != nil {
		return nil, err
	}
	return convolution(x, w, bias, sliding(window, depthwise), tensor.Shape{in.N, rows, cols, outputs}, false).apply()
}

// ConvTranspose is the adjoint of [Conv], with w of shape
// [C, window rows, window columns, outputs]. Along each axis, i inputs give
// (i-1)·Stride - 2·Pad + Size outputs.
func ConvTranspose(x, w, bias *gorgonia.Node, window kernels.Window) (*gorgonia.Node, error) {
	in, err := activationShape(x)
	if err != nil {
		return nil, err
	}
	spread := func(a kernels.Axis, inputs int) int { return (inputs-1)*a.Stride - 2*a.Pad + a.Size }
	out := kernels.Shape{N: in.N, H: spread(window.Rows, in.H), W: spread(window.Cols, in.W), C: ShapeOf(w.Shape()).C}
	if _, _, err := slide(window, out); err != nil {
		return nil, err
	}
	if err := expectParameters(w, bias, out.C, in.C, window.Rows.Size, window.Cols.Size, out.C); err != nil {
		return nil, err
	}
	return convolution(x, w, bias, sliding(window, false), tensor.Shape{out.N, out.H, out.W, out.C}, true).apply()
}

// Dense is a fully connected layer over all of each sample, so x needs no
// flattening. The shape of w is that of x with the outputs in place of N, bias
// may be nil, and the result is [N, outputs].
func Dense(x, w, bias *gorgonia.Node) (*gorgonia.Node, error) {
	in, err := activationShape(x)
	if err != nil {
		return nil, err
	}
	outputs := ShapeOf(w.Shape()).N
	if err := expectParameters(w, bias, outputs, append([]int{outputs}, x.Shape()[1:]...)...); err != nil {
		return nil, err
	}
	window := kernels.Window{Rows: kernels.Axis{Size: in.H, Stride: 1}, Cols: kernels.Axis{Size: in.W, Stride: 1}}
	return convolution(x, w, bias, sliding(window, false), tensor.Shape{in.N, outputs}, false).apply()
}

// TooSmallError reports an input in which a layer's window does not fit.
type TooSmallError struct {
	Window kernels.Window
	Input  kernels.Shape
}

// Error gives both sizes as width by height.
func (e *TooSmallError) Error() string {
	return fmt.Sprintf("a %dx%d window does not fit in %dx%d pixels", e.Window.Cols.Size, e.Window.Rows.Size, e.Input.W, e.Input.H)
}

// slide returns how many windows fit along each axis of in.
func slide(window kernels.Window, in kernels.Shape) (rows, cols int, err error) {
	for _, axis := range []kernels.Axis{window.Rows, window.Cols} {
		if axis.Size < 1 || axis.Stride < 1 || axis.Pad < 0 {
			return 0, 0, fmt.Errorf("the window %+v needs a size and a stride of 1 or more, and no negative padding", axis)
		}
	}
	rows, cols = window.Rows.Outputs(in.H), window.Cols.Outputs(in.W)
	if min(rows, cols, in.H, in.W) < 1 {
		return 0, 0, &TooSmallError{Window: window, Input: in}
	}
	return rows, cols, nil
}

func expectParameters(w, bias *gorgonia.Node, outputs int, weights ...int) error {
	if err := expectShape(w, weights...); err != nil || bias == nil {
		return err
	}
	return expectShape(bias, outputs)
}

func sliding(window kernels.Window, depthwise bool) Attributes {
	return Attributes{Pooling: kernels.Pooling{Window: window}, Depthwise: depthwise}
}

// convolution returns a convolution or a transposed one. Each is the input
// gradient of the other.
func convolution(x, w, bias *gorgonia.Node, a Attributes, shape tensor.Shape, transposed bool) *op {
	o := &op{name: "Conv", Attributes: a, inputs: []input{{x, activation}, {w, dense}}, shape: shape}
	if transposed {
		o.name = "ConvTranspose"
	}
	if bias != nil {
		o.inputs = append(o.inputs, input{bias, dense})
	}
	o.lower = lowerConv(a, ShapeOf(shape), transposed)
	o.gradients = func(_, dy *gorgonia.Node) []*op {
		wide, narrow := x, dy
		if transposed {
			wide, narrow = dy, x
		}
		return []*op{
			convolution(dy, w, nil, a, x.Shape(), !transposed),
			{
				name: "ConvWeightGrad", inputs: []input{{wide, activation}, {narrow, activation}}, shape: w.Shape(),
				lower: lowerWeightGrad(a, ShapeOf(w.Shape())),
			},
			{name: "ChannelSum", inputs: []input{{dy, activation}}, shape: shape[len(shape)-1:], lower: lowerChannelSum},
		}
	}
	return o
}

func lowerConv(a Attributes, shape kernels.Shape, transposed bool) lowerFunc {
	return func(l *Lowering, in []value) (value, error) {
		x, w, bias, y := in[0].Tensor, in[1].Tensor, optional(in, 2), l.Activation(shape)
		if transposed {
			return l.produce(y, &kernels.ConvTranspose{X: x, W: w, Bias: bias, Y: y, Window: a.Window, Depthwise: a.Depthwise})
		}
		return l.produce(y, &kernels.Conv{X: x, W: w, Bias: bias, Y: y, Window: a.Window, Depthwise: a.Depthwise})
	}
}

func lowerWeightGrad(a Attributes, shape kernels.Shape) lowerFunc {
	return func(l *Lowering, in []value) (value, error) {
		dw := l.Dense(kernels.F32, shape)
		return l.produce(dw, &kernels.ConvWeightGrad{X: in[0].Tensor, DY: in[1].Tensor, DW: dw, Window: a.Window, Depthwise: a.Depthwise})
	}
}

func lowerChannelSum(l *Lowering, in []value) (value, error) {
	sum := l.Dense(kernels.F32, kernels.Vector(in[0].C))
	return l.produce(sum, &kernels.ChannelSum{X: in[0].Tensor, Sum: sum})
}
