package metrics

import (
	"math"

	"gonum.org/v1/gonum/stat"
	"gonum.org/v1/gonum/stat/distuv"
)

// Spread is a score over repeated runs. A figure is nil if there are too few for it.
type Spread struct {
	Values    []float64 `json:"values"`
	Mean      *float64  `json:"mean"`
	Deviation *float64  `json:"sd"`       // the sample's, with n-1
	Interval  *Interval `json:"interval"` // Student's, of the mean: the luck of training, not that of the test sample
}

// SpreadOf summarises values.
func SpreadOf(values []float64) Spread {
	s, n := Spread{Values: values}, float64(len(values))
	if n >= 1 {
		s.Mean = new(stat.Mean(values, nil))
	}
	if n >= 2 {
		s.Deviation = new(stat.StdDev(values, nil))
		reach := distuv.StudentsT{Sigma: *s.Deviation / math.Sqrt(n), Nu: n - 1}.Quantile(0.975)
		s.Interval = &Interval{*s.Mean - reach, *s.Mean + reach}
	}
	return s
}
