// Package anneal minimises a costly function of a few positive parameters by
// simulated annealing on their logarithms.
//
// A move that raises the energy by d is accepted with probability exp(-d/T).
// The temperature T and the length of a move both shrink geometrically. Two
// habits make a few dozen trials go far: a move that gained is made again, and
// one that was rejected is tried in the opposite direction.
package anneal

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"math"
	"math/rand/v2"
	"slices"
	"time"
)

// Range is where one parameter is sought. If Min equals Max it is fixed, and may be 0.
type Range struct{ Min, Start, Max float64 }

// Fixed returns the range that holds only value.
func Fixed(value float64) Range { return Range{value, value, value} }

// Objective returns the energy of a point, or +Inf if it has none. The point
// becomes the current one if its energy is finite and at most limit, so work may
// stop, with any value above limit, once that is out of reach.
type Objective func(ctx context.Context, point []float64, limit float64) (float64, error)

// Options steer a search. A zero means the default.
type Options struct {
	Trials int // 60
	Seed   uint64
	// Budget ends the search, in the middle of a trial if need be, and speeds up
	// the cooling to match. The result then depends on the machine. The first
	// trial is always finished.
	Budget time.Duration
	// Hot and Cold are the first and last temperatures, in units of energy: 0.02 and 0.001.
	Hot, Cold float64
	// Far and Near are the first and last lengths of a move, as shares of the ranges: 0.25 and 0.04.
	Far, Near float64
	// Probes are tried after the start and before the first move, each brought
	// within the ranges. They let a short search begin in the best of several basins.
	Probes [][]float64
	// Progress is called after each trial.
	Progress func(Trial)
}

// Trial is one point that was tried.
type Trial struct {
	Point    []float64
	Energy   float64 // of a rejected trial, perhaps only an estimate
	Accepted bool
}

// Result is the course of a search.
type Result struct {
	Best      Trial
	Trials    []Trial
	OutOfTime bool // the budget ended it
}

// Minimize searches ranges for the point of least energy. Without a budget,
// the same seed gives the same trials.
func Minimize(ctx context.Context, ranges []Range, objective Objective, o Options) (Result, error) {
	w, err := newWalk(ranges, o.Seed)
	if err != nil {
		return Result{}, err
	}
	trials := cmp.Or(o.Trials, 60)
	if len(w.free) == 0 {
		trials = 1
	}
	probes, err := w.opening(o.Probes)
	if err != nil {
		return Result{}, err
	}
	began, timed := time.Now(), ctx
	if o.Budget > 0 {
		var cancel context.CancelFunc
		timed, cancel = context.WithTimeout(ctx, o.Budget)
		defer cancel()
	}

	var result Result
	current := Trial{Point: probes[0], Energy: math.Inf(1)}
	for i := range trials {
		trial, limit, within := Trial{}, current.Energy, timed
		if i == 0 {
			within = ctx
		}
		if i < len(probes) {
			trial.Point = probes[i]
		} else {
			done := float64(i+1-len(probes)) / float64(trials-len(probes))
			if o.Budget > 0 {
				done = min(1, max(done, time.Since(began).Seconds()/o.Budget.Seconds()))
			}
			trial.Point = w.propose(current.Point, between(cmp.Or(o.Far, 0.25), cmp.Or(o.Near, 0.04), done))
			limit += between(cmp.Or(o.Hot, 0.02), cmp.Or(o.Cold, 0.001), done) * w.random.ExpFloat64()
		}
		if err = within.Err(); err == nil {
			trial.Energy, err = objective(within, trial.Point, limit)
		}
		if result.OutOfTime = i > 0 && errors.Is(err, context.DeadlineExceeded) && ctx.Err() == nil; result.OutOfTime {
			break
		} else if err != nil {
			return Result{}, err
		}

		trial.Accepted = trial.Energy <= limit && !math.IsInf(trial.Energy, 1)
		w.learn(i >= len(probes) && trial.Energy < current.Energy, trial.Accepted)
		if trial.Accepted {
			current = trial
			if !result.Best.Accepted || trial.Energy < result.Best.Energy {
				result.Best = trial
			}
		}
		result.Trials = append(result.Trials, trial)
		if o.Progress != nil {
			o.Progress(trial)
		}
	}
	if !result.Best.Accepted {
		return result, ErrNoEnergy
	}
	return result, nil
}

// ErrNoEnergy reports a search in which no trial had a finite energy.
var ErrNoEnergy = errors.New("no trial succeeded")

// between interpolates geometrically.
func between(first, last, done float64) float64 { return first * math.Pow(last/first, done) }

// walk proposes points. A move is a vector over the free ranges, in shares of
// their widths in log space.
type walk struct {
	ranges []Range
	free   []int
	random *rand.Rand
	move   []float64 // the last one
	again  bool      // make it once more
	fresh  bool      // it was drawn, and its opposite is yet to be tried
}

func newWalk(ranges []Range, seed uint64) (*walk, error) {
	w := &walk{ranges: ranges, random: rand.New(rand.NewPCG(seed, 0))}
	for i, r := range ranges {
		if !(r.Min <= r.Start && r.Start <= r.Max && (r.Min > 0 || r.Min == r.Max)) || math.IsInf(r.Max, 0) {
			return nil, fmt.Errorf("range %d is %+v: it needs 0 < Min ≤ Start ≤ Max", i, r)
		}
		if r.Min < r.Max {
			w.free = append(w.free, i)
		}
	}
	w.move = make([]float64, len(w.free))
	return w, nil
}

// opening returns the start, and then the probes that differ within the ranges.
func (w *walk) opening(probes [][]float64) ([][]float64, error) {
	points := [][]float64{make([]float64, len(w.ranges))}
	for i, r := range w.ranges {
		points[0][i] = r.Start
	}
	for _, probe := range probes {
		if len(probe) != len(w.ranges) {
			return nil, fmt.Errorf("the probe %v does not fit %d ranges", probe, len(w.ranges))
		}
		point := make([]float64, len(probe))
		for i, r := range w.ranges {
			point[i] = min(r.Max, max(r.Min, probe[i]))
		}
		if !slices.ContainsFunc(points, func(other []float64) bool { return slices.Equal(other, point) }) {
			points = append(points, point)
		}
	}
	return points, nil
}

func (w *walk) propose(from []float64, length float64) []float64 {
	for {
		if !w.again {
			for i := range w.move {
				w.move[i] = w.random.NormFloat64() * length / math.Sqrt(float64(len(w.move)))
			}
			w.fresh = true
		}
		point := slices.Clone(from)
		for i, at := range w.free {
			r := w.ranges[at]
			point[at] = min(r.Max, max(r.Min, from[at]*math.Pow(r.Max/r.Min, w.move[i])))
		}
		// In a corner a move may lead nowhere. Another is drawn, unless none can.
		if w.again = false; !slices.Equal(point, from) || w.fresh && w.random.IntN(100) == 0 {
			return point
		}
	}
}

// learn chooses the next move from how the last one went.
func (w *walk) learn(gained, accepted bool) {
	w.again = gained || w.fresh && !accepted
	if !gained {
		for i := range w.move {
			w.move[i] = -w.move[i]
		}
	}
	w.fresh = false
}
