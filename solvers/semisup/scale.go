package semisup

import (
	"errors"
	"fmt"
	"math"
	"slices"

	"gonum.org/v1/gonum/floats"
	"gonum.org/v1/gonum/mat"
	"gonum.org/v1/gonum/stat"

	"github.com/quell/quell/solvers/gram"
)

// Scale is a rule for scaling columns.
type Scale string

// The rules. Each leaves out columns that are constant up to rounding.
const (
	// Auto is None for many columns in one unit, such as pixels, spectra or word
	// counts, whose spreads tell how much each matters. Otherwise it is Standard.
	Auto Scale = "auto"
	// Standard gives each column the variance 1.
	Standard Scale = "standard"
	// None keeps the columns' spreads in proportion.
	None Scale = "none"
)

// fitScale sets the model's Centre and Factor from the given rows of x, and
// reports whether it standardised them.
func (m *Model) fitScale(x *mat.Dense, rows []int, rule Scale) (standardised bool, err error) {
	_, columns := x.Dims()
	m.Centre, m.Factor = make([]float64, columns), make([]float64, columns)
	var variances, busy []float64
	values := make([]float64, len(rows))
	for j := range columns {
		for i, row := range rows {
			values[i] = x.At(row, j)
		}
		mean, variance := stat.PopMeanVariance(values, nil)
		if math.IsNaN(variance) || math.IsInf(variance, 0) {
			return false, fmt.Errorf("column %d holds numbers too large to square: rescale it", j+1)
		}
		m.Centre[j] = mean
		if spread := math.Sqrt(variance); spread > 1e-12*math.Abs(mean) && spread > 0 {
			m.Factor[j] = 1 / spread
			variances = append(variances, variance)
			if !mostlyOneValue(values) {
				busy = append(busy, variance)
			}
		}
	}
	if len(variances) == 0 {
		return false, errors.New("every column is constant, so nothing tells the rows apart: add columns that vary")
	}
	if rule == Standard || rule == Auto && !oneUnit(variances, busy) {
		return true, nil
	}
	common := 1 / math.Sqrt(stat.Mean(variances, nil))
	for j, factor := range m.Factor {
		if factor != 0 {
			m.Factor[j] = common
		}
	}
	return false, nil
}

// mostlyOneValue reports whether the least or the greatest value fills half of a
// column, as in a rare word's counts or at the edge of a picture.
func mostlyOneValue(values []float64) bool {
	count := func(x float64) int { return floats.Count(func(v float64) bool { return v == x }, values) }
	return 2*max(count(slices.Min(values)), count(slices.Max(values))) >= len(values)
}

// oneUnit reports whether columns with these variances can be left as they are:
// distances rest on many of them, and drown few of the busy ones.
func oneUnit(variances, busy []float64) bool {
	const enoughColumns, drowned = 16, 0.01
	parts := shares(variances)
	limit := drowned * stat.Mean(variances, nil)
	lost := floats.Count(func(v float64) bool { return v < limit }, busy)
	return 1/floats.Dot(parts, parts) >= enoughColumns && 4*lost <= len(busy)
}

// scaled returns the given rows of x as points.
func (m *Model) scaled(x *mat.Dense, rows []int) *gram.Matrix {
	// Every kernel is zero long before this, and float32 can square it.
	const far = 1e6
	points := gram.NewMatrix(len(rows), len(m.Centre))
	for i, row := range rows {
		point := points.Row(i)
		for j, value := range x.RawRowView(row) {
			if m.Factor[j] != 0 {
				point[j] = float32(max(-far, min((value-m.Centre[j])*m.Factor[j], far)))
			}
		}
	}
	return points
}

// checkFinite names the first cell of x that is not a finite number.
func checkFinite(x *mat.Dense) error {
	rows, _ := x.Dims()
	for i := range rows {
		if j := slices.IndexFunc(x.RawRowView(i), notFinite); j >= 0 {
			return fmt.Errorf("row %d, column %d is %v: give a finite number", i+1, j+1, x.At(i, j))
		}
	}
	return nil
}

func notFinite[T float32 | float64](x T) bool { return x-x != 0 }
