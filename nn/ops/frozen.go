package ops

import (
	"gorgonia.org/gorgonia"

	"github.com/quell/quell/kernels"
)

// FreezeNorm makes each [BatchNorm] with the given gamma use its running
// statistics in training too, and leave them as they are. Only its input then
// has a gradient. zeros is [C] and holds nothing else. It must be called before
// gorgonia.Grad.
func FreezeNorm(gamma, zeros *gorgonia.Node) {
	for _, node := range gamma.Graph().AllNodes() {
		o, ok := node.Op().(*op)
		if !ok || o.name != "BatchNorm" || o.inputs[1].node != gamma {
			continue
		}
		for i := range o.inputs[1:] {
			o.inputs[1+i].role = dense | fixed
		}
		o.lower = lowerFrozenNorm
		// The gradient is gamma·dy/σ: the same map with no mean and no beta.
		o.gradients = func(_, dy *gorgonia.Node) []*op {
			inputs := []input{{dy, activation}, o.inputs[1], {zeros, dense}, {zeros, dense}, o.inputs[4]}
			return []*op{{name: "FrozenNormGrad", inputs: inputs, shape: o.shape, lower: lowerFrozenNorm}}
		}
	}
}

// lowerFrozenNorm takes x, gamma, beta, mean and variance.
func lowerFrozenNorm(l *Lowering, v []value) (value, error) {
	y := l.Activation(v[0].Shape)
	return l.produce(y, &kernels.BatchNorm{
		X: v[0].Tensor, Y: y, RunningMean: v[3].Tensor, RunningVar: v[4].Tensor,
		Norm: kernels.Norm{Gamma: v[1].Tensor, Beta: v[2].Tensor, Count: v[0].Pixels(), Epsilon: NormEpsilon},
	})
}
