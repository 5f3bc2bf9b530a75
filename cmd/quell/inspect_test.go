package main

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/quell/quell/train"
)

func TestReportDenoiseAndExplain(t *testing.T) {
	base := t.TempDir()
	run, letter := filepath.Join(base, "run"), filepath.Join(images, "test", "Q")
	quell(t, 0, training(run, "--epochs=1")...)
	review := quellJSON[train.Review](t, "report", run, "--csv", filepath.Join(base, "csv"), "--sweep=5")
	if len(review.Results) != 4 || len(review.History) != 1 || review.Sweep[0].Samples != 5 || review.Results[1].Restoration.Input == nil {
		t.Errorf("reviewed %+v", review)
	}
	if stdout, _ := quell(t, 0, "eval", run, images, "--sweep=0", "--report", filepath.Join(base, "eval.html")); strings.Contains(stdout, "gaussian") {
		t.Errorf("eval scored a noise that nobody asked for:\n%s", stdout)
	}
	if _, said := quell(t, exitFailure, "report", run, "--out", filepath.Join(run, train.ModelFile)); !strings.Contains(said, "another name") {
		t.Error(said)
	}
	restored := quellJSON[[]train.Written](t, "denoise", run, letter, "--out", filepath.Join(base, "restored"))
	maps := quellJSON[[]train.Explained](t, "explain", run, letter, "--class=A", "--out", filepath.Join(base, "maps"))
	if maps[0].Class != "A" || len(maps[0].Map) == 0 {
		t.Errorf("explained %+v", maps)
	}
	for path, want := range map[string]string{
		filepath.Join(run, "report.html"): "SSIM against", filepath.Join(base, "eval.html"): "Activation maps",
		filepath.Join(base, "csv", "scores.csv"): "\nsaltpepper:0.2,26,", restored[0].Output: "PNG", maps[0].Output: "PNG",
	} {
		if content, err := os.ReadFile(path); !strings.Contains(string(content), want) {
			t.Errorf("%s lacks %q; error %v", path, want, err)
		}
	}
}
