package main

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"
)

func writeTable(t *testing.T, text string) string {
	path := filepath.Join(t.TempDir(), "table.csv")
	if err := os.WriteFile(path, []byte(text), 0o666); err != nil {
		t.Fatal(err)
	}
	return path
}

func TestFitPredictAndEvaluateTables(t *testing.T) {
	text := "Squares\n\nid;side;area;size\n"
	for side := range 40 {
		text += fmt.Sprintf("%d;%d,5;%d;%s\n", side, side, side*side, []string{"=small", "large"}[side/20])
	}
	known, unknown := writeTable(t, text), writeTable(t, "Side,id\n3.5,a\n36.5,b\n")
	model, page := filepath.Join(t.TempDir(), "model"), filepath.Join(t.TempDir(), "page.html")
	contains := func(text string, wanted ...string) {
		t.Helper()
		for _, want := range wanted {
			if !strings.Contains(text, want) {
				t.Errorf("no %q in:\n%.2000s", want, text)
			}
		}
	}

	stdout, stderr := quell(t, 0, "fit", "svr", known, "--target=area", "--ignore=size", "--out", model, "--report", page, "--device=cpu")
	html, _ := os.ReadFile(page)
	contains(stdout+stderr+string(html), "nested 5-fold", "passed over", "as ids of the rows: id", "predicted against true", "tuning score")
	type scores struct {
		Targets []struct {
			Name string
			R2   float64
		}
		Results []struct{ Accuracy float64 }
	}
	if got := quellJSON[scores](t, "eval", model, known).Targets[0]; got.Name != "area" || !(got.R2 > 0.99) {
		t.Errorf("%+v", got)
	}
	stdout, _ = quell(t, 0, "predict", model, unknown, "--keep=id", "--interval=0.9")
	contains(stdout, "id,area,area_low,area_high\na,", "\nb,1")

	for _, method := range []string{"svm", "semisup"} {
		quell(t, 0, "fit", method, known, "--target=size", "--inputs=side", "--out", model, "--report", page, "--device=cpu")
		if stdout, _ = quell(t, 0, "predict", model, unknown); stdout != "size\n'=small\nlarge\n" {
			t.Errorf("%s predicted %q", method, stdout)
		}
	}
	if got := quellJSON[scores](t, "eval", model, known).Results[0]; !(got.Accuracy > 0.9) {
		t.Errorf("%+v", got)
	}

	_, stderr = quell(t, exitFailure, "fit", "svr", known, "--target=area", "--out", known)
	contains(stderr, "is not a table model")
	_, stderr = quell(t, exitFailure, "eval", model, known, "--noise=gaussian:0.1")
	contains(stderr, "for images")
}
