package main

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/quell/quell/train"
)

func TestFineTuningOnAListWithAThreshold(t *testing.T) {
	dir := t.TempDir()
	base, tuned, list := filepath.Join(dir, "base"), filepath.Join(dir, "tuned"), filepath.Join(dir, "list.csv")
	quell(t, 0, training(base, "--max-steps=1")...)
	paths, err := filepath.Glob(filepath.Join(images, "train", "*", "*"))
	if err != nil {
		t.Fatal(err)
	}
	text := "File,Class,Day\n"
	for i, path := range paths {
		text += fmt.Sprintf("%s,%s,%d\n", path, []string{"=1+1", "<script>"}[min(i%5, 1)], i/10)
	}
	if err := os.WriteFile(list, []byte(text), 0o600); err != nil {
		t.Fatal(err)
	}
	run := quellJSON[train.Result](t, "train", list, "--out", tuned, "--init", base, "--no-denoiser", "--freeze=features.0,features.1",
		"--group=day", "--hold-out=0.3", "--recall=0.7", "--no-train-noise", "--flip", "--epochs=1", "--device=cpu")
	c := run.Config
	if got := fmt.Sprint(c.Positive, run.Transfer.Frozen, run.Transfer.Unused, c.Augmentation.Corrupt, c.Augmentation.FlipVertical); got !=
		"=1+1[features.0 features.1] [classifier.3 denoiser] 0 true" {
		t.Errorf("got %s", got)
	}

	// With a recall of 1, eval must find every defect of validation, whatever the weights.
	strict := filepath.Join(dir, "strict.safetensors")
	chosen := quellJSON[train.Threshold](t, "threshold", tuned, list, "--recall=1", "--out", strict)
	for _, class := range quellJSON[train.Evaluation](t, "eval", strict, list).Results[0].Classes {
		if class.Name == chosen.Class && (class.Recall != 1 || class.Precision != chosen.Precision || class.Support != chosen.Support) {
			t.Errorf("eval gives %+v for %+v", class, chosen)
		}
	}
	if _, said := quell(t, exitFailure, "threshold", tuned, list, "--recall=1", "--out", list); !strings.Contains(said, "left as it is") {
		t.Errorf("said %s", said)
	}
}
