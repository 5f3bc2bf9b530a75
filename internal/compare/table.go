package compare

import (
	"github.com/quell/quell/metrics"
	"github.com/quell/quell/report"
)

// tabulate takes an outcome for each of the plan's runs, in any order.
func tabulate(root string, plan Plan, outcomes []outcome) report.Comparison {
	c := report.Comparison{Data: root, Size: plan.Recipes[0].Size, Seeds: plan.seeds(), Noises: plan.Noises, Score: plan.Score, Effects: []report.Effect{}}
	of := map[report.Variant]map[uint64]outcome{}
	for _, o := range outcomes {
		if of[o.Variant] == nil {
			of[o.Variant] = map[uint64]outcome{}
		}
		of[o.Variant][o.Seed] = o
	}
	for _, r := range plan.runsOf(0) {
		row := report.Contender{Variant: r.Variant, Diverged: []uint64{}, Results: spreads(c, of[r.Variant], nil)}
		for _, seed := range c.Seeds {
			if o := of[r.Variant][seed]; o.Scores == nil {
				row.Diverged = append(row.Diverged, seed)
			} else {
				row.Parameters, row.Epochs, c.Split, c.Images = o.Parameters, o.Epochs, o.Split, o.Images
			}
		}
		c.Rows = append(c.Rows, row)

		alone, clean := r.Variant, r.Variant
		alone.Denoiser, clean.TrainNoise = false, false
		effect := func(name string, without report.Variant) {
			if without != r.Variant && of[without] != nil {
				c.Effects = append(c.Effects, report.Effect{Of: name, Variant: r.Variant, Results: spreads(c, of[r.Variant], of[without])})
			}
		}
		effect(report.DenoiserEffect, alone)
		effect(report.NoiseEffect, clean)
	}
	return c
}

// spreads summarises a variant's runs, each less the run of baseline with the same
// seed unless baseline is nil. A seed that diverged on either side is left out.
func spreads(c report.Comparison, runs, baseline map[uint64]outcome) (results []report.SpreadScores) {
	for i, noise := range c.Noises {
		spread := func(score int) metrics.Spread {
			values := []float64{}
			for _, seed := range c.Seeds {
				switch own, other := runs[seed].Scores, baseline[seed].Scores; {
				case own != nil && baseline == nil:
					values = append(values, own[i][score])
				case own != nil && other != nil:
					values = append(values, own[i][score]-other[i][score])
				}
			}
			return metrics.SpreadOf(values)
		}
		results = append(results, report.SpreadScores{Noise: noise, Accuracy: spread(0), Precision: spread(1), Recall: spread(2), F1: spread(3)})
	}
	return results
}
