package report

import (
	"fmt"
	"math"
	"path/filepath"
	"slices"

	"github.com/quell/quell/report/page"
	"github.com/quell/quell/train/tabular"
)

// TableFitPage shows a fit: its validated error, and the course of the annealing.
func TableFitPage(r tabular.Result) *page.Page {
	p := page.New("Fit of "+filepath.Base(r.Table), fitSummary(r))
	if r.FewLabels != nil {
		fewLabelsBlocks(p, *r.FewLabels)
		return p
	}
	p.Section("Error")
	p.Text(validationSummary(r.Validation))
	if r.Validation != nil {
		tableBlocks(p, r.Validation.Evaluation)
	}
	p.Section("Parameters")
	p.Text("These are for standardised inputs and targets.")
	p.Table(parameterTable(r))
	if r.OutOfTime {
		p.Warning("The time budget ended the tuning early.")
	}
	if len(r.Targets[0].Trials) > 0 {
		p.Section("Annealing")
		p.Text("Parameters were chosen for their tuning score, so it is lower than the error to expect. Trials on which the solver gave up have no score.")
		for _, target := range r.Targets {
			p.Plots(annealingPlots(r.Method, target)...)
		}
	}
	return p
}

// TableEvaluationPage shows a model's scores on a table.
func TableEvaluationPage(model, table string, e tabular.Evaluation) *page.Page {
	p := page.New("Evaluation of "+filepath.Base(model), fmt.Sprintf("%d rows of %s", e.Rows, filepath.Base(table)))
	if e.Seen > 0 {
		p.Warning(fmt.Sprintf("The model was fitted on the inputs of %d of these rows, so new rows may score worse.", e.Seen))
	}
	tableBlocks(p, e)
	return p
}

func tableBlocks(p *page.Page, e tabular.Evaluation) {
	for _, r := range e.Results {
		p.Figures(scoreFigures(r.Scores)...)
		classBlocks(p, r.Scores)
	}
	if len(e.Targets) == 0 {
		return
	}
	p.Table(errorTable(e))
	var plots []page.Plot
	for _, target := range e.Targets {
		ends := []float64{slices.Min(target.Truth), slices.Max(target.Truth)}
		plots = append(plots, page.Plot{
			Title: target.Name + ": predicted against true", X: page.Axis{Label: "true"}, Y: page.Axis{Label: "predicted"},
			Note: fmt.Sprintf("R² %.3f, RMSE %s. A perfect prediction is on the line.", target.R2, fourDigits(target.RMSE)),
			Series: []page.Series{
				{X: ends, Y: ends, Style: page.Dashed, Colour: page.Grey},
				{X: target.Truth, Y: target.Predicted, Style: page.Points, Colour: 1},
			},
		})
	}
	p.Plots(plots...)
}

// annealingPlots returns the score over time, and the walk through C and gamma.
func annealingPlots(method tabular.Method, target tabular.Target) []page.Plot {
	rejected := page.Series{Name: "rejected", Style: page.Points, Colour: page.Grey}
	accepted := page.Series{Name: "accepted", Style: page.LinePoints, Colour: 1}
	course, walk := []page.Series{rejected, accepted}, []page.Series{rejected, accepted}
	add := func(s *page.Series, x, y float64) { s.X, s.Y = append(s.X, x), append(s.Y, y) }
	scores := page.Plot{Title: target.Name + ": tuning score", X: page.Axis{Label: "trial"}, Y: page.Axis{Label: "squared error / variance", Log: true}}
	if method != tabular.SVR {
		scores.Y = page.Axis{Label: "rows misclassified", Percent: true}
	}
	for i, trial := range target.Trials {
		if i > 0 && trial.Rows != target.Trials[i-1].Rows {
			add(&course[1], math.NaN(), math.NaN())
			scores.Note = fmt.Sprintf("From trial %d on, each fit has %d rows, up from %d.", i+1, trial.Rows, target.Trials[0].Rows)
		}
		kind := 0
		if trial.Accepted {
			kind = 1
		}
		add(&walk[kind], trial.C, trial.Gamma)
		if trial.Score != nil {
			add(&course[kind], float64(i+1), *trial.Score)
		}
	}
	if scores.Series = course; target.Gamma == 0 {
		return []page.Plot{scores}
	}
	chosen := page.Series{Name: "chosen", X: []float64{target.C}, Y: []float64{target.Gamma}, Style: page.Squares, Colour: 2}
	return []page.Plot{scores, {
		Title: target.Name + ": the walk", X: page.Axis{Label: "C", Log: true}, Y: page.Axis{Label: "gamma", Log: true}, Series: append(walk, chosen),
	}}
}
