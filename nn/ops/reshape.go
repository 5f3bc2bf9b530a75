package ops

import (
	"errors"
	"fmt"
	"slices"

	"gorgonia.org/gorgonia"
	"gorgonia.org/tensor"

	"github.com/quell/quell/kernels"
)

// Concat joins activations along their channels.
func Concat(parts ...*gorgonia.Node) (*gorgonia.Node, error) {
	if len(parts) == 0 {
		return nil, errors.New("nothing to concatenate")
	}
	var inputs []input
	starts, pixels := []int{0}, parts[0].Shape()
	for _, part := range parts {
		shape, err := activationShape(part)
		if err != nil {
			return nil, err
		}
		if err := expectShape(part, withChannels(pixels, shape.C)...); err != nil {
			return nil, err
		}
		starts = append(starts, starts[len(inputs)]+shape.C)
		inputs = append(inputs, input{part, activation})
	}
	shape := withChannels(pixels, starts[len(parts)])
	return (&op{
		name: "Concat", inputs: inputs, shape: shape,
		lower: func(l *Lowering, in []value) (value, error) {
			y := l.Activation(ShapeOf(shape))
			for i, part := range in {
				l.Emit(&kernels.Copy{X: part.Tensor, Y: y.Channels(starts[i], part.C)})
			}
			return value{Tensor: y}, nil
		},
		gradients: func(_, dy *gorgonia.Node) []*op {
			var gradients []*op
			for i, part := range inputs {
				gradients = append(gradients, region("Slice", dy, starts[i], part.node.Shape()))
			}
			return gradients
		},
	}).apply()
}

func withChannels(shape tensor.Shape, channels int) tensor.Shape {
	return append(slices.Clone(shape[:len(shape)-1]), channels)
}

// Pad brings x to rows by cols pixels by adding zeros, or dropping pixels, at
// the bottom and the right. If x has that size, it returns x.
func Pad(x *gorgonia.Node, rows, cols int) (*gorgonia.Node, error) {
	in, err := activationShape(x)
	if err != nil {
		return nil, err
	}
	if min(rows, cols) < 1 {
		return nil, fmt.Errorf("cannot pad to %dx%d pixels", cols, rows)
	}
	if in.H == rows && in.W == cols {
		return x, nil
	}
	o := region("Pad", x, 0, tensor.Shape{in.N, rows, cols, in.C})
	o.gradients = func(_, dy *gorgonia.Node) []*op { return []*op{region("Crop", dy, 0, x.Shape())} }
	return o.apply()
}

// region copies the part of x that has the given shape and first channel.
func region(name string, x *gorgonia.Node, channel int, shape tensor.Shape) *op {
	return &op{
		name: name, inputs: []input{{x, activation}}, shape: shape,
		lower: func(l *Lowering, in []value) (value, error) {
			y := l.Activation(ShapeOf(shape))
			return l.produce(y, &kernels.Copy{X: in[0].Channels(channel, y.C), Y: y})
		},
	}
}
