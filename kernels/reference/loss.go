package reference

import (
	"fmt"
	"math"
	"slices"

	"github.com/quell/quell/kernels"
)

func mse(op *kernels.MSE) {
	x, target, dx := load(op.X), load(op.Target), zeros(op.X.Shape)
	loss := make([]float64, x.N)
	for n := range loss {
		difference := x.sample(n)
		addScaled(difference, -1, target.sample(n))
		elements := float64(len(difference))
		loss[n] = dot(difference, difference) / elements
		addScaled(dx.sample(n), float64(op.Scale)*2/elements, difference)
	}
	store(op.Loss, loss)
	store(op.DX, dx.values)
}

func crossEntropy(op *kernels.CrossEntropy) error {
	x, labels, dx := load(op.X), load(op.Labels).values, zeros(op.X.Shape)
	weights := slices.Repeat([]float64{1}, x.N)
	copy(weights, load(op.Weights).values)
	loss := make([]float64, x.N)
	for n := range loss {
		logits, grad, label := x.sample(n), dx.sample(n), int(labels[n])
		if label < 0 || label >= len(logits) {
			return fmt.Errorf("sample %d has label %d, but there are %d classes", n, label, len(logits))
		}
		largest, total := slices.Max(logits), 0.0
		for _, v := range logits {
			total += math.Exp(v - largest)
		}
		loss[n] = weights[n] * (math.Log(total) - (logits[label] - largest))
		scale := float64(op.Scale) * weights[n]
		for c, v := range logits {
			grad[c] = scale * math.Exp(v-largest) / total
		}
		grad[label] -= scale
	}
	store(op.Loss, loss)
	store(op.DX, dx.values)
	return nil
}
