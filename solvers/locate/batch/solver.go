package batch

import (
	"context"
	"math"
	"slices"

	"github.com/quell/quell/solvers/locate/geom"
	"github.com/quell/quell/solvers/locate/internal/sparse"
	"github.com/quell/quell/solvers/locate/model"
)

// Solver minimises a problem. The problem's numbers may change between calls,
// but not which points its ranges and ties join.
type Solver struct {
	*Problem
	Model *model.Model

	// Bias is three more unknowns, with the prior mean 0 and the precision
	// BiasPrecision; they stay 0 while that is zero. A range measures
	// (1+X) distance + Y, and a tie says that (1+X) displacement = (1+Z) By.
	// Thanks to Z, odometry says nothing of the scale X: shrinking a track shrinks
	// its noise, which would pass for a better fit.
	Bias          geom.Vec
	BiasPrecision geom.Sym

	matrix                *sparse.Matrix
	diagonal, links, ties []sparse.Slot
	// The bias borders the matrix A with columns B and a corner C.
	lean    [3][]geom.Vec // A⁻¹ B
	biasCov geom.Sym      // (C - Bᵀ A⁻¹ B)⁻¹
}

// NewSolver orders the problem, or returns [ErrTooLarge] if one factoring would
// take more than limit multiplications.
func NewSolver(ctx context.Context, p *Problem, m *model.Model, limit float64) (*Solver, error) {
	pairs := make([][2]int32, 0, len(p.Ranges)+len(p.Ties))
	for _, r := range p.Ranges {
		pairs = append(pairs, [2]int32{r.A, r.B})
	}
	for _, t := range p.Ties {
		pairs = append(pairs, [2]int32{t.From, t.To})
	}
	matrix, err := sparse.Analyze(ctx, len(p.Priors), p.Dim, pairs, limit)
	if err != nil {
		return nil, err
	}
	slots := make([]sparse.Slot, 0, len(pairs)+len(p.Priors))
	for _, pair := range pairs {
		slots = append(slots, matrix.Slot(pair[0], pair[1]))
	}
	for i := range int32(len(p.Priors)) {
		slots = append(slots, matrix.Slot(i, i))
	}
	return &Solver{Problem: p, Model: m, matrix: matrix, links: slots[:len(p.Ranges)], ties: slots[len(p.Ranges):len(pairs)], diagonal: slots[len(pairs):]}, nil
}

func (s *Solver) biased() bool { return s.BiasPrecision != geom.Sym{} }

// term is a range at a point of the search.
type term struct {
	u                    geom.Vec
	distance, z, inverse float64 // inverse is 1/sigma
}

func (s *Solver) term(r *Range, x []geom.Vec, bias geom.Vec, slack float64) term {
	u, distance := r.Span(x).Unit()
	inverse := 1 / math.Sqrt(s.Model.Noise*s.Model.Noise+r.Slack+slack)
	return term{u, distance, (s.Model.Distance(r.Measured) - (1+bias.X)*distance - bias.Y) * inverse, inverse}
}

// evaluate returns the cost at x, whose last entry is the bias, and its downhill gradient in pull.
func (s *Solver) evaluate(x, pull []geom.Vec, slack float64) float64 {
	n := len(s.Priors)
	bias := x[n]
	biasPull := s.BiasPrecision.Mul(bias).Scale(-1)
	cost := -bias.Dot(biasPull) / 2
	for i, p := range s.Priors {
		off := p.Mean.Sub(x[i])
		pull[i] = p.Precision.Mul(off)
		cost += off.Dot(pull[i]) / 2
	}
	for k := range s.Ranges {
		r := &s.Ranges[k]
		t := s.term(r, x, bias, slack)
		force := s.Model.Weight(t.z) * t.z * t.inverse
		along := t.u.Scale(force * (1 + bias.X))
		pull[r.A], pull[r.B] = pull[r.A].Add(along), pull[r.B].Sub(along)
		biasPull = biasPull.Add(geom.Vec{X: force * t.distance, Y: force})
		cost += s.Model.Cost(t.z)
	}
	for _, t := range s.Ties {
		moved := x[t.To].Sub(x[t.From])
		off := t.By.Scale(1 + bias.Z).Sub(moved.Scale(1 + bias.X))
		force := off.Scale(1 / t.Variance)
		along := force.Scale(1 + bias.X)
		pull[t.To], pull[t.From] = pull[t.To].Add(along), pull[t.From].Sub(along)
		biasPull = biasPull.Add(geom.Vec{X: force.Dot(moved), Z: -force.Dot(t.By)})
		cost += off.Dot(force) / 2
	}
	pull[n] = geom.Vec{}
	if s.biased() {
		pull[n] = biasPull
	}
	return cost
}

