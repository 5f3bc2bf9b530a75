package batch

import (
	"context"
	"slices"

	"github.com/quell/quell/solvers/locate/geom"
)

// Tolerances for [Solver.Minimize]: the squared step of a point, in its sigmas, at which to stop.
const (
	Rough = 1e-3
	Fine  = 1e-6
)

// Minimize moves x, and the bias, to a local minimum. If x may be off by more than
// the noise, slack gives the variance of that: the ranges then start that much
// softer, so that none is taken for an outlier too soon.
func (s *Solver) Minimize(ctx context.Context, x []geom.Vec, slack, tolerance float64) error {
	state := append(slices.Clone(x), s.Bias)
	for ; slack > s.Model.Noise*s.Model.Noise; slack /= 10 {
		if err := s.descend(ctx, state, slack, 10*Rough); err != nil {
			return err
		}
	}
	err := s.descend(ctx, state, 0, tolerance)
	copy(x, state)
	return err
}

// correction is a step, the fall in the pull over it, and 1 / their product.
type correction struct {
	step, change []geom.Vec
	inverse      float64
}

// descend is L-BFGS that starts from the factored Gauss-Newton matrix. The
// corrections learn the curvature that this matrix lacks, so one factoring
// serves many steps.
func (s *Solver) descend(ctx context.Context, x []geom.Vec, slack, tolerance float64) error {
	const factorings, stepsEach = 8, 14
	n := len(x)
	pull, next, nextPull := make([]geom.Vec, n), make([]geom.Vec, n), make([]geom.Vec, n)
	cost := s.evaluate(x, pull, slack)
	for range factorings {
		if err := s.factor(ctx, x, slack, true, s.biased()); err != nil {
			return err
		}
		var history []correction
		for range stepsEach {
			step := s.direction(pull, history)
			slope := inner(step, pull)
			length, nextCost := 1.0, 0.0
			for ; length > 1e-6; length *= 0.3 {
				copy(next, x)
				addScaled(next, step, length)
				if nextCost = s.evaluate(next, nextPull, slack); nextCost <= cost-1e-4*length*slope {
					break
				}
			}
			if length <= 1e-6 {
				if len(history) == 0 {
					return nil
				}
				break
			}
			c := correction{step: step, change: slices.Clone(pull)}
			addScaled(c.step, step, length-1)
			addScaled(c.change, nextPull, -1)
			if curvature := inner(c.step, c.change); curvature > 1e-3*length*length*slope {
				c.inverse = 1 / curvature
				history = append(history, c)
			}
			copy(x, next)
			cost, pull, nextPull, s.Bias = nextCost, nextPull, pull, x[n-1]
			if slope < tolerance*float64(n) || ctx.Err() != nil {
				return ctx.Err()
			}
		}
	}
	return nil
}

func (s *Solver) direction(pull []geom.Vec, history []correction) []geom.Vec {
	v, amounts := slices.Clone(pull), make([]float64, len(history))
	for k, c := range slices.Backward(history) {
		amounts[k] = c.inverse * inner(c.step, v)
		addScaled(v, c.change, -amounts[k])
	}
	s.solve(v)
	for k, c := range history {
		addScaled(v, c.step, amounts[k]-c.inverse*inner(c.change, v))
	}
	return v
}
