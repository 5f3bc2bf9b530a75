// Package demo takes the Morse set from generation to a report.
package demo

import (
	"context"
	"errors"
	"io/fs"
	"os"
	"path/filepath"

	"github.com/quell/quell/data/morse"
	"github.com/quell/quell/report"
	"github.com/quell/quell/train"
)

// Epochs is less than the default for so many images, to keep the demo short.
const Epochs = 16

// Result says how the demo went, and where its files are.
type Result struct {
	train.Evaluation              // empty if training was paused
	Training         train.Result `json:"training"`
	Data             string       `json:"data"`
	Report           string       `json:"report"`
}

// Run generates the images, trains and writes a report, all within dir. Run again, it
// goes on from where it was stopped.
func Run(ctx context.Context, dir string, images morse.Options, c train.Config, monitor train.Monitor) (r Result, err error) {
	r = Result{Data: filepath.Join(dir, "morse"), Report: filepath.Join(dir, "report.html")}
	if _, err := os.Stat(filepath.Join(r.Data, "train")); errors.Is(err, fs.ErrNotExist) {
		monitor.Note("generating the Morse set in " + r.Data)
		images.Progress = func(done, total int) { monitor.Count("generating", done, total) }
		if err := morse.Generate(ctx, r.Data, images); err != nil {
			return r, err
		}
	}
	r.Training, err = train.StartOrResume(ctx, r.Data, filepath.Join(dir, "run"), c, train.Options{Monitor: monitor})
	if err != nil || r.Training.Stop != train.Finished {
		return r, err
	}
	options := train.ReviewOptions{Inference: train.Inference{Device: c.Device, Monitor: monitor}, Noises: train.HeavyNoises()}
	review, err := train.ReviewModel(ctx, r.Training.Dir, r.Data, options)
	if err != nil {
		return r, err
	}
	r.Evaluation = review.Evaluation
	return r, report.ReviewPage(review).Save(r.Report)
}
