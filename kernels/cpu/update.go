package cpu

import (
	"math"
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
	squaredNorm, step, halted := &values[float64](op.SquaredNorm)[0], &values[kernels.Step](op.Step)[0], &values[int32](op.Halted)[0]
	p.serial(func() {
		if *halted == 0 && (math.IsNaN(*squaredNorm) || math.IsInf(*squaredNorm, 0)) {
			*halted = int32(step.Index + 1)
		}
	})
	p.each(into(len(params), cacheLine, min(even(4*len(params)/grain), maxTasks)), func(w *worker, part span) {
		if *halted != 0 {
			return
		}
		for i, piece := range [...]span{part.within(span{0, op.Decayed}), part.within(span{op.Decayed, len(params)})} {
			if piece.len() == 0 {
				continue
			}
			u := &w.update
			*u = coefficients(op, step, *squaredNorm, i == 0)
			u.Params, u.Grads, u.M = unsafe.Pointer(&params[piece.from]), unsafe.Pointer(&grads[piece.from]), unsafe.Pointer(&first[piece.from])
			u.Count = piece.len()
			if second == nil {
				w.set.SGD(u)
			} else {
				u.V = unsafe.Pointer(&second[piece.from])
				w.set.Adam(u)
			}
		}
	})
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
