package tabular

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"math"
	"math/rand/v2"
	"slices"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/quell/quell/solvers/anneal"
	"github.com/quell/quell/solvers/gram"
)

// DefaultTrials is the length of a search. That of a small regression, which
// starts from a Gaussian process's choice, is half as long.
const DefaultTrials = 50

// A search fits at most searchRows rows at a time. For a larger table a shorter
// search follows on up to refineRows, since the best parameters move with size.
const (
	searchRows = 2000
	refineRows = 8000
)

const leastEpsilon = 0.003

// How firmly a search is held near its start: the usual parameters, those of a
// pilot, or those of one that guides it.
const usualPrior, pilotPrior, guidedPrior = 0.5, 2, 15

// Parameters are those of one target, on the standardised scale.
type Parameters struct {
	C       float64 `json:"c"`
	Gamma   float64 `json:"gamma"`   // 0 for a linear kernel
	Epsilon float64 `json:"epsilon"` // 0 for a classifier
}

func parametersAt(point []float64) Parameters { return Parameters{point[0], point[1], point[2]} }

func (p Parameters) within(ranges []anneal.Range) Parameters {
	point := []float64{p.C, p.Gamma, p.Epsilon}
	for i, r := range ranges {
		point[i] = min(r.Max, max(r.Min, point[i]))
	}
	return parametersAt(point)
}

// Trial is one step of annealing.
type Trial struct {
	Parameters
	// Score is the cross-validated squared error as a share of the variance, or
	// the share of rows misclassified. Choosing by it makes it too hopeful.
	// A rejected trial's may be estimated from a few folds; it is nil if the
	// solver gave up.
	Score    *float64 `json:"score"`
	Accepted bool     `json:"accepted"`
	Rows     int      `json:"rows"` // that each of its fits had
}

// choice is the outcome of tuning one target.
type choice struct {
	Parameters
	trials    []Trial
	score     float64   // at Parameters
	relevance []float64 // from a pilot, and the same for all targets; nil without one
}

// ranges returns where C, gamma and epsilon are sought.
func (f *fitter) ranges() []anneal.Range {
	unit := 1 / float64(len(f.inputs)) // the gamma at which a typical pair's kernel is exp(-2)
	ranges := []anneal.Range{{Min: 0.03, Start: 20, Max: 1e4}, {Min: unit / 1000, Start: unit / 8, Max: 50 * unit}, {Min: leastEpsilon, Start: defaultEpsilon, Max: 1}}
	switch f.kernel() {
	case gram.Linear:
		ranges[0], ranges[1] = anneal.Range{Min: 1e-4, Start: 0.1, Max: 100}, anneal.Fixed(0)
	case gram.Polynomial:
		ranges[0], ranges[1] = anneal.Range{Min: 0.003, Start: 1, Max: 1000}, anneal.Range{Min: unit / 300, Start: unit / 2, Max: 10 * unit}
	}
	if f.Method != SVR {
		ranges[2] = anneal.Fixed(0)
	}
	for i, given := range []*float64{f.C, f.Gamma, f.Epsilon} {
		if given != nil && (i < 2 || f.Method == SVR) {
			ranges[i] = anneal.Fixed(*given)
		}
	}
	return ranges
}

// stage is one search: its splits and its schedule.
type stage struct {
	splits []split
	guided bool // see [fitter.guided]
	anneal.Options
}

// tuning is one choice of parameters.
type tuning struct {
	rows []int
	// brief halves the work. It serves the folds of nested cross-validation, which
	// would otherwise take five times as long as the model itself.
	brief  bool
	round  int           // sets its random draws apart from other tunings'
	budget time.Duration // 0 for none
}

func (f *fitter) trials(t tuning) int {
	trials := cmp.Or(f.Trials, DefaultTrials)
	if f.Trials == 0 && f.guided(t.rows) {
		trials /= 2
	}
	if t.brief {
		return (trials + 1) / 2
	}
	return trials
}

// probes returns points that lie apart in the region where good ones are found,
// from a smooth fit held tightly to a rough one.
func probes(ranges []anneal.Range) (points [][]float64) {
	for _, factors := range [][2]float64{{0.15, 8}, {15, 0.16}, {10, 2.4}, {0.5, 40}} {
		points = append(points, []float64{factors[0] * ranges[0].Start, factors[1] * ranges[1].Start, ranges[2].Start})
	}
	return points
}

