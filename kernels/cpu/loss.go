package cpu

import (
	"math"
	"slices"

	"github.com/quell/quell/kernels"
	"github.com/quell/quell/kernels/cpu/internal/micro"
)

func (p *planner) mse(op *kernels.MSE) {
	x, target, dx, loss := viewOf(op.X), viewOf(op.Target), viewOf(op.DX), values[float32](op.Loss)
	area := x.H * x.W
	pixels := into(area, 1, min(area*4*p.vectors(x.C)/grain, 8))
	sums := p.partials(x.N*pixels.parts, x.C)
	p.parallel(sums.parts, func(w *worker, i int) {
		sums.reset(i, span{0, x.C})
		for piece := range pixels.part(i % pixels.parts).by(reducedPixels(sums.channels)).each {
			first := i/pixels.parts*area + piece.from
			w.rows = micro.Rows{
				Pixels: piece.len(), Channels: x.C, X: x.at(first, 0), P: target.at(first, 0), Y: dx.at(first, 0), Sums: sums.at(i, 0),
				Scale: 2 * op.Scale / float32(area*x.C), Flags: flag(micro.WithStore, dx.present()),
			}
			w.set.Residual[x.dtype](&w.rows)
		}
	})
	p.serial(func() {
		for n := range loss {
			loss[n] = float32(sums.squares(span{n * pixels.parts, (n + 1) * pixels.parts}) / float64(area*x.C))
		}
	})
}

func (p *planner) crossEntropy(op *kernels.CrossEntropy) {
	x, dx := viewOf(op.X), viewOf(op.DX)
	labels, weights, loss := values[int32](op.Labels), values[float32](op.Weights), values[float32](op.Loss)
	scratch := p.slot(4 * x.C)
	const cost = 64 // an exponential takes as long as moving this many bytes
	p.each(byBytes(x.N, cost*x.C), func(w *worker, samples span) {
		row := w.strided(scratch, 0, 0)
		for n := samples.from; n < samples.to; n++ {
			w.move(row, x.at(n, 0), kernels.F32, x.dtype, 1, x.C)
			weight := 1.0
			if weights != nil {
				weight = float64(weights[n])
			}
			loss[n] = float32(weight * softmaxLoss(row.Floats(0, x.C), int(labels[n]), weight*float64(op.Scale)))
			if dx.present() {
				w.move(dx.at(n, 0), row, dx.dtype, kernels.F32, 1, x.C)
			}
		}
	})
}

// softmaxLoss returns the loss of the logits, which is NaN for a label that is
// not among them, and replaces them by scale times its gradient.
func softmaxLoss(logits []float32, label int, scale float64) float64 {
	most, sum, loss := float64(slices.Max(logits)), 0.0, math.NaN()
	for _, logit := range logits {
		sum += math.Exp(float64(logit) - most)
	}
	for c, logit := range logits {
		share := math.Exp(float64(logit)-most) / sum
		if c == label {
			share, loss = share-1, math.Log(sum)+(most-float64(logit))
		}
		logits[c] = float32(scale * share)
	}
	return loss
}

func (p *planner) tally(op *kernels.Tally) {
	x, total := values[float32](op.X), values[float64](op.Total)
	p.serial(func() {
		for _, v := range x {
			total[0] += float64(v)
		}
	})
}
