package coldstart

import (
	"context"
	"math"
	"slices"

	"github.com/quell/quell/solvers/locate/batch"
	"github.com/quell/quell/solvers/locate/geom"
)

// patchLimit bounds the points of a patch that is grown anew.
const patchLimit = 60

// Place fills X. It returns the scene's solver, which has just minimised it.
func (s *Scene) Place(ctx context.Context) (*batch.Solver, error) {
	solver, err := batch.NewSolver(ctx, &s.Problem, s.Model, batch.MaxWork)
	if err != nil {
		return nil, err
	}
	layouts := []func() []geom.Vec{s.fromLandmarks, s.fromGuesses, s.fromPaths, s.fromCore, s.fromMirror}
	for k, layout := range layouts {
		x := layout()
		if x == nil {
			continue
		}
		if err := solver.Minimize(ctx, x, s.typical*s.typical/100, batch.Rough); err != nil {
			return nil, err
		}
		if err := s.repair(ctx, solver, x); err != nil {
			return nil, err
		}
		if s.X == nil {
			s.X = x
			continue
		}
		s.fuse(x)
		// A large network is worth more layouts only while it is strained.
		if len(x) > 2000 && k > 0 && len(s.strained(s.X)) < len(x)/200 {
			break
		}
	}
	if err := s.repair(ctx, solver, s.X); err != nil {
		return nil, err
	}
	return solver, solver.Minimize(ctx, s.X, 0, batch.Fine)
}

// fromMirror reflects the best map in the plane of the priors. If they are nearly
// flat, the layouts before may all have taken the wrong side.
func (s *Scene) fromMirror() []geom.Vec {
	_, given := s.given()
	mirror, thickness := geom.FitPlane(s.Dim, given)
	if thickness > s.typical*s.typical/4 {
		return nil
	}
	x := slices.Clone(s.X)
	for i, st := range s.Standing {
		if st.Loose {
			x[i] = mirror.Reflect(x[i])
		}
	}
	return x
}

// residual returns a range's, in its sigmas.
func (s *Scene) residual(r *batch.Range, x []geom.Vec) float64 {
	return (s.Model.Distance(r.Measured) - r.Span(x).Norm()) / math.Sqrt(s.Model.Noise*s.Model.Noise+r.Slack)
}

// strained returns the loose points whose ranges fit worse than noise and a few long ones explain.
func (s *Scene) strained(x []geom.Vec) (points []int32) {
	for i, ranges := range s.incident {
		var cost, least float64
		for _, r := range ranges {
			z := s.residual(r, x)
			cost, least = cost+s.Model.Cost(z), min(least, z)
		}
		if s.Standing[i].Loose && (least < -3.5 || cost > 2+float64(len(ranges))*(0.7+6*s.Model.Long)) {
			points = append(points, int32(i))
		}
	}
	return points
}

// cost returns the terms that involve any of the points.
func (s *Scene) cost(x []geom.Vec, points []int32) (cost float64) {
	s.stamp++
	for _, i := range points {
		s.enter(i)
		cost += s.Priors[i].Precision.Quad(x[i].Sub(s.Priors[i].Mean)) / 2
		for _, r := range s.incident[i] {
			if s.mark[r.Other(i)] != s.stamp {
				cost += s.Model.Cost(s.residual(r, x))
			}
		}
	}
	return cost
}

// try lets change move the points, relaxes them, and keeps that only if the cost has fallen.
func (s *Scene) try(x []geom.Vec, points []int32, change func()) bool {
	before, old := s.cost(x, points), make([]geom.Vec, len(points))
	for k, i := range points {
		old[k] = x[i]
	}
	change()
	for range 4 {
		for _, i := range points {
			x[i] = s.focus(i, x, false).Descend(x[i], 1).At
		}
	}
	if s.cost(x, points) < before-0.5 {
		return true
	}
	for k, i := range points {
		x[i] = old[k]
	}
	return false
}

// around returns the loose points within so many hops of i, nearest first.
func (s *Scene) around(i int32, hops int) []int32 {
	s.stamp++
	s.enter(i)
	patch := []int32{i}
	for range hops {
		for _, j := range patch {
			for _, h := range s.hops[j] {
				if len(patch) < patchLimit && s.Standing[h.to].Loose && s.enter(h.to) {
					patch = append(patch, h.to)
				}
			}
		}
	}
	return patch
}

// repair undoes flips: it looks for a better place for each point, and grows the
// patches around strained points anew.
func (s *Scene) repair(ctx context.Context, solver *batch.Solver, x []geom.Vec) error {
	const rounds = 4
	for range rounds {
		changed := false
		for i, st := range s.Standing {
			if st.Loose {
				site := s.focus(int32(i), x, false)
				best, _ := site.Search(x[i])
				changed = changed || best.Cost < site.Cost(x[i])-2
				x[i] = best.At
			}
		}
		for hops := 1; hops <= 2; hops++ {
			covered := make([]bool, len(x))
			for _, i := range s.strained(x) {
				if covered[i] || ctx.Err() != nil {
					continue
				}
				patch := s.around(i, hops)
				for _, j := range patch[:(len(patch)+1)/2] {
					covered[j] = true
				}
				changed = s.try(x, patch, func() {
					for _, j := range patch {
						x[j] = geom.Nowhere()
					}
					s.grow(x, patch, false)
				}) || changed
			}
		}
		if err := solver.Minimize(ctx, x, 0, batch.Rough); err != nil || !changed {
			return err
		}
	}
	return nil
}

// fuse takes from the map other each connected region that differs from X and fits better.
func (s *Scene) fuse(other []geom.Vec) {
	all := make([]int32, len(other))
	for i := range all {
		all[i] = int32(i)
	}
	if s.cost(other, all) < s.cost(s.X, all)-0.5 {
		s.X, other = other, s.X
	}
	differs := make([]bool, len(other))
	for i := range differs {
		differs[i] = other[i].Sub(s.X[i]).Norm() > max(s.typical/10, 2*s.Model.Noise)
	}
	for i := range differs {
		if !differs[i] {
			continue
		}
		differs[i] = false
		region := []int32{int32(i)}
		for k := 0; k < len(region); k++ {
			for _, h := range s.hops[region[k]] {
				if differs[h.to] {
					differs[h.to], region = false, append(region, h.to)
				}
			}
		}
		s.try(s.X, region, func() {
			for _, j := range region {
				s.X[j] = other[j]
			}
		})
	}
}