// stages plans a tuning. The fewer its rows, the noisier a split's error and the
// cheaper its fit, so the more splits a trial takes.
func (f *fitter) stages(t tuning, random *rand.Rand) []stage {
	const k = 5
	rows := t.rows
	first := stage{guided: f.guided(rows), Options: anneal.Options{Trials: f.trials(t), Hot: 0.01, Far: 0.2, Near: 0.05, Probes: probes(f.ranges())}}
	if first.guided {
		first.Far, first.Probes = 0.12, nil
	}
	switch n := len(rows); {
	case n <= 150 && !t.brief && !first.guided:
		first.splits = append(f.splits(rows, k, k, random), f.splits(rows, k, k, random)...)
	case n <= 1000:
		first.splits = f.splits(rows, k, k, random)
	case n <= searchRows:
		first.splits = f.splits(rows, k, 4, random)
	default:
		first.splits = f.splits(rows, k, 2, random)
	}
	whole := first.splits[0]
	for i, s := range first.splits {
		first.splits[i] = split{f.thin(s.train, searchRows, random), f.thin(s.test, searchRows, random)}
	}
	if len(whole.train) < 2*searchRows {
		return []stage{first}
	}
	larger := split{f.thin(whole.train, refineRows, random), f.thin(whole.test, refineRows, random)}
	return []stage{first, {[]split{larger}, false, anneal.Options{Trials: first.Trials/5 + 1, Hot: 0.002, Far: 0.12, Near: 0.07}}}
}

// tune chooses each target's parameters from t's rows alone.
func (f *fitter) tune(ctx context.Context, t tuning) ([]choice, error) {
	ranges, choices := f.ranges(), make([]choice, len(f.targets))
	for target := range choices {
		choices[target].Parameters = Parameters{ranges[0].Start, ranges[1].Start, ranges[2].Start}
	}
	if !f.tunes() {
		return choices, nil
	}
	if f.countGroups(t.rows) < 2 {
		return nil, errors.New("there are too few rows or groups to tune on: add more, or give --c and --gamma")
	}
	random, began := f.random(t.round), time.Now()
	stages := f.stages(t, random)
	rivals := [][]choice{choices}
	if f.pilots(t.rows) {
		p, err := f.newPilot(ctx, t.rows, random)
		if err != nil {
			return nil, err
		}
		var weighted []choice
		for _, start := range p.starts {
			weighted = append(weighted, choice{Parameters: start.within(ranges), relevance: p.relevance})
		}
		// A pilot underrates inputs whose effect takes more than a block of rows
		// to find. Those rows also let cross-validation tell whether it did.
		if rivals = [][]choice{weighted}; !stages[0].guided {
			rivals = append(rivals, choices)
			f.progress.expect(stages[0].Trials % 2 * len(f.targets))
			stages[0].Trials = (stages[0].Trials + 1) / 2
		}
	}
	for _, s := range stages[1:] {
		f.progress.expect(s.Trials * len(f.targets))
	}
	for i, s := range stages {
		s.Seed = random.Uint64()
		for j, rival := range rivals {
			if t.budget > 0 {
				if s.Budget = (t.budget - time.Since(began)) / time.Duration(len(stages)-i+len(rivals)-j-1); s.Budget <= 0 {
					f.outOfTime.Store(true)
					return rivals[0], nil
				}
			}
			if err := f.search(ctx, s, ranges, rival); err != nil {
				return nil, err
			}
		}
		rivals = [][]choice{slices.MinFunc(rivals, func(a, b []choice) int { return cmp.Compare(totalScore(a), totalScore(b)) })}
	}
	return rivals[0], nil
}

func totalScore(choices []choice) (total float64) {
	for _, c := range choices {
		total += c.score
	}
	return total
}

// search anneals all targets side by side on the same folds, from their choices so far.
func (f *fitter) search(ctx context.Context, s stage, ranges []anneal.Range, choices []choice) error {
	folds := make([]*fold, len(s.splits))
	for i, split := range s.splits {
		var err error
		if folds[i], err = f.newFold(ctx, split, choices[0].relevance); err != nil {
			return err
		}
		defer folds[i].Close()
	}
	s.Progress = func(anneal.Trial) { f.progress.step() }
	group, ctx := errgroup.WithContext(ctx)
	for target := range choices {
		group.Go(func() error {
			c, own, o := &choices[target], slices.Clone(ranges), s.Options
			own[0].Start, own[1].Start, own[2].Start = c.C, c.Gamma, c.Epsilon
			chain := newChain(f, folds, target, ranges, usualPrior)
			if s.guided {
				chain.ranges, chain.prior = own, guidedPrior
			} else if c.relevance != nil {
				chain.ranges, chain.prior = own, pilotPrior
			}
			result, err := anneal.Minimize(ctx, own, chain.energy, o)
			if errors.Is(err, anneal.ErrNoEnergy) {
				return fmt.Errorf("tuning %q: the solver converged in no trial: give a smaller --c or --gamma", f.targets[target])
			} else if err != nil {
				return err
			}
			if result.OutOfTime {
				f.outOfTime.Store(true)
			}
			c.Parameters, c.score = parametersAt(result.Best.Point), chain.score(result.Best)
			for _, t := range result.Trials {
				trial := Trial{Parameters: parametersAt(t.Point), Accepted: t.Accepted, Rows: len(s.splits[0].train)}
				if !math.IsInf(t.Energy, 1) {
					trial.Score = new(chain.score(t))
				}
				c.trials = append(c.trials, trial)
			}
			return nil
		})
	}
	return group.Wait()
}
