package metrics

import "math"

// Regression is how well one quantity was predicted, in its own units.
type Regression struct {
	Name string  `json:"name"`
	RMSE float64 `json:"rmse"`
	MAE  float64 `json:"mae"`
	// R2 is 1 less the squared error's share of the variance, and may be negative.
	// For a constant truth it is 1 if that was predicted, and otherwise 0.
	R2 float64 `json:"r2"`
}

// ScoreRegression compares predictions with the truth. Both hold at least one value.
func ScoreRegression(name string, truth, predicted []float64) Regression {
	var shift, squares, sizes, spread float64
	n := float64(len(truth))
	for _, value := range truth {
		shift += (value - truth[0]) / n // from the first value, so that a constant has no spread at all
	}
	for i, value := range truth {
		miss, deviation := predicted[i]-value, value-truth[0]-shift
		squares, sizes, spread = squares+miss*miss, sizes+math.Abs(miss), spread+deviation*deviation
	}
	r := Regression{Name: name, RMSE: math.Sqrt(squares / n), MAE: sizes / n}
	if spread > 0 {
		r.R2 = 1 - squares/spread
	} else if squares == 0 {
		r.R2 = 1
	}
	return r
}
