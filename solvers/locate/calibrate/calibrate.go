// Package calibrate estimates what a user rarely knows: the ranges' scale and
// offset, how many are too long, and the noise of motion. Each estimate starts
// from a first track, and is central.
package calibrate

import (
	"cmp"
	"context"
	"errors"
	"math"
	"math/rand/v2"
	"slices"

	"github.com/quell/quell/solvers/locate/batch"
	"github.com/quell/quell/solvers/locate/geom"
	"github.com/quell/quell/solvers/locate/model"
	"github.com/quell/quell/solvers/locate/network"
)

// Result is a calibrated radio.
type Result struct {
	model.Ranging
	// Cov is the covariance of the scale (X) and the offset (Y). It is zero for one
	// that the data do not tell from 1, or 0, and that therefore stays so.
	Cov geom.Sym
}

// Ranges fits the radio together with the positions. track holds each step's
// positions, as for [batch.NewSmoother]. Of a large recording it takes a part, so
// its cost is bounded.
func Ranges(ctx context.Context, line *network.Timeline, sigma float64, track []geom.Vec) (Result, error) {
	result := Result{Ranging: model.Nominal(sigma)}
	only, steps := part(line, track)
	s, err := batch.NewSmoother(ctx, line, model.New(result.Ranging), track[:steps*len(line.Nodes)], only, 2e10)
	if errors.Is(err, batch.ErrTooLarge) || err == nil && len(s.Ranges) == 0 {
		return result, nil
	} else if err != nil {
		return result, err
	}
	prior := geom.Vec{X: 0.1, Y: max(2*sigma, line.Typical/20), Z: 0.2} // sigmas
	s.BiasPrecision = geom.Sym{XX: 1 / (prior.X * prior.X), YY: 1 / (prior.Y * prior.Y), ZZ: 1 / (prior.Z * prior.Z)}
	slack, residuals := line.Typical*line.Typical/200, make([]float64, len(s.Ranges))
	for range 5 {
		if err := s.Minimize(ctx, s.X, slack, batch.Rough/10); err != nil {
			return result, err
		}
		for k := range s.Ranges {
			residuals[k] = s.Ranges[k].Measured - (1+s.Bias.X)*s.Ranges[k].Span(s.X).Norm() - s.Bias.Y
		}
		last := result.Ranging
		result.Ranging, slack = fitNoise(slices.Sorted(slices.Values(residuals)), sigma), 0
		s.Model = model.New(result.Ranging)
		if math.Abs(result.Long-last.Long) < 0.025 && math.Abs(result.Sigma/last.Sigma-1) < 0.05 {
			break
		}
	}
	result.Surplus = surplus(s, residuals)
	s.Model = model.New(result.Ranging)
	if err := errors.Join(s.Minimize(ctx, s.X, 0, batch.Rough/100), s.Linearize(ctx, s.X)); err != nil {
		return result, err
	}
	// No number of ranges averages out what the model gets wrong, above all about long ones.
	found, cov, floor := geom.Vec{X: s.Bias.X, Y: s.Bias.Y}, s.BiasCov(), (0.03+result.Long/3)*result.Sigma
	cov = geom.Sym{XX: cov.XX, XY: cov.XY, YY: cov.YY + floor*floor}
	bias, biasCov := choose(found, cov, prior)
	if bias != (geom.Vec{}) {
		phantom, err := phantom(ctx, s)
		if err != nil {
			return result, err
		}
		// The fitted track is smoother than the true one, so the copies show only part of it.
		bias, biasCov = choose(found.Sub(phantom), cov.Add(phantom.Outer(4)), prior)
	}
	result.Cov = biasCov
	if bias.X < -0.5 { // no radio does that: the fit has collapsed
		return Result{Ranging: model.Nominal(sigma)}, nil
	}
	result.Scale, result.Offset = 1+bias.X, bias.Y
	return result, nil
}

