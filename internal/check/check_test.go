package check_test

import (
	"io"
	"strings"
	"testing"

	"github.com/quell/quell/internal/check"
	"github.com/quell/quell/kernels"
	"github.com/quell/quell/kernels/reference"
	"github.com/quell/quell/report"
	"github.com/quell/quell/train"
)

// idle is a device whose programs do nothing.
type idle struct{ kernels.Device }

func (d idle) Compile([]kernels.Op) (kernels.Program, error) { return d.Device.Compile(nil) }

func TestFaultyDeviceFails(t *testing.T) {
	options, quiet := check.Options{Precision: train.FP32, Match: "Tally/"}, report.NewConsole(io.Discard)
	sound, err := check.Run(t.Context(), reference.New(), options, quiet)
	if err != nil || sound.Cases == 0 || len(sound.Failures) != 0 {
		t.Fatalf("sound device: %+v, %v", sound, err)
	}
	faulty, err := check.Run(t.Context(), idle{reference.New()}, options, quiet)
	if err != nil || faulty.Ops[0].Failed != sound.Cases || !strings.Contains(faulty.Failures[0], "Tally/") {
		t.Fatalf("faulty device: %+v, %v", faulty, err)
	}
}
