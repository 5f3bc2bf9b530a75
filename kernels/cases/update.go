package cases

import (
	"fmt"
	"math"

	"github.com/quell/quell/kernels"
)

func squaredNormCase(n int) Case {
	return newCase(fmt.Sprint(n), 0, func(m *Maker) *kernels.SquaredNorm {
		return &kernels.SquaredNorm{X: m.Normal(m.floats(n), 0, 1), Sum: m.doubles(1)}
	})
}

// updateCase is Adam without clipping or decay, until the changes are made. Its
// settings are far larger than in training, so that each term shows in the result.
func updateCase(n int, name string, changes ...func(*Maker, *kernels.Update)) Case {
	return newCase(fmt.Sprintf("%d/%s", n, name), 0, func(m *Maker) *kernels.Update {
		step := kernels.Step{Index: 2, LearningRate: 0.3, Beta1: 0.8, Correction1: 0.488, Correction2: 0.271}
		op := &kernels.Update{
			Params: m.Normal(m.floats(n), 0, 1), Grads: m.Normal(m.floats(n), 0.1, 1),
			M: m.Normal(m.floats(n), 0, 0.5), V: m.uniform(m.floats(n), 0.1, 1),
			Step: structs(m, step), Halted: m.set(m.Dense(kernels.I32, kernels.Vector(1)), 0),
			Beta2: 0.9, Epsilon: 0.01,
		}
		var squares float64
		for _, g := range contents(op.Grads) {
			squares += g * g
		}
		op.SquaredNorm = m.set(m.doubles(1), squares)
		for _, change := range changes {
			change(m, op)
		}
		return op
	})
}

func sgd(_ *Maker, op *kernels.Update) { op.V = kernels.Tensor{} }

// decayed ends the decay inside a vector of four.
func decayed(_ *Maker, op *kernels.Update) { op.WeightDecay, op.Decayed = 0.2, op.Params.C*2/3|1 }

func decoupled(_ *Maker, op *kernels.Update) { op.Decoupled = true }

// maxNorm puts the limit at a multiple of the gradient's norm.
func maxNorm(multiple float64) func(*Maker, *kernels.Update) {
	return func(_ *Maker, op *kernels.Update) {
		op.MaxNorm = float32(multiple * math.Sqrt(contents(op.SquaredNorm)[0]))
	}
}

func squaredNorm(v float64) func(*Maker, *kernels.Update) {
	return func(m *Maker, op *kernels.Update) { m.set(op.SquaredNorm, v) }
}

func unchecked(_ *Maker, op *kernels.Update) { op.SquaredNorm = kernels.Tensor{} }

// diverged spoils every gradient, since without a norm only those parameters are sure to stay.
func diverged(m *Maker, op *kernels.Update) {
	m.Fill(op.Grads, func(i int) float64 { return []float64{math.NaN(), math.Inf(1), math.Inf(-1)}[i%3] })
}

func halted(m *Maker, op *kernels.Update) { m.set(op.Halted, 2) }

// fresh is the first step, for parameters some of which have no gradient.
func fresh(m *Maker, op *kernels.Update) {
	zero := func(int) float64 { return 0 }
	grads := contents(op.Grads)
	m.Fill(op.M, zero)
	m.Fill(op.V, zero)
	m.Fill(op.Grads, func(i int) float64 { return grads[i] * float64(min(i%5, 1)) })
	op.Epsilon = 1e-8
}

func updateCases() []Case {
	return []Case{
		squaredNormCase(1), squaredNormCase(7), squaredNormCase(1024), squaredNormCase(70001),
		withNaN(squaredNormCase(131), "X"),
		updateCase(1, "adam"),
		updateCase(1024, "adam"),
		updateCase(131, "adam/fresh", fresh),
		updateCase(1027, "adam/decayed", decayed),
		updateCase(70001, "adam/decoupled/clipped", decayed, decoupled, maxNorm(0.4)),
		updateCase(258, "adam/decayed/clipped", decayed, maxNorm(0.4)),
		updateCase(67, "adam/unclipped", maxNorm(3)),
		updateCase(7, "sgd", sgd),
		updateCase(1029, "sgd/decayed/clipped", sgd, decayed, maxNorm(0.4)),
		updateCase(515, "sgd/decoupled", sgd, decayed, decoupled),
		updateCase(5003, "adam/nan", decayed, decoupled, squaredNorm(math.NaN())),
		updateCase(131, "sgd/infinite", sgd, maxNorm(1), squaredNorm(math.Inf(1))),
		updateCase(131, "adam/halted", halted),
		updateCase(70001, "adam/no-norm/decoupled", decayed, decoupled, unchecked),
		updateCase(1029, "sgd/no-norm", sgd, unchecked),
		updateCase(5003, "adam/no-norm/nan", decayed, unchecked, diverged),
		updateCase(131, "adam/no-norm/halted", halted, unchecked),
		updateCase(131, "adam/halted/nan", halted, squaredNorm(math.NaN())),
	}
}
