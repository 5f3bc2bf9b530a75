package data

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"math"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
)

func TestLayouts(t *testing.T) {
	for _, c := range []struct {
		name          string
		files         tree
		classes, rest string // rest is the training and validation levels, and the part to score
	}{
		{"class folders", greys("10/x.png", "9/x.PNG", "b/deep/x.JPG"), "[9 10 b]", "[0 1 2] [] folder"},
		{"parts", greys("Train/a/x.png", "Train/b/x.png", "valid/b/x.png", "TEST/a/x.png", "test-gaussian-0.3/a/x.png"), "[a b]", "[0 1] [2] test"},
		{"no test", greys("training/a/x.png", "training/b/x.png", "Validation/a/x.png"), "[a b]", "[0 1] [2] val"},
		{"test beside classes", greys("a/x.png", "b/x.png", "test/a/x.png"), "[a b]", "[0 1] [] test"},
		{"a class called train", greys("car/x.png", "train/x.png"), "[car train]", "[0 1] [] folder"},
		{"a class called valid", greys("invalid/x.png", "valid/x.png"), "[invalid valid]", "[0 1] [] folder"},
		{"scripts", greys("train/cafe\u0301/ü.png", "train/猫/一.png", "val/café/x.png"), "[café 猫]", "[0 1] [2] val"},
		{"litter", greys("a/x.png", "b/x.png", "a/._x.png", "a/Thumbs.db", "a/.ipynb_checkpoints/x.png", "__MACOSX/a/x.png", ".DS_Store", "a/notes.txt"),
			"[a b]", "[0 1] [] folder"},
	} {
		t.Run(c.name, func(t *testing.T) {
			root := c.files.create(t)
			training := open(t, root, HoldOut{}, small)
			set, part, err := OpenTest(t.Context(), root, training.Train.Classes, 1, small)
			must(t, err)
			must(t, set.Close())
			expect(t, "classes", training.Train.Classes, c.classes)
			expect(t, "parts", fmt.Sprint(levels(t, training.Train), levels(t, training.Val), " ", part), c.rest)
		})
	}
}

func TestLinksAreFollowedButNotInCircles(t *testing.T) {
	elsewhere := greys("class/x.png", "y.png").create(t)
	root := tree{"b/x.png": grey(7)}.create(t)
	for link, target := range map[string]string{
		"a": filepath.Join(elsewhere, "class"), "b/y.png": filepath.Join(elsewhere, "y.png"), "b/up": root, "b/self": ".",
	} {
		if err := os.Symlink(target, filepath.Join(root, link)); err != nil {
			t.Skip(err)
		}
	}
	expect(t, "levels", levels(t, open(t, root, HoldOut{}, small).Train), "[0 7 1]")

	must(t, os.RemoveAll(filepath.Join(elsewhere, "class")))
	_, err := OpenTraining(t.Context(), root, HoldOut{}, small)
	expectError(t, err, "a link leads nowhere", filepath.Join(root, "a"))
}

func TestFaultsNameTheCauseAndTheRemedy(t *testing.T) {
	corrupt := classesOfSize(8, 1)
	for i := range 7 {
		corrupt[fmt.Sprintf("a/%03d.png", i)] = grey(0)[:40]
	}
	for _, c := range []struct {
		files   tree
		phrases []string
	}{
		{tree{}, []string{"has no images", "one folder for each class"}},
		{greys("x.png"), []string{"no class folders", "put each class"}},
		{greys("train/x.png", "test/x.png"), []string{"train has images but no class folders"}},
		{greys("train/a/x.png", "train/b/x.png", "val/x.png"), []string{"val has images but no class folders"}},
		{greys("a/x.heic", "b/x.heic"), []string{"x.heic", "convert them"}},
		{greys("a/x.png", "a/y.png"), []string{`single class, "a"`, "add a folder"}},
		{greys("a/x.png", "b/x.png", "c/.keep"), []string{"class folder has no images", "move the folder"}},
		{greys("test/a/x.png", "test/b/x.png"), []string{"no training images", "add train/"}},
		{greys("train/a/x.png", "val/a/x.png", "valid/a/x.png"), []string{"both val and valid"}},
		{greys("set/train/a/x.png", "set/test/a/x.png", "other/x.png"), []string{"cannot be a class", "give that path"}},
		{greys("train/a/x.png", "train/b/x.png", "val/c/x.png"), []string{"unknown class: c", "a, b", "rename"}},
		{greys("raw/train-images-idx3-ubyte"), []string{"IDX files further down", "raw"}},
		{corrupt, []string{"7 of the 9 images", "000.png: the file is cut short", "004.png", "and 2 more", "replace or remove"}},
	} {
		_, err := OpenTraining(t.Context(), c.files.create(t), HoldOut{}, small)
		expectError(t, err, c.phrases...)
		expect(t, "files left in the cache", len(cacheFiles(os.Getenv(CacheEnv))), "0")
	}
}

func TestTrainingIgnoresTest(t *testing.T) {
	files := greys("train/a/x.png", "train/b/x.png")
	files["test/c/x.png"] = []byte("broken")
	root := files.create(t)
	training := open(t, root, HoldOut{}, small)
	_, _, err := OpenTest(t.Context(), root, training.Train.Classes, 1, small)
	expectError(t, err, "unknown class: c", "the model knows a, b")
}

