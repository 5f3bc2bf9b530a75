package data

import (
	"bytes"
	"errors"
	"flag"
	"fmt"
	"image"
	"image/png"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"pgregory.net/rapid"
)

// warnings returns options, and a function for all that they were warned of.
func warnings() (Options, func() error) {
	var all []error
	o := small
	o.Warn = func(message string) { all = append(all, errors.New(message)) }
	return o, func() error { return errors.Join(all...) }
}

func cleanLevels(t *testing.T, s *Set) (firsts []int) {
	b := NewBatch(s.Len(), s.Format)
	b.Clean = make([]uint8, len(b.Images))
	_, err := s.Fill(b, 0, Noise{}.Sample)
	must(t, err)
	for image := range slices.Chunk(b.Clean, s.Format.Len()) {
		firsts = append(firsts, int(image[0]))
	}
	return firsts
}

func TestPairs(t *testing.T) {
	for _, files := range []tree{
		greys("noisy/a/x.png", "noisy/b/y.jpg", "clean/b/y.png", "clean/a/x.png"),
		greys("Noisy/train/a/x.png", "Noisy/train/b/x.png", "Clean/train/b/x.png", "Clean/train/a/x.png", "Noisy/test/a/x.png", "run/notes.txt"),
		greys("train/noisy/a/x.png", "train/noisy/b/x.png", "train/clean/b/x.png", "train/clean/a/x.png"),
		{"l.csv": []byte("noisy,class,clean\n1.png,b,2.png\n0.png,a,3.png\n"), "0.png": grey(0), "1.png": grey(1), "2.png": grey(2), "3.png": grey(3)},
	} {
		root := files.create(t)
		if files["l.csv"] != nil {
			root = filepath.Join(root, "l.csv")
		}
		set := open(t, root, HoldOut{}, small).Train
		expect(t, "pairs", fmt.Sprint(set.Classes, levels(t, set), cleanLevels(t, set)), "[a b] [0 1] [3 2]")
	}
	o, warned := warnings()
	set := open(t, greys("noisy/x.png", "clean/x.png").create(t), HoldOut{}, o).Train
	expectError(t, warned(), "taken as classes")
	expect(t, "classes of those names", fmt.Sprint(set.Classes, set.Paired()), "[clean noisy] false")
}

func TestAMissingOrChangedPartnerIsNamed(t *testing.T) {
	root := greys("noisy/a/x.png", "noisy/b/y.png", "clean/a/x.png", "clean/b/z.png").create(t)
	_, err := OpenTraining(t.Context(), root, HoldOut{}, small)
	expectError(t, err, "y.png has no clean partner", "z.png has no noisy partner")

	must(t, os.Rename(filepath.Join(root, "clean/b/z.png"), filepath.Join(root, "clean/b/y.png")))
	before := open(t, root, HoldOut{}, small).Manifest
	tree{"clean/b/y.png": grey(99)}.write(t, root)
	expectError(t, before.Compare(open(t, root, HoldOut{}, small).Manifest), "changed: b/y.png")
}

func listOf(t *testing.T, text string) string {
	files := greys("i/0.png", "i/1.png", "i/2.png", "i/снимок 3.png")
	files["list.csv"] = []byte(text)
	return filepath.Join(files.create(t), "list.csv")
}

func TestLists(t *testing.T) {
	path := listOf(t, "\ufeffSplit;Filename;Label;Part\r\nTest;i/снимок 3.png;=1+1;p\r\ntrain;i\\1.png;<script>;q\r\ntrain;./i/0.png;=1+1;p\r\nvalid;i/2.png;=1+1;q\r\n")
	o, warned := warnings()
	training := open(t, path, HoldOut{Group: "part"}, o)
	set, part, err := OpenTest(t.Context(), path, training.Train.Classes, 1, small)
	must(t, err)
	expect(t, "parts", fmt.Sprint(training.Train.Classes, levels(t, training.Train), levels(t, training.Val), levels(t, set), part), "[<script> =1+1] [0 1] [2] [3]test")
	must(t, set.Close())
	expectError(t, warned(), "test images, which flatters the scores: p", "validation images, which flatters the scores: q")
}

func TestFaultsOfLists(t *testing.T) {
	const rows = "i/0.png,a,x\ni/1.png,b,\n"
	for text, phrases := range map[string][]string{
		"id,kind,note\n" + rows:                 {"id", "needs a header with path and label"},
		"path,label\n":                          {"0 rows"},
		"path,note,label\n" + rows:              {"line 3", "i/1.png has no label"},
		"path,label\ni/0.png,a\ni/1.png,#N/A\n": {"line 3", "has no label", "#N/A"},
		"path,label,split\ni/0.png,a,train\ni/1.png,b,train\ni/2.png,c,val\n": {"unknown class: c", "correct the label"},
		"path,label,split\n" + rows:                                 {"line 2", `"x" is no split`},
		"path,label,clean\n" + rows:                                 {"line 3", "i/1.png has no clean partner"},
		"path,label,group\n" + rows:                                 {"line 3", "has no group"},
		"path,label\ni/0.png,a\ngone.png,b\n":                       {"gone.png", "cannot be read"},
		"path,label,clean\ni/0.png,a,gone.png\ni/1.png,b,i/2.png\n": {"clean partners", "gone.png"},
	} {
		_, err := OpenTraining(t.Context(), listOf(t, text), HoldOut{}, small)
		expectError(t, err, phrases...)
	}
	_, err := OpenTraining(t.Context(), listOf(t, "path,label,day\n"+rows), HoldOut{Group: "patient"}, small)
	expectError(t, err, "--group", "patient", "day")
}

