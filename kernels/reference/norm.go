package reference

import (
	"math"

	"github.com/quell/quell/kernels"
)

// channelSums returns the sum of x to the given power, for each channel.
func channelSums(x array, power float64) []float64 {
	sums := make([]float64, x.C)
	for i, v := range x.values {
		sums[i%x.C] += math.Pow(v, power)
	}
	return sums
}

func moments(x array) []float64 { return append(channelSums(x, 1), channelSums(x, 2)...) }

// normalizer is a [kernels.Norm] with its operands loaded, one value a channel.
type normalizer struct {
	kernels.Norm
	gamma, beta, mean, variance []float64
}

func loadNorm(norm kernels.Norm) *normalizer {
	z := &normalizer{Norm: norm, gamma: load(norm.Gamma).values, beta: load(norm.Beta).values}
	sums, count := load(norm.Sums).values, float64(norm.Count)
	channels := len(sums) / 2
	for c := range channels {
		mean := sums[c] / count
		z.mean = append(z.mean, mean)
		z.variance = append(z.variance, max(sums[channels+c]/count-mean*mean, 0))
	}
	return z
}

func (z *normalizer) deviation(c int) float64 { return math.Sqrt(z.variance[c] + float64(z.Epsilon)) }

// forward returns x̂, and y before the ReLU, for a value x of channel c.
func (z *normalizer) forward(c int, x float64) (xHat, y float64) {
	xHat = (x - z.mean[c]) / z.deviation(c)
	return xHat, z.gamma[c]*xHat + z.beta[c]
}

// backward returns x̂, and the part g of dy that the ReLU lets through.
func (z *normalizer) backward(c int, x, dy float64) (xHat, g float64) {
	xHat, y := z.forward(c, x)
	if z.Rectify && blocked(y, z.Ceiling) {
		return xHat, 0
	}
	return xHat, dy
}

func batchNorm(op *kernels.BatchNorm) {
	z, x := loadNorm(op.Norm), load(op.X)
	runningMean, runningVar := load(op.RunningMean).values, load(op.RunningVar).values
	if op.Sums.Present() {
		momentum, unbias := float64(op.Momentum), float64(op.Count)/float64(max(op.Count-1, 1))
		for c := range runningMean {
			runningMean[c] += momentum * (z.mean[c] - runningMean[c])
			runningVar[c] += momentum * (z.variance[c]*unbias - runningVar[c])
		}
		store(op.RunningMean, runningMean)
		store(op.RunningVar, runningVar)
	} else {
		z.mean, z.variance = runningMean, runningVar
	}
	for i, v := range x.values {
		_, x.values[i] = z.forward(i%x.C, v)
	}
	finish(op.Y, x, kernels.Epilogue{Add: op.Add, ReLU: op.Rectify, Ceiling: op.Ceiling})
}

func normGradSums(op *kernels.NormGradSums) {
	z, x := loadNorm(op.Norm), load(op.X)
	sums := make([]float64, 2*x.C)
	for i, dy := range load(op.DY).values {
		c := i % x.C
		xHat, g := z.backward(c, x.values[i], dy)
		sums[c] += g
		sums[x.C+c] += g * xHat
	}
	store(op.GradSums, sums)
	store(op.DBeta, sums[:x.C])
	store(op.DGamma, sums[x.C:])
}

func normGrad(op *kernels.NormGrad) {
	z, x, dx := loadNorm(op.Norm), load(op.X), zeros(op.DX.Shape)
	sums, count := load(op.GradSums).values, float64(op.Count)
	for i, dy := range load(op.DY).values {
		c := i % x.C
		xHat, g := z.backward(c, x.values[i], dy)
		dx.values[i] = z.gamma[c] / z.deviation(c) * (g - sums[c]/count - xHat*sums[x.C+c]/count)
	}
	store(op.DX, dx.values)
}

func foldNorm(op *kernels.FoldNorm) {
	weights, folded := load(op.W), zeros(op.W.Shape)
	gamma, beta := load(op.Gamma).values, load(op.Beta).values
	mean, variance := load(op.RunningMean).values, load(op.RunningVar).values
	bias := make([]float64, weights.N)
	copy(bias, load(op.Bias).values)
	for k := range bias {
		s := gamma[k] / math.Sqrt(variance[k]+float64(op.Epsilon))
		addScaled(folded.sample(k), s, weights.sample(k))
		bias[k] = s*(bias[k]-mean[k]) + beta[k]
	}
	store(op.FoldedW, folded.values)
	store(op.FoldedBias, bias)
}
