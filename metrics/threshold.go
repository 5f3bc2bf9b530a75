package metrics

import (
	"math"
	"slices"
	"sort"
)

// OperatingPoint is a threshold on a class's probability, with its scores on
// the samples that it was chosen on.
type OperatingPoint struct {
	Threshold float64 `json:"threshold"`
	Recall    float64 `json:"recall"`
	Precision float64 `json:"precision"`
	Support   int     `json:"support"` // samples of the class
}

// F1 returns the harmonic mean of the precision and the recall.
func (p OperatingPoint) F1() float64 { return 2 * p.Precision * p.Recall / (p.Precision + p.Recall) }

// ChooseThreshold returns a threshold that new samples of a class can be expected
// to reach at the rate recall, given the class's probabilities for some samples
// that are of it, at least one, and some that are not.
//
// A new sample passes the k-th highest of n with the chance k/(n+1), so k is
// recall·(n+1), rounded up and at most n. The threshold is then lowered as far as
// lets in no further negative, to midway across that gap in log-odds.
func ChooseThreshold(positives, negatives []float64, recall float64) OperatingPoint {
	positives, negatives = slices.Sorted(slices.Values(positives)), slices.Sorted(slices.Values(negatives))
	n := len(positives)
	k := min(max(int(math.Ceil(recall*float64(n+1)-1e-9)), 1), n)
	threshold, missed := positives[0], 0
	rejected := sort.SearchFloat64s(negatives, positives[n-k])
	if rejected > 0 {
		below := negatives[rejected-1]
		missed = sort.Search(n, func(i int) bool { return positives[i] > below })
		threshold = positives[missed]
		if middle := 1 / (1 + math.Exp(-(logOdds(below)+logOdds(threshold))/2)); middle > below && middle < threshold {
			threshold = middle
		}
	}
	found := float64(n - missed)
	return OperatingPoint{Threshold: threshold, Recall: found / float64(n), Precision: found / (found + float64(len(negatives)-rejected)), Support: n}
}

// logOdds is finite, as far as float64 can tell a probability from 1.
func logOdds(p float64) float64 { return min(max(math.Log(p/(1-p)), -37), 37) }
