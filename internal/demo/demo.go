// Package demo takes the Morse set from generation to a report.
package demo

import (
	"context"
	"errors"
	"io"
	"io/fs"
	"os"
	"path/filepath"

	"github.com/quell/quell/checkpoints"
	"github.com/quell/quell/data"
	"github.com/quell/quell/data/morse"
	"github.com/quell/quell/kernels"
	"github.com/quell/quell/report"
	"github.com/quell/quell/train"
)

// Epochs is less than the default for so many images, to keep the demo short.
const Epochs = 16

var noises = []data.Noise{{Kind: kernels.Gaussian, Level: 0.3}, {Kind: kernels.Uniform, Level: 0.5}, {Kind: kernels.SaltPepper, Level: 0.2}}

// Result says how the demo went, and where its files are.
type Result struct {
	train.Evaluation              // empty if training was paused
	Training         train.Result `json:"training"`
	Data             string       `json:"data"`
	Report           string       `json:"report"`
}

// Run generates the images, trains and evaluates, all within dir. Run again, it
// goes on from where it was stopped.
func Run(ctx context.Context, dir string, images morse.Options, c train.Config, monitor train.Monitor) (r Result, err error) {
	r = Result{Data: filepath.Join(dir, "morse"), Report: filepath.Join(dir, "report.json")}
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
	r.Evaluation, err = train.Evaluate(ctx, r.Training.Dir, r.Data, noises, train.Inference{Device: c.Device, Monitor: monitor})
	if err != nil {
		return r, err
	}
	return r, checkpoints.WriteFile(r.Report, func(w io.Writer) error { return report.JSON(w, r.Evaluation) })
}
