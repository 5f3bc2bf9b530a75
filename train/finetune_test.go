package train_test

import (
	"fmt"
	"image"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/nlpodyssey/safetensors"

	"github.com/quell/quell/nn"
	"github.com/quell/quell/train"
)

func tinyNANet(t *testing.T) *fixture {
	f := newFixture(t)
	f.config.Preset, f.config.Width, f.config.Norm, f.config.Size = train.Small, 2, "batch", train.Size{Width: 18, Height: 16}
	return f
}

func tuning(t *testing.T, weights, preset, freeze string) *fixture {
	f := newFixture(t)
	f.config = value(train.FineTuning(weights, preset))
	f.config.Device, f.config.Batch, f.config.Epochs, f.config.Freeze = "cpu", 5, 3, freeze
	return f
}

func (f *fixture) tensor(name string) []byte {
	t, ok := value(safetensors.Deserialize([]byte(f.read(train.ModelFile)))).Tensor(name)
	if !ok {
		f.Fatalf("no tensor %s", name)
	}
	return t.Data()
}

func TestFineTuningResumesWithoutItsWeights(t *testing.T) {
	base := tinyNANet(t)
	must(t, writeStripes(base.root, 5, 20))
	must(t, os.Rename(filepath.Join(base.root, "down"), filepath.Join(base.root, "upright")))
	base.start(8)
	const frozen, trained = "classifier.features.1.running_mean", "denoiser.head.weight"
	frozenBefore, trainedBefore, specBefore := base.tensor(frozen), base.tensor(trained), value(train.LoadModel(base.dir)).Spec()

	f, unbroken := tuning(t, base.dir, "", nn.Backbone), tuning(t, base.dir, "", nn.Backbone)
	unbroken.start(0)
	f.start(10)
	f.wantSaid("new, with random values (1): classifier.classifier.3")
	must(t, os.RemoveAll(base.dir))
	f.resume(train.Changes{}, 13)
	_, err := train.StartOrResume(t.Context(), f.root, f.dir, f.config, train.Options{})
	must(t, err)
	if f.read(train.ModelFile) != unbroken.read(train.ModelFile) || f.read(train.MetricsFile) != unbroken.read(train.MetricsFile) {
		t.Error("the run differs from one that never paused")
	}
	if !slices.Equal(f.tensor(frozen), frozenBefore) || slices.Equal(f.tensor(trained), trainedBefore) {
		t.Error("the wrong layers were trained")
	}
	if spec := value(train.LoadModel(f.dir)).Spec(); spec.Architecture != specBefore.Architecture || spec.Width != 18 || spec.Mean[0] != specBefore.Mean[0] {
		t.Errorf("got %+v from %+v", spec, specBefore)
	}
	if events := value(filepath.Glob(filepath.Join(f.dir, "tensorboard", "*tfevents*"))); len(events) == 0 {
		t.Error("there is nothing for TensorBoard")
	}
}

// stateDict writes a colour model of 7 classes as PyTorch would, without metadata.
func stateDict(t *testing.T, preset string) string {
	spec := value(nn.Preset(preset))
	spec.Channels, spec.Classes, spec.Mean, spec.Std = 3, strings.Split("abcdefg", ""), []float64{0, 0, 0}, []float64{1, 1, 1}
	var file strings.Builder
	must(t, value(nn.NewModel(spec, 1)).Write(&file))
	path := filepath.Join(t.TempDir(), "weights.safetensors")
	must(t, os.WriteFile(path, []byte(strings.Replace(file.String(), `"quell"`, `"other"`, 1)), 0o666))
	return path
}

func TestFineTuningFromTorchvision(t *testing.T) {
	weights := stateDict(t, "mobilenetv2")
	f := tuning(t, weights, "mobilenetv2", nn.Backbone)
	f.config.Size, f.config.Denoiser, f.config.Width = train.Size{Width: 32, Height: 32}, train.Yes, 2
	result := f.start(1)
	f.wantSaid("adapted between grey and colour (1): classifier.features.0.0")
	spec := value(train.LoadModel(f.dir)).Spec()
	if got := fmt.Sprintf("%.3f %.3f %v", spec.Mean, spec.Std, result.Transfer.Unused); got != "[0.449] [0.226] [classifier.classifier.1]" {
		t.Errorf("got %s", got)
	}

	for _, c := range [][4]string{
		{weights, "", "", "add --preset"},
		{weights, "resnet18", "", "do not fit resnet18: the file lacks the tensor conv1.weight"},
		{weights, "mobilenetv2", "backbone,classifier", "every layer is frozen"},
		{f.dir, "small", "", "is a mobilenetv2 model"},
		{filepath.Join(f.root, "down", "0.png"), "small", "", "not a safetensors file"},
		{f.root, "", "", "there is no"},
		{"", "small", "backbone", "give --init too"},
	} {
		refused := tuning(t, c[0], c[1], c[2])
		_, err := refused.tryStart(1)
		wantError(t, err, c[3])
		if _, err := os.Stat(refused.dir); err == nil {
			t.Errorf("%v left a folder", c)
		}
	}
}

