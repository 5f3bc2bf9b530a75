package metrics_test

import (
	"math"
	"math/rand/v2"
	"testing"

	"github.com/quell/quell/metrics"
)

func near(t *testing.T, what string, got, want, tolerance float64) {
	t.Helper()
	if !(math.Abs(got-want) <= tolerance) {
		t.Errorf("%s is %v, want %v", what, got, want)
	}
}

const scikitImage = `
import json, sys
import numpy as np
from scipy.stats import binomtest
from skimage.metrics import peak_signal_noise_ratio, structural_similarity
from sklearn.metrics import average_precision_score
results = []
for c in json.load(sys.stdin):
    a, b = (np.array(c[key]).reshape(-1, c["Width"], c["Channels"]) for key in "AB")
    scores, truth = np.round(b.ravel(), 1), a.ravel() > 0.5
    results.append([
        peak_signal_noise_ratio(a, b, data_range=1), structural_similarity(a, b, data_range=1, channel_axis=2),
        average_precision_score(truth, scores), *binomtest(int(truth.sum()), truth.size).proportion_ci(method="wilsoncc"),
    ])
print(json.dumps(results))`

func TestQualityAgainstScikitImage(t *testing.T) {
	type pair struct {
		Width, Channels int
		A, B            []float32
	}
	random := rand.New(rand.NewPCG(3, 4))
	pairs := make([]pair, 12)
	for i := range pairs {
		p := pair{Width: 7 + random.IntN(30), Channels: 1 + 2*(i%2)}
		for j := range (7 + i) * p.Width * p.Channels {
			value := 0.5 + 0.4*math.Sin(float64(j)/9)
			p.A, p.B = append(p.A, float32(value)), append(p.B, float32(min(max(value+0.03*float64(i+1)*random.NormFloat64(), 0), 1)))
		}
		pairs[i] = p
	}
	want := askPython[[][5]float64](t, scikitImage, pairs)
	for i, p := range pairs {
		near(t, "PSNR", metrics.PSNR(p.A, p.B), want[i][0], 1e-5)
		near(t, "SSIM", metrics.SSIM(p.A, p.B, p.Width, p.Channels), want[i][1], 1e-6)
		var samples []metrics.Scored
		confusion := metrics.NewConfusion(2)
		for j, a := range p.A {
			samples = append(samples, metrics.Scored{Score: math.Round(10 * float64(p.B[j])), Positive: a > 0.5})
			confusion.Add(1, int(math.Ceil(float64(a)-0.5)))
		}
		_, average := metrics.PrecisionRecall(samples)
		near(t, "average precision", average, want[i][2], 1e-12)
		for end, got := range confusion.Scores(make([]string, 2)).Intervals.Accuracy {
			near(t, "Wilson's interval", got, want[i][3+end], 1e-12)
		}
	}
}

func TestQualityOfFlatImages(t *testing.T) {
	dark, light := []float32{0.25, 0.25}, []float32{0.75, 0.75}
	near(t, "PSNR", metrics.PSNR(dark, light), 20*math.Log10(2), 1e-12)
	near(t, "PSNR of equals", metrics.PSNR(dark, dark), metrics.MaxPSNR, 0)
	near(t, "SSIM", metrics.SSIM(dark, light, 2, 1), 0.3751/0.6251, 1e-12)
}

func TestIntervalsCoverTheTruth(t *testing.T) {
	const trials = 1000
	random := rand.New(rand.NewPCG(5, 6))
	for name, population := range map[string]metrics.Confusion{
		"balanced":       {{80, 15, 5}, {10, 70, 20}, {0, 10, 90}},
		"a rare class":   {{995, 5}, {2, 18}},
		"nearly perfect": {{99, 1, 0, 0}, {0, 100, 0, 0}, {0, 0, 98, 2}, {1, 0, 0, 99}},
	} {
		names := make([]string, len(population))
		var cells [][2]int
		for truth, row := range population {
			for predicted, count := range row {
				for range count {
					cells = append(cells, [2]int{truth, predicted})
				}
			}
		}
		want := population.Scores(names)
		var covered [5]float64
		for range trials {
			sample := metrics.NewConfusion(len(names))
			for range cells {
				cell := cells[random.IntN(len(cells))]
				sample.Add(cell[0], cell[1])
			}
			s := sample.Scores(names)
			got := []metrics.Interval{s.Intervals.Accuracy, s.Intervals.Precision, s.Intervals.Recall, s.Intervals.F1, s.Classes[1].Intervals.F1}
			for i, truth := range []float64{want.Accuracy, want.Precision, want.Recall, want.F1, want.Classes[1].F1} {
				if got[i][0] <= truth && truth <= got[i][1] {
					covered[i] += 1.0 / trials
				}
			}
		}
		t.Logf("%s: %.3f", name, covered)
		for _, share := range covered {
			near(t, name+": coverage", share, 0.968, 0.03)
		}
	}
}