func FuzzList(f *testing.F) {
	f.Add("path,label,split,group,clean\na.png,x,train,g,b.png\nc.png,y,test,g,\n")
	path := filepath.Join(f.TempDir(), "list.csv")
	f.Fuzz(func(t *testing.T, text string) {
		must(t, os.WriteFile(path, []byte(text), 0o600))
		parts, _ := findLayout(path)
		for _, part := range parts {
			if l, err := part.list(func(string) {}); err == nil && l.assignGroups("") == nil {
				if len(l.items) == 0 || l.clean != nil && len(l.clean.items) != len(l.items) {
					t.Errorf("%d images in %+v", len(l.items), l)
				}
			}
		}
	})
}

func TestGroupsOfFolders(t *testing.T) {
	var paths []string
	for part := range 20 {
		for shot := range 5 {
			class := map[bool]string{true: "bad", false: "good"}[part%5 == 0 && shot < 2]
			paths = append(paths, fmt.Sprintf("%s/part%d_%d.png", class, part, shot))
		}
	}
	root := greys(paths...).create(t)
	training := open(t, root, HoldOut{Share: 0.25, Group: `^part(\d+)_`}, small)
	expect(t, "held out", training.Val.Counts(), "[2 23]")
	for _, level := range levels(t, training.Val) {
		if slices.ContainsFunc(levels(t, training.Train), func(other int) bool { return other/5 == level/5 }) {
			t.Errorf("part %d is on both sides", level/5)
		}
	}
	_, err := OpenTraining(t.Context(), root, HoldOut{Group: "patient"}, small)
	expectError(t, err, "has no group", "regular expression")
	o, warned := warnings()
	open(t, root, HoldOut{Share: 0.25, Group: "^part"}, o)
	expectError(t, warned(), "no group could be spared to validate bad, good")
}

func TestHoldOutSplitsNoGroupAndStarvesNoClass(t *testing.T) {
	must(t, errors.Join(flag.Set("rapid.seed", "1"), flag.Set("rapid.nofailfile", "true")))
	rapid.Check(t, func(t *rapid.T) {
		s := &Set{Classes: []string{"a", "b", "c"}}
		for range rapid.IntRange(1, 60).Draw(t, "images") {
			label, content := rapid.Int32Range(0, 2).Draw(t, "label"), rapid.Byte().Draw(t, "content")
			it := &item{class: s.Classes[label], group: strings.Repeat("g", rapid.IntRange(0, 12).Draw(t, "group"))}
			s.members = append(s.members, member{item: it, record: &record{Content: Sum{content}}, label: label})
		}
		train, val := HoldOut{Share: rapid.Float64Range(0, 0.5).Draw(t, "share")}.split(s)
		if train.Len()+val.Len() != s.Len() {
			t.Fatalf("%d and %d of %d images", train.Len(), val.Len(), s.Len())
		}
		for _, v := range val.members {
			if slices.ContainsFunc(train.members, func(m member) bool { return m.Content == v.Content || m.group != "" && m.group == v.group }) {
				t.Fatalf("%+v has a relative in training", v.item)
			}
			if train.Counts()[v.label] == 0 {
				t.Fatalf("class %s has nothing to train on", v.class)
			}
		}
	})
}

func TestIdenticalFilesAreNamed(t *testing.T) {
	files := greys("train/a/x.png", "train/b/y.png", "val/b/v.png", "test/a/new.png")
	files["val/a/copy.png"], files["train/a/y2.png"], files["test/b/t.png"] = files["train/a/x.png"], files["train/b/y.png"], files["val/b/v.png"]
	root := files.create(t)
	o, warned := warnings()
	training := open(t, root, HoldOut{}, o)
	expectError(t, warned(), "val/a/copy.png = train/a/x.png", "different classes", "train/b/y.png = train/a/y2.png")
	set, _, err := OpenTest(t.Context(), root, training.Train.Classes, 1, small)
	must(t, err)
	expectError(t, errors.New(set.Copies(training.Manifest)), "1 of the 2 test images", "test/b/t.png = val/b/v.png")
	must(t, set.Close())
}

func TestVarietyIgnoresBrightness(t *testing.T) {
	variety := func(files tree) float64 {
		survey, err := NewSurvey(files.create(t))
		must(t, err)
		return survey.Variety()
	}
	halves := func(left, right uint8) []byte {
		var file bytes.Buffer
		must(t, png.Encode(&file, &image.Gray{Pix: []uint8{left, right}, Stride: 2, Rect: image.Rect(0, 0, 2, 1)}))
		return file.Bytes()
	}
	alike, unlike := variety(tree{"a/x.png": halves(0, 100), "b/x.png": halves(150, 250)}), variety(tree{"a/x.png": halves(0, 200), "b/x.png": halves(200, 0)})
	if told := alike < 0.01 && unlike > 0.2; !told {
		t.Errorf("got %g for alike images and %g for unlike ones", alike, unlike)
	}
}
