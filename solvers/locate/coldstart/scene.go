// Package coldstart places nodes that have no useful position yet.
//
// [Scenes] gathers the ranges of the next few steps into static problems, and
// [Scene.Place] solves one. No single layout suits every network, so it makes
// several, repairs the flips in each, and keeps the best of each region.
package coldstart

import (
	"math"

	"github.com/quell/quell/solvers/locate/batch"
	"github.com/quell/quell/solvers/locate/geom"
	"github.com/quell/quell/solvers/locate/model"
	"github.com/quell/quell/solvers/locate/network"
)

// Standing is what is known of a node before a cold start.
type Standing struct {
	// Loose asks for the node to be placed. The others are held by their priors.
	Loose bool
	// Prior has the mean [geom.Nowhere] if there is none.
	Prior geom.Gaussian
	// Guess is where an earlier attempt left a loose node, or [geom.Nowhere].
	Guess geom.Vec
}

// Scene is a connected group of loose nodes, with their held neighbours, at one step.
type Scene struct {
	batch.Problem
	Model    *model.Model
	Nodes    []int32    // each point's node
	Standing []Standing // of each point
	Serials  []int      // each range's index in the timeline
	X        []geom.Vec // the points, once placed

	typical  float64
	incident [][]*batch.Range
	hops     [][]hop
	site     model.Site
	mark     []int // scratch for sets: a point is in one if it has the present stamp
	stamp    int
}

// hop is the best range to a neighbour, as a distance.
type hop struct {
	to     int32
	length float64
}

// Scenes returns the scenes of step t that hold a node with a prior. Nothing can place the others.
func Scenes(line *network.Timeline, m *model.Model, t int, standing []Standing) []*Scene {
	ranges, serials := window(line, m, t, standing)
	groups := network.NewGroups(len(line.Nodes))
	for _, r := range ranges {
		if standing[r.A].Loose && standing[r.B].Loose {
			groups.Join(r.A, r.B)
		}
	}
	var scenes []*Scene
	byGroup, points := map[int32]*Scene{}, map[[2]int32]int32{}
	for k, r := range ranges {
		group := groups.Find(r.A)
		if !standing[r.A].Loose {
			group = groups.Find(r.B)
		}
		s := byGroup[group]
		if s == nil {
			s = &Scene{Problem: batch.Problem{Dim: line.Dim}, Model: m, typical: line.Typical}
			byGroup[group], scenes = s, append(scenes, s)
		}
		for _, end := range []*int32{&r.A, &r.B} {
			point, ok := points[[2]int32{group, *end}]
			if !ok {
				point = int32(len(s.Nodes))
				points[[2]int32{group, *end}], s.Nodes, s.Standing = point, append(s.Nodes, *end), append(s.Standing, standing[*end])
			}
			*end = point
		}
		s.Ranges, s.Serials = append(s.Ranges, r), append(s.Serials, serials[k])
	}
	ready := scenes[:0]
	for _, s := range scenes {
		if s.prepare() {
			ready = append(ready, s)
		}
	}
	return ready
}

// window returns ranges of loose nodes from step t on, carried back to t by the
// odometry, for as long as that is trustworthy. Their ends are nodes.
func window(line *network.Timeline, m *model.Model, t int, standing []Standing) (ranges []batch.Range, serials []int) {
	// A pair's repeats add little, unless it has moved between them.
	const repeats, repeatsMoving = 3, 10
	type tally struct {
		count int
		shift geom.Vec
	}
	pairs := map[[2]int32]tally{}
	budget := line.Start[t] + max(2000, min(60*len(line.Nodes), 50_000), 8*len(line.Nodes))
	for step := t; step < len(line.Times) && line.Start[step] < budget; step++ {
		for k, r := range line.Step(step) {
			if !standing[r.A].Loose && !standing[r.B].Loose {
				continue
			}
			shiftA, driftA := line.Motion(int(r.A), t, step)
			shiftB, driftB := line.Motion(int(r.B), t, step)
			if max(driftA, driftB) > line.Vague()/12 {
				continue
			}
			shift, seen := shiftA.Sub(shiftB), pairs[[2]int32{r.A, r.B}]
			moved := shift.Sub(seen.shift).Norm() > max(2*m.Noise, line.Typical/10)
			if seen.count < repeats && driftA+driftB <= m.Noise*m.Noise || seen.count == 0 || moved && seen.count < repeatsMoving {
				pairs[[2]int32{r.A, r.B}] = tally{seen.count + 1, shift}
				// The drift is common to a pair's ranges, so each may claim only its share.
				ranges = append(ranges, batch.Range{A: r.A, B: r.B, Measured: r.Value, Shift: shift, Slack: (driftA + driftB) * float64(seen.count+1)})
				serials = append(serials, line.Start[step]+k)
			}
		}
	}
	return ranges, serials
}

// prepare builds the priors and the lists, and reports whether any point has a prior.
func (s *Scene) prepare() bool {
	_, given := s.given()
	if len(given) == 0 {
		return false
	}
	faint := batch.Faint(s.Dim, geom.Centroid(given), s.typical)
	for _, st := range s.Standing {
		prior := faint
		if st.Prior.Mean.Placed() {
			prior = batch.Firm(s.Dim, st.Prior, s.Model.Noise)
		}
		s.Priors = append(s.Priors, prior)
	}
	s.incident, s.hops, s.mark = s.Incident(), make([][]hop, len(s.Nodes)), make([]int, len(s.Nodes))
	s.site = model.Site{Model: s.Model, Dim: s.Dim}
	for i, ranges := range s.incident {
		s.stamp++
		for _, r := range ranges { // by time, so the first has drifted least
			if j := r.Other(int32(i)); s.enter(j) {
				s.hops[i] = append(s.hops[i], hop{j, math.Max(s.Model.Distance(r.Measured), s.Model.Noise/10)})
			}
		}
	}
	return true
}

// enter adds point i to the present set, and reports whether it is new there.
func (s *Scene) enter(i int32) bool {
	fresh := s.mark[i] != s.stamp
	s.mark[i] = s.stamp
	return fresh
}

// given returns the points that have priors, and their means.
func (s *Scene) given() (points []int32, means []geom.Vec) {
	for i, st := range s.Standing {
		if st.Prior.Mean.Placed() {
			points, means = append(points, int32(i)), append(means, st.Prior.Mean)
		}
	}
	return points, means
}

// Reach returns each point's distance along the ranges from the nearest source: infinite if there is none.
func (s *Scene) Reach(sources []int32) []float64 {
	reach := make([]float64, len(s.Nodes))
	for i, nearest := range s.nearest(sources, 1) {
		reach[i] = math.Inf(1)
		if len(nearest) > 0 {
			reach[i] = nearest[0].length
		}
	}
	return reach
}
