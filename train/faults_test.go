package train_test

import (
	"context"
	"errors"
	"flag"
	"io/fs"
	"os"
	"path/filepath"
	"runtime"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/quell/quell/train"
)

var longRun = flag.Int("epochs", 300, "the length of TestALongRunIsSteady")

// watched is a context that tells when it is asked for its error, as it is before each step.
type watched struct {
	context.Context
	asked func()
}

func (w watched) Err() error {
	w.asked()
	return nil
}

func TestARunThatIsMovedLeavesItsOldPlaceAlone(t *testing.T) {
	if runtime.GOOS == "windows" {
		t.Skip("a folder in use cannot be moved")
	}
	f, other := newFixture(t), newFixture(t)
	other.config.Seed++
	other.start(0)
	model, moved := other.read(train.ModelFile), f.dir+"-moved"
	move := sync.OnceFunc(func() { must(t, errors.Join(os.Rename(f.dir, moved), os.Rename(other.dir, f.dir))) })
	f.start(3)
	_, err := train.Resume(watched{t.Context(), func() {
		if strings.Contains(f.said.String(), "resuming") {
			move()
		}
	}}, f.dir, train.Changes{}, train.Options{Monitor: f})
	wantError(t, err, "was moved", "where it is now")
	if steps, _ := f.store().Steps(); f.read(train.ModelFile) != model || len(steps) != 2 {
		t.Errorf("the run that took its place was written to; checkpoints of steps %v", steps)
	}
	f.dir = moved
	f.resume(train.Changes{}, 0)
	f.wantSameAsUnbroken()
}

func TestNoCheckpointVouchesForAFileThatFailed(t *testing.T) {
	f := newFixture(t)
	f.start(3)
	obstacle := filepath.Join(f.dir, train.ModelFile)
	must(t, errors.Join(os.Remove(obstacle), os.Mkdir(obstacle, 0o777)))
	_, err := f.tryResume(train.Changes{}, 0)
	wantError(t, err, "cannot write "+obstacle, "quell resume")
	if steps, _ := f.store().Steps(); steps[0] != 3 {
		t.Errorf("checkpoints of steps %v", steps)
	}
	must(t, os.Remove(obstacle))
	f.resume(train.Changes{}, 0)
	f.wantSameAsUnbroken()
}

func TestResumingRestoresAFinishedRunsFiles(t *testing.T) {
	f := newFixture(t)
	f.start(3)
	stale := f.read(train.RunFile)
	f.resume(train.Changes{}, 0)
	finished := f.read(train.RunFile)
	must(t, errors.Join(os.WriteFile(filepath.Join(f.dir, train.RunFile), []byte(stale), 0o666),
		os.Truncate(filepath.Join(f.dir, train.ModelFile), 100), os.Remove(filepath.Join(f.dir, train.MetricsFile))))
	_, err := train.LoadModel(f.dir)
	wantError(t, err, "damaged", "quell resume")
	if f.resume(train.Changes{}, 0); f.read(train.RunFile) != finished {
		t.Errorf("%s is still stale", train.RunFile)
	}
	f.wantSameAsUnbroken()
}

// usage is what a run holds.
type usage struct{ heap, handles, goroutines, files, disk int }

func (f *fixture) usage() (u usage) {
	var memory runtime.MemStats
	runtime.GC()
	runtime.ReadMemStats(&memory)
	handles, _ := os.ReadDir("/dev/fd") // none are listed on Windows
	u = usage{heap: int(memory.HeapAlloc), handles: len(handles), goroutines: runtime.NumGoroutine()}
	must(f.T, filepath.WalkDir(f.dir, func(path string, _ fs.DirEntry, _ error) error {
		if info, err := os.Stat(path); err == nil { // a file may have just been replaced
			u.files, u.disk = u.files+1, u.disk+int(info.Size())
		}
		return nil
	}))
	return u
}

// Only the rows of metrics may add up. The slack is for a checkpoint under way.
func TestALongRunIsSteady(t *testing.T) {
	f := newFixture(t)
	f.config.Epochs, f.config.Batch = *longRun, 18
	var first, last usage
	f.onEpoch = func() {
		switch len(f.rows) {
		case *longRun / 10:
			first = f.usage()
		case *longRun:
			last = f.usage()
		}
	}
	_, err := train.Start(t.Context(), f.root, f.dir, f.config, train.Options{Monitor: f, CheckpointEvery: train.Duration{Duration: time.Millisecond}})
	must(t, err)
	t.Logf("after a tenth %+v, at the end %+v", first, last)
	const slack, perRow = 4, 2000
	if rows := *longRun * perRow; last.heap > first.heap+rows || last.disk > first.disk+rows ||
		last.handles > first.handles+slack || last.goroutines > first.goroutines+slack || last.files > first.files+slack {
		t.Error("the run grows")
	}
}
