package compare

import (
	"bytes"
	"context"
	"errors"
	"io"
	"math"
	"os"
	"path/filepath"
	"reflect"
	"slices"
	"strings"
	"testing"

	"github.com/quell/quell/data"
	"github.com/quell/quell/data/morse"
	"github.com/quell/quell/report"
	"github.com/quell/quell/train"
)

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func letters(t *testing.T, seed uint64) string {
	t.Setenv(data.CacheEnv, t.TempDir())
	root, o := filepath.Join(t.TempDir(), "morse"), morse.Defaults()
	o.Train, o.Test, o.Size, o.Seed = 3, 1, 32, seed
	check(t, morse.Generate(t.Context(), root, o))
	return root
}

func tinyPlan(t *testing.T) Plan {
	c, err := train.Preset(train.Small)
	check(t, err)
	c.Size, c.Width, c.Epochs, c.Device = train.Size{Width: 16, Height: 16}, 2, 1, "cpu"
	return Plan{Recipes: []train.Config{c}, Seeds: 2, Noises: train.HeavyNoises()[:1]}
}

// stopper cancels a context when a run begins.
type stopper struct {
	train.Monitor
	at   string
	stop func()
}

func (s stopper) Note(message string) {
	if strings.HasPrefix(message, s.at) {
		s.stop()
	}
}

func TestAStoppedComparisonGivesTheSameTable(t *testing.T) {
	root, plan, dir := letters(t, 0), tinyPlan(t), t.TempDir()
	want, err := Run(t.Context(), root, t.TempDir(), plan, train.Options{})
	check(t, err)

	ctx, stop := context.WithCancel(t.Context())
	defer stop()
	paused, err := Run(ctx, root, dir, plan, train.Options{Monitor: stopper{report.NewConsole(io.Discard), "run 4/8", stop}})
	if _, errPage := os.Stat(filepath.Join(dir, PageFile)); err != nil || paused != (Result{Done: 3, Runs: 8}) || errPage == nil {
		t.Fatalf("the pause gave %+v, %v", paused, err)
	}
	check(t, os.MkdirAll(filepath.Join(dir, claimsDir, plan.runs()[5].name()), 0o750)) // as a kill leaves it
	got, err := Run(t.Context(), root, dir, plan, train.Options{})
	check(t, err)
	if !got.Finished || len(got.Rows) != 4 || len(got.Effects) != 4 || got.Images != 26 || got.Split != train.TestSplit || !reflect.DeepEqual(got, want) {
		t.Errorf("got %+v\nwant %+v", got.Comparison, want.Comparison)
	}

	// Each run is what its name says, and all have the same images on each side of the split.
	splits, models := map[string]bool{}, map[string]bool{}
	for _, r := range plan.runs() {
		result, err := train.Resume(t.Context(), filepath.Join(dir, r.name()), train.Changes{}, train.Options{})
		check(t, err)
		if c := result.Config; c.Denoiser != train.Choose(r.Denoiser) || c.Augmentation.Corrupt > 0 != r.TrainNoise || c.Seed != r.config.Seed {
			t.Errorf("%s has %+v", r.name(), c)
		}
		split, errSplit := os.ReadFile(filepath.Join(result.Dir, "checkpoints", "images.json"))
		model, errModel := os.ReadFile(result.ModelPath())
		check(t, errors.Join(errSplit, errModel))
		splits[string(split)], models[string(model)] = true, true
	}
	if len(splits) != 1 || len(models) != 8 {
		t.Errorf("%d splits and %d different models", len(splits), len(models))
	}

	longer := tinyPlan(t)
	longer.Recipes[0].Epochs++
	if _, err := Run(t.Context(), root, dir, longer, train.Options{}); err == nil || !strings.Contains(err.Error(), "trained small with other settings") {
		t.Error(err)
	}
	if _, err := Run(t.Context(), letters(t, 1), dir, plan, train.Options{}); err == nil || !strings.Contains(err.Error(), "other images") {
		t.Error(err)
	}
}

func TestADivergedRunIsLeftOut(t *testing.T) {
	plan := tinyPlan(t)
	plan.Recipes[0].LearningRate, plan.Seeds, plan.TrainNoise = 1e30, 1, train.No
	result, err := Run(t.Context(), letters(t, 0), t.TempDir(), plan, train.Options{})
	check(t, err)
	var text bytes.Buffer
	check(t, report.ComparisonText(&text, *result.Comparison))
	if result.Rows[0].Results[0].Accuracy.Mean != nil || !strings.Contains(text.String(), "small + denoiser, trained clean diverged with seeds [0]") {
		t.Error(text.String())
	}
}

