package metrics

import "math"

// Interval is the two ends of a 95% confidence interval. It covers the luck of
// the test sample, and not that of training.
type Interval [2]float64

// ClassIntervals holds the intervals of one class's scores, or of their macro averages.
type ClassIntervals struct {
	Precision Interval `json:"precision"`
	Recall    Interval `json:"recall"`
	F1        Interval `json:"f1"`
}

// Intervals holds the intervals of [Scores].
type Intervals struct {
	Accuracy Interval `json:"accuracy"`
	ClassIntervals
}

// wilson returns Wilson's score interval for a share of n trials. Unlike a
// bootstrap's, it does not shrink to a point when every trial succeeds. Its
// continuity correction keeps it honest when few fail.
func wilson(share, n float64) Interval {
	const z = 1.959963984540054
	lower := func(hits float64) float64 {
		if hits -= 0.5; hits <= 0 {
			return 0
		}
		return (hits + z*z/2 - z*math.Sqrt(hits*(1-hits/n)+z*z/4)) / (n + z*z)
	}
	return Interval{lower(n * share), 1 - lower(n*(1-share))}
}

func classIntervals(hits, support, predicted int) ClassIntervals {
	of := func(trials int) Interval { return wilson(ratio(float64(hits), trials), float64(trials)) }
	// F1 is 2J/(1+J), where J is the share of hits among the samples that are of
	// the class or were taken for it.
	f1 := of(support + predicted - hits)
	for i, j := range f1 {
		f1[i] = 2 * j / (1 + j)
	}
	return ClassIntervals{of(predicted), of(support), f1}
}

// effectiveSamples returns the number of trials whose share would vary as much
// as a macro average does, by the delta method. A class's score is its hits over
// a weighted mean of its row's and its column's total. The result is at most
// what the classes' sizes allow, since a small class that happens to have no
// mistakes shows no variance.
func effectiveSamples(average float64, cells []Cell, totals []classTotals, ofRow, ofColumn int) float64 {
	weights, scores := make([]float64, len(totals)), make([]float64, len(totals))
	var classes, inverseSizes, variance float64
	for class, t := range totals {
		if total := ofRow*t.support + ofColumn*t.predicted; total > 0 {
			weights[class] = 1 / float64(total)
			scores[class] = float64((ofRow+ofColumn)*t.hits) / float64(total)
			inverseSizes += float64(ofRow+ofColumn) / float64(total)
		}
		if t.support+t.predicted > 0 {
			classes++
		}
	}
	if classes == 0 {
		return 0
	}
	for _, c := range cells {
		var hit float64
		if c.Truth == c.Predicted {
			hit = 1
		}
		slope := float64(ofRow)*(hit-scores[c.Truth])*weights[c.Truth] + float64(ofColumn)*(hit-scores[c.Predicted])*weights[c.Predicted]
		variance += float64(c.Count) * slope * slope
	}
	if variance > 0 {
		inverseSizes = max(inverseSizes, variance/(average*(1-average)))
	}
	return classes * classes / inverseSizes
}
