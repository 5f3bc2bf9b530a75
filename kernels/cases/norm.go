package cases

import (
	"fmt"
	"math"

	"github.com/quell/quell/kernels"
)

const normEpsilon = 1e-5

// normalizer is a batch norm layer, from which follow the cases of its ops.
type normalizer struct {
	input   kernels.Shape
	options Options
	mean    float64 // of the channels' means
	others  int     // pixels on other ranks
	flat    bool    // the sums give a variance just below zero
}

func (z normalizer) detail() string {
	return z.input.String() + label(z.mean != 0, fmt.Sprintf("/mean%g", z.mean)) + label(z.others > 0, "/ranks") + label(z.flat, "/flat")
}

// statistics are a mean and a variance for each channel.
type statistics struct{ mean, variance []float64 }

// build draws statistics, then an input that follows them, rather than the other
// way round: so it can leave out values whose side of the ReLU is in doubt.
func (z normalizer) build(m *Maker) (kernels.Tensor, kernels.Norm, statistics) {
	channels, count := z.input.C, z.input.Pixels()+z.others
	norm := kernels.Norm{
		Gamma: m.Fill(m.floats(channels), func(c int) float64 { return math.Copysign(m.between(0.5, 1.5), float64(2-c%4)) }),
		Beta:  m.uniform(m.floats(channels), -0.5, 0.5),
		Count: count, Epsilon: normEpsilon, Rectify: z.options.has(ReLU), Ceiling: z.options.ceiling(),
	}
	s := statistics{make([]float64, channels), make([]float64, channels)}
	sums := make([]float64, 2*channels)
	for c := range channels {
		mean, variance := z.mean+m.between(-1, 1), m.between(0.5, 2)
		if z.flat {
			mean, variance = mean/100, -normEpsilon/2
		}
		sums[c], sums[channels+c] = mean*float64(count), (variance+mean*mean)*float64(count)
		s.mean[c], s.variance[c] = mean, max(variance, 0)
	}
	norm.Sums = m.set(m.doubles(2*channels), sums...)

	gamma, beta := contents(norm.Gamma), contents(norm.Beta)
	x := m.Fill(m.Activation(z.input), func(i int) float64 {
		c := i % channels
		deviation := math.Sqrt(s.variance[c] + normEpsilon)
		for {
			v := m.round(s.mean[c] + deviation*m.Rand.NormFloat64())
			if y := gamma[c]*(v-s.mean[c])/deviation + beta[c]; min(math.Abs(y), math.Abs(y-float64(norm.Ceiling))) > 0.01 {
				return v
			}
		}
	})
	return x, norm, s
}

func (z normalizer) forward(training bool) Case {
	return newCase(z.detail()+label(!training, "/running"), z.options, func(m *Maker) *kernels.BatchNorm {
		x, norm, s := z.build(m)
		op := &kernels.BatchNorm{
			X: x, Y: m.Activation(z.input), Norm: norm, Momentum: 0.1,
			RunningMean: m.Normal(m.floats(x.C), 0, 1), RunningVar: m.uniform(m.floats(x.C), 0.5, 2),
		}
		if z.options.has(Add) {
			op.Add = m.Input(z.input)
		}
		if !training {
			op.Sums, op.Count = kernels.Tensor{}, 0
			m.set(op.RunningMean, s.mean...)
			m.set(op.RunningVar, s.variance...)
		}
		return op
	})
}

func (z normalizer) gradSums() Case {
	return newCase(z.detail(), z.options, func(m *Maker) *kernels.NormGradSums {
		x, norm, _ := z.build(m)
		return &kernels.NormGradSums{
			X: x, DY: m.Input(z.input), Norm: norm,
			GradSums: m.doubles(2 * x.C), DGamma: m.floats(x.C), DBeta: m.floats(x.C),
		}
	})
}

func (z normalizer) grad() Case {
	return newCase(z.detail(), z.options, func(m *Maker) *kernels.NormGrad {
		x, norm, _ := z.build(m)
		sums := m.Normal(m.doubles(2*x.C), 0, 0.3*float64(norm.Count))
		return &kernels.NormGrad{X: x, DY: m.Input(z.input), GradSums: sums, DX: m.Activation(z.input), Norm: norm}
	})
}

