package batch

import (
	"context"
	"slices"

	"github.com/quell/quell/solvers/locate/geom"
	"github.com/quell/quell/solvers/locate/model"
	"github.com/quell/quell/solvers/locate/network"
)

// Smoother is the problem of a recording. A node has a point at each step at
// which it has a range, unless it cannot have strayed from its odometry since its
// last point. So a node that stays still is one point.
type Smoother struct {
	*Solver
	// X holds the points: the start, then whatever Minimize leaves.
	X []geom.Vec
	// Owners has each point's node.
	Owners []int32

	line   *network.Timeline
	points [][]point // of each node, by step
}

type point struct {
	step  int
	index int32
	tie   int // to the node's point before
}

// NewSmoother builds the problem of the first len(start)/nodes steps. start
// holds a guess for each step and node. A node that is [geom.Nowhere] at step 0,
// or false in a non-nil only, is left out.
func NewSmoother(ctx context.Context, line *network.Timeline, m *model.Model, start []geom.Vec, only []bool, limit float64) (*Smoother, error) {
	n := len(line.Nodes)
	s, p := &Smoother{line: line, points: make([][]point, n)}, &Problem{Dim: line.Dim}
	used := func(i int32) bool { return start[i].Placed() && (only == nil || only[i]) }
	// at returns the point that stands for a node at step t, and the node's offset from it.
	at := func(i int32, t int) (int32, geom.Vec) {
		next, guess := point{step: t, index: int32(len(s.X)), tie: len(p.Ties)}, start[t*n+int(i)]
		prior := Faint(p.Dim, guess, line.Typical)
		if own := s.points[i]; len(own) > 0 {
			last := own[len(own)-1]
			shift, variance := line.Motion(int(i), last.step, t)
			if variance <= 1e-4*m.Noise*m.Noise {
				return last.index, shift
			}
			p.Ties = append(p.Ties, Tie{last.index, next.index, shift, variance})
		} else if line.Nodes[i].Known {
			prior = Firm(p.Dim, line.Given(int(i), t), m.Noise)
		}
		s.points[i], s.X, p.Priors = append(s.points[i], next), append(s.X, guess), append(p.Priors, prior)
		s.Owners = append(s.Owners, i)
		return next.index, geom.Vec{}
	}
	for i := range int32(n) {
		if line.Nodes[i].Known && used(i) {
			at(i, 0)
		}
	}
	for t := range len(start) / n {
		for _, r := range line.Step(t) {
			if used(r.A) && used(r.B) {
				a, shiftA := at(r.A, t)
				b, shiftB := at(r.B, t)
				p.Ranges = append(p.Ranges, Range{A: a, B: b, Measured: r.Value, Shift: shiftA.Sub(shiftB)})
			}
		}
	}
	var err error
	s.Solver, err = NewSolver(ctx, p, m, limit)
	return s, err
}

// Marginals readies the covariances that [Smoother.Track] gives. calibration is
// the covariance of the model's relative scale (X) and of its offset (Y).
func (s *Smoother) Marginals(ctx context.Context, calibration geom.Sym) error {
	s.biasCov = calibration
	if err := s.factor(ctx, s.X, 0, false, true); err != nil {
		return err
	}
	return s.matrix.Invert(ctx)
}

// Track writes the belief of each node that has a point, at each step, into
// beliefs[step*nodes+node]. It leaves the covariances alone unless marginals is
// set, which needs [Smoother.Marginals] first.
func (s *Smoother) Track(beliefs []geom.Gaussian, marginals bool) {
	n := len(s.points)
	for i, own := range s.points {
		for t := 0; len(own) > 0 && t < len(beliefs)/n; t++ {
			k, exact := slices.BinarySearchFunc(own, t, func(p point, t int) int { return p.step - t })
			// Between two points the track is a Brownian bridge, and beyond them dead reckoning.
			before, after := own[max(k-1, 0)], own[min(k, len(own)-1)]
			if exact {
				before = after
			}
			shift, variance := s.line.Motion(i, before.step, t)
			b := &beliefs[t*n+i]
			b.Mean = s.X[before.index].Add(shift)
			share, across := 0.0, s.diagonal[before.index]
			if before != after {
				tie := s.Ties[after.tie]
				share, across = variance/tie.Variance, s.ties[after.tie]
				b.Mean = b.Mean.Add(s.X[tie.To].Sub(s.X[tie.From]).Sub(tie.By).Scale(share))
			}
			if !marginals {
				continue
			}
			rest := 1 - share
			b.Cov = s.matrix.At(s.diagonal[before.index]).Scale(rest * rest).Add(s.matrix.At(s.diagonal[after.index]).Scale(share * share)).
				Add(s.matrix.At(across).Scale(2 * share * rest)).Add(geom.Iso(s.Dim, variance*rest))
			lean := func(c int) geom.Vec {
				return s.lean[c][before.index].Scale(rest).Add(s.lean[c][after.index].Scale(share))
			}
			for _, column := range s.biasCov.Root() {
				b.Cov = b.Cov.Add(lean(0).Scale(column.X).Add(lean(1).Scale(column.Y)).Outer(1))
			}
		}
	}
}
