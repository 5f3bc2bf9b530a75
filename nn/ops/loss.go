package ops

import (
	"errors"

	"gorgonia.org/gorgonia"

	"github.com/quell/quell/kernels"
	"github.com/quell/quell/nn/plan"
)

// MSE is the scalar weight·mean((x - target)²). The target has no gradient.
func MSE(x, target *gorgonia.Node, weight float32) (*gorgonia.Node, error) {
	if _, err := activationShape(x); err != nil {
		return nil, err
	}
	if err := expectShape(target, x.Shape()...); err != nil {
		return nil, err
	}
	return loss("MSE", []input{{x, activation}, {target, activation | fixed}}, weight,
		func(l *Lowering, in []value) lossKernel {
			k := plan.Once(l.List, &kernels.MSE{X: in[0].Tensor, Target: in[1].Tensor})
			return lossKernel{loss: &k.Loss, dx: &k.DX, scale: &k.Scale}
		})
}

// CrossEntropy is the scalar mean of weights[n] · -log softmax(logits[n])[labels[n]]
// over the N samples. The labels are int32 and [N]; weights is [N], or nil for ones.
func CrossEntropy(logits, labels, weights *gorgonia.Node) (*gorgonia.Node, error) {
	shape, err := activationShape(logits)
	if err != nil {
		return nil, err
	}
	if shape.H*shape.W != 1 {
		return nil, expectShape(logits, shape.N, shape.C)
	}
	inputs := []input{{logits, activation}, {labels, dense | fixed | integer}}
	if weights != nil {
		inputs = append(inputs, input{weights, dense | fixed})
	}
	for _, vector := range inputs[1:] {
		if err := expectShape(vector.node, shape.N); err != nil {
			return nil, err
		}
	}
	return loss("CrossEntropy", inputs, 1, func(l *Lowering, in []value) lossKernel {
		k := plan.Once(l.List, &kernels.CrossEntropy{X: in[0].Tensor, Labels: in[1].Tensor, Weights: optional(in, 2)})
		return lossKernel{loss: &k.Loss, dx: &k.DX, scale: &k.Scale}
	})
}

// lossKernel points at the fields that the loss kernels have in common.
type lossKernel struct {
	loss, dx *kernels.Tensor
	scale    *float32
}

// loss returns weight times the mean of a kernel's losses for inputs[0]. The
// loss and its gradient share one call.
func loss(name string, inputs []input, weight float32, kernel func(*Lowering, []value) lossKernel) (*gorgonia.Node, error) {
	x := inputs[0].node
	shape := ShapeOf(x.Shape())
	factor := weight / float32(shape.N)
	forward := func(l *Lowering, in []value) lossKernel {
		k := kernel(l, in)
		if !k.loss.Present() {
			*k.loss = l.Dense(kernels.F32, kernels.Vector(shape.N))
		}
		return k
	}
	backward := func(l *Lowering, in []value) (value, error) {
		upstream, k := in[len(inputs)], forward(l, in[:len(inputs)])
		if upstream.Present() || k.dx.Present() {
			return value{}, errors.New("a loss must enter the cost once, with a constant weight")
		}
		*k.dx, *k.scale = l.Activation(shape), factor*upstream.factor
		return value{Tensor: *k.dx}, nil
	}
	return (&op{
		name: name, inputs: inputs,
		lower: func(l *Lowering, in []value) (value, error) {
			return value{Tensor: *forward(l, in).loss, factor: factor}, nil
		},
		gradients: func(_, dy *gorgonia.Node) []*op {
			return []*op{{name: name + "Grad", inputs: append(inputs[:len(inputs):len(inputs)], input{dy, dense}), shape: x.Shape(), lower: backward}}
		},
	}).apply()
}
