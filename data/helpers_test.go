package data

import (
	"bytes"
	"fmt"
	"image"
	"image/png"
	"os"
	"path/filepath"
	"strings"
	"testing"
)

var small = Options{Width: 4, Height: 3}

func must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// tree is the content of files, by path.
type tree map[string][]byte

// flat returns an RGB PNG file of one colour.
func flat(red, green, blue uint8) []byte {
	img := image.NewRGBA(image.Rect(0, 0, 6, 5))
	img.Pix = bytes.Repeat([]byte{red, green, blue, 255}, 6*5)
	var file bytes.Buffer
	_ = png.Encode(&file, img)
	return file.Bytes()
}

func grey(level int) []byte { return flat(uint8(level), uint8(level), uint8(level)) }

// greys returns a tree with a different level of grey at each path.
func greys(paths ...string) tree {
	files := tree{}
	for i, path := range paths {
		files[path] = grey(i)
	}
	return files
}

// classesOfSize returns class folders a, b, ... in which image i of the whole has grey level i.
func classesOfSize(sizes ...int) tree {
	var paths []string
	for class, size := range sizes {
		for i := range size {
			paths = append(paths, fmt.Sprintf("%c/%03d.png", 'a'+class, i))
		}
	}
	return greys(paths...)
}

// create writes the files to a new folder, and gives the test a cache of its own.
func (files tree) create(t testing.TB) string {
	t.Setenv(CacheEnv, filepath.Join(t.TempDir(), "cache"))
	root := t.TempDir()
	files.write(t, root)
	return root
}

func (files tree) write(t testing.TB, root string) {
	t.Helper()
	for name, content := range files {
		path := filepath.Join(root, name)
		must(t, os.MkdirAll(filepath.Dir(path), 0o700))
		must(t, os.WriteFile(path, content, 0o600))
	}
}

func open(t testing.TB, root string, h HoldOut, o Options) *Training {
	t.Helper()
	training, err := OpenTraining(t.Context(), root, h, o)
	must(t, err)
	t.Cleanup(func() { must(t, training.Close()) })
	return training
}

// levels returns the first value of each image.
func levels(t testing.TB, s *Set) []int {
	t.Helper()
	var firsts []int
	pixels := make([]uint8, s.Format.Len())
	for i := range s.Len() {
		must(t, s.Read(pixels, i))
		firsts = append(firsts, int(pixels[0]))
	}
	return firsts
}

// expect compares got with want as fmt prints them.
func expect(t testing.TB, what string, got any, want string) {
	t.Helper()
	if text := fmt.Sprint(got); text != want {
		t.Errorf("%s: got %s, want %s", what, text, want)
	}
}

func expectError(t testing.TB, err error, phrases ...string) {
	t.Helper()
	for _, phrase := range phrases {
		if err == nil || !strings.Contains(err.Error(), phrase) {
			t.Errorf("got error %v, want it to say %q", err, phrase)
		}
	}
}
