package train_test

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"reflect"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/quell/quell/checkpoints"
	"github.com/quell/quell/kernels/cpu"
	"github.com/quell/quell/nn"
	"github.com/quell/quell/train"
)

func (f *fixture) store() checkpoints.Store {
	return checkpoints.Store{Dir: filepath.Join(f.dir, "checkpoints")}
}

// wantSameAsUnbroken compares the run with one of the same settings that never paused.
func (f *fixture) wantSameAsUnbroken() {
	f.Helper()
	unbroken := newFixture(f.T)
	unbroken.config = f.config
	unbroken.start(0)
	for _, name := range []string{train.ModelFile, train.MetricsFile} {
		if f.read(name) != unbroken.read(name) {
			f.Errorf("%s differs from that of a run that never paused", name)
		}
	}
	got, _, errGot := f.store().Latest()
	want, _, errWant := unbroken.store().Latest()
	must(f.T, errors.Join(errGot, errWant))
	if !reflect.DeepEqual(got.Blocks, want.Blocks) {
		f.Error("the last weights or moments differ from those of a run that never paused")
	}
}

func TestPausesChangeNoBit(t *testing.T) {
	for _, precision := range []train.Precision{train.FP32, train.Auto} {
		f := newFixture(t)
		f.config.Preset, f.config.Width, f.config.Norm, f.config.Size = train.Small, 2, "batch", train.Size{Width: 21, Height: 18}
		f.config.Precision = precision
		f.start(3)
		if _, err := train.LoadModel(f.dir); err != nil {
			t.Errorf("a run paused before its first validation has no model: %v", err)
		}
		for _, step := range []int{8, 11, 11} { // an epoch's end, its middle, and no step at all
			if result := f.resume(train.Changes{}, step); result.Stop != train.StepLimit || result.Step != step {
				t.Fatalf("stopped for %q at step %d, want a pause at %d", result.Stop, result.Step, step)
			}
		}
		if result := f.resume(train.Changes{}, 0); result.Stop != train.Finished || result.Step != 22 {
			t.Fatalf("stopped for %q at step %d", result.Stop, result.Step)
		}
		f.wantSameAsUnbroken()
	}
}

// cancelAt is cancelled once it has been asked about that a number of times.
type cancelAt struct {
	context.Context
	left *int
}

func (c cancelAt) Err() error {
	if *c.left--; *c.left < 0 {
		return context.Canceled
	}
	return nil
}

func TestCancellingDuringValidationLosesNoRow(t *testing.T) {
	f := newFixture(t)
	left := 1 << 30
	// After the first row, seven steps each ask once; the next validation asks twice.
	f.onEpoch = func() { left = 8 }
	result, err := train.Start(cancelAt{context.Background(), &left}, f.root, f.dir, f.config, train.Options{Monitor: f})
	must(t, err)
	if result.Stop != train.Interrupted || result.Step != 15 || result.Epoch != 1 {
		t.Fatalf("stopped for %q at step %d after row %d", result.Stop, result.Step, result.Epoch)
	}
	f.resume(train.Changes{}, 0)
	f.wantSameAsUnbroken()
}

func TestBackgroundCheckpointsChangeNoBit(t *testing.T) {
	f := newFixture(t)
	_, err := train.Start(t.Context(), f.root, f.dir, f.config, train.Options{CheckpointEvery: train.Duration{Duration: time.Nanosecond}})
	must(t, err)
	if steps, _ := f.store().Steps(); len(steps) != 2 || steps[0] != 22 {
		t.Errorf("checkpoints of steps %v", steps)
	}
	f.wantSameAsUnbroken()
}

func TestDamagedCheckpoints(t *testing.T) {
	f := newFixture(t)
	f.start(5)
	f.resume(train.Changes{}, 17)
	must(t, os.Truncate(f.store().Path(17), 100))
	f.resume(train.Changes{}, 6)
	f.wantSaid("falling back to the checkpoint before it, of step 5")
	if rows := strings.Count(f.read(train.MetricsFile), "\n") - 1; rows != 0 {
		t.Errorf("%d rows are left from after the checkpoint", rows)
	}
	f.resume(train.Changes{}, 0)
	f.wantSameAsUnbroken()

	model := f.read(train.ModelFile)
	must(t, errors.Join(os.Truncate(f.store().Path(6), 100), os.Truncate(f.store().Path(22), 100)))
	_, err := f.tryResume(train.Changes{}, 0)
	wantError(t, err, "step-000000022.ckpt", "damaged", "restore one")
	if f.read(train.ModelFile) != model {
		t.Error("the model file changed")
	}
}

