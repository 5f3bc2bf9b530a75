package cpu

import (
	"math"
	"sync/atomic"
	"unsafe"

	"github.com/quell/quell/kernels"
	"github.com/quell/quell/kernels/cpu/internal/micro"
)

// squaredNorm takes the moments of X as pixels of one vector each.
func (p *planner) squaredNorm(op *kernels.SquaredNorm) {
	x, total, lanes := values[float32](op.X), values[float64](op.Sum), p.set.Lanes
	sums := p.moments(&view{kernels.Shape{N: 1, H: 1, W: len(x) / lanes, C: lanes}, placeOf(op.X), kernels.F32, 4, 4 * lanes})
	p.serial(func() {
		total[0] = sums.squares(span{0, sums.parts})
		for _, v := range x[len(x)/lanes*lanes:] {
			total[0] += float64(v) * float64(v)
		}
	})
}

func (p *planner) update(op *kernels.Update) {
	params, grads, first, second := values[float32](op.Params), values[float32](op.Grads), values[float32](op.M), values[float32](op.V)
	step, halted := &values[kernels.Step](op.Step)[0], &values[int32](op.Halted)[0]
	checked, squaredNorm := op.SquaredNorm.Present(), new(float64)
	if checked {
		squaredNorm = &values[float64](op.SquaredNorm)[0]
	}
	const block = 1024 // gradients that are checked, and then used while in the cache
	var diverged atomic.Bool
	sums := p.slot(2 * 8 * p.set.Lanes)
	p.each(into(len(params), cacheLine, min(even(4*len(params)/grain), maxTasks)), func(w *worker, part span) {
		if *halted != 0 || !finite(*squaredNorm) {
			return
		}
		u := &w.update
		for i, kind := range [...]span{{0, op.Decayed}, {op.Decayed, len(params)}} {
			*u = coefficients(op, step, *squaredNorm, i == 0)
			for piece := range part.within(kind).by(block).each {
				if !checked && !finite(w.sum(grads[piece.from:piece.to], sums)) {
					diverged.Store(true)
					continue
				}
				u.Params, u.Grads, u.M = unsafe.Pointer(&params[piece.from]), unsafe.Pointer(&grads[piece.from]), unsafe.Pointer(&first[piece.from])
				u.Count = piece.len()
				if second == nil {
					w.set.SGD(u)
				} else {
					u.V = unsafe.Pointer(&second[piece.from])
					w.set.Adam(u)
				}
			}
		}
	})
	p.serial(func() {
		if (diverged.Swap(false) || !finite(*squaredNorm)) && *halted == 0 {
			*halted = int32(step.Index + 1)
		}
	})
}

func finite(x float64) bool { return !math.IsNaN(x) && !math.IsInf(x, 0) }

// sum adds up x, with the help of two vectors of float64 in scratch.
func (w *worker) sum(x []float32, scratch slot) (total float64) {
	lanes := w.set.Lanes
	if len(x) >= lanes {
		w.rows = micro.Rows{Pixels: len(x) / lanes, Channels: lanes, X: micro.Strided{At: unsafe.Pointer(&x[0]), Stride: 4 * lanes}, Sums: w.strided(scratch, 0, 8*lanes)}
		zero(w.rows.Sums.At, 2*8*lanes)
		w.set.Moments[kernels.F32](&w.rows)
		for _, v := range micro.Slice[float64](w.rows.Sums.At, lanes) {
			total += v
		}
	}
	for _, v := range x[len(x)/lanes*lanes:] {
		total += float64(v)
	}
	return total
}

func coefficients(op *kernels.Update, step *kernels.Step, squaredNorm float64, decayed bool) micro.Update {
	u := micro.Update{Clip: 1, Beta1: step.Beta1, Rest1: 1, Rate: step.LearningRate}
	if op.MaxNorm > 0 {
		u.Clip = float32(min(1, float64(op.MaxNorm)/(math.Sqrt(squaredNorm)+1e-6)))
	}
	if decayed && op.Decoupled {
		u.Shrink = step.LearningRate * op.WeightDecay
	} else if decayed {
		u.Decay = op.WeightDecay
	}
	if op.V.Present() {
		u.Rest1, u.Beta2, u.Rest2 = 1-step.Beta1, op.Beta2, 1-op.Beta2
		u.Rate, u.Unbias, u.Epsilon = step.LearningRate/step.Correction1, 1/step.Correction2, op.Epsilon
	}
	return u
}
