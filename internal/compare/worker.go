package compare

import (
	"context"
	"errors"
	"fmt"
	"io"

	"github.com/quell/quell/data"
	"github.com/quell/quell/nn"
	"github.com/quell/quell/report"
	"github.com/quell/quell/train"
)

// worker is a rank's means to do runs.
type worker struct {
	root    string
	folder  folder
	noises  []data.Noise // clean first
	options train.Options
	monitor *brief
}

// outcome is what a finished run adds to the table.
type outcome struct {
	Variant            report.Variant
	Seed               uint64
	Parameters, Epochs int
	Split              train.Split
	Images             int
	Scores             [][4]float64 // accuracy, precision, recall and F1 under each noise; nil if it diverged
}

// work does the runs that it can claim, until ctx ends.
func (w worker) work(ctx context.Context, runs []run) (outcomes []outcome, err error) {
	for i, r := range runs {
		if ctx.Err() != nil {
			break
		}
		if claimed, err := w.folder.claim(r); err != nil {
			return nil, err
		} else if !claimed {
			continue
		}
		title := fmt.Sprintf("run %d/%d (%v, seed %d)", i+1, len(runs), r.Variant, r.config.Seed)
		w.monitor.Monitor.Note(title)
		o, err := w.do(ctx, r)
		switch _, diverged := errors.AsType[*nn.DivergedError](err); {
		case diverged:
			w.monitor.Warn(title + " diverged, and is left out")
		case unlessStopped(ctx, err) != nil:
			return nil, fmt.Errorf("%s: %w", title, err)
		case err != nil:
			return outcomes, nil
		}
		outcomes = append(outcomes, o)
	}
	return outcomes, nil
}

// do trains r if it is not finished yet, and scores it. Scores are never stored
// for later, so they cannot outlive the test images or the noises that they are of.
func (w worker) do(ctx context.Context, r run) (outcome, error) {
	o, dir := outcome{Variant: r.Variant, Seed: r.config.Seed}, w.folder.path(r.name())
	result, err := train.StartOrResume(ctx, w.root, dir, r.config, w.options)
	if err != nil {
		return o, err
	}
	if result.Stop != train.Finished {
		return o, ctx.Err()
	}
	model, err := train.LoadModel(dir)
	if err != nil {
		return o, err
	}
	e, err := train.Evaluate(ctx, dir, w.root, w.noises, train.Inference{Device: r.config.Device, Monitor: w.monitor, World: w.options.World})
	if err != nil {
		return o, err
	}
	o.Parameters, o.Epochs, o.Split, o.Images = model.Parameters(), result.Epoch, e.Split, e.Results[0].Samples
	for _, s := range e.Results {
		o.Scores = append(o.Scores, [...]float64{s.Accuracy, s.Precision, s.Recall, s.F1})
	}
	return o, nil
}

// brief is the monitor of many runs in a row. It keeps their progress, and each warning once.
type brief struct {
	train.Monitor
	warned map[string]bool
}

func newBrief(m train.Monitor) *brief {
	if m == nil {
		m = report.NewConsole(io.Discard)
	}
	return &brief{m, map[string]bool{}}
}

func (*brief) Note(string)                       {}
func (*brief) Epoch(train.Epoch, train.Progress) {}

func (b *brief) Warn(message string) {
	if !b.warned[message] {
		b.warned[message] = true
		b.Monitor.Warn(message)
	}
}