// factor factors the curvature at x: for a search, one that also resists steps
// across a range; otherwise the Fisher information. It finds lean if bordered.
func (s *Solver) factor(ctx context.Context, x []geom.Vec, slack float64, search, bordered bool) error {
	s.matrix.Clear()
	for i, p := range s.Priors {
		s.matrix.Add(s.diagonal[i], p.Precision)
	}
	var border [3][]geom.Vec
	for c := range border {
		if bordered {
			border[c] = make([]geom.Vec, len(s.Priors))
		}
	}
	corner, scale := s.BiasPrecision, 1+s.Bias.X
	join := func(a, b int32, slot sparse.Slot, block geom.Sym, columns [3]geom.Vec) {
		s.matrix.Add(s.diagonal[a], block)
		s.matrix.Add(s.diagonal[b], block)
		s.matrix.Add(slot, block.Scale(-1))
		for c := 0; bordered && c < len(columns); c++ {
			border[c][a], border[c][b] = border[c][a].Add(columns[c]), border[c][b].Sub(columns[c])
		}
	}
	for k := range s.Ranges {
		r := &s.Ranges[k]
		t := s.term(r, x, s.Bias, slack)
		w, bend := s.Model.Weight(t.z)*t.inverse*t.inverse, 0.0
		if search {
			bend = model.Bend(t.distance+t.z/t.inverse, t.distance)/4 + 1e-4
		} else {
			w *= s.Model.Efficiency
		}
		block := t.u.Outer(1 - bend).Add(geom.Iso(s.Dim, bend)).Scale(w * scale * scale)
		join(r.A, r.B, s.links[k], block, [3]geom.Vec{t.u.Scale(w * scale * t.distance), t.u.Scale(w * scale)})
		corner.AddOuter(geom.Vec{X: t.distance, Y: 1}, w)
	}
	for k, t := range s.Ties {
		w := 1 / t.Variance
		var columns [3]geom.Vec
		if moved := x[t.To].Sub(x[t.From]); s.biased() {
			columns = [3]geom.Vec{moved.Scale(w * scale), {}, t.By.Scale(-w * scale)}
			corner = corner.Add(geom.Sym{XX: moved.Dot(moved), XZ: -moved.Dot(t.By), ZZ: t.By.Dot(t.By)}.Scale(w))
		}
		join(t.To, t.From, s.ties[k], geom.Iso(s.Dim, w*scale*scale), columns)
	}
	if err := s.matrix.Factor(ctx); err != nil || !bordered {
		return err
	}
	for c := range border {
		s.lean[c] = slices.Clone(border[c])
		s.matrix.Solve(s.lean[c])
	}
	if s.biased() {
		at := func(a, b int) float64 { return -inner(border[a], s.lean[b]) }
		s.biasCov = corner.Add(geom.Sym{XX: at(0, 0), XY: at(0, 1), YY: at(1, 1), XZ: at(0, 2), YZ: at(1, 2), ZZ: at(2, 2)}).Inverse(3)
	}
	return nil
}

// solve divides v, whose last entry is the bias, by the factored curvature.
func (s *Solver) solve(v []geom.Vec) {
	n := len(s.Priors)
	if !s.biased() {
		s.matrix.Solve(v[:n])
		return
	}
	v[n] = s.biasCov.Mul(v[n].Sub(geom.Vec{X: inner(s.lean[0], v), Y: inner(s.lean[1], v), Z: inner(s.lean[2], v)}))
	s.matrix.Solve(v[:n])
	for c, amount := range v[n].Array() {
		addScaled(v[:n], s.lean[c], -amount)
	}
}

// Linearize factors the information at x, for [Solver.Respond] and [Solver.BiasCov].
func (s *Solver) Linearize(ctx context.Context, x []geom.Vec) error {
	return s.factor(ctx, x, 0, false, s.biased())
}

// BiasCov returns the covariance of the bias at the last linearisation.
func (s *Solver) BiasCov() geom.Sym { return s.biasCov }

// Respond replaces errors in the priors' means with the errors that they and the
// ranges' cause in the solution x, to first order. noise returns range k's, in sigmas.
func (s *Solver) Respond(x, errs []geom.Vec, noise func(k int) float64) {
	for i, p := range s.Priors {
		errs[i] = p.Precision.Mul(errs[i])
	}
	for k := range s.Ranges {
		r := &s.Ranges[k]
		t := s.term(r, x, s.Bias, 0)
		along := t.u.Scale(noise(k) * t.inverse * math.Sqrt(s.Model.Weight(t.z)*s.Model.Efficiency))
		errs[r.A], errs[r.B] = errs[r.A].Add(along), errs[r.B].Sub(along)
	}
	s.matrix.Solve(errs)
}

func inner(a, b []geom.Vec) (sum float64) {
	for i := range a {
		sum += a[i].Dot(b[i])
	}
	return sum
}

func addScaled(a, b []geom.Vec, s float64) {
	for i := range a {
		a[i] = a[i].Add(b[i].Scale(s))
	}
}
