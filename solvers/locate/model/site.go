package model

import (
	"math"

	"github.com/quell/quell/solvers/locate/geom"
)

// Site is the problem of placing one node among neighbours that are held still.
type Site struct {
	Model *Model
	Dim   int
	// Mean and Precision are the node's prior. A zero Precision is none.
	Mean      geom.Vec
	Precision geom.Sym

	ends   []geom.Vec
	ranges []sphere
}

type sphere struct{ radius, sharpness float64 } // sharpness is 1/sigma

// Reset forgets the ranges and sets the prior.
func (s *Site) Reset(mean geom.Vec, precision geom.Sym) {
	s.Mean, s.Precision, s.ends, s.ranges = mean, precision, s.ends[:0], s.ranges[:0]
}

// Add adds a distance from end, with a variance besides the model's noise.
func (s *Site) Add(end geom.Vec, distance, slack float64) {
	s.ends = append(s.ends, end)
	s.ranges = append(s.ranges, sphere{distance, 1 / math.Sqrt(s.Model.Noise*s.Model.Noise+slack)})
}

// Ends returns the points that were added.
func (s *Site) Ends() []geom.Vec { return s.ends }

// Cost returns the negative log posterior at p.
func (s *Site) Cost(p geom.Vec) float64 {
	cost := s.Precision.Quad(p.Sub(s.Mean)) / 2
	for k, r := range s.ranges {
		cost += s.Model.Cost((r.radius - p.Sub(s.ends[k]).Norm()) * r.sharpness)
	}
	return cost
}

// Expand returns the downhill gradient of the cost at p, and its curvature. The
// latter is positive definite if there is a prior or a range.
func (s *Site) Expand(p geom.Vec) (pull geom.Vec, curvature geom.Sym) {
	pull, curvature = s.Precision.Mul(s.Mean.Sub(p)), s.Precision
	var across float64
	for k, r := range s.ranges {
		u, distance := p.Sub(s.ends[k]).Unit()
		w := s.Model.Weight((r.radius-distance)*r.sharpness) * r.sharpness * r.sharpness
		bend := max(Bend(r.radius, distance), 0.01)
		pull = pull.Add(u.Scale(w * (r.radius - distance)))
		curvature.AddOuter(u, w*(1-bend))
		across += w * bend
	}
	return pull, curvature.Add(geom.Iso(s.Dim, across))
}

// Mode is a local minimum of a site's cost.
type Mode struct {
	At   geom.Vec
	Cost float64
}

// Descend goes downhill from p for at most so many steps.
func (s *Site) Descend(p geom.Vec, steps int) Mode {
	best := Mode{p, s.Cost(p)}
	for ; steps > 0 && len(s.ends) > 0; steps-- {
		pull, curvature := s.Expand(best.At)
		step := curvature.Inverse(s.Dim).Mul(pull)
		if step.Dot(pull) < 1e-3 {
			break
		}
		for range 6 {
			next := best.At.Add(step)
			if cost := s.Cost(next); cost < best.Cost {
				best = Mode{next, cost}
				break
			}
			step = step.Scale(0.4)
		}
	}
	return best
}

// Search returns the best position, looking from p, from where the ranges cross
// and from mirror images, and the best one that is a different answer. The
// rival's cost is infinite if there is none. The site must have a range.
func (s *Site) Search(p geom.Vec) (best, rival Mode) {
	const steps, crossings = 15, 5
	var store [2*crossings + 2]Mode
	modes := append(store[:0], s.Descend(p, steps))
	n := len(s.ends)
	for k := range min(n-s.Dim+1, 1) * min(n, crossings) {
		a := k * n / min(n, crossings)
		stride := max(n/s.Dim, 1)
		for _, start := range s.cross(a, (a+stride)%n, (a+2*stride)%n) {
			// A crossing that far uphill leads to no rival.
			if s.Cost(start) < modes[0].Cost+10+3*float64(n) {
				modes = append(modes, s.Descend(start, steps))
			}
		}
	}
	best = modes[0]
	for _, m := range modes {
		if m.Cost < best.Cost-1e-2 {
			best = m
		}
	}
	mirror, _ := geom.FitPlane(s.Dim, s.ends)
	image := s.Descend(mirror.Reflect(best.At), steps)
	if modes = append(modes, image); image.Cost < best.Cost-1e-2 {
		best = image
	}
	_, curvature := s.Expand(best.At)
	rival.Cost = math.Inf(1)
	for _, m := range modes {
		if m.Cost < rival.Cost && curvature.Quad(m.At.Sub(best.At)) > 2*geom.Ellipse95(s.Dim) && m.At.Sub(best.At).Norm() > 4*s.Model.Noise {
			rival = m
		}
	}
	return best, rival
}

// cross returns the two points where ranges a, b and, in three dimensions, c meet or come nearest.
func (s *Site) cross(a, b, c int) [2]geom.Vec {
	origin, square := s.ends[a], s.ranges[a].radius*s.ranges[a].radius
	along, base := s.ends[b].Sub(origin).Unit()
	var foot geom.Vec
	if base > 0 {
		foot = along.Scale((square - s.ranges[b].radius*s.ranges[b].radius + base*base) / (2 * base))
	}
	normal := geom.Vec{X: -along.Y, Y: along.X}
	if s.Dim == 3 {
		third := s.ends[c].Sub(origin)
		side, width := third.Sub(along.Scale(third.Dot(along))).Unit()
		if width > 1e-6*base {
			foot = foot.Add(side.Scale((square - s.ranges[c].radius*s.ranges[c].radius + third.Dot(third) - 2*third.Dot(foot)) / (2 * width)))
			normal = along.Cross(side)
		}
		normal, _ = normal.Unit()
	}
	if length := foot.Norm(); length*length > square {
		foot = foot.Scale(math.Sqrt(square) / length)
	}
	height := normal.Scale(math.Sqrt(max(square-foot.Dot(foot), 0)))
	return [2]geom.Vec{origin.Add(foot).Add(height), origin.Add(foot).Sub(height)}
}
