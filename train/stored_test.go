package train_test

import (
	"math"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/quell/quell/nn"
	"github.com/quell/quell/train"
)

// The files under testdata/v1 are as users have them. Never make them again: a
// new version of a format gets a folder of its own.

func near(got, want float64) bool { return math.Abs(got-want) <= 1e-3*math.Abs(want) }

// The run is "stripes" behind the denoiser, paused four steps after its fourth row.
func TestARunOfVersion1GoesOnToItsEnd(t *testing.T) {
	f, base := newFixture(t), t.TempDir()
	must(t, os.CopyFS(base, os.DirFS("testdata/v1")))
	f.dir = filepath.Join(base, "run")
	rows, model := f.read(train.MetricsFile), value(train.LoadModel(f.dir))
	if a := model.Spec().Architecture; a != (nn.Architecture{Name: "stripes", Denoiser: true, Width: 1, Norm: "batch"}) {
		t.Errorf("the model is %+v", a)
	}

	result := f.resume(train.Changes{}, 0)
	f.wantSaid("resuming at step 52")
	if result.Stop != train.Finished || result.Step != 60 || result.Best.Epoch != 16 || !strings.HasPrefix(f.read(train.MetricsFile), rows) {
		t.Fatalf("%+v\n%s", result, f.read(train.MetricsFile))
	}
	// These depend on the stored weights, moments, partial sums and position.
	if last := f.rows[0]; !near(float64(last.Loss), 8.1304) || !near(last.Validation.Loss, 11.57502) {
		t.Errorf("the last row is %+v, %+v", last, last.Validation)
	}

	must(t, os.Remove(filepath.Join(base, "images", "train", "down", "0.png")))
	_, err := f.tryResume(train.Changes{Epochs: 21}, 0)
	wantError(t, err, "removed: train/down/0.png") // which only the stored list of images can tell
}

func TestAModelOfVersion1Predicts(t *testing.T) {
	model, err := train.LoadModel("testdata/v1/marks.safetensors")
	must(t, err)
	if d := model.Spec().Decision; d == nil || d.Class != "down" || !near(d.Threshold, 0.55107) || d.Recall != 0.5 {
		t.Errorf("its decision is %+v", d)
	}
	got, err := train.Predict(t.Context(), model, []string{"testdata/v1/images/val/across/0.png", "testdata/v1/images/val/down/0.png"}, train.Inference{Device: "cpu"})
	must(t, err)
	if got[0].Label != "across" || got[1].Label != "down" || !near(got[0].Probabilities[1], 0.0150272) || !near(got[1].Probabilities[0], 0.0096477) {
		t.Errorf("it predicts %+v", got)
	}
}
