package ops

import (
	"errors"

	"gorgonia.org/gorgonia"

	"github.com/quell/quell/kernels"
	"github.com/quell/quell/nn/plan"
)

// Batch norm's constants, which are PyTorch's defaults.
const (
	NormEpsilon  = 1e-5 // added to the variance
	NormMomentum = 0.1  // the share of a batch in the running statistics
)

// BatchNorm normalises each channel of x, scales it by gamma and shifts it by
// beta. In training it uses the batch's statistics and updates the values of
// mean and variance in place; otherwise it uses those two. All four are [C].
func BatchNorm(x, gamma, beta, mean, variance *gorgonia.Node) (*gorgonia.Node, error) {
	in, err := activationShape(x)
	if err != nil {
		return nil, err
	}
	inputs := []input{{x, activation}, {gamma, dense}, {beta, dense}, {mean, dense | fixed | updated}, {variance, dense | fixed | updated}}
	for _, vector := range inputs[1:] {
		if err := expectShape(vector.node, in.C); err != nil {
			return nil, err
		}
	}
	return (&op{
		name: "BatchNorm", inputs: inputs, shape: x.Shape(),
		lower: func(l *Lowering, v []value) (value, error) {
			y := l.Activation(in)
			return l.produce(y, &kernels.BatchNorm{
				X: v[0].Tensor, Y: y, RunningMean: v[3].Tensor, RunningVar: v[4].Tensor, Momentum: NormMomentum, Norm: l.norm(v),
			})
		},
		gradients: func(_, dy *gorgonia.Node) []*op {
			inputs := append(inputs[:3:3], input{dy, activation})
			gradients := make([]*op, 3)
			for i := range gradients {
				gradients[i] = &op{name: "NormGrad", inputs: inputs, shape: inputs[i].node.Shape(), lower: lowerNormGrad(i)}
			}
			return gradients
		},
	}).apply()
}

// norm returns the normalisation of v[0] by gamma v[1] and beta v[2].
func (l *Lowering) norm(v []value) kernels.Norm {
	norm := kernels.Norm{Gamma: v[1].Tensor, Beta: v[2].Tensor, Count: v[0].Pixels(), Epsilon: NormEpsilon}
	if l.Training {
		moments := plan.Once(l.List, &kernels.Moments{X: v[0].Tensor})
		if !moments.Sums.Present() {
			moments.Sums = l.Dense(kernels.F64, kernels.Vector(2*v[0].C))
		}
		norm.Sums = moments.Sums
	}
	return norm
}

// lowerNormGrad returns the gradient in input 0, 1 or 2 of x, gamma, beta and dy.
func lowerNormGrad(wrt int) lowerFunc {
	return func(l *Lowering, v []value) (value, error) {
		if !l.Training {
			return value{}, errors.New("batch norm has a gradient only in training: evaluate a subgraph without the gradients")
		}
		x, dy, norm := v[0].Tensor, v[3].Tensor, l.norm(v)
		sums := plan.Once(l.List, &kernels.NormGradSums{X: x, DY: dy, Norm: norm})
		if !sums.GradSums.Present() {
			sums.GradSums = l.Dense(kernels.F64, kernels.Vector(2*x.C))
			sums.DGamma, sums.DBeta = l.Dense(kernels.F32, kernels.Vector(x.C)), l.Dense(kernels.F32, kernels.Vector(x.C))
		}
		switch wrt {
		case 1:
			return value{Tensor: sums.DGamma}, nil
		case 2:
			return value{Tensor: sums.DBeta}, nil
		}
		dx := l.Activation(x.Shape)
		return l.produce(dx, &kernels.NormGrad{X: x, DY: dy, GradSums: sums.GradSums, DX: dx, Norm: norm})
	}
}