func TestPairsAreTheTarget(t *testing.T) {
	mse := func(cleanSeed uint64) float32 {
		f := tinyNANet(t)
		f.root = t.TempDir()
		must(t, writeStripes(filepath.Join(f.root, "noisy"), 1, 20))
		must(t, writeStripes(filepath.Join(f.root, "clean"), cleanSeed, 20))
		if f.start(4).Config.TrainNoise != train.No {
			t.Error("pairs got more noise")
		}
		return f.resume(train.Changes{}, 8).Best.MSE
	}
	if own, other := mse(1), mse(2); !(own < other) {
		t.Errorf("the MSE is %g against the inputs, and %g against other images", own, other)
	}
}

func TestTheThresholdIsStoredAndCanBeChanged(t *testing.T) {
	f := newFixture(t)
	f.config.Recall, f.config.HoldOut = 0.99, 0.3
	_, err := f.tryStart(0)
	wantError(t, err, "no class is the rarest")
	f.config.Positive = "sideways"
	_, err = f.tryStart(0)
	wantError(t, err, "no class")

	f.config.Positive = "down"
	f.start(9)
	chosen := f.resume(train.Changes{}, 0).Best.Validation.Decision
	f.wantSaid("can only vouch for a recall of about 0.86")
	f.wantSameAsUnbroken()
	if got := value(train.LoadModel(f.dir)).Spec().Decision; *got != (nn.Decision{Class: "down", Threshold: chosen.Threshold, Recall: 0.99}) || chosen.Recall != 1 {
		t.Errorf("the model has %+v, from %+v", got, chosen)
	}

	out, goal := filepath.Join(t.TempDir(), "other.safetensors"), train.Goal{Recall: 0.8, Positive: "across"}
	changed := value(train.SetThreshold(t.Context(), f.dir, f.root, out, goal, train.Inference{}))
	if got := value(train.LoadModel(out)).Spec().Decision; got.Class != "across" || got.Threshold != changed.Threshold || changed.Support != 6 {
		t.Errorf("the model has %+v, from %+v", got, changed)
	}
	_, err = train.SetThreshold(t.Context(), f.dir, f.root, out, goal, train.Inference{})
	wantError(t, err, "exists")
	must(t, writeStripes(f.root, 9, 1))
	_, err = train.SetThreshold(t.Context(), f.dir, f.root, out+"2", goal, train.Inference{})
	wantError(t, err, "is not the data")
}

func TestInspectionIsRecognised(t *testing.T) {
	root := t.TempDir()
	for i := range 64 {
		picture := image.NewGray(image.Rect(0, 0, 880, 220))
		picture.Pix[i] = 1
		must(t, writePNG(filepath.Join(root, []string{"bad", "good"}[min(i/6, 1)], fmt.Sprint(i, ".png")), picture))
	}
	for choice, want := range map[train.Choice]string{train.Default: "marks 800x200 0 0 5", train.No: "small 192x192 1 0.75 5"} {
		f := newFixture(t)
		f.root, f.config = root, value(train.LoadSettings("", "", "")).Config
		f.config.Device, f.config.Batch, f.config.Inspection, f.config.Augmentation.Rotation = "cpu", 1, choice, 5
		c := f.start(1).Config
		if got := fmt.Sprint(c.Preset, " ", c.Size, map[train.Choice]int{train.Yes: 1}[c.Denoiser], c.Augmentation.Corrupt, c.Augmentation.Rotation); got != want {
			t.Errorf("got %s, want %s", got, want)
		}
	}

	f := newFixture(t)
	f.root, f.config.Size, f.config.HoldOut = root, train.Size{Width: 8, Height: 8}, 0.5
	f.start(0)
	f.wantSaid("warning: the model is of little use")
}

func TestConfigurationsAsEditorsSaveThem(t *testing.T) {
	const text = "denoiser = false\r\ninit = 'w'\r\n"
	path := filepath.Join(t.TempDir(), "run.toml")
	for _, content := range []string{text, "\ufeff" + text, "\xff\xfe" + strings.Join(strings.Split(text, ""), "\x00") + "\x00"} {
		must(t, os.WriteFile(path, []byte(content), 0o666))
		want := value(train.FineTuning("w", ""))
		want.Denoiser = train.No
		if got, err := train.LoadSettings(path, "", ""); err != nil || got.Config != want {
			t.Errorf("got %+v, %v", got, err)
		}
	}
	for content, want := range map[string]string{"denoiser = 1": "not a choice", strings.Repeat("#", 1<<20+1): "limit"} {
		must(t, os.WriteFile(path, []byte(content), 0o666))
		_, err := train.LoadSettings(path, "", "")
		wantError(t, err, want)
	}
}
