package main

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/quell/quell/data/series"
)

// The manual's example, on whole series and on windows.
func TestFromSeriesWithTenLabelsToPredictions(t *testing.T) {
	dir := t.TempDir()
	sensors, model := filepath.Join(dir, "sensors"), filepath.Join(dir, "sensors.model")
	quell(t, 0, "generate", "series", sensors)
	for _, flags := range [][]string{nil, {"--window=128"}} {
		for _, name := range []string{series.TrainFile, series.TestFile} {
			text, _ := quell(t, 0, append([]string{"features", filepath.Join(sensors, name)}, flags...)...)
			if err := os.WriteFile(filepath.Join(dir, name), []byte(text), 0o600); err != nil {
				t.Fatal(err)
			}
		}
		said, _ := quell(t, 0, "fit", "semisup", filepath.Join(dir, series.TrainFile), "--target=label", "--out", model, "--device=cpu")
		if !strings.Contains(said, "the manifold won") {
			t.Errorf("%v: the fit said\n%s", flags, said)
		}
		scores := quellJSON[struct{ Results []struct{ Accuracy float64 } }](t, "eval", model, filepath.Join(dir, series.TestFile), "--device=cpu")
		if len(scores.Results) != 1 || scores.Results[0].Accuracy < 0.95 {
			t.Errorf("%v: scores %+v", flags, scores)
		}
	}

	kept := quellJSON[series.Features](t, "features", filepath.Join(sensors, series.TestFile), "--keep-outliers")
	if len(kept.Rows) != 110 || kept.Outliers != 0 {
		t.Errorf("%d rows, with %d outliers removed", len(kept.Rows), kept.Outliers)
	}
}
