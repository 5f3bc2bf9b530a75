package train_test

import (
	"bytes"
	"cmp"
	"image"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/quell/quell/solvers/optim"
	"github.com/quell/quell/train"
)

func TestBadInputIsExplainedAndLeavesNothing(t *testing.T) {
	for name, c := range map[string]struct {
		spoil func(*fixture) error
		want  []string
	}{
		"empty folder": {func(f *fixture) error { f.root = f.TempDir(); return nil }, []string{"no images"}},
		"single class": {func(f *fixture) error { return os.RemoveAll(filepath.Join(f.root, "down")) }, []string{"single class", "add a folder"}},
		"corrupt image": {
			func(f *fixture) error { return os.Truncate(filepath.Join(f.root, "down", "3.png"), 60) },
			[]string{"3.png", "replace or remove"},
		},
		"run among the classes": {func(f *fixture) error { f.dir = filepath.Join(f.root, "run"); return nil }, []string{"keep the run outside"}},
		"no batch":              {func(f *fixture) error { f.config.Batch = 0; return nil }, []string{"--batch"}},
		"unknown precision":     {func(f *fixture) error { f.config.Precision = "fp8"; return nil }, []string{"--precision", "fp32"}},
		"too little memory": {
			func(f *fixture) error {
				f.config.Batch, f.config.Width, f.config.Size = 60_000, 256, train.Size{Width: 256, Height: 256}
				return nil
			},
			[]string{"memory", "batch"},
		},
	} {
		t.Run(name, func(t *testing.T) {
			f := newFixture(t)
			must(t, c.spoil(f))
			_, err := f.tryStart(0)
			wantError(t, err, c.want...)
			if _, err := os.Stat(f.dir); err == nil {
				t.Error("a run folder was left behind")
			}
		})
	}
}

func TestStartNeverOverwrites(t *testing.T) {
	f := newFixture(t)
	f.start(2)
	before := f.read(train.RunFile)
	_, err := f.tryStart(0)
	wantError(t, err, "already holds a run", "quell resume")
	if f.read(train.RunFile) != before {
		t.Error("the run changed")
	}
}

func TestBestModelHasTheHighestF1ThenTheLowestLoss(t *testing.T) {
	f := newFixture(t)
	// A rate this high makes the scores rise and fall.
	f.config.Epochs, f.config.Schedule, f.config.LearningRate, f.config.Precision = 12, optim.Constant, 0.5, train.FP32
	result := f.start(0)
	best := slices.MaxFunc(f.rows, func(a, b train.Epoch) int {
		return cmp.Or(cmp.Compare(a.Validation.F1, b.Validation.F1), cmp.Compare(b.Validation.Loss, a.Validation.Loss))
	})
	if result.Best.Epoch != best.Epoch {
		t.Errorf("kept epoch %d, want %d", result.Best.Epoch, best.Epoch)
	}
	cut := newFixture(t)
	cut.config = f.config
	if cut.start(best.Step); cut.read(train.ModelFile) != f.read(train.ModelFile) {
		t.Errorf("the model file is not that of epoch %d", best.Epoch)
	}
}

func TestDefaultsSuitATinySet(t *testing.T) {
	f := newFixture(t)
	f.root = t.TempDir()
	must(t, writeStripes(f.root, 1, 2))
	f.config.Epochs = 0
	result := f.start(0)
	if result.Step < 1000 || len(f.rows) > 20 || result.Best != nil {
		t.Errorf("%d steps, %d rows, best %v", result.Step, len(f.rows), result.Best)
	}
	f.wantSaid("without validation images")
}

func TestSmallSuitsItsSizeToTheImages(t *testing.T) {
	for _, c := range []struct{ side, swing, want int }{
		{side: 12, swing: 200, want: 32},
		{side: 28, swing: 200, want: 56},
		{side: 300, swing: 200, want: 96},
		{side: 300, swing: 26, want: 160},
		{side: 300, swing: 0, want: 192},
		{side: 130, swing: 4, want: 128},
	} {
		f := newFixture(t)
		f.root = t.TempDir()
		halves := image.NewGray(image.Rect(0, 0, c.side, c.side))
		copy(halves.Pix, bytes.Repeat([]byte{uint8(c.swing)}, len(halves.Pix)/2))
		for _, class := range []string{"a", "b"} {
			must(t, writePNG(filepath.Join(f.root, class, "0.png"), halves))
		}
		f.config, _ = train.Preset(train.Small)
		f.config.Device, f.config.Width, f.config.Batch = "cpu", 1, 1
		suited := f.start(1).Config
		if suited.Size != (train.Size{Width: c.want, Height: c.want}) {
			t.Errorf("%+v: trained at %v", c, suited.Size)
		}
		if coarse := suited.Augmentation.Coarse > 0; coarse != (c.swing == 200) {
			t.Errorf("%+v: coarse noise is %v", c, coarse)
		}
	}
}

func TestLoadSettings(t *testing.T) {
	load := func(text, preset string) (train.Settings, error) {
		path := filepath.Join(t.TempDir(), "run.toml")
		must(t, os.WriteFile(path, []byte(strings.ReplaceAll(text, "; ", "\n")), 0o666))
		return train.LoadSettings(path, preset, "")
	}
	const text = `preset = "paper"; size = 64; lr = 1; max_time = "2h"; [augmentation]; shift = 0.25`
	for flag, name := range map[string]string{"": train.Paper, train.Small: train.Small} {
		config, err := train.Preset(name)
		must(t, err)
		config.Size, config.LearningRate, config.Augmentation.Shift = train.Size{Width: 64, Height: 64}, 1, 0.25
		want := train.Settings{Config: config, Options: train.Options{MaxTime: train.Duration{Duration: 2 * time.Hour}}}
		if got, err := load(text, flag); err != nil || got != want {
			t.Errorf("got %+v, %v\nwant %+v", got, err, want)
		}
	}
	for text, want := range map[string]string{
		"batch = 4; epocs = 3":      `run.toml:2: unknown key "epocs"`,
		"[augmentation]; flip=true": `"augmentation.flip"`,
		`size = "big"`:              "is not a size",
		"max_time = 5":              "with its unit",
		`batch = "many"`:            "run.toml",
		`preset = "huge"`:           "unknown architecture",
	} {
		_, err := load(text, "")
		wantError(t, err, want)
	}
}
