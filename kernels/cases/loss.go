package cases

import (
	"fmt"

	"github.com/quell/quell/kernels"
)

func mseCase(s kernels.Shape, grad bool, options Options) Case {
	return newCase(s.String()+label(grad, "/grad"), options, func(m *Maker) *kernels.MSE {
		op := &kernels.MSE{X: m.Input(s), Target: m.Input(s), Loss: m.floats(s.N), Scale: 1.25}
		if grad {
			op.DX = m.Activation(s)
		}
		return op
	})
}

// entropy is a cross-entropy case.
type entropy struct {
	samples, classes int
	spread           float64 // of the logits; exp overflows float32 at 89
	weighted, grad   bool
	options          Options
}

func (e entropy) build() Case {
	detail := fmt.Sprintf("%dx%d/spread%g", e.samples, e.classes, e.spread) + label(e.weighted, "/weighted") + label(e.grad, "/grad")
	return newCase(detail, e.options, func(m *Maker) *kernels.CrossEntropy {
		s := shape(e.samples, 1, 1, e.classes)
		op := &kernels.CrossEntropy{
			X:      m.Normal(m.Activation(s), 0, e.spread),
			Labels: m.uniform(m.Dense(kernels.I32, kernels.Vector(s.N)), 0, float64(s.C)),
			Loss:   m.floats(s.N), Scale: 0.125,
		}
		if e.weighted {
			op.Weights = m.uniform(m.floats(s.N), 0.1, 3)
		}
		if e.grad {
			op.DX = m.Activation(s)
		}
		return op
	})
}

func tallyCase(n int) Case {
	return newCase(fmt.Sprint(n), 0, func(m *Maker) *kernels.Tally {
		return &kernels.Tally{X: m.uniform(m.floats(n), 0.5, 3), Total: m.set(m.doubles(1), 7.5)}
	})
}

func lossCases() []Case {
	return []Case{
		mseCase(shape(3, 17, 19, 3), true, 0),
		mseCase(shape(8, 9, 7, 1), true, Sliced),
		mseCase(shape(1, 67, 71, 3), false, 0),
		mseCase(shape(40, 1, 1, 5), true, Packed),
		mseCase(shape(19, 3, 4, 64), true, 0),
		mseCase(shape(3, 5, 5, 33), false, Sliced),
		entropy{samples: 8, classes: 26, spread: 2, grad: true}.build(),
		entropy{samples: 1, classes: 26, spread: 1}.build(),
		entropy{samples: 19, classes: 2, spread: 2, weighted: true, grad: true, options: Sliced}.build(),
		entropy{samples: 40, classes: 33, spread: 100, weighted: true, grad: true}.build(),
		entropy{samples: 3, classes: 1100, spread: 3, grad: true}.build(),
		entropy{samples: 300, classes: 5, spread: 2, weighted: true, options: Sliced}.build(),
		tallyCase(1), tallyCase(19), tallyCase(1027),
	}
}
