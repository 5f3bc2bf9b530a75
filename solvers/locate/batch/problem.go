// Package batch is the central solver: robust sparse least squares over many
// positions at once, with their marginal covariances.
//
// A [Problem] is points with priors, joined by ranges and ties. A [Solver]
// minimises one. A [Smoother] is the problem of a whole recording.
package batch

import (
	"github.com/quell/quell/solvers/locate/geom"
	"github.com/quell/quell/solvers/locate/internal/sparse"
)

// ErrTooLarge says that a problem is past its limit on work.
var ErrTooLarge = sparse.ErrTooLarge

// MaxWork is the usual limit: the multiplications of one factoring, some minutes' worth.
const MaxWork = 5e11

// Prior is what is known of a point alone. Precision must be positive definite.
type Prior struct {
	Mean      geom.Vec
	Precision geom.Sym
}

// Faint returns a prior that only keeps a problem solvable, in a network whose
// ranges are about typical.
func Faint(dim int, near geom.Vec, typical float64) Prior {
	return Prior{near, geom.Iso(dim, 1e-6/(typical*typical))}
}

// Firm returns the prior of a belief. An exact one gets a sigma far below noise.
func Firm(dim int, g geom.Gaussian, noise float64) Prior {
	return Prior{g.Mean, g.Cov.Add(geom.Iso(dim, 1e-10*noise*noise)).Inverse(dim)}
}

// Range is a measurement of |x[A] - x[B] + Shift|, with a variance of Slack besides the model's.
type Range struct {
	A, B     int32
	Measured float64
	Shift    geom.Vec
	Slack    float64
}

// Other returns the end that is not point i.
func (r *Range) Other(i int32) int32 { return r.A + r.B - i }

// Centre returns the place from which r measures the distance of point i.
func (r *Range) Centre(i int32, x []geom.Vec) geom.Vec {
	if i == r.A {
		return x[r.B].Sub(r.Shift)
	}
	return x[r.A].Add(r.Shift)
}

// Span returns the vector whose length r measures.
func (r *Range) Span(x []geom.Vec) geom.Vec { return x[r.A].Sub(x[r.B]).Add(r.Shift) }

// Tie says that x[To] - x[From] is By, with a positive Variance on each axis.
type Tie struct {
	From, To int32
	By       geom.Vec
	Variance float64
}

// Problem has a point for each prior.
type Problem struct {
	Dim    int
	Priors []Prior
	Ranges []Range
	Ties   []Tie
}

// Incident returns each point's ranges.
func (p *Problem) Incident() [][]*Range {
	incident := make([][]*Range, len(p.Priors))
	for k := range p.Ranges {
		r := &p.Ranges[k]
		incident[r.A], incident[r.B] = append(incident[r.A], r), append(incident[r.B], r)
	}
	return incident
}
