package train_test

import (
	"cmp"
	"image"
	"math"
	"os"
	"path/filepath"
	"reflect"
	"slices"
	"testing"

	"github.com/quell/quell/checkpoints"
	"github.com/quell/quell/data"
	"github.com/quell/quell/data/picture"
	"github.com/quell/quell/metrics"
	"github.com/quell/quell/nn"
	"github.com/quell/quell/train"
)

func (f *fixture) review(model, root string, noises ...data.Noise) train.Review {
	f.Helper()
	r, err := train.ReviewModel(f.Context(), model, root, train.ReviewOptions{Inference: train.Inference{Device: "cpu", Batch: 3, Monitor: f}, Noises: noises})
	must(f.T, err)
	return r
}

func TestReviewOfARun(t *testing.T) {
	f := newFixture(t)
	f.start(0)
	r := f.review(f.dir, "")
	for i := range f.rows { // the metrics file has only these
		v := f.rows[i].Validation
		f.rows[i].Validation = &train.Validation{Loss: v.Loss, F1: v.F1, CleanAccuracy: v.CleanAccuracy, NoisyAccuracy: v.NoisyAccuracy}
	}
	if !reflect.DeepEqual(r.History, f.rows) || !reflect.DeepEqual(r.Evaluation, value(f.evaluate(f.dir, f.root))) {
		t.Errorf("history %+v, want %+v; evaluation %+v", r.History, f.rows, r.Evaluation)
	}
	if len(r.Warnings) != 1 || len(r.Sweep) != 19 || r.Sweep[0].Accuracy != r.Results[0].Accuracy || len(r.Pictures.Classes) != 4 {
		t.Errorf("reviewed %+v", r)
	}
	if r.Results[0].Restoration != nil || r.Pictures.Noisy != nil || r.Pictures.Classes[0].Map != nil {
		t.Error("a model with no denoiser and no feature map got figures of them")
	}

	rare := t.TempDir()
	must(t, writeStripes(rare, 2, 1))
	must(t, os.Rename(filepath.Join(f.root, "down"), filepath.Join(rare, "down", "more")))
	must(t, os.RemoveAll(filepath.Join(f.dir, "checkpoints"))) // which lists them as trained on
	if r := value(train.ReviewModel(t.Context(), f.dir, rare, train.ReviewOptions{SweepImages: 6})); r.Sweep[1].Samples != 1+3 {
		t.Errorf("the sweep has %d images of a class of 1 and a class of 21", r.Sweep[1].Samples)
	}

	f = newFixture(t)
	f.config.HoldOut = 0
	f.start(0)
	if r := f.review(f.dir, ""); len(r.History) != 3 || r.Results != nil {
		t.Errorf("a run with nothing held out gave %+v", r)
	}
	must(t, os.WriteFile(filepath.Join(f.dir, train.RunFile), []byte(`{"version": 99, "config": 1}`), 0o666))
	_, err := train.ReviewModel(t.Context(), f.dir, "", train.ReviewOptions{})
	wantError(t, err, "format 99", "upgrade")
}

func TestEveryAnswerFollowsTheThreshold(t *testing.T) {
	f := tinyNANet(t)
	f.start(0)
	model, path, other := value(value(train.LoadModel(f.dir)).WithDecision(nn.Decision{Class: "down"})), filepath.Join(t.TempDir(), "eager"), t.TempDir()
	must(t, checkpoints.WriteFile(path, model.Write))
	must(t, writeStripes(other, 2, 4))
	r := f.review(path, other)
	clean := r.Results[0]
	if !reflect.DeepEqual(clean.Confusion, metrics.Confusion{{0, 4}, {0, 4}}) || r.Curves[0].Class != "down" || len(r.Pictures.Mistakes) != 4 {
		t.Errorf("at a threshold of 0: %+v, %+v", clean, r.Curves)
	}
	var want []train.Answer
	for _, p := range value(train.Predict(t.Context(), model, []string{filepath.Join(other, "across")}, train.Inference{Device: "cpu", Batch: 3})) {
		want = append(want, train.Answer{Path: p.Path, Truth: "across", Predicted: p.Label, Probability: p.Probabilities[1]})
	}
	slices.SortFunc(want, func(a, b train.Answer) int { return cmp.Compare(b.Probability, a.Probability) })
	if !slices.EqualFunc(clean.Mistakes, want, func(a, b train.Answer) bool {
		return a.Path == b.Path && a.Predicted == b.Predicted && math.Abs(a.Probability-b.Probability) < 1e-5
	}) {
		t.Errorf("mistakes %+v, want %+v", clean.Mistakes, want)
	}
}