func TestBadPlansAreRefusedAtOnce(t *testing.T) {
	root, occupied := letters(t, 0), t.TempDir()
	check(t, os.WriteFile(filepath.Join(occupied, CSVFile), []byte("mine"), 0o600))
	for want, spoil := range map[string]func(p *Plan, dir *string){
		"--seeds is 0":            func(p *Plan, _ *string) { p.Seeds = 0 },
		"names small twice":       func(p *Plan, _ *string) { p.Recipes = append(p.Recipes, p.Recipes[0]) },
		"alexnet, trained clean":  func(p *Plan, _ *string) { p.Recipes = append(p.Recipes, p.Recipes[0]); p.Recipes[1].Preset = "alexnet" },
		"holds other files":       func(_ *Plan, dir *string) { *dir = occupied },
		"among the class folders": func(_ *Plan, dir *string) { *dir = filepath.Join(root, "train", "out") },
	} {
		plan, dir := tinyPlan(t), filepath.Join(t.TempDir(), "out")
		spoil(&plan, &dir)
		_, err := Run(t.Context(), filepath.Join(root, "train"), dir, plan, train.Options{})
		if entries, _ := os.ReadDir(dir); err == nil || !strings.Contains(err.Error(), want) || len(entries) > 1 || len(entries) == 1 && dir != occupied {
			t.Errorf("want %q, got %v and %v", want, err, entries)
		}
	}
}

func TestEffectsArePairedBySeed(t *testing.T) {
	plan := tinyPlan(t)
	plan.Seeds, plan.Noises = 3, nil
	plan, err := plan.settled()
	check(t, err)
	// Seeds move all variants alike; the denoiser adds 0.05, and noise 0.3 with it and 0.2 without.
	var outcomes []outcome
	for _, r := range plan.runs() {
		score := 0.1*float64(r.config.Seed) + map[[2]bool]float64{{true, false}: 0.05, {false, true}: 0.2, {true, true}: 0.35}[[2]bool{r.Denoiser, r.TrainNoise}]
		o := outcome{Variant: r.Variant, Seed: r.config.Seed, Split: train.TestSplit, Scores: [][4]float64{{score, 0, 0, score / 2}}}
		if r.name() == "small-denoiser-noise-seed2" {
			o.Scores = nil
		}
		outcomes = append(outcomes, o)
	}
	slices.Reverse(outcomes)
	c := tabulate("<script>", plan, outcomes)
	for i, want := range []struct {
		of    string
		seeds int
		mean  float64
	}{{report.DenoiserEffect, 3, 0.05}, {report.NoiseEffect, 3, 0.2}, {report.DenoiserEffect, 2, 0.15}, {report.NoiseEffect, 2, 0.3}} {
		e := c.Effects[i]
		a := e.Results[0].Accuracy
		if off := math.Abs(*a.Mean-want.mean) + *a.Deviation + math.Abs(*e.Results[0].F1.Mean-want.mean/2); e.Of != want.of || len(a.Values) != want.seeds || !(off < 1e-12) {
			t.Errorf("effect %d is of %s, with %v", i, e.Of, a.Values)
		}
	}
	var all bytes.Buffer
	check(t, errors.Join(report.ComparisonText(&all, c), report.ComparisonCSV(&all, c), report.ComparisonPage(c).Write(&all)))
	for _, want := range []string{"10.0 ± 10.0", "+20.0 ± 0.0 *", "effect of train_noise,small,true,true,clean,2,", "Comparison on &lt;script&gt;"} {
		if !strings.Contains(all.String(), want) {
			t.Errorf("no %q in\n%s", want, &all)
		}
	}
}

func TestStoredTerms(t *testing.T) {
	stored, err := folder("testdata").readTerms()
	if c := stored.Recipes["small"]; err != nil || stored.Fingerprint == "" || c.Epochs != 1 || c.Size.Width != 16 || !c.SameSplit || c.Augmentation.Corrupt == 0 {
		t.Errorf("%+v, %v", stored, err)
	}
	for text, want := range map[string]string{`{"version": 2, "recipes": 7}`: "has format 2", `{"mine": true}`: "not Quell's", `{`: "damaged"} {
		f := folder(t.TempDir())
		check(t, os.WriteFile(f.path(termsFile), []byte(text), 0o600))
		if _, err := f.readTerms(); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%s gave %v", text, err)
		}
	}
}
