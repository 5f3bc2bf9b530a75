package tabular

import (
	"context"
	"errors"
	"fmt"
	"io"
	"math"

	"gonum.org/v1/gonum/mat"

	"github.com/quell/quell/data/table"
	"github.com/quell/quell/kernels"
	"github.com/quell/quell/solvers/semisup"
	"github.com/quell/quell/solvers/svm"
)

// Model predicts a table's targets from its inputs. It is safe for concurrent use.
type Model struct {
	Method  Method
	Inputs  []Input
	Targets []string
	Classes []string // nil for regression

	// One of these is set. The last scales its inputs itself.
	svr *svm.SVR
	svc *svm.SVC
	few *semisup.Model

	inputs, targets scaling
	misses          [][]float64 // for each target of a validated regression, the sorted sizes of its errors
	prints          []uint64    // of the labelled rows that it was fitted on
}

// support returns the places of an SVR's or an SVM's matrices.
func (m *Model) support() (vectors, coefficients **mat.Dense) {
	if m.svr != nil {
		return &m.svr.Vectors, &m.svr.Coef
	}
	return &m.svc.Vectors, &m.svc.Coef
}

// outputs predicts some rows of x: [rows, targets], as in dataset.y.
func (m *Model) outputs(ctx context.Context, device kernels.Device, x *mat.Dense, rows []int) (*mat.Dense, error) {
	if m.svr != nil {
		y, err := m.svr.Predict(ctx, device, m.inputs.apply(x, rows))
		if err != nil {
			return nil, err
		}
		y.Apply(func(_, target int, value float64) float64 { return m.targets.restore(target, value) }, y)
		return y, nil
	}
	classes, err := m.svc.Predict(ctx, device, m.inputs.apply(x, rows))
	if err != nil {
		return nil, err
	}
	return codeColumn(classes), nil
}

// blockNumbers is about how many features and class scores are held at a time.
const blockNumbers = 1 << 20

// predict is outputs for every row. It goes block by block, so that memory does
// not grow with rows times categories or classes, and shows each block to visit.
func (m *Model) predict(ctx context.Context, device kernels.Device, cells inputCells, visit func(from int, x *mat.Dense)) (*mat.Dense, error) {
	const fewestRows = 1024 // to pay for sending the support vectors to the device
	y := mat.NewDense(cells.rows, len(m.Targets), nil)
	block := max(fewestRows, blockNumbers/(width(m.Inputs)+len(m.Classes)))
	for from := 0; from < cells.rows; from += block {
		to := min(from+block, cells.rows)
		x := cells.features(from, to)
		part, err := m.predictBlock(ctx, device, x)
		if err != nil {
			return nil, err
		}
		y.Slice(from, to, 0, len(m.Targets)).(*mat.Dense).Copy(part)
		visit(from, x)
	}
	return y, nil
}

func (m *Model) predictBlock(ctx context.Context, device kernels.Device, x *mat.Dense) (*mat.Dense, error) {
	if m.few == nil {
		return m.outputs(ctx, device, x, sequence(x.RawMatrix().Rows))
	}
	classes, err := m.few.Predict(ctx, device, x)
	if err != nil {
		return nil, err
	}
	return codeColumn(classes), nil
}

// Margins returns, for each target, the half-width of the interval around a
// prediction that holds the truth with probability level, for rows drawn like
// those of the training table. It is the conformal quantile of the validation errors.
func (m *Model) Margins(level float64) ([]float64, error) {
	switch {
	case !(level > 0 && level < 1):
		return nil, fmt.Errorf("--interval is %v and must be between 0 and 1, such as 0.9", level)
	case m.Method != SVR:
		return nil, errors.New("a classifier has no intervals: leave out --interval")
	case m.misses == nil:
		return nil, errors.New("intervals come from validation, and this model had none: fit it again with --folds 5")
	}
	n := len(m.misses[0])
	rank := int(math.Ceil(float64(n+1)*level - 1e-9))
	if rank > n {
		return nil, fmt.Errorf("--interval %v needs more than the %d rows that the model was validated on: give at most %.3f", level, n, math.Floor(1000*float64(n)/float64(n+1))/1000)
	}
	margins := make([]float64, len(m.misses))
	for target, sizes := range m.misses {
		margins[target] = sizes[max(rank, 1)-1]
	}
	return margins, nil
}

// PredictOptions add columns to predictions.
type PredictOptions struct {
	Keep     []string // columns of the table to put first, such as ids
	Interval float64  // if not 0, TARGET_low and TARGET_high follow the targets; see [Model.Margins]
}

// Column is a column of predictions, with a value for each row of the table.
type Column struct {
	Name   string
	Values []float64 // of a regression
	Texts  []string  // of a classifier, or of a column that was kept
}

// Predictions are columns of equal length.
type Predictions []Column

// Predict predicts each row of a table that has the model's inputs, in any order.
func (m *Model) Predict(ctx context.Context, device kernels.Device, t *table.Table, o PredictOptions) (p Predictions, err error) {
	var margins []float64
	if o.Interval != 0 {
		if margins, err = m.Margins(o.Interval); err != nil {
			return nil, err
		}
	}
	kept, err := t.Columns(o.Keep...)
	if err != nil {
		return nil, fmt.Errorf("--keep: %w", err)
	}
	for i, texts := range t.TextColumns(kept) {
		name := o.Keep[i]
		for _, target := range m.Targets {
			if table.SameName(name, target) {
				name += "_true"
			}
		}
		p = append(p, Column{Name: name, Texts: texts})
	}
	cells, err := readInputs(t, m.Inputs)
	if err != nil {
		return nil, err
	}
	y, err := m.predict(ctx, device, cells, func(int, *mat.Dense) {})
	if err != nil {
		return nil, err
	}
	if m.Method != SVR {
		names := make([]string, t.Rows())
		for row := range names {
			names[row] = m.Classes[int(y.At(row, 0))]
		}
		return append(p, Column{Name: m.Targets[0], Texts: names}), nil
	}
	shifted := func(target int, suffix string, by float64) Column {
		values := mat.Col(nil, target, y)
		for row := range values {
			values[row] += by
		}
		return Column{Name: m.Targets[target] + suffix, Values: values}
	}
	for target := range m.Targets {
		p = append(p, shifted(target, "", 0))
	}
	for target, margin := range margins {
		p = append(p, shifted(target, "_low", -margin), shifted(target, "_high", margin))
	}
	return p, nil
}

func (p Predictions) rows() int { return len(p[0].Values) + len(p[0].Texts) }

// WriteCSV writes a header and a line for each row.
func (p Predictions) WriteCSV(w io.Writer) error {
	out := table.NewWriter(w)
	for _, column := range p {
		out.Text(column.Name)
	}
	out.EndRow()
	for row := range p.rows() {
		for _, column := range p {
			if column.Texts != nil {
				out.Text(column.Texts[row])
			} else {
				out.Float(column.Values[row])
			}
		}
		out.EndRow()
	}
	return out.Flush()
}

// WriteJSON writes a list with an object for each row, keyed by column.
func (p Predictions) WriteJSON(w io.Writer) error {
	keys := make([]string, len(p))
	for i, column := range p {
		keys[i] = column.Name
	}
	values := make([]any, len(p))
	return table.WriteJSON(w, keys, p.rows(), func(row int) []any {
		for i, column := range p {
			if column.Texts != nil {
				values[i] = &column.Texts[row]
			} else {
				values[i] = &column.Values[row]
			}
		}
		return values
	})
}
