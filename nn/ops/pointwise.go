package ops

import (
	"fmt"

	"gorgonia.org/gorgonia"

	"github.com/quell/quell/kernels"
)

// ReLU is max(x, 0).
func ReLU(x *gorgonia.Node) (*gorgonia.Node, error) { return rectify(x, 0) }

// ReLU6 is min(max(x, 0), 6).
func ReLU6(x *gorgonia.Node) (*gorgonia.Node, error) { return rectify(x, 6) }

func rectify(x *gorgonia.Node, ceiling float32) (*gorgonia.Node, error) {
	shape, err := activationShape(x)
	if err != nil {
		return nil, err
	}
	return (&op{
		name: "ReLU", Attributes: Attributes{Ceiling: ceiling}, inputs: []input{{x, activation}}, shape: x.Shape(),
		lower: func(l *Lowering, in []value) (value, error) {
			y := l.Activation(shape)
			return l.produce(y, &kernels.Copy{X: in[0].Tensor, Y: y, Epilogue: kernels.Epilogue{ReLU: true, Ceiling: ceiling}})
		},
		// The gate is the output, so that the input need never be stored.
		gradients: func(y, dy *gorgonia.Node) []*op {
			return []*op{{
				name: "ReLUGrad", inputs: []input{{dy, activation}, {y, activation}}, shape: x.Shape(),
				lower: func(l *Lowering, in []value) (value, error) {
					dx := l.Activation(shape)
					return l.produce(dx, &kernels.Copy{X: in[0].Tensor, Y: dx, Epilogue: kernels.Epilogue{Gate: in[1].Tensor, Ceiling: ceiling}})
				},
			}}
		},
	}).apply()
}

// Dropout zeroes each element with probability p in training, and divides the
// rest by 1-p. Layers with different streams draw independent masks, and each
// run of a TapeMachine draws the next. If p is 0, it returns x.
func Dropout(x *gorgonia.Node, p float32, stream uint32) (*gorgonia.Node, error) {
	shape, err := activationShape(x)
	if err != nil {
		return nil, err
	}
	if p == 0 {
		return x, nil
	}
	if valid := p > 0 && p < 1; !valid {
		return nil, fmt.Errorf("the dropout probability is %g, and must be from 0 to below 1", p)
	}
	lower := func(l *Lowering, in []value) (value, error) {
		if !l.Step.Present() {
			return in[0], nil
		}
		y := l.Activation(shape)
		return l.produce(y, &kernels.Dropout{X: in[0].Tensor, Step: l.Step, Y: y, P: p, Purpose: stream})
	}
	draws := new(uint32)
	return (&op{
		name: "Dropout", inputs: []input{{x, activation}}, shape: x.Shape(), lower: lower, draws: draws,
		// y is an input only so that a TapeMachine draws the mask first.
		gradients: func(y, dy *gorgonia.Node) []*op {
			return []*op{{name: "DropoutGrad", inputs: []input{{dy, activation}, {y, activation}}, shape: x.Shape(), lower: lower, draws: draws}}
		},
	}).apply()
}