func momentsCase(s kernels.Shape, mean float64, options Options) Case {
	return newCase(fmt.Sprintf("%v/mean%g", s, mean), options, func(m *Maker) *kernels.Moments {
		return &kernels.Moments{X: m.Normal(m.Activation(s), mean, 1), Sums: m.doubles(2 * s.C)}
	})
}

func channelSumCase(s kernels.Shape, options Options) Case {
	return newCase(s.String(), options, func(m *Maker) *kernels.ChannelSum {
		return &kernels.ChannelSum{X: m.Normal(m.Activation(s), 0.25, 1), Sum: m.floats(s.C)}
	})
}

func foldCase(weights kernels.Shape, options Options) Case {
	return newCase(weights.String(), options, func(m *Maker) *kernels.FoldNorm {
		vector := func() kernels.Tensor { return m.Normal(m.floats(weights.N), 0, 1) }
		op := &kernels.FoldNorm{
			W: m.Normal(m.Dense(kernels.F32, weights), 0, 1), Gamma: vector(), Beta: vector(),
			RunningMean: vector(), RunningVar: m.uniform(m.floats(weights.N), 0.1, 2), Epsilon: 0.01,
			FoldedW: m.Dense(kernels.F32, weights), FoldedBias: m.floats(weights.N),
		}
		if options.has(Bias) {
			op.Bias = vector()
		}
		return op
	})
}

func normCases() []Case {
	var list []Case
	for _, z := range []normalizer{
		{input: shape(3, 17, 19, 8), options: ReLU},
		{input: shape(8, 7, 5, 1), options: ReLU},
		{input: shape(3, 9, 11, 3)},
		{input: shape(19, 3, 3, 12), options: ReLU | Sliced, others: 200},
		{input: shape(3, 6, 7, 16), options: ReLU | Packed},
		{input: shape(1, 13, 13, 33), options: Sliced},
		{input: shape(3, 11, 11, 48), options: ReLU, mean: 30},
		{input: shape(40, 1, 1, 192), options: ReLU},
		{input: shape(3, 2, 3, 1100), options: ReLU},
		{input: shape(1, 1, 1, 24)},
		{input: shape(3, 4, 5, 5), options: ReLU, flat: true},
		{input: shape(3, 7, 9, 96), options: ReLU | Ceiling},
		{input: shape(8, 3, 5, 5), options: ReLU | Ceiling | Sliced},
	} {
		list = append(list, z.forward(true), z.forward(false), z.gradSums(), z.grad())
	}
	list = append(list, withNaN(normalizer{input: shape(3, 4, 5, 24), options: ReLU}.forward(false), "X"),
		withNaN(normalizer{input: shape(3, 4, 5, 24), options: ReLU | Ceiling}.forward(false), "X"),
		normalizer{input: shape(3, 7, 7, 64), options: Add | ReLU}.forward(true),
		normalizer{input: shape(3, 5, 6, 24), options: Add | Sliced}.forward(true),
		normalizer{input: shape(8, 3, 3, 5), options: Add | ReLU | Ceiling | Packed}.forward(false))

	for i, s := range []kernels.Shape{
		shape(3, 33, 31, 1), shape(8, 9, 7, 3), shape(1, 1, 1, 5), shape(3, 25, 27, 8), shape(19, 4, 3, 12),
		shape(3, 13, 13, 33), shape(3, 14, 14, 64), shape(40, 1, 1, 72), shape(1, 9, 20, 192), shape(3, 3, 5, 1100),
	} {
		options := Options(i%2) * Sliced
		list = append(list, momentsCase(s, 0.5, options), channelSumCase(s, options^Sliced))
	}
	return append(list, momentsCase(shape(8, 24, 24, 16), 100, 0),
		foldCase(shape(8, 3, 3, 3), 0), foldCase(shape(5, 1, 1, 1), Bias),
		foldCase(shape(33, 5, 5, 16), Bias), foldCase(shape(128, 3, 3, 64), 0))
}
