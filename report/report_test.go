package report_test

import (
	"fmt"
	"log"
	"os"
	"strings"
	"testing"
	"time"

	"github.com/quell/quell/metrics"
	"github.com/quell/quell/report"
	"github.com/quell/quell/train"
)

func evaluation(confusion metrics.Confusion, classes ...string) train.Evaluation {
	return train.Evaluation{Split: train.TestSplit, Results: []train.Scores{{Scores: confusion.Scores(classes)}}}
}

func Example() {
	if err := report.Evaluation(os.Stdout, evaluation(metrics.Confusion{{2, 1}, {0, 1}}, "dot", "dash")); err != nil {
		log.Fatal(err)
	}
	// Output:
	// clean
	//
	// class  precision   recall       F1  support  95% interval of F1
	// dot      100.00%   66.67%   80.00%        3  22.3–99.1
	// dash      50.00%  100.00%   66.67%        1  5.2–98.6
	//
	// true \ predicted  dot  dash
	// dot               2    1
	// dash              .    1
	//
	// 4 test images; precision, recall and F1 are macro averages
	//
	// noise  accuracy  95% interval  precision   recall       F1
	// clean    75.00%  21.9–98.7        75.00%   83.33%   73.33%
}

func TestWideMatrixGivesWayToItsMistakes(t *testing.T) {
	confusion, classes := metrics.NewConfusion(40), make([]string, 40)
	for i := range classes {
		classes[i] = fmt.Sprint("c", i)
	}
	classes[7] = "a\tb\x1b[2J"
	confusion[1][2], confusion[7][3], confusion[5][5] = 4, 9, 20
	var text strings.Builder
	if err := report.Evaluation(&text, evaluation(confusion, classes...)); err != nil {
		t.Fatal(err)
	}
	if words := strings.Join(strings.Fields(text.String()), " "); !strings.Contains(words, `with count "a\tb\x1b[2J" c3 9 c1 c2 4 33 test`) {
		t.Error(text.String())
	}
}

func TestLogHasPlainLines(t *testing.T) {
	var text strings.Builder
	console := report.NewConsole(&text)
	progress := train.Progress{Step: 5, Steps: 10, Epoch: 2, Epochs: 2, ImagesPerSecond: 120, Left: 90 * time.Second}
	console.Count("decoding", 1, 2)
	console.Progress(progress)
	console.Epoch(train.Epoch{Epoch: 1, Loss: 0.5, Validation: &train.Validation{Loss: 0.25, F1: 0.9, CleanAccuracy: 1}}, progress)
	console.Warn("mind this")
	want := "epoch 1/2  loss 0.5000  val loss 0.2500  F1 90.0%  clean 100.0%  120 images/s  1m30s left\nwarning: mind this\n"
	if text.String() != want {
		t.Errorf("got %q", text.String())
	}
}
