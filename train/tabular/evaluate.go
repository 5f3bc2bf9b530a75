package tabular

import (
	"context"
	"fmt"
	"math"
	"slices"

	"gonum.org/v1/gonum/mat"

	"github.com/quell/quell/data/table"
	"github.com/quell/quell/kernels"
	"github.com/quell/quell/metrics"
)

// CheckedLevel is the level of the intervals whose coverage an evaluation reports.
const CheckedLevel = 0.9

// Evaluation is how well rows were predicted.
type Evaluation struct {
	Rows int `json:"rows"` // that were scored
	// Seen counts those of them whose inputs the model was fitted on, with a label.
	Seen    int            `json:"seen_in_training"`
	Targets []TargetScores `json:"targets,omitempty"` // of a regression
	Results []ClassScores  `json:"results,omitempty"` // of a classifier: one
}

// TargetScores is a regression's error on one target.
type TargetScores struct {
	metrics.Regression
	// Coverage is the share of rows inside their interval at [CheckedLevel], if the model has intervals.
	Coverage         *float64  `json:"coverage_90,omitempty"`
	Truth, Predicted []float64 `json:"-"`
}

// ClassScores are a classifier's scores, in the form of an image model's.
type ClassScores struct {
	Noise string `json:"noise"` // "clean"
	metrics.Scores
}

// score compares two matrices in the form of dataset.y. It passes over unlabelled rows.
func score(targets, classes []string, truth, predicted *mat.Dense) Evaluation {
	e := Evaluation{Rows: truth.RawMatrix().Rows}
	if classes == nil {
		for i, name := range targets {
			s := TargetScores{Truth: mat.Col(nil, i, truth), Predicted: mat.Col(nil, i, predicted)}
			s.Regression = metrics.ScoreRegression(name, s.Truth, s.Predicted)
			e.Targets = append(e.Targets, s)
		}
		return e
	}
	confusion := metrics.NewConfusion(len(classes))
	for row := range e.Rows {
		if class := int(truth.At(row, 0)); class != unlabelled {
			confusion.Add(class, int(predicted.At(row, 0)))
		}
	}
	e.Results = []ClassScores{{"clean", confusion.Scores(classes)}}
	e.Rows = e.Results[0].Samples
	return e
}

// Evaluate scores the model on a table that has its inputs and its targets. A
// classifier passes over rows without a label, and gets those of a class that
// it does not know wrong. Monitor, which may be nil, hears of both, and of rows
// that the model was fitted on.
func (m *Model) Evaluate(ctx context.Context, device kernels.Device, t *table.Table, monitor Monitor) (Evaluation, error) {
	monitor = orSilent(monitor)
	columns, err := t.Columns(m.Targets...)
	if err != nil {
		return Evaluation{}, fmt.Errorf("scoring needs the true values, but %w", err)
	}
	cells, err := readInputs(t, m.Inputs)
	if err != nil {
		return Evaluation{}, err
	}
	var truth *mat.Dense
	var classes []string
	if m.Method == SVR {
		truth, err = quantities(t, columns)
	} else {
		truth, classes, err = m.trueClasses(t, columns[0], monitor)
	}
	if err != nil {
		return Evaluation{}, err
	}
	known, seen := slices.Sorted(slices.Values(m.prints)), 0
	predicted, err := m.predict(ctx, device, cells, func(from int, x *mat.Dense) {
		for i, print := range fingerprints(x) {
			if _, found := slices.BinarySearch(known, print); found && (classes == nil || truth.At(from+i, 0) != unlabelled) {
				seen++
			}
		}
	})
	if err != nil {
		return Evaluation{}, err
	}
	e := score(m.Targets, classes, truth, predicted)
	if e.Rows < t.Rows() {
		monitor.Note(fmt.Sprintf("%d rows have no label, and are not scored", t.Rows()-e.Rows))
	}
	if e.Seen = seen; seen > 0 {
		monitor.Warn(fmt.Sprintf("the model was fitted on the inputs of %d of these %d rows, so new rows may score worse", e.Seen, e.Rows))
	}
	margins, _ := m.Margins(CheckedLevel) // none, if the model has no intervals
	for i, margin := range margins {
		s, inside := &e.Targets[i], 0
		for row, value := range s.Truth {
			if math.Abs(s.Predicted[row]-value) <= margin {
				inside++
			}
		}
		s.Coverage = new(float64(inside) / float64(e.Rows))
	}
	return e, nil
}

// trueClasses reads a column of labels. The classes are the model's, then any others.
func (m *Model) trueClasses(t *table.Table, column int, monitor Monitor) (*mat.Dense, []string, error) {
	present, err := categories(t, column)
	if err != nil {
		return nil, nil, err
	}
	unknown := slices.DeleteFunc(slices.Clone(present), func(name string) bool { return slices.Contains(m.Classes, name) })
	if len(unknown) == len(present) {
		return nil, nil, fmt.Errorf("%s has the classes %s, and the model's are %s: spell them alike", t.Path, table.List(present), table.List(m.Classes))
	} else if len(unknown) > 0 {
		monitor.Warn("the model does not know these classes, so their rows count as mistakes: " + table.List(unknown))
	}
	classes := slices.Concat(m.Classes, unknown)
	codes, err := encode(t, column, classes, func(int, string) (int, error) { return unlabelled, nil })
	return codeColumn(codes), classes, err
}
