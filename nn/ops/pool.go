package ops

import (
	"fmt"

	"gorgonia.org/gorgonia"
	"gorgonia.org/tensor"

	"github.com/quell/quell/kernels"
	"github.com/quell/quell/nn/plan"
)

// MaxPool takes the maximum in each window.
func MaxPool(x *gorgonia.Node, window kernels.Window) (*gorgonia.Node, error) {
	return pool(x, kernels.Pooling{Window: window}, 0, 0)
}

// AvgPool takes the mean in each window. Padding does not count towards it.
func AvgPool(x *gorgonia.Node, window kernels.Window) (*gorgonia.Node, error) {
	return pool(x, kernels.Pooling{Window: window, Average: true}, 0, 0)
}

// AdaptiveMaxPool takes maxima in the windows that give rows by cols outputs.
// If x has that size, it returns x.
func AdaptiveMaxPool(x *gorgonia.Node, rows, cols int) (*gorgonia.Node, error) {
	return pool(x, kernels.Pooling{Adaptive: true}, rows, cols)
}

// AdaptiveAvgPool is [AdaptiveMaxPool] with means.
func AdaptiveAvgPool(x *gorgonia.Node, rows, cols int) (*gorgonia.Node, error) {
	return pool(x, kernels.Pooling{Adaptive: true, Average: true}, rows, cols)
}

func pool(x *gorgonia.Node, pooling kernels.Pooling, rows, cols int) (*gorgonia.Node, error) {
	in, err := activationShape(x)
	if err != nil {
		return nil, err
	}
	out, err := pooledShape(in, pooling, rows, cols)
	if err != nil {
		return nil, err
	}
	if pooling.Adaptive && out == in {
		return x, nil
	}
	forward := func(l *Lowering, x value) *kernels.Pool {
		p := plan.Once(l.List, &kernels.Pool{X: x.Tensor, Y: kernels.Tensor{Shape: out}, Pooling: pooling})
		if !p.Y.Present() {
			p.Y = l.Activation(out)
		}
		return p
	}
	backward := func(l *Lowering, v []value) (value, error) {
		grad := &kernels.PoolGrad{DY: v[1].Tensor, DX: l.Activation(in), Pooling: pooling}
		if !pooling.Average {
			p := forward(l, v[0])
			if !p.Index.Present() {
				p.Index = l.Dense(kernels.U16, out)
			}
			grad.Index = p.Index
		}
		return l.produce(grad.DX, grad)
	}
	return (&op{
		name: "Pool", Attributes: Attributes{Pooling: pooling}, inputs: []input{{x, activation}}, shape: tensor.Shape{out.N, out.H, out.W, out.C},
		lower: func(l *Lowering, v []value) (value, error) { return value{Tensor: forward(l, v[0]).Y}, nil },
		gradients: func(_, dy *gorgonia.Node) []*op {
			return []*op{{name: "PoolGrad", inputs: []input{{x, activation}, {dy, activation}}, shape: x.Shape(), lower: backward}}
		},
	}).apply()
}

func pooledShape(in kernels.Shape, pooling kernels.Pooling, rows, cols int) (out kernels.Shape, err error) {
	if !pooling.Adaptive {
		if rows, cols, err = slide(pooling.Window, in); err != nil {
			return out, err
		}
		if pooling.Rows.Pad >= pooling.Rows.Size || pooling.Cols.Pad >= pooling.Cols.Size {
			return out, fmt.Errorf("the padding of the window %+v must be less than its size", pooling.Window)
		}
	} else if min(rows, cols) < 1 {
		return out, fmt.Errorf("cannot pool to %dx%d pixels", cols, rows)
	}
	longest := func(axis kernels.Axis, inputs, outputs int) (span int) {
		for o := range outputs {
			from, to := pooling.Span(axis, o, inputs, outputs)
			span = max(span, to-from)
		}
		return span
	}
	if area := longest(pooling.Rows, in.H, rows) * longest(pooling.Cols, in.W, cols); !pooling.Average && area > kernels.MaxPoolArea {
		return out, fmt.Errorf("a maximum over %d pixels is past the limit of %d: use a smaller input", area, kernels.MaxPoolArea)
	}
	return kernels.Shape{N: in.N, H: rows, W: cols, C: in.C}, nil
}
