package tensorboard_test

import (
	"fmt"
	"log"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/quell/quell/metrics/tensorboard"
)

func Example() {
	dir, err := os.MkdirTemp("", "events")
	if err != nil {
		log.Fatal(err)
	}
	defer func() { _ = os.RemoveAll(dir) }()

	events := tensorboard.Log{Dir: dir}
	for step := range 3 {
		if err := events.Add(step, map[string]float64{"train/loss": 1 / float64(step+1)}); err != nil {
			log.Fatal(err)
		}
	}
	files, _ := filepath.Glob(filepath.Join(dir, "events.out.tfevents.*"))
	fmt.Println(len(files), "file")
	// Output: 1 file
}

const readEvents = `
import sys
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator
events = EventAccumulator(sys.argv[1]).Reload()
for tag in sorted(events.Tags()["scalars"]):
    print(tag, [(e.step, e.value) for e in events.Scalars(tag)])
`

func TestTensorBoardReadsAResumedRunAsOneCurve(t *testing.T) {
	python := os.Getenv("QUELL_PYTHON")
	if python == "" {
		t.Skip("set QUELL_PYTHON to a Python with tensorboard")
	}
	dir := filepath.Join(t.TempDir(), "events")
	for session, steps := range [][]int{{10, 20, 30, 40}, {30, 40, 50}} {
		events := tensorboard.Log{Dir: dir}
		for _, step := range steps {
			err := events.Add(step, map[string]float64{"loss": float64(step) / 4, "session": float64(session)})
			if err != nil {
				t.Fatal(err)
			}
		}
	}
	got, err := exec.Command(python, "-c", readEvents, dir).Output()
	want := "loss [(10, 2.5), (20, 5.0), (30, 7.5), (40, 10.0), (50, 12.5)]\nsession [(10, 0.0), (20, 0.0), (30, 1.0), (40, 1.0), (50, 1.0)]"
	if err != nil || strings.TrimSpace(string(got)) != want {
		t.Errorf("TensorBoard read (error %v)\n%s\nwant\n%s", err, got, want)
	}
}

func TestAFolderThatCannotBeMadeIsAnError(t *testing.T) {
	file := filepath.Join(t.TempDir(), "file")
	if err := os.WriteFile(file, nil, 0o666); err != nil {
		t.Fatal(err)
	}
	events := tensorboard.Log{Dir: filepath.Join(file, "events")}
	if err := events.Add(1, nil); err == nil || !strings.Contains(err.Error(), file) {
		t.Errorf("got %v", err)
	}
}
