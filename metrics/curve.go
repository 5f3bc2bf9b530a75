package metrics

import (
	"cmp"
	"slices"
)

// Scored is one sample's score for a class, and whether it truly is of that class.
type Scored struct {
	Score    float64
	Positive bool
}

// CurvePoint is what comes of choosing the class wherever its score is at least Threshold.
type CurvePoint struct {
	Threshold float64 `json:"threshold"`
	Precision float64 `json:"precision"`
	Recall    float64 `json:"recall"`
}

// PrecisionRecall returns a point for each distinct score, from the highest down
// to the one that finds every positive, and the average precision as
// scikit-learn defines it. Without a positive there are no points.
func PrecisionRecall(samples []Scored) (points []CurvePoint, averagePrecision float64) {
	samples = slices.SortedFunc(slices.Values(samples), func(a, b Scored) int { return cmp.Compare(b.Score, a.Score) })
	positives, found, recall := 0, 0, 0.0
	for _, s := range samples {
		if s.Positive {
			positives++
		}
	}
	for i := 0; positives > 0 && recall < 1; i++ {
		if samples[i].Positive {
			found++
		}
		if i+1 < len(samples) && samples[i+1].Score == samples[i].Score {
			continue
		}
		point := CurvePoint{samples[i].Score, ratio(float64(found), i+1), ratio(float64(found), positives)}
		averagePrecision += (point.Recall - recall) * point.Precision
		points, recall = append(points, point), point.Recall
	}
	return points, averagePrecision
}
