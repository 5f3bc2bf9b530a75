package tabular

import (
	"math"

	"gonum.org/v1/gonum/mat"
)

// scaling standardises columns. One that is constant up to rounding has a Std
// of 0, and becomes 0.
type scaling struct {
	Mean []float64 `json:"mean"`
	Std  []float64 `json:"std"`
}

// newScaling measures some rows of x.
func newScaling(x *mat.Dense, rows []int) scaling {
	origin, n := x.RawRowView(rows[0]), float64(len(rows))
	s := scaling{make([]float64, len(origin)), make([]float64, len(origin))}
	for _, row := range rows {
		for j, value := range x.RawRowView(row) {
			s.Mean[j] += value - origin[j] // small terms, however far the data is from 0
		}
	}
	for j := range s.Mean {
		s.Mean[j] = origin[j] + s.Mean[j]/n
	}
	for _, row := range rows {
		for j, value := range x.RawRowView(row) {
			s.Std[j] += (value - s.Mean[j]) * (value - s.Mean[j])
		}
	}
	const rounding = 1e-14
	for j := range s.Std {
		if s.Std[j] = math.Sqrt(s.Std[j] / n); s.Std[j] <= rounding*math.Abs(s.Mean[j]) {
			s.Std[j] = 0
		}
	}
	return s
}

// inputScaling is newScaling, except that categories stay 0 and 1: standardised,
// a rare one would be far from everything.
func (d *dataset) inputScaling(rows []int) scaling {
	s, at := newScaling(d.x, rows), 0
	for _, in := range d.inputs {
		for i := range in.Categories {
			s.Mean[at+i], s.Std[at+i] = 0, 1
		}
		at += in.width()
	}
	return s
}

// weighted multiplies each standardised column by its relevance, which may be nil.
func (s scaling) weighted(relevance []float64) scaling {
	for j, weight := range relevance {
		s.Std[j] /= weight
	}
	return s
}

// apply returns some rows of x, standardised.
func (s scaling) apply(x *mat.Dense, rows []int) *mat.Dense {
	const farthest = 1e15 // in deviations, so that squares fit in a float32
	scaled := mat.NewDense(len(rows), len(s.Mean), nil)
	for i, row := range rows {
		out := scaled.RawRowView(i)
		for j, value := range x.RawRowView(row) {
			if s.Std[j] > 0 {
				out[j] = max(-farthest, min(farthest, (value-s.Mean[j])/s.Std[j]))
			}
		}
	}
	return scaled
}

// restore returns a standardised value of a column in its own units.
func (s scaling) restore(column int, value float64) float64 {
	return s.Mean[column] + s.Std[column]*value
}

func (s scaling) covers(columns int) bool { return len(s.Mean) == columns && len(s.Std) == columns }
