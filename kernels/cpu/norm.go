package cpu

import (
	"math"

	"github.com/quell/quell/kernels"
	"github.com/quell/quell/kernels/cpu/internal/micro"
)

// norm is a batch normalisation, with the table of constants that the kernels read.
type norm struct {
	*kernels.Norm
	x              *view
	sums           []float64
	gamma, beta    []float32
	table          place
	stride         int
	floor, ceiling float32
}

func (p *planner) norm(n *kernels.Norm, x kernels.Tensor) *norm {
	stride := 4 * p.vectors(x.C)
	floor, ceiling := float32(math.NaN()), float32(math.NaN())
	if n.Rectify {
		floor, ceiling = 0, ceilingOf(n.Ceiling)
	}
	return &norm{n, viewOf(x), values[float64](n.Sums), values[float32](n.Gamma), values[float32](n.Beta), p.shared.take(micro.NormParams * stride), stride, floor, ceiling}
}

func (n *norm) row(i int) []float32 { return micro.Slice[float32](n.table.ptr(i*n.stride), n.x.C) }

func (n *norm) statistics(c int) (mean, variance float64) {
	mean = n.sums[c] / float64(n.Count)
	return mean, max(n.sums[n.x.C+c]/float64(n.Count)-mean*mean, 0)
}

func precision(variance float64, epsilon float32) float64 {
	return 1 / math.Sqrt(variance+float64(epsilon))
}

// set fills in channel c of the table, and returns 1/σ.
func (n *norm) set(c int, mean, variance float64) float64 {
	scale := precision(variance, n.Epsilon)
	n.row(micro.Mean)[c], n.row(micro.Gain)[c], n.row(micro.Shift)[c] = float32(mean), float32(float64(n.gamma[c])*scale), n.beta[c]
	return scale
}

func (n *norm) pixels() split { return byBytes(n.x.Pixels(), n.x.C*n.x.size) }

// arguments prepares w.rows for some pixels.
func (n *norm) arguments(w *worker, pixels span, y, other *view) *micro.Rows {
	w.rows = micro.Rows{
		Pixels: pixels.len(), Channels: n.x.C, X: n.x.at(pixels.from, 0), Y: y.at(pixels.from, 0), P: other.at(pixels.from, 0),
		Params: micro.Strided{At: n.table.ptr(0), Stride: n.stride}, Floor: n.floor, Ceiling: n.ceiling,
	}
	return &w.rows
}

func (p *planner) batchNorm(op *kernels.BatchNorm) {
	n, y, add := p.norm(&op.Norm, op.X), viewOf(op.Y), viewOf(op.Add)
	means, variances := values[float32](op.RunningMean), values[float32](op.RunningVar)
	follow := func(running *float32, now float64) {
		*running = float32(float64(*running) + float64(op.Momentum)*(now-float64(*running)))
	}
	p.serial(func() {
		for c := range n.x.C {
			if n.sums == nil {
				n.set(c, float64(means[c]), float64(variances[c]))
				continue
			}
			mean, variance := n.statistics(c)
			n.set(c, mean, variance)
			follow(&means[c], mean)
			follow(&variances[c], variance*float64(n.Count)/float64(max(n.Count-1, 1)))
		}
	})
	p.each(n.pixels(), func(w *worker, pixels span) {
		r := n.arguments(w, pixels, y, add)
		r.Flags = flag(micro.WithAdd, add.present())
		w.set.Normalize[y.dtype](r)
	})
}

func (p *planner) normGradSums(op *kernels.NormGradSums) {
	n, dy, none := p.norm(&op.Norm, op.X), viewOf(op.DY), &view{}
	pixels, scales := summed(n.x), make([]float64, dy.C)
	sums := p.partials(pixels.parts, dy.C)
	p.serial(func() {
		for c := range scales {
			mean, variance := n.statistics(c)
			scales[c] = n.set(c, mean, variance)
		}
	})
	p.parallel(pixels.parts, func(w *worker, i int) {
		sums.reset(i, span{0, dy.C})
		for piece := range pixels.part(i).by(reducedPixels(dy.C)).each {
			r := n.arguments(w, piece, none, dy)
			r.Sums = sums.at(i, 0)
			w.set.NormGradSums[dy.dtype](r)
		}
	})
	totals, dGamma, dBeta := values[float64](op.GradSums), values[float32](op.DGamma), values[float32](op.DBeta)
	p.serial(func() {
		copy(totals, sums.all())
		for c, scale := range scales {
			totals[dy.C+c] *= scale
			dBeta[c], dGamma[c] = float32(totals[c]), float32(totals[dy.C+c])
		}
	})
}

func (p *planner) normGrad(op *kernels.NormGrad) {
	n, dy, dx, totals := p.norm(&op.Norm, op.X), viewOf(op.DY), viewOf(op.DX), values[float64](op.GradSums)
	p.serial(func() {
		for c := range dx.C {
			mean, variance := n.statistics(c)
			scale := n.set(c, mean, variance)
			share := -float64(n.gamma[c]) * scale / float64(n.Count)
			n.row(micro.Offset)[c], n.row(micro.Slope)[c] = float32(share*totals[c]), float32(share*scale*totals[dx.C+c])
		}
	})
	p.each(n.pixels(), func(w *worker, pixels span) { w.set.NormGrad[dx.dtype](n.arguments(w, pixels, dx, dy)) })
}

func (p *planner) foldNorm(op *kernels.FoldNorm) {
	weights, folded := values[float32](op.W), values[float32](op.FoldedW)
	bias, foldedBias := values[float32](op.Bias), values[float32](op.FoldedBias)
	gamma, beta := values[float32](op.Gamma), values[float32](op.Beta)
	means, variances := values[float32](op.RunningMean), values[float32](op.RunningVar)
	size := len(weights) / len(gamma)
	p.each(byBytes(len(gamma), 4*size), func(_ *worker, outputs span) {
		for k := outputs.from; k < outputs.to; k++ {
			scale, centred := float32(float64(gamma[k])*precision(float64(variances[k]), op.Epsilon)), -means[k]
			if bias != nil {
				centred += bias[k]
			}
			foldedBias[k] = scale*centred + beta[k]
			row := folded[k*size:][:size]
			for i, weight := range weights[k*size:][:size] {
				row[i] = scale * weight
			}
		}
	})
}
