package semisup

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"gonum.org/v1/gonum/floats"
	"gonum.org/v1/gonum/mat"

	"github.com/quell/quell/kernels"
	"github.com/quell/quell/solvers/gram"
)

// Model is a fitted classifier, as plain data. With z = (x - Centre)·Factor, task
// t scores a row x as
//
//	Bias[t] + Σ Coefficients[g,p,t] · exp(-Gammas[g]·|z - Points[p]|²)
//
// The deformed kernels are folded into the coefficients, so that predicting
// needs no graph.
type Model struct {
	Classes      int       `json:"classes"`
	Centre       []float64 `json:"centre"`       // [columns]
	Factor       []float64 `json:"factor"`       // [columns]; 0 leaves a column out
	Points       []float32 `json:"points"`       // [points, columns]
	Gammas       []float64 `json:"gammas"`       // [widths]
	Coefficients []float32 `json:"coefficients"` // [widths, points, tasks]
	Bias         []float64 `json:"bias"`         // [tasks]
}

// taskClasses returns the class that each task sets against the rest.
func taskClasses(classes int) []int {
	if classes == 2 {
		return []int{1}
	}
	return sequence(0, classes)
}

// winner returns the class that the tasks' scores of one row choose.
func winner(scores []float64) int {
	if len(scores) == 1 && scores[0] > 0 {
		return 1
	}
	return floats.MaxIdx(scores)
}

// sequence returns from, from+1, …, to-1.
func sequence(from, to int) []int {
	values := make([]int, to-from)
	for i := range values {
		values[i] = from + i
	}
	return values
}

// Validate checks a model that was read from a file.
func (m *Model) Validate() error {
	columns := len(m.Centre)
	switch {
	case m.Classes < 2 || m.Classes > MaxClasses || len(m.Bias) != len(taskClasses(m.Classes)):
		return fmt.Errorf("the model has %d classes and %d biases", m.Classes, len(m.Bias))
	case columns == 0 || len(m.Factor) != columns || len(m.Points) == 0 || len(m.Points)%columns != 0:
		return errors.New("the model's points do not match its columns")
	case len(m.Gammas) == 0 || len(m.Coefficients) != len(m.Gammas)*(len(m.Points)/columns)*len(m.Bias):
		return errors.New("the model's coefficients do not match its points")
	case slices.ContainsFunc(slices.Concat(m.Centre, m.Factor, m.Gammas, m.Bias), notFinite),
		slices.ContainsFunc(m.Points, notFinite), slices.ContainsFunc(m.Coefficients, notFinite):
		return errors.New("the model holds a number that is not finite")
	case slices.Min(m.Gammas) <= 0:
		return errors.New("the model has a gamma that is not above 0")
	}
	return nil
}

// Decide returns each class's score for each row of x: [rows, classes]. The
// highest wins, and a score of 1 or more lies outside the margin.
func (m *Model) Decide(ctx context.Context, device kernels.Device, x *mat.Dense) (*mat.Dense, error) {
	if err := m.check(x); err != nil {
		return nil, err
	}
	return m.decide(ctx, device, x, sequence(0, x.RawMatrix().Rows))
}

// Predict returns the class of each row of x.
func (m *Model) Predict(ctx context.Context, device kernels.Device, x *mat.Dense) ([]int, error) {
	if err := m.check(x); err != nil {
		return nil, err
	}
	return m.predict(ctx, device, x, sequence(0, x.RawMatrix().Rows))
}

func (m *Model) check(x *mat.Dense) error {
	if _, columns := x.Dims(); columns != len(m.Centre) {
		return fmt.Errorf("the rows have %d columns, and the model was fitted on %d", columns, len(m.Centre))
	}
	return checkFinite(x)
}

// decide is Decide for the given rows of x.
func (m *Model) decide(ctx context.Context, device kernels.Device, x *mat.Dense, rows []int) (*mat.Dense, error) {
	columns, tasks := len(m.Centre), len(m.Bias)
	points := &gram.Matrix{Rows: len(m.Points) / columns, Cols: columns, Data: m.Points}
	scores := mat.NewDense(len(rows), m.Classes, nil)
	block := max(1024, 1<<23/columns) // rows that are scaled at a time
	for from := 0; from < len(rows); from += block {
		to := min(from+block, len(rows))
		z := m.scaled(x, rows[from:to])
		sums := scores.Slice(from, to, m.Classes-tasks, m.Classes).(*mat.Dense)
		for g, gamma := range m.Gammas {
			weights := &gram.Matrix{Rows: points.Rows, Cols: tasks, Data: m.Coefficients[g*points.Rows*tasks:][:points.Rows*tasks]}
			part, err := gaussian(gamma).Product(ctx, device, z, points, weights)
			if err != nil {
				return nil, err
			}
			sums.Add(sums, part)
		}
	}
	for i := range rows {
		row := scores.RawRowView(i)
		floats.Add(row[m.Classes-tasks:], m.Bias)
		if tasks == 1 {
			row[0] = -row[1]
		}
	}
	return scores, nil
}

// predict is Predict for the given rows of x.
func (m *Model) predict(ctx context.Context, device kernels.Device, x *mat.Dense, rows []int) ([]int, error) {
	scores, err := m.decide(ctx, device, x, rows)
	if err != nil {
		return nil, err
	}
	classes := make([]int, len(rows))
	for i := range classes {
		classes[i] = winner(scores.RawRowView(i))
	}
	return classes, nil
}

func gaussian(gamma float64) gram.Kernel { return gram.Kernel{Kind: gram.RBF, Gamma: gamma} }
