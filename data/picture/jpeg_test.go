package picture_test

import (
	"bytes"
	"cmp"
	"fmt"
	"image/jpeg"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"testing"

	"github.com/quell/quell/data/picture"
)

// detailed returns JPEG files of one 203x139 picture, coded in several ways.
func detailed(t testing.TB) map[string][]byte {
	t.Helper()
	paths, err := filepath.Glob("testdata/detail/*.jpg")
	if err != nil || len(paths) == 0 {
		t.Fatal(paths, err)
	}
	files := map[string][]byte{}
	for _, path := range paths {
		if files[filepath.Base(path)], err = os.ReadFile(path); err != nil {
			t.Fatal(err)
		}
	}
	return files
}

func TestJPEGsAreReadAtEveryScaleAsTheStandardDecoderReadsThem(t *testing.T) {
	files := detailed(t)
	for name, content := range files {
		// Restarts change no pixel, and image/jpeg miscounts those of a progressive file.
		img, err := jpeg.Decode(bytes.NewReader(files[strings.Replace(name, "-restarts", "", 1)]))
		if err != nil {
			t.Fatal(name, err)
		}
		ours, err := picture.Decode(content)
		if err != nil {
			t.Fatal(name, err)
		}
		whole := picture.Format{Width: 203, Height: 139, Channels: 3}
		assertClose(t, fit(ours, whole), fit(img, whole), 3)
		for side, cell := range map[int]int{2: 8, 4: 8, 8: 4, 17: 2, 139: 1} {
			t.Run(fmt.Sprint(name, side), func(t *testing.T) {
				if got := picture.LumaCell(content, side); got != cell {
					t.Errorf("read in cells of %d pixels, want %d", got, cell)
				}
				f := picture.Format{Width: side * 203 / 139, Height: side, Channels: 3}
				got := make([]uint8, f.Len())
				if err := picture.LoadBytes(got, content, f); err != nil {
					t.Fatal(err)
				}
				assertClose(t, got, fit(img, f), 3) // a level of Y and one of Cb
			})
		}
	}
}

func TestJPEGsThatAreCutShortAreRefused(t *testing.T) {
	for name, content := range detailed(t) {
		for _, side := range []int{1, 50} {
			f := picture.Format{Width: side, Height: side, Channels: 1}
			if err := picture.LoadBytes(make([]uint8, f.Len()), content[:len(content)*3/4], f); err == nil {
				t.Errorf("three quarters of %s were read as an image of %dx%[2]d", name, side)
			}
		}
	}
}

// BenchmarkLoad reads the file that $QUELL_IMAGE names, for bench/images.py.
func BenchmarkLoad(b *testing.B) {
	path := cmp.Or(os.Getenv("QUELL_IMAGE"), "testdata/detail/sequential-420.jpg")
	for _, side := range []int{96, 224} {
		b.Run(strconv.Itoa(side), func(b *testing.B) {
			f := picture.Format{Width: side, Height: side, Channels: 3}
			pixels := make([]uint8, f.Len())
			for b.Loop() {
				if err := picture.Load(pixels, path, f); err != nil {
					b.Fatal(err)
				}
			}
		})
	}
}
