package cuda

import (
	"os"
	"testing"

	"github.com/quell/quell/internal/cachedir"
	"github.com/quell/quell/kernels"
	"github.com/quell/quell/kernels/cuda/standin"
)

var onHardware = os.Getenv("QUELL_TEST_GPU") != ""

// pose makes the stand-in the driver, for a test that is about a certain card.
func pose(t *testing.T, card standin.Card) {
	t.Helper()
	if onHardware {
		t.Skip("needs the stand-in")
	}
	standin.Use(t, card, "src")
	t.Setenv(cachedir.Env, t.TempDir())
}

// open returns the first card; what it logs goes to logged, or fails the test.
func open(t *testing.T, logged *[]string) *Device {
	t.Helper()
	d, err := Open(0, Options{Log: func(line string) {
		if logged == nil {
			t.Error(line)
			return
		}
		*logged = append(*logged, line)
	}})
	if err != nil {
		t.Fatal(err)
	}
	if !onHardware {
		d.tuningRuns = 1
	}
	t.Cleanup(func() {
		if err := d.Close(); err != nil {
			t.Error(err)
		}
	})
	return d
}

// smallH100 has so few multiprocessors that a small case wraps every ring.
func smallH100() standin.Card {
	card := standin.H100()
	card.Multiprocessors = 2
	return card
}

// inEachPrecision runs test on the real card, or else with the stand-in posing as
// a GTX 1080 for fp32 and as an H100 for bf16.
func inEachPrecision(t *testing.T, test func(*testing.T, *Device, kernels.DType)) {
	for dtype, card := range []standin.Card{kernels.F32: standin.GTX1080(), kernels.BF16: smallH100()} {
		dtype := kernels.DType(dtype)
		t.Run(dtype.String(), func(t *testing.T) {
			if onHardware {
				t.Setenv(cachedir.Env, t.TempDir())
			} else {
				pose(t, card)
			}
			d := open(t, nil)
			if dtype == kernels.BF16 && !d.Info().BF16 {
				t.Skip("the card has no bf16")
			}
			test(t, d, dtype)
		})
	}
}
