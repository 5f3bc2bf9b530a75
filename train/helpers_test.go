package train_test

import (
	"bytes"
	"errors"
	"fmt"
	"image"
	"image/png"
	"log"
	"math/rand/v2"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/quell/quell/data"
	"github.com/quell/quell/train"
)

func TestMain(m *testing.M) {
	cache, err := os.MkdirTemp("", "quell-cache")
	if err == nil {
		err = os.Setenv(data.CacheEnv, cache)
	}
	if err != nil {
		log.Fatal(err)
	}
	defer func() { _ = os.RemoveAll(cache) }()
	m.Run()
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func wantError(t *testing.T, err error, phrases ...string) {
	t.Helper()
	for _, phrase := range phrases {
		if err == nil || !strings.Contains(err.Error(), phrase) {
			t.Errorf("got error %v, want one with %q", err, phrase)
		}
	}
}

func writePNG(path string, picture image.Image) error {
	var file bytes.Buffer
	return errors.Join(png.Encode(&file, picture), os.MkdirAll(filepath.Dir(path), 0o777), os.WriteFile(path, file.Bytes(), 0o666))
}

// writeStripes writes count noisy 16x16 images to each of root/across and
// root/down. Images with different seeds differ.
func writeStripes(root string, seed uint64, count int) error {
	random := rand.New(rand.NewPCG(seed, 0))
	for class, name := range []string{"across", "down"} {
		for i := range count {
			picture := image.NewGray(image.Rect(0, 0, 16, 16))
			for p := range picture.Pix {
				picture.Pix[p] = uint8([]int{p / 16, p % 16}[class]/2%2*180 + random.IntN(70))
			}
			if err := writePNG(filepath.Join(root, name, fmt.Sprint(i, ".png")), picture); err != nil {
				return err
			}
		}
	}
	return nil
}

// fixture is a data set of 36 training and 4 held-out images, and a run of 3
// epochs of it that takes 22 steps, with rows after steps 8, 15 and 22.
type fixture struct {
	*testing.T
	root, dir string
	config    train.Config
	said      strings.Builder
	rows      []train.Epoch
	onEpoch   func()
}

func newFixture(t *testing.T) *fixture {
	base := t.TempDir()
	f := &fixture{T: t, root: filepath.Join(base, "data"), dir: filepath.Join(base, "run"), onEpoch: func() {}}
	must(t, writeStripes(f.root, 1, 20))
	var err error
	f.config, err = train.Preset("stripes")
	must(t, err)
	f.config.Device, f.config.Batch, f.config.Epochs = "cpu", 5, 3
	return f
}

func (f *fixture) Note(message string)     { fmt.Fprintln(&f.said, message) }
func (f *fixture) Warn(message string)     { f.Note("warning: " + message) }
func (f *fixture) Count(string, int, int)  {}
func (f *fixture) Progress(train.Progress) {}

func (f *fixture) Epoch(e train.Epoch, _ train.Progress) {
	f.rows = append(f.rows, e)
	f.onEpoch()
}

func (f *fixture) wantSaid(phrase string) {
	f.Helper()
	if !strings.Contains(f.said.String(), phrase) {
		f.Errorf("no %q in:\n%s", phrase, f.said.String())
	}
}

func (f *fixture) tryStart(maxSteps int) (train.Result, error) {
	return train.Start(f.Context(), f.root, f.dir, f.config, train.Options{MaxSteps: maxSteps, Monitor: f})
}

func (f *fixture) start(maxSteps int) train.Result {
	f.Helper()
	result, err := f.tryStart(maxSteps)
	must(f.T, err)
	return result
}

func (f *fixture) tryResume(changes train.Changes, maxSteps int) (train.Result, error) {
	return train.Resume(f.Context(), f.dir, changes, train.Options{MaxSteps: maxSteps, Monitor: f})
}

func (f *fixture) resume(changes train.Changes, maxSteps int) train.Result {
	f.Helper()
	result, err := f.tryResume(changes, maxSteps)
	must(f.T, err)
	return result
}

func (f *fixture) read(name string) string {
	f.Helper()
	content, err := os.ReadFile(filepath.Join(f.dir, name))
	must(f.T, err)
	return string(content)
}