func TestNaNLeavesTheLastGoodCheckpoint(t *testing.T) {
	f := newFixture(t)
	f.start(9)
	model := f.read(train.ModelFile)
	_, err := f.tryResume(train.Changes{LearningRate: 1e38}, 0)
	if _, ok := errors.AsType[*nn.DivergedError](err); !ok {
		t.Fatalf("got %v", err)
	}
	wantError(t, err, "NaN", "--lr")
	if steps, _ := f.store().Steps(); steps[0] != 9 || f.read(train.ModelFile) != model {
		t.Errorf("the NaN reached the files; checkpoints of steps %v", steps)
	}
	f.resume(train.Changes{LearningRate: f.config.LearningRate}, 0)
	f.wantSameAsUnbroken()
}

func TestChangesAreRecorded(t *testing.T) {
	f := newFixture(t)
	f.start(0)
	finished := f.read(train.RunFile)
	if f.resume(train.Changes{}, 0); f.read(train.RunFile) != finished {
		t.Error("resuming a finished run changed it")
	}
	_, err := f.tryResume(train.Changes{Epochs: 2}, 0)
	wantError(t, err, "--epochs", "3 already")

	result := f.resume(train.Changes{Epochs: 5, LearningRate: 0.001, Batch: 10}, 0)
	want := []train.Change{
		{Step: 22, Setting: "epochs", From: "3", To: "5"},
		{Step: 22, Setting: "lr", From: fmt.Sprint(f.config.LearningRate), To: "0.001"},
		{Step: 22, Setting: "batch", From: "5", To: "10"},
	}
	if !slices.Equal(result.Changes, want) || result.Step != 29 || len(f.rows) != 5 {
		t.Errorf("changes %v, step %d, %d rows", result.Changes, result.Step, len(f.rows))
	}
	if last := f.rows[4].LearningRate; last > 1e-5 || f.rows[3].LearningRate <= last {
		t.Errorf("the schedule did not run down to its end: %v", f.rows[3:])
	}
}

func TestRunAndDataCanMove(t *testing.T) {
	f := newFixture(t)
	f.start(3)
	moved := filepath.Join(t.TempDir(), "moved")
	must(t, os.Rename(filepath.Dir(f.dir), moved))
	f.dir = filepath.Join(moved, "run")
	f.resume(train.Changes{}, 6)

	elsewhere := filepath.Join(moved, "elsewhere")
	must(t, os.Rename(filepath.Join(moved, "data"), elsewhere))
	_, err := f.tryResume(train.Changes{}, 0)
	wantError(t, err, "no longer at", "--data")
	f.resume(train.Changes{Data: elsewhere}, 0)
	f.wantSameAsUnbroken()
}

func TestChangedDataIsRefused(t *testing.T) {
	f := newFixture(t)
	f.start(3)
	must(t, os.Remove(filepath.Join(f.root, "down", "7.png")))
	_, err := f.tryResume(train.Changes{}, 0)
	wantError(t, err, "removed: down/7.png", "put those files back")
	must(t, writeStripes(f.root, 1, 20))
	f.resume(train.Changes{}, 0)
	f.wantSameAsUnbroken()
}

func TestInstructionSetIsKeptOrTheChangeIsSaid(t *testing.T) {
	isas := cpu.ISAs()
	if len(isas) < 2 {
		t.Skip("this processor has one instruction set")
	}
	f := newFixture(t)
	t.Setenv("QUELL_ISA", isas[1])
	f.start(3)
	t.Setenv("QUELL_ISA", "")
	if result := f.resume(train.Changes{}, 6); result.ISA != isas[1] {
		t.Errorf("resumed on %s", result.ISA)
	}
	if result := f.resume(train.Changes{Device: "cpu"}, 9); result.ISA != isas[0] {
		t.Errorf("moved to %s", result.ISA)
	}
	f.wantSaid("will not be bit-identical")
}

func TestStartOrResume(t *testing.T) {
	f := newFixture(t)
	again := func(maxSteps int) (int, error) {
		result, err := train.StartOrResume(t.Context(), f.root, f.dir, f.config, train.Options{MaxSteps: maxSteps})
		return result.Step, err
	}
	for _, steps := range [][2]int{{4, 4}, {0, 22}, {0, 22}} {
		if step, err := again(steps[0]); err != nil || step != steps[1] {
			t.Fatalf("at step %d with error %v, want step %d", step, err, steps[1])
		}
	}
	f.wantSameAsUnbroken()
	f.config.Epochs++
	if step, err := again(0); err != nil || step != 29 {
		t.Errorf("extended to step %d with error %v", step, err)
	}
	f.config.Seed++
	_, err := again(0)
	wantError(t, err, "other settings")
}

func TestOneSessionAtATime(t *testing.T) {
	f := newFixture(t)
	var err error
	f.onEpoch = func() { _, err = train.Resume(t.Context(), f.dir, train.Changes{}, train.Options{}) }
	f.start(8)
	wantError(t, err, "in use by another process")
}
