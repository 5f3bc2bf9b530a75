package train_test

import (
	"math"
	"os"
	"path/filepath"
	"slices"
	"testing"

	"github.com/quell/quell/data"
	"github.com/quell/quell/kernels"
	"github.com/quell/quell/train"
)

func (f *fixture) evaluate(model, root string, noises ...data.Noise) (train.Evaluation, error) {
	return train.Evaluate(f.Context(), model, root, noises, train.Inference{Device: "cpu", Batch: 3, Monitor: f})
}

func TestEvaluateNeverScoresTrainingImages(t *testing.T) {
	f := newFixture(t)
	f.config.Precision = train.FP32
	result := f.start(0)
	stray := filepath.Join(t.TempDir(), "stray.safetensors")
	must(t, os.WriteFile(stray, []byte(f.read(train.ModelFile)), 0o666))
	for _, model := range []string{f.dir, result.ModelPath(), stray} {
		e, err := f.evaluate(model, f.root)
		must(t, err)
		if clean := e.Results[0]; e.Split != train.ValidationSplit || clean.Samples != 4 || clean.Accuracy != result.Best.Validation.CleanAccuracy {
			t.Errorf("%s: scored %+v", model, e)
		}
	}
	f.wantSaid("validation images")

	f = newFixture(t)
	f.config.HoldOut = 0
	f.start(1)
	_, err := f.evaluate(f.dir, f.root)
	wantError(t, err, "trained on every one", "add test/")
}

func TestEvaluateMatchesClassesByName(t *testing.T) {
	f := newFixture(t)
	f.config.Epochs, f.config.LearningRate = 20, 0.02
	f.start(0)
	other := t.TempDir()
	test := filepath.Join(other, "test")
	must(t, writeStripes(test, 2, 5))
	must(t, os.RemoveAll(filepath.Join(test, "across")))
	blank := data.Noise{Kind: kernels.SaltPepper, Level: 1}
	e, err := f.evaluate(f.dir, other, blank, data.Noise{})
	must(t, err)
	if len(e.Results) != 2 || e.Results[1].Noise != blank || e.Split != train.TestSplit || !slices.Equal(e.Results[0].Confusion[1], []int{0, 5}) {
		t.Errorf("scored %+v", e)
	}

	must(t, os.Rename(filepath.Join(test, "down"), filepath.Join(test, "aslant")))
	_, err = f.evaluate(f.dir, other)
	wantError(t, err, "unknown class", "aslant", "rename")
}

func TestPredictGoesOnPastAnUnreadableFile(t *testing.T) {
	f := newFixture(t)
	f.config.Epochs, f.config.LearningRate = 20, 0.02
	model, err := train.LoadModel(f.start(0).Dir)
	must(t, err)
	other := t.TempDir()
	must(t, writeStripes(other, 2, 4))
	must(t, os.Truncate(filepath.Join(other, "across", "1.png"), 60))
	predictions, err := train.Predict(t.Context(), model, []string{other}, train.Inference{Device: "cpu", Batch: 3})
	wantError(t, err, "1 of the 8 files", "1.png")
	if len(predictions) != 7 {
		t.Fatalf("%d predictions", len(predictions))
	}
	for _, p := range predictions {
		if p.Label != filepath.Base(filepath.Dir(p.Path)) || !(math.Abs(p.Probabilities[0]+p.Probabilities[1]-1) < 1e-9) {
			t.Errorf("%+v", p)
		}
	}
}

func TestBenchProfilesTheWholeStep(t *testing.T) {
	config := newFixture(t).config
	for _, inference := range []bool{false, true} {
		b, err := train.Bench(t.Context(), config, train.BenchOptions{Steps: 2, Inference: inference, Profile: true})
		must(t, err)
		has := func(op string) bool {
			return slices.ContainsFunc(b.Profile, func(o train.OpTiming) bool { return o.Op == op })
		}
		if b.PeakBytes < 1<<20 || b.PeakGFLOPS == 0 || !has("Augment") || has("Update") == inference || inference && b.Precision != train.FP32 {
			t.Errorf("%+v", b)
		}
	}
}
