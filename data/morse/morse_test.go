package morse

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"image"
	"math"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/quell/quell/data"
	"github.com/quell/quell/data/picture"
	"github.com/quell/quell/kernels"
	"github.com/quell/quell/kernels/reference"
)

// spell reads the marks from the runs of inked columns: a dash is far longer than it is thick.
func spell(img *image.Gray) string {
	var code strings.Builder
	var length, thickness int
	for x := range img.Rect.Dx() {
		inked := 0
		for y := range img.Rect.Dy() {
			if img.GrayAt(x, y).Y < 128 {
				inked++
			}
		}
		switch {
		case inked > 0:
			length, thickness = length+1, max(thickness, inked)
			continue
		case 2*length > 3*thickness:
			code.WriteByte('-')
		case length > 0:
			code.WriteByte('.')
		}
		length, thickness = 0, 0
	}
	return code.String()
}

func TestImagesSpellTheirLettersAndDiffer(t *testing.T) {
	// Morse code as a heap: a dot leads from node i to 2i, and a dash to 2i+1.
	const heap = "  ETIANMSURWDKGOHVF L PJBXCYZQ"
	seen := map[string]bool{}
	for i := range 26 * 8 {
		at := place{letter: i % 26, number: i / 26 % 2, test: i/52%2 == 1}
		img := render(uint64(i/104), at, 256)
		node := 1
		for _, mark := range spell(img) {
			node = 2*node + strings.IndexRune(".-", mark)
		}
		if node >= len(heap) || int(heap[node]) != 'A'+at.letter {
			t.Errorf("%+v spells %q", at, spell(img))
		}
		if seen[string(img.Pix)] {
			t.Errorf("%+v repeats an image", at)
		}
		seen[string(img.Pix)] = true
	}
}

func TestGenerate(t *testing.T) {
	out := filepath.Join(t.TempDir(), "morse")
	o := Options{Train: 2, Test: 1, Size: 64, Seed: 5, Noise: []data.Noise{{Kind: kernels.SaltPepper, Level: 0.2}}, Device: reference.New()}
	if err := Generate(t.Context(), out, o); err != nil {
		t.Fatal(err)
	}
	for pattern, want := range map[string]int{"*": 3, "train/*/*.png": 52, "test/*/*.png": 26, "test-saltpepper-0.2/*/*.png": 26} {
		if files, _ := filepath.Glob(filepath.Join(out, pattern)); len(files) != want {
			t.Errorf("%d of %s, want %d", len(files), pattern, want)
		}
	}
	load := func(part string) []uint8 {
		pixels := make([]uint8, 64*64)
		if err := picture.Load(pixels, filepath.Join(out, part, "Q", "Q000.png"), picture.Format{Width: 64, Height: 64, Channels: 1}); err != nil {
			t.Fatal(err)
		}
		return pixels
	}
	clean, changed := load("test"), 0.0
	if !bytes.Equal(clean, render(5, place{test: true, letter: 'Q' - 'A'}, 64).Pix) {
		t.Error("the file is not the image of its seed and place")
	}
	for i, v := range load("test-saltpepper-0.2") {
		if v != clean[i] {
			changed++
			if v != 0 && v != 255 {
				t.Fatalf("pixel %d went from %d to %d", i, clean[i], v)
			}
		}
	}
	if share := changed / (64 * 64); math.Abs(share-0.2) > 0.03 {
		t.Errorf("noise changed %.3f of the pixels, want 0.2", share)
	}
	if err := Generate(t.Context(), out, o); err == nil || !strings.Contains(err.Error(), "not empty") {
		t.Errorf("generating over a set: got %v", err)
	}
}

func TestFailureLeavesNothing(t *testing.T) {
	out := t.TempDir()
	for _, o := range []Options{{Train: 1, Size: 8}, {Size: 64}, {Train: 1, Test: 1, Size: 64, Noise: make([]data.Noise, 1)}} {
		if Generate(t.Context(), out, o) == nil {
			t.Errorf("%+v was accepted", o)
		}
	}
	ctx, cancel := context.WithCancel(t.Context())
	defer cancel()
	o := Defaults()
	o.Progress = func(int, int) { cancel() }
	if err := Generate(ctx, out, o); !errors.Is(err, context.Canceled) {
		t.Errorf("got %v, want cancellation", err)
	}
	if left, _ := os.ReadDir(out); len(left) > 0 {
		t.Errorf("%v is left", left)
	}
}

func ExampleGenerate() {
	out, err := os.MkdirTemp("", "morse")
	if err != nil {
		panic(err)
	}
	defer func() { _ = os.RemoveAll(out) }()
	if err := Generate(context.Background(), out, Options{Train: 2, Test: 1, Size: 64}); err != nil {
		panic(err)
	}
	images, err := data.ImagePaths([]string{out})
	fmt.Println(len(images), err)
	// Output: 78 <nil>
}