func TestWarnings(t *testing.T) {
	files := greys("train/a/x.png", "train/b/x.png", "train/loose.png", "train/a/photo.heic")
	files["val/a/copy.png"] = files["train/a/x.png"]
	var warnings []error
	o := small
	o.Warn = func(message string) { warnings = append(warnings, errors.New(message)) }
	open(t, files.create(t), HoldOut{}, o)
	expectError(t, errors.Join(warnings...), "loose.png", "photo.heic", "1 of the 1 validation images are copies")
}

func TestClassesAreMatchedByName(t *testing.T) {
	root := tree{"c/x.png": flat(255, 0, 0), "a/x.png": grey(9)}.create(t)
	set, _, err := OpenTest(t.Context(), root, []string{"c", "b", "a"}, 1, small)
	must(t, err)
	expect(t, "labels", []int{set.Label(0), set.Label(1)}, "[2 0]")
	expect(t, "levels", levels(t, set), "[9 76]")
	expect(t, "path", set.Path(1), filepath.Join(root, "c", "x.png"))
	must(t, set.Close())
}

func TestChannelsAndMoments(t *testing.T) {
	training := open(t, tree{"a/x.png": grey(51), "b/x.png": grey(153)}.create(t), HoldOut{}, small)
	expect(t, "grey saved as RGB", fmt.Sprintf("%d %.4f %.4f", training.Train.Format.Channels, training.Mean, training.Std), "1 [0.4000] [0.2000]")

	training = open(t, tree{"a/x.png": grey(51), "b/x.png": flat(255, 51, 0)}.create(t), HoldOut{}, small)
	expect(t, "grey among colour", fmt.Sprintf("%.2f %.2f", training.Mean, training.Std), "[0.60 0.20 0.10] [0.40 0.01 0.10]")
	pixels := make([]uint8, training.Train.Format.Len())
	must(t, training.Train.Read(pixels, 0))
	expect(t, "grey pixel", pixels[len(pixels)-3:], "[51 51 51]")
}

func TestHoldOut(t *testing.T) {
	root := classesOfSize(100, 20, 3, 2).create(t)
	training := open(t, root, HoldOut{Share: 0.1, Seed: 1}, small)
	expect(t, "validation", training.Val.Counts(), "[10 2 1 0]")
	expect(t, "training", training.Train.Counts(), "[90 18 2 2]")
	var sum float64
	for _, level := range levels(t, training.Train) {
		sum += float64(level)
	}
	if want := sum / 112 / 255; !(math.Abs(training.Mean[0]-want) < 1e-12) {
		t.Errorf("mean %v, want %v: that of the training images alone", training.Mean, want)
	}

	must(t, training.Manifest.Compare(open(t, root, HoldOut{Share: 0.1, Seed: 1}, small).Manifest))
	expectError(t, training.Manifest.Compare(open(t, root, HoldOut{Share: 0.1, Seed: 2}, small).Manifest), "divided differently")

	whole, _, err := OpenTest(t.Context(), root, training.Train.Classes, 1, small)
	must(t, err)
	expect(t, "images not trained on", levels(t, whole.Without(training.Manifest)), fmt.Sprint(levels(t, training.Val)))
	must(t, whole.Close())
}

func TestHoldOutKeepsCopiesTogether(t *testing.T) {
	files := classesOfSize(10, 10)
	for name, content := range classesOfSize(10, 10) {
		files[strings.Replace(name, ".png", "-copy.png", 1)] = content
	}
	training := open(t, files.create(t), HoldOut{Share: 0.3}, small)
	expect(t, "validation", training.Val.Counts(), "[6 6]")
	for _, level := range levels(t, training.Val) {
		if slices.Contains(levels(t, training.Train), level) {
			t.Errorf("image %d is on both sides", level)
		}
	}
}

func TestManifestFollowsAMoveAndNamesChanges(t *testing.T) {
	h := HoldOut{Share: 0.2}
	var saved bytes.Buffer
	must(t, open(t, classesOfSize(5, 5).create(t), h, small).Manifest.Write(&saved))
	var before Manifest
	must(t, json.Unmarshal(saved.Bytes(), &before))

	moved := classesOfSize(5, 5).create(t)
	must(t, before.Compare(open(t, moved, h, Options{Width: 2, Height: 2}).Manifest))

	tree{"a/001.png": grey(200), "b/new.png": grey(201)}.write(t, moved)
	must(t, os.Remove(filepath.Join(moved, "b", "000.png")))
	now := open(t, moved, h, small).Manifest
	expectError(t, before.Compare(now), "changed: a/001.png\n", "added: b/new.png\n", "removed: b/000.png\n", "start a new run")

	before.Version++
	expectError(t, before.Compare(now), "has format 2")
}

func TestImagePaths(t *testing.T) {
	root := greys("b/x.JPG", "a.png", "._a.png", "docs/notes.txt").create(t)
	notes := filepath.Join(root, "docs", "notes.txt")
	paths, err := ImagePaths([]string{notes, root})
	must(t, err)
	expect(t, "paths", paths, fmt.Sprint([]string{notes, filepath.Join(root, "a.png"), filepath.Join(root, "b", "x.JPG")}))
	_, err = ImagePaths([]string{filepath.Dir(notes)})
	expectError(t, err, "has no images")
}

func TestTypicalSize(t *testing.T) {
	survey, err := NewSurvey(tree{"a/x.png": nil, "b/x.png": grey(0)}.create(t))
	must(t, err)
	width, height, err := survey.TypicalSize()
	must(t, err)
	expect(t, "size", []int{width, height}, "[6 5]")
}
