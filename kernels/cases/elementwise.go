package cases

import (
	"fmt"

	"github.com/quell/quell/kernels"
)

func copyCase(from kernels.Shape, rows, cols int, options Options) Case {
	return newCase(fmt.Sprintf("%v-%dx%d", from, rows, cols), options, func(m *Maker) *kernels.Copy {
		op := &kernels.Copy{X: m.Input(from), Y: m.Activation(shape(from.N, rows, cols, from.C))}
		op.Epilogue = m.epilogue(op.Y, options)
		return op
	})
}

func copyCases() []Case {
	return []Case{
		copyCase(shape(1, 1, 1, 1), 1, 1, 0),
		copyCase(shape(3, 7, 9, 3), 7, 9, ReLU),
		copyCase(shape(3, 5, 6, 64), 5, 6, Add),
		copyCase(shape(8, 3, 3, 16), 3, 3, Gate|Sliced),
		copyCase(shape(19, 2, 5, 33), 2, 5, AddInPlace|ReLU|Gate),
		copyCase(shape(3, 4, 5, 12), 4, 5, Add|Packed),
		copyCase(shape(3, 6, 5, 5), 6, 5, Unaligned),
		copyCase(shape(1, 9, 7, 64), 9, 7, Add|ReLU|Gate|Unaligned),
		copyCase(shape(3, 6, 8, 8), 7, 9, Sliced),
		copyCase(shape(3, 4, 4, 24), 5, 4, Add|Gate),
		copyCase(shape(3, 7, 9, 8), 6, 8, Gate),
		copyCase(shape(3, 7, 4, 3), 5, 6, AddInPlace|Unaligned),
		copyCase(shape(3, 5, 7, 24), 5, 7, ReLU|Ceiling),
		copyCase(shape(3, 5, 7, 5), 5, 7, Add|Gate|Ceiling|Unaligned),
		withNaN(copyCase(shape(3, 4, 5, 33), 4, 5, ReLU|Gate|Ceiling), "X"),
		withNaN(copyCase(shape(3, 4, 5, 24), 4, 5, ReLU|Gate), "X"),
	}
}

func dropoutCase(s kernels.Shape, p float32, options Options) Case {
	return newCase(fmt.Sprintf("%v/p%g", s, p), options, func(m *Maker) *kernels.Dropout {
		step := kernels.Step{Key: [2]uint32{m.Rand.Uint32(), m.Rand.Uint32()}, Index: m.Rand.Uint32(), FirstSample: 40}
		op := &kernels.Dropout{X: m.Input(s), Step: structs(m, step), Y: m.Activation(s), P: p, Purpose: m.Rand.Uint32()}
		op.Epilogue = m.epilogue(op.Y, options)
		return op
	})
}

func dropoutCases() []Case {
	return []Case{
		dropoutCase(shape(8, 1, 1, 256), 0.1, 0),
		dropoutCase(shape(3, 6, 6, 64), 0.5, Gate),
		dropoutCase(shape(19, 1, 1, 33), 0.5, Add|ReLU),
		dropoutCase(shape(3, 5, 7, 3), 0.9, Sliced),
		dropoutCase(shape(40, 3, 3, 1), 0.25, AddInPlace|Gate),
		dropoutCase(shape(3, 2, 2, 40), 0.2, Gate|Ceiling),
		dropoutCase(shape(1, 3, 5, 12), 0, Packed),
	}
}

func augmentCase(s kernels.Shape, target bool, options Options) Case {
	return newCase(s.String()+label(target, "/target"), options, func(m *Maker) *kernels.Augment {
		samples := make([]kernels.Sample, s.N)
		for n := range samples {
			samples[n] = randomSample(m, s, kernels.Noise(3-n%4))
		}
		if s.N > 4 {
			samples[4] = kernels.Unchanged()
		}
		op := &kernels.Augment{
			Images: m.uniform(m.Dense(kernels.U8, s), 0, 256), Samples: structs(m, samples...), Input: m.Activation(s),
		}
		for c := range s.C {
			op.Mean[c], op.Std[c] = float32(m.between(0.3, 0.6)), float32(m.between(0.2, 0.4))
		}
		if target {
			op.Target = m.Activation(s)
		}
		return op
	})
}

// randomSample returns a warp that reaches past the image's edges. Its terms
// are multiples of 1/1024, so that source positions are exact in float32.
func randomSample(m *Maker, s kernels.Shape, noise kernels.Noise) kernels.Sample {
	near := func(centre, reach float64) float32 {
		return float32(int(1024*m.between(centre-reach, centre+reach))) / 1024
	}
	return kernels.Sample{
		Warp: [6]float32{near(1, 0.2), near(0, 0.3), near(0, float64(s.W)/4), near(0, 0.3), near(1, 0.2), near(0, float64(s.H)/4)},
		Gain: near(1, 0.4), Shift: near(0, 0.2),
		Noise: noise, Level: float32(m.between(0.1, 0.5)), Key: [2]uint32{m.Rand.Uint32(), m.Rand.Uint32()},
		Grain: uint32(max(m.Rand.IntN(6)-2, 0)),
	}
}

func augmentCases() []Case {
	return []Case{
		augmentCase(shape(8, 13, 17, 3), true, 0),
		augmentCase(shape(19, 9, 6, 1), true, Sliced),
		augmentCase(shape(8, 5, 7, 4), false, 0),
		augmentCase(shape(3, 6, 11, 2), true, Packed),
		augmentCase(shape(8, 1, 1, 3), false, Sliced),
	}
}
