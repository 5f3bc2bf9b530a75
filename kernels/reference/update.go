package reference

import (
	"math"

	"github.com/quell/quell/kernels"
)

func update(op *kernels.Update) {
	step := loadStructs[kernels.Step](op.Step, 1)[0]
	if load(op.Halted).values[0] != 0 {
		return
	}
	var norm float64
	if op.SquaredNorm.Present() {
		norm = math.Sqrt(load(op.SquaredNorm).values[0])
	} else {
		for _, g := range load(op.Grads).values {
			norm = math.Hypot(norm, g)
		}
	}
	if math.IsNaN(norm) || math.IsInf(norm, 0) {
		store(op.Halted, []float64{float64(step.Index + 1)})
		return
	}
	clip := 1.0
	if op.MaxNorm > 0 {
		clip = min(1, float64(op.MaxNorm)/(norm+1e-6))
	}
	rate, beta1, beta2 := float64(step.LearningRate), float64(step.Beta1), float64(op.Beta2)
	p, m, v := load(op.Params).values, load(op.M).values, load(op.V).values
	for i, g := range load(op.Grads).values {
		g *= clip
		if i < op.Decayed {
			if decay := float64(op.WeightDecay) * p[i]; op.Decoupled {
				p[i] -= rate * decay
			} else {
				g += decay
			}
		}
		if !op.V.Present() {
			m[i] = beta1*m[i] + g
			p[i] -= rate * m[i]
			continue
		}
		m[i] = beta1*m[i] + (1-beta1)*g
		v[i] = beta2*v[i] + (1-beta2)*g*g
		p[i] -= rate * (m[i] / float64(step.Correction1)) / (math.Sqrt(v[i]/float64(step.Correction2)) + float64(op.Epsilon))
	}
	store(op.Params, p)
	store(op.M, m)
	store(op.V, v)
}