// phantom returns the error of scale (X) and the offset (Y) that the fit finds where
// there are none: uncertain positions bend the geometry, most in a sparse network.
// It fits noisy copies of the solution, twice with opposite noise so that chance
// cancels. It overwrites the smoother's measurements.
func phantom(ctx context.Context, s *batch.Smoother) (geom.Vec, error) {
	radio := s.Model.Ranging
	radio.Long = 1e-3 // the copies have no long ranges
	s.Model = model.New(radio)
	var mean geom.Vec
	for _, sign := range []float64{1, -1} {
		random := rand.New(rand.NewPCG(0, 0))
		noisy := func(v geom.Vec, cov geom.Sym) geom.Vec {
			for _, column := range cov.Root() {
				v = v.Add(column.Scale(sign * random.NormFloat64()))
			}
			return v
		}
		for i, p := range s.Priors {
			s.Priors[i].Mean = noisy(s.X[i], p.Precision.Inverse(s.Dim))
		}
		for k, t := range s.Ties {
			s.Ties[k].By = noisy(s.X[t.To].Sub(s.X[t.From]), geom.Iso(s.Dim, t.Variance))
		}
		for k := range s.Ranges {
			s.Ranges[k].Measured = s.Ranges[k].Span(s.X).Norm() + sign*radio.Sigma*random.NormFloat64()
		}
		s.Bias = geom.Vec{}
		if err := s.Minimize(ctx, slices.Clone(s.X), 0, batch.Rough/10); err != nil {
			return mean, err
		}
		mean = mean.Add(geom.Vec{X: s.Bias.X / 2, Y: s.Bias.Y / 2})
	}
	return mean, nil
}

// choose returns the posterior of the most probable of four radios: with an error
// of scale (X), an offset (Y), both or neither. It compares them by the
// Savage-Dickey ratio, with prior odds of e² against each error.
func choose(bias geom.Vec, cov geom.Sym, prior geom.Vec) (geom.Vec, geom.Sym) {
	const against = 2
	without := func(value, variance, prior float64) float64 {
		return against - value*value/(2*variance) + math.Log(prior*prior/variance)/2
	}
	scale, scaleVar := bias.X-cov.XY/cov.YY*bias.Y, cov.XX-cov.XY*cov.XY/cov.YY // given no offset
	offset, offsetVar := bias.Y-cov.XY/cov.XX*bias.X, cov.YY-cov.XY*cov.XY/cov.XX
	noOffset, noScale := without(bias.Y, cov.YY, prior.Y), without(bias.X, cov.XX, prior.X)
	neither := noOffset + without(scale, scaleVar, prior.X)
	switch max(0, noOffset, noScale, neither) {
	case 0:
		return bias, cov
	case noOffset:
		return geom.Vec{X: scale}, geom.Sym{XX: scaleVar}
	case noScale:
		return geom.Vec{Y: offset}, geom.Sym{YY: offsetVar}
	}
	return geom.Vec{}, geom.Sym{}
}

// part chooses nodes around an anchor, enough to hold several more, and as many
// steps as keep the factoring quick.
func part(line *network.Timeline, track []geom.Vec) (only []bool, steps int) {
	const nodes, anchors = 600, 12
	n := len(line.Nodes)
	centre := track[max(slices.IndexFunc(line.Nodes, func(n network.Node) bool { return n.Anchor }), 0)]
	var order []int
	distances := make([]float64, n)
	for i := range n {
		if distances[i] = track[i].Sub(centre).Norm(); track[i].Placed() {
			order = append(order, i)
		}
	}
	slices.SortStableFunc(order, func(a, b int) int { return cmp.Compare(distances[a], distances[b]) })
	only = make([]bool, n)
	found, moving := 0, 1.0
	for k, i := range order {
		if k >= nodes && found >= anchors {
			break
		}
		if only[i] = true; line.Nodes[i].Anchor {
			found++
		}
		if line.Moves(i) {
			moving++
		}
	}
	// A step costs about the cube of the nodes that move, and each may have its own time.
	points := moving * max(1, min(50_000/moving, 2.5e7/(moving*moving*moving)))
	for seen := make([]int, n); steps < len(line.Times) && points > 0; {
		steps++
		for _, r := range line.Step(steps - 1) {
			for _, i := range [2]int32{r.A, r.B} {
				if only[i] && seen[i] != steps && line.Moves(int(i)) {
					seen[i] = steps
					points--
				}
			}
		}
	}
	return only, steps
}

// Plain reports whether a track's residuals are just what the nominal model
// expects. In a large network with given positions, that makes [Ranges] needless.
func Plain(line *network.Timeline, sigma float64, track []geom.Vec) bool {
	var count, wild, sum, squares, slope float64
	for t := range line.Times {
		x := track[t*len(line.Nodes):]
		for _, r := range line.Step(t) {
			distance := x[r.A].Sub(x[r.B]).Norm()
			if z := (r.Value - distance) / sigma; model.Fits(z) {
				count, sum, squares, slope = count+1, sum+z, squares+z*z, slope+z*(distance/line.Typical-1)
			} else {
				wild++
			}
		}
	}
	return wild < count/100 && math.Abs(sum) < 0.06*count && math.Abs(slope) < 0.02*count && squares < 1.1*count
}
