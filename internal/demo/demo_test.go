package demo_test

import (
	"io"
	"os"
	"reflect"
	"strings"
	"testing"

	"github.com/quell/quell/data"
	"github.com/quell/quell/data/morse"
	"github.com/quell/quell/internal/demo"
	"github.com/quell/quell/report"
	"github.com/quell/quell/train"
)

func TestDemoCanBeRunTwice(t *testing.T) {
	t.Setenv(data.CacheEnv, t.TempDir())
	config, err := train.Preset(train.Small)
	if err != nil {
		t.Fatal(err)
	}
	config.Size, config.Width, config.Epochs, config.Device = train.Size{Width: 16, Height: 16}, 2, 1, "cpu"
	dir := t.TempDir()
	var results [2]demo.Result
	for i := range results {
		results[i], err = demo.Run(t.Context(), dir, morse.Options{Train: 3, Test: 1, Size: 32}, config, report.NewConsole(io.Discard))
		if err != nil {
			t.Fatal(err)
		}
	}
	if len(results[0].Results) != 4 || !reflect.DeepEqual(results[0], results[1]) {
		t.Errorf("first %+v\nthen %+v", results[0], results[1])
	}
	if text, err := os.ReadFile(results[0].Report); !strings.Contains(string(text), "<td>saltpepper:0.2</td>") {
		t.Errorf("a report of %d bytes, error %v", len(text), err)
	}
}
