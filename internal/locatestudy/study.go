// Package locatestudy repeats the three comparisons of Cui, Wang, Zhang and Zhang
// (2017) on generated networks: anchor uncertainty modelled or ignored, several
// anchor errors, and BP-MF against SPAWN.
package locatestudy

import (
	"context"
	"fmt"

	"github.com/quell/quell/solvers/locate"
	"github.com/quell/quell/solvers/locate/score"
	"github.com/quell/quell/solvers/locate/simulate"
)

// MaxRuns bounds [Options.Runs].
const MaxRuns = 1000

// Options says what to run.
type Options struct {
	// Scenario is the network. Its seed is the first run's, and the second half of its steps is scored.
	Scenario  simulate.Scenario
	Runs      int
	Particles int
	// Progress, if set, follows the runs.
	Progress func(stage string, done, total int)
}

// variant is a row of a comparison.
type variant struct {
	name          string
	method        locate.Method
	anchorSigma   float64
	ignored       bool // the method is told that the anchors are exact
	positionsOnly bool
}

// Run returns the comparisons. Within a run, every row has the same tracks and
// ranges. Nothing is calibrated, so the times are the methods' own.
func Run(ctx context.Context, o Options) ([]score.Comparison, error) {
	if o.Runs < 1 || o.Runs > MaxRuns {
		return nil, fmt.Errorf("%d runs: there must be from 1 to %d", o.Runs, MaxRuns)
	}
	if err := (locate.Options{RangeSigma: o.Scenario.RangeSigma, Particles: o.Particles}).Check(); err != nil {
		return nil, err
	}
	const poor = 3 // metres
	var surveys []variant
	for _, sigma := range []float64{0, 1, 2, 3, 5} {
		surveys = append(surveys, variant{name: fmt.Sprintf("%g m", sigma), method: locate.BPMF, anchorSigma: sigma})
	}
	usual := o.Scenario.AnchorSigma
	plan := []struct {
		title    string
		variants []variant
	}{
		{fmt.Sprintf("Anchors surveyed to %d m", poor), []variant{
			{name: "uncertainty modelled", method: locate.BPMF, anchorSigma: poor},
			{name: "uncertainty ignored", method: locate.BPMF, anchorSigma: poor, ignored: true}}},
		{"Error of the anchors' survey", surveys},
		{"Methods", []variant{
			{name: "bpmf, positions only", method: locate.BPMF, anchorSigma: usual, positionsOnly: true},
			{name: "bpmf", method: locate.BPMF, anchorSigma: usual},
			{name: "spawn", method: locate.SPAWN, anchorSigma: usual},
			{name: "batch", method: locate.Batch, anchorSigma: usual}}},
	}
	var comparisons []score.Comparison
	for _, part := range plan {
		c := score.Comparison{Title: part.title}
		for _, v := range part.variants {
			row, err := v.run(ctx, o)
			if err != nil {
				return nil, fmt.Errorf("%s: %w", v.name, err)
			}
			c.Rows = append(c.Rows, row)
		}
		comparisons = append(comparisons, c)
	}
	return comparisons, nil
}

func (v variant) run(ctx context.Context, o Options) (score.Row, error) {
	row, s := score.Row{Name: v.name}, o.Scenario
	s.AnchorSigma = v.anchorSigma
	for run := range o.Runs {
		n, truth, err := simulate.Generate(ctx, s)
		if err != nil {
			return row, err
		}
		for i := range n.Nodes {
			if v.ignored && n.Nodes[i].Anchor {
				n.Nodes[i].Sigma = 0
			}
		}
		r, err := locate.Solve(ctx, n, locate.Options{Method: v.method, RangeSigma: s.RangeSigma, MotionSigma: &s.MotionSigma,
			PositionsOnly: v.positionsOnly, Uncalibrated: true, Particles: o.Particles, Seed: s.Seed})
		if err != nil {
			return row, err
		}
		row.Matches = append(row.Matches, score.Of(r, n.Nodes, truth, float64(s.Steps/2)).Matches...)
		row.Seconds += r.Seconds / float64(len(r.Beliefs)*o.Runs)
		row.Sent += r.Sent / float64(o.Runs)
		if s.Seed++; o.Progress != nil {
			o.Progress(v.name, run+1, o.Runs)
		}
	}
	row.Summary = score.Summarize(row.Matches, !v.positionsOnly)
	return row, nil
}
