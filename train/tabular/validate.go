package tabular

import (
	"cmp"
	"context"
	"fmt"
	"math"
	"slices"
	"time"

	"gonum.org/v1/gonum/mat"
)

const (
	// crossRows is the largest table that is cross-validated by default. In a
	// larger one a fifth of the rows is enough for a measurement, unless that is
	// only a few groups.
	crossRows, groupedCrossRows = 500, 5000
	// heldRows is about the most rows that are held out.
	heldRows = 5000
	// refitGain is the share of rows below which those held out are not worth a second fit.
	refitGain = 0.05
)

// Validated is a model's error on rows that had no part in its tuning or fitting.
type Validated struct {
	Kind  Validation `json:"kind"`            // Cross or HoldOut
	Folds int        `json:"folds,omitempty"` // of Cross
	// Nested is whether each fold of Cross was tuned anew.
	Nested bool   `json:"nested,omitempty"`
	Group  string `json:"group,omitempty"`
	Evaluation
}

func (f *fitter) validation() Validation {
	switch {
	case f.Validation != "" && f.Validation != Auto:
		return f.Validation
	case f.Folds > 0, !f.tunes() && f.Group != "":
		return Cross
	case !f.tunes():
		return None
	case f.rows() <= crossRows, f.Group != "" && f.rows() <= groupedCrossRows:
		return Cross
	}
	return HoldOut
}

// outerSplits returns the splits on which the error is measured.
func (f *fitter) outerSplits(kind Validation, all []int) ([]split, error) {
	if kind != None || f.tunes() {
		f.groupDuplicates(f.Monitor)
	}
	if kind == None {
		return nil, nil
	}
	switch groups := f.countGroups(all); {
	case groups < f.Folds:
		return nil, fmt.Errorf("--folds is %d, but there are only %d different rows or groups: give fewer", f.Folds, groups)
	case kind == Cross:
		k := cmp.Or(f.Folds, defaultFolds)
		return f.splits(all, k, k, f.random(0)), nil
	}
	return f.splits(all, max(defaultFolds, len(all)/heldRows), 1, f.random(0)), nil
}

// supervised tunes, validates and fits an SVR or an SVM.
func (f *fitter) supervised(ctx context.Context, r *Result) (model *Model, err error) {
	if f.weights, err = byClass("--class-weight", f.ClassWeights, f.classes, 1); err != nil {
		return nil, err
	}
	kind, all := f.validation(), sequence(f.rows())
	splits, err := f.outerSplits(kind, all)
	if err != nil {
		return nil, err
	}
	var tuned [][]int
	for _, s := range splits {
		tuned = append(tuned, s.train)
	}
	if kind != HoldOut {
		tuned = append(tuned, all)
	}
	choices, err := f.tuneEach(ctx, tuned)
	if err != nil {
		return nil, err
	}

	var tested []int
	var predictions []float64
	for i, s := range splits {
		var predicted *mat.Dense
		if model, predicted, err = f.holdOut(ctx, fmt.Sprintf("validating (%d of %d)", i+1, len(splits)), s, choices[i]); err != nil {
			return nil, err
		}
		tested, predictions = append(tested, s.test...), append(predictions, predicted.RawMatrix().Data...)
	}
	final := choices[len(choices)-1]
	if kind != HoldOut || float64(len(tested)) > refitGain*float64(len(all)) || f.countClasses(splits[0].train) < len(f.classes) {
		if model, err = f.solve(ctx, "fitting", all, final); err != nil {
			return nil, err
		}
	}
	if kind != None {
		r.Validation = f.validated(kind, len(splits), tested, mat.NewDense(len(tested), len(f.targets), predictions))
		model.misses = misses(r.Validation.Evaluation)
	}
	f.describe(r, model, final)
	if r.OutOfTime {
		f.Monitor.Note("--max-time ended the tuning early, so another run may choose other parameters")
	}
	return model, nil
}

// holdOut fits a split and predicts its test rows. Training rows of one class
// predict that class, and give no model.
func (f *fitter) holdOut(ctx context.Context, task string, s split, choices []choice) (*Model, *mat.Dense, error) {
	if f.countClasses(s.train) == 1 {
		return nil, codeColumn(slices.Repeat([]int{f.class(s.train[0])}, len(s.test))), nil
	}
	model, err := f.solve(ctx, task, s.train, choices)
	if err != nil {
		return nil, nil, err
	}
	predicted, err := model.outputs(ctx, f.device, f.x, s.test)
	return model, predicted, err
}

// tuneEach tunes on each set of rows in turn, sharing out the time that is left.
// The last set's parameters are the model's.
func (f *fitter) tuneEach(ctx context.Context, sets [][]int) (choices [][]choice, err error) {
	tunings := make([]tuning, len(sets))
	for i, rows := range sets {
		// Rounds count from the end, so that cross-validating does not change the model.
		tunings[i] = tuning{rows: rows, brief: i+1 < len(sets), round: len(sets) - i}
		f.progress.expect(len(f.targets) * f.trials(tunings[i]))
	}
	defer f.Monitor.Count("annealing", 1, 1)
	choices, began := make([][]choice, len(sets)), time.Now()
	for i, t := range tunings {
		if f.MaxTime > 0 {
			shares := 1
			if t.brief {
				shares = len(sets) - i + 1 // the last takes two
			}
			t.budget = max(1, (f.MaxTime-time.Since(began))/time.Duration(shares))
		}
		if choices[i], err = f.tune(ctx, t); err != nil {
			return nil, err
		}
	}
	return choices, nil
}

func (f *fitter) validated(kind Validation, folds int, tested []int, predicted *mat.Dense) *Validated {
	truth := mat.NewDense(len(tested), len(f.targets), nil)
	for i, row := range tested {
		truth.SetRow(i, f.y.RawRowView(row))
	}
	v := &Validated{Kind: kind, Group: f.Group, Evaluation: score(f.targets, f.classes, truth, predicted)}
	if kind == Cross {
		v.Folds, v.Nested = folds, f.tunes()
	}
	return v
}

// misses returns the sizes of each target's errors, in rising order.
func misses(e Evaluation) [][]float64 {
	var all [][]float64
	for _, target := range e.Targets {
		sizes := make([]float64, len(target.Truth))
		for i, truth := range target.Truth {
			sizes[i] = math.Abs(target.Predicted[i] - truth)
		}
		slices.Sort(sizes)
		all = append(all, sizes)
	}
	return all
}
