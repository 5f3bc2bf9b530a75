package network

import (
	"cmp"
	"fmt"
	"slices"

	"github.com/quell/quell/solvers/locate/geom"
)

// Before is the step of the nodes' given positions. It is step 0 itself, unless
// a node has a move at step 0.
const Before = -1

// odometry holds, for each node that has moves, their sums up to each step.
type odometry struct{ sums [][]travel }

type travel struct {
	shift   geom.Vec
	seconds float64
	blind   float64 // variance on each axis, from steps whose move is missing
}

// Motion returns how far a node moves from one step to another, in either
// direction of time, and the variance of that on each axis.
func (l *Timeline) Motion(node, from, to int) (shift geom.Vec, variance float64) {
	a, b := l.travelled(node, from), l.travelled(node, to)
	variance = l.MotionSigma*l.MotionSigma*(b.seconds-a.seconds) + b.blind - a.blind
	return b.shift.Sub(a.shift), max(variance, -variance)
}

// Moves reports whether a node may move at all.
func (l *Timeline) Moves(node int) bool {
	return l.sums != nil && l.sums[node] != nil || !l.Nodes[node].Anchor && len(l.Times) > 1
}

// Given returns what a known node's given position and its moves alone say of a step.
func (l *Timeline) Given(node, step int) geom.Gaussian {
	n := &l.Nodes[node]
	shift, variance := l.Motion(node, Before, step)
	return geom.Gaussian{Mean: n.Position.Add(shift), Cov: geom.Iso(l.Dim, n.Sigma*n.Sigma+variance)}
}

// Interval returns the median time between steps, or 1 s if there is one step.
func (l *Timeline) Interval() float64 {
	if len(l.Times) == 1 {
		return 1
	}
	gaps := make([]float64, len(l.Times)-1)
	for t := range gaps {
		gaps[t] = l.Times[t+1] - l.Times[t]
	}
	slices.Sort(gaps)
	return gaps[len(gaps)/2]
}

func (l *Timeline) travelled(node, step int) travel {
	switch {
	case step == Before:
		return travel{}
	case l.sums != nil && l.sums[node] != nil:
		return l.sums[node][step]
	case l.Nodes[node].Anchor:
		return travel{}
	}
	return travel{seconds: l.Times[step] - l.Times[0]}
}

type move struct {
	step int
	by   geom.Vec
}

func (l *Timeline) sumMoves(samples []Sample, rank []int32) error {
	if len(samples) == 0 {
		return nil
	}
	moves := make([][]move, len(l.Nodes))
	for _, s := range samples {
		step, _ := slices.BinarySearch(l.Times, s.Time)
		moves[rank[s.Node]] = append(moves[rank[s.Node]], move{step, s.Vec})
	}
	var afterGap, afterMove int
	for node, own := range moves {
		slices.SortFunc(own, func(a, b move) int { return cmp.Compare(a.step, b.step) })
		for k := 1; k < len(own); k++ {
			switch own[k].step - own[k-1].step {
			case 0:
				return fmt.Errorf("node %q has two moves at time %s: keep one, or add them up", l.Nodes[node].ID, FormatTime(l.Times[own[k].step]))
			case 1:
				afterMove++
			default:
				afterGap++
			}
		}
	}
	l.sums = make([][]travel, len(l.Nodes))
	interval := l.Interval()
	for node, own := range moves {
		if len(own) > 0 {
			l.sums[node] = l.sum(own, afterGap > afterMove, interval)
		}
	}
	return nil
}

// sum adds up one node's moves. If odometers keep their own clocks, a move covers
// the time since the node's last. Otherwise it covers one step, and in steps with
// no move the node may have gone anywhere at its usual speed.
func (l *Timeline) sum(moves []move, ownClock bool, interval float64) []travel {
	seconds := func(from, to int) float64 { // the steps after from, up to to
		if from == Before && moves[0].step == 0 {
			return l.Times[to] - l.Times[0] + interval
		}
		return l.Times[to] - l.Times[max(from, 0)]
	}
	velocity, covered := make([]geom.Vec, len(l.Times)), make([]bool, len(l.Times))
	var squares, total float64
	for k, m := range moves {
		from := m.step - 1
		if ownClock && k > 0 {
			from = moves[k-1].step
		} else if ownClock && len(moves) > 1 && m.step > 0 {
			from, _ = slices.BinarySearch(l.Times[:m.step-1], l.Times[m.step]-1.001*seconds(m.step, moves[1].step))
		}
		span := seconds(from, m.step)
		for t := from + 1; t <= m.step; t++ {
			velocity[t], covered[t] = m.by.Scale(1/span), true
		}
		squares, total = squares+m.by.Dot(m.by)/span, total+span
	}
	speed2 := squares / total / float64(l.Dim)
	sums := make([]travel, len(l.Times))
	var sum travel
	seen := Before // the last step that a move covers
	for t := range sums {
		dt := seconds(t-1, t)
		sum.shift, sum.seconds = sum.shift.Add(velocity[t].Scale(dt)), sum.seconds+dt
		if covered[t] {
			seen = t
		} else { // the variance grows with the square of the time unseen
			sum.blind += speed2 * dt * (2*seconds(seen, t) - dt)
		}
		sums[t] = sum
	}
	return sums
}
