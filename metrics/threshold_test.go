package metrics_test

import (
	"math"
	"math/rand/v2"
	"testing"

	"github.com/quell/quell/metrics"
)

func TestChooseThreshold(t *testing.T) {
	positives := []float64{0.9, 0.1, 0.8, 0.99}
	for _, c := range []struct {
		negatives []float64
		recall    float64
		want      metrics.OperatingPoint
	}{
		{[]float64{0.2, 0.05}, 0.4, metrics.OperatingPoint{Threshold: 0.5, Recall: 0.75, Precision: 1}},
		{[]float64{0.2, 0.1}, 1, metrics.OperatingPoint{Threshold: 0.1, Recall: 1, Precision: 4.0 / 6}},
		{nil, 0.5, metrics.OperatingPoint{Threshold: 0.1, Recall: 1, Precision: 1}},
	} {
		got := metrics.ChooseThreshold(positives, c.negatives, c.recall)
		if near := math.Abs(got.Threshold-c.want.Threshold) < 1e-12; !near || got.Recall != c.want.Recall || got.Precision != c.want.Precision {
			t.Errorf("got %+v, want %+v", got, c.want)
		}
	}
}

func TestAThresholdKeepsItsRecallOnNewSamples(t *testing.T) {
	const trials = 2000
	random, mean := rand.New(rand.NewPCG(1, 2)), 0.0
	for range trials {
		scores := make([]float64, 220)
		for i := range scores {
			scores[i] = random.Float64()
		}
		mean += (1 - metrics.ChooseThreshold(scores[:20], scores[20:], 0.9).Threshold) / trials
	}
	if kept := mean >= 0.9 && mean < 0.92; !kept {
		t.Errorf("the mean recall on new samples is %g", mean)
	}
}
