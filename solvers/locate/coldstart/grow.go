package coldstart

import (
	"slices"

	"github.com/quell/quell/solvers/locate/geom"
	"github.com/quell/quell/solvers/locate/model"
)

// focus sets the site to point i among those that are placed. In a map of its
// own, priors and odometry mean nothing, so free uses the hops alone.
func (s *Scene) focus(i int32, x []geom.Vec, free bool) *model.Site {
	if free {
		s.site.Reset(geom.Vec{}, geom.Sym{})
		for _, h := range s.hops[i] {
			if x[h.to].Placed() {
				s.site.Add(x[h.to], h.length, s.Model.Noise*s.Model.Noise)
			}
		}
		return &s.site
	}
	s.site.Reset(s.Priors[i].Mean, s.Priors[i].Precision)
	for _, r := range s.incident[i] {
		if x[r.Other(i)].Placed() {
			s.site.Add(r.Centre(i, x), s.Model.Distance(r.Measured), r.Slack)
		}
	}
	return &s.site
}

// grow places the points of todo one by one, always that with the most placed
// neighbours. With good ranges it is exact whatever the network's shape.
func (s *Scene) grow(x []geom.Vec, todo []int32, free bool) {
	var q queue
	offer := func(i int32) {
		placed := 0.0
		for _, h := range s.hops[i] {
			if x[h.to].Placed() {
				placed++
			}
		}
		if placed > 0 {
			q.push(entry{key: -placed, point: i})
		}
	}
	for _, i := range todo {
		offer(i)
	}
	for len(q) > 0 {
		i := q.pop().point
		if x[i].Placed() {
			continue
		}
		site := s.focus(i, x, free)
		first := s.hops[i][slices.IndexFunc(s.hops[i], func(h hop) bool { return x[h.to].Placed() })]
		best, rival := site.Search(x[first.to].Add(s.heading(int(i)).Scale(first.length)))
		if x[i] = best.At; rival.Cost < best.Cost+6 && rival.Cost+s.crowding(i, rival.At, x) < best.Cost+s.crowding(i, best.At, x) {
			x[i] = rival.At
		}
		for _, h := range s.hops[i] {
			if !x[h.to].Placed() {
				offer(h.to)
			} else if free || s.Standing[h.to].Loose && len(todo) > patchLimit { // keeps errors from piling up
				x[h.to] = s.focus(h.to, x, free).Descend(x[h.to], 1).At
			}
		}
	}
}

// crowding is a cost for the points near p that have no range to point i.
func (s *Scene) crowding(i int32, p geom.Vec, x []geom.Vec) (cost float64) {
	s.stamp++
	s.enter(i)
	for _, h := range s.hops[i] {
		s.enter(h.to)
	}
	for _, h := range s.hops[i] {
		for _, next := range s.hops[h.to][:min(len(s.hops[h.to]), 32)] {
			if s.enter(next.to) && x[next.to].Sub(p).Norm() < 1.1*s.typical {
				cost += 2
			}
		}
	}
	return cost
}

func (s *Scene) unplaced(x []geom.Vec) (points []int32) {
	for i, p := range x {
		if !p.Placed() {
			points = append(points, int32(i))
		}
	}
	return points
}

// fromGuesses keeps what an earlier attempt, or the priors, say and grows the rest.
func (s *Scene) fromGuesses() []geom.Vec {
	x := s.start(func(Standing) bool { return true })
	for i, st := range s.Standing {
		if st.Loose && st.Guess.Placed() {
			x[i] = st.Guess
		}
	}
	s.grow(x, s.unplaced(x), false)
	return x
}

// fromCore grows a map of its own from the best connected point, and then aligns it.
func (s *Scene) fromCore() []geom.Vec {
	x := s.start(func(Standing) bool { return false })
	core := 0
	for i, hops := range s.hops {
		if len(hops) > len(s.hops[core]) {
			core = i
		}
	}
	x[core] = geom.Vec{}
	s.grow(x, s.unplaced(x), true)
	if !s.align(x) {
		return nil
	}
	return x
}
