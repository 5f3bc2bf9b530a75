package picture_test

import (
	"bytes"
	"encoding/binary"
	"image"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/quell/quell/data/picture"
)

// samples returns the files that testdata/make.py wrote, by name.
func samples(t testing.TB) map[string][]byte {
	t.Helper()
	entries, err := os.ReadDir("testdata")
	if err != nil {
		t.Fatal(err)
	}
	files := map[string][]byte{}
	for _, entry := range entries {
		if entry.IsDir() {
			continue
		}
		if files[entry.Name()], err = picture.ReadFile(filepath.Join("testdata", entry.Name())); err != nil {
			t.Fatal(err)
		}
	}
	delete(files, "make.py")
	return files
}

func TestFilesAreReadAsAViewerShowsThem(t *testing.T) {
	quarters := [][]uint8{{220, 30, 30}, {0, 0, 0}, {30, 30, 220}, {255, 255, 255}}
	for name, content := range samples(t) {
		if strings.HasPrefix(name, "refused") {
			continue
		}
		t.Run(name, func(t *testing.T) {
			img, err := picture.Decode(content)
			if err != nil {
				t.Fatal(err)
			}
			width, height, err := picture.Size(content)
			if err != nil || width != 32 || height != 16 || img.Bounds() != image.Rect(0, 0, 32, 16) {
				t.Fatalf("size %dx%d, bounds %v, error %v; want 32x16", width, height, img.Bounds(), err)
			}
			f := picture.Format{Width: 10, Height: 6, Channels: 3}
			pixels := make([]uint8, f.Len())
			if err := picture.Load(pixels, filepath.Join("testdata", name), f); err != nil {
				t.Fatal(err)
			}
			for _, got := range [][]uint8{pixels, slowFit(img, f.Width, f.Height)} {
				for i, want := range quarters {
					x, y := i%2*(f.Width-1), i/2*(f.Height-1)
					assertClose(t, got[3*(y*f.Width+x):][:3], want, 5)
				}
			}
		})
	}
}

func TestRefusalsNameTheFileAndTheCause(t *testing.T) {
	files := samples(t)
	huge := files["palette.gif"]
	binary.LittleEndian.PutUint32(huge[6:], 0xffff_ffff)
	for cause, content := range map[string][]byte{
		"is empty":               nil,
		"not a JPEG":             []byte("<html>not found</html>"),
		"cut short":              files["transparent.png"][:20],
		"floating-point samples": files["refused-float.tiff"],
		"JPEG compression":       files["refused-jpeg.tiff"],
		"a HEIC image":           []byte("\x00\x00\x00\x18ftypheic\x00\x00\x00\x00"),
		"a 12-bit JPEG":          bytes.Replace(files["orient6.jpg"], []byte("\xff\xc0\x00\x11\x08"), []byte("\xff\xc1\x00\x11\x0c"), 1),
		"arithmetic-coded":       bytes.Replace(files["orient6.jpg"], []byte("\xff\xc0"), []byte("\xff\xc9"), 1),
		"limit for a side":       slices.Concat(files["palette.bmp"][:18], binary.LittleEndian.AppendUint32(nil, 2_000_000), files["palette.bmp"][22:]),
		"65535x65535":            huge,
	} {
		path := filepath.Join(t.TempDir(), "photo.png")
		if err := os.WriteFile(path, content, 0o600); err != nil {
			t.Fatal(err)
		}
		err := picture.Load(make([]uint8, 1), path, picture.Format{Width: 1, Height: 1, Channels: 1})
		if err == nil || !strings.Contains(err.Error(), cause) || !strings.Contains(err.Error(), path) {
			t.Errorf("got %v, want the path and %q", err, cause)
		}
	}
}

func FuzzDecode(f *testing.F) {
	for _, content := range samples(f) {
		f.Add(content)
		f.Add(content[:len(content)/2])
	}
	for _, content := range detailed(f) {
		f.Add(content)
	}
	f.Fuzz(func(t *testing.T, content []byte) {
		width, height, err := picture.Size(content)
		if err != nil || width*height > 1<<16 {
			return
		}
		for _, side := range []int{1, 9} {
			_ = picture.LoadBytes(make([]uint8, side*side), content, picture.Format{Width: side, Height: side, Channels: 1})
		}
		img, err := picture.Decode(content)
		if err != nil {
			return
		}
		if img.Bounds() != image.Rect(0, 0, width, height) {
			t.Fatalf("bounds %v, but the header says %dx%d", img.Bounds(), width, height)
		}
		fit(img, picture.Format{Width: 5, Height: 3, Channels: 3})
	})
}