func readImage(path string) image.Image { return value(picture.Decode(value(os.ReadFile(path)))) }

func TestPSNRIsAgainstTheCleanPartner(t *testing.T) {
	f := tinyNANet(t)
	f.config.Size = train.Size{Width: 16, Height: 16}
	f.start(0)
	pairs := t.TempDir()
	must(t, writeStripes(filepath.Join(pairs, "noisy"), 2, 1))
	must(t, writeStripes(filepath.Join(pairs, "clean"), 3, 1))
	value(train.Denoise(t.Context(), value(train.LoadModel(f.dir)), []string{filepath.Join(pairs, "noisy")}, filepath.Join(f.dir, "restored"), train.Inference{Device: "cpu"}))
	psnr := func(dir string) (mean float64) {
		for _, class := range []string{"across", "down"} {
			clean, _ := picture.Pixels(readImage(filepath.Join(pairs, "clean", class, "0.png")))
			pixels, _ := picture.Pixels(readImage(filepath.Join(dir, class, "0.png")))
			var squares float64
			for i := range clean {
				squares += math.Pow(float64(clean[i])-float64(pixels[i]), 2)
			}
			mean += 5 * math.Log10(255*255*float64(len(clean))/squares)
		}
		return mean
	}
	got, before, after := f.review(f.dir, pairs).Results[0].Restoration, psnr(filepath.Join(pairs, "noisy")), psnr(filepath.Join(f.dir, "restored"))
	if !(math.Abs(got.Input.PSNR-before) < 1e-3 && math.Abs(got.PSNR-after) < 0.02) {
		t.Errorf("PSNR from %v to %v, want from %v to %v", got.Input.PSNR, got.PSNR, before, after)
	}
}

func TestOutputsReplaceNothingButThemselves(t *testing.T) {
	f := tinyNANet(t)
	model, on := value(train.LoadModel(f.start(1).Dir)), train.Inference{Device: "cpu"}
	t.Chdir(t.TempDir())
	sizes := map[string]image.Point{ // of each output's input
		"a/x.jpg.png": {1, 1}, "a/x.png.png": {33, 7}, "a/x.jpg-2.png": {2, 40}, "b/x.png": {18, 16},
	}
	for input, output := range map[string]string{"a/x.jpg": "a/x.jpg.png", "a/x.png": "a/x.png.png", "a/x.jpg.bmp": "a/x.jpg-2.png", "b/x.png": "b/x.png"} {
		must(t, writePNG(filepath.Join("in", input), image.NewGray(image.Rectangle{Max: sizes[output]})))
	}
	denoise := func(out string, paths ...string) error {
		_, err := train.Denoise(t.Context(), model, paths, out, on)
		return err
	}
	for range 2 {
		must(t, denoise("in/out", "in", "in/b/x.png"))
	}
	if files := value(data.ImagePaths([]string{"in/out"})); len(files) != len(sizes) {
		t.Errorf("wrote %q", files)
	}
	for output, want := range sizes {
		if got := readImage(filepath.Join("in", "out", output)).Bounds().Size(); got != want {
			t.Errorf("%s is %v, want %v", output, got, want)
		}
	}
	wantError(t, denoise("in/b", "in/b"), "x.png is an input")
	wantError(t, denoise("in/a", "in/b"), "x.png exists", "another --out")
	wantError(t, denoise("in/out/b", "in/a/x.png"), "x.png exists")
	_, err := train.Explain(t.Context(), model, []string{"in/b"}, "in/out/b", "", on)
	wantError(t, err, "x.png exists")
	_, err = train.Explain(t.Context(), model, []string{"in/b"}, "maps", "up", on)
	wantError(t, err, "--class", "across")

	must(t, os.Truncate("in/a/x.png", 40))
	maps, err := train.Explain(t.Context(), model, []string{"in/a"}, "maps", "down", on)
	wantError(t, err, "1 of the 3 files", "x.png")
	if len(maps) != 2 || maps[1].Class != "down" || readImage(maps[1].Output).Bounds().Size() != image.Pt(2, 40) {
		t.Errorf("explained %+v", maps)
	}
}
