package cuda

import (
	"os"
	"testing"

	"github.com/quell/quell/internal/cachedir"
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

// onEachCard runs test on the real card, or on each that the stand-in poses as.
func onEachCard(t *testing.T, test func(*testing.T, *Device)) {
	if onHardware {
		t.Setenv(cachedir.Env, t.TempDir())
		test(t, open(t, nil))
		return
	}
	for name, card := range map[string]standin.Card{"GTX1080": standin.GTX1080(), "H100": smallH100()} {
		t.Run(name, func(t *testing.T) {
			pose(t, card)
			test(t, open(t, nil))
		})
	}
}
