package main

import (
	"context"
	"errors"
	"os/signal"
	"syscall"

	"github.com/quell/quell/report"
	"github.com/quell/quell/train"
)

// The flags that can override a preset or a file are pointers, nil if not given.

type modelFlags struct {
	Preset    string           `placeholder:"small|paper" help:"The model and its recipe (default: small)."`
	Size      *train.Size      `placeholder:"N|WxH" help:"Input size in pixels (small: 96, less for tiny images and more for faint ones; paper: 224)."`
	Width     *int             `placeholder:"N" help:"Channels in the denoiser's first level (small: 8; paper: 64)."`
	Norm      *string          `placeholder:"none|batch" help:"Normalisation in the denoiser (small: batch; paper: none)."`
	Batch     *int             `placeholder:"N" help:"Images in a step (default: 8)."`
	Seed      *uint64          `placeholder:"N" help:"Seed of every random choice (default: 0)."`
	Device    *string          `placeholder:"auto|cpu|cuda[:N]" help:"Where to run (default: auto, a GPU if there is one)."`
	Precision *train.Precision `placeholder:"auto|fp32|bf16" help:"Type of activations (default: auto, which trains in bf16 where that is faster)."`
	Config    string           `placeholder:"FILE.toml" help:"Settings from a file; flags win over it."`
}

func (f modelFlags) settings() (train.Settings, error) {
	s, err := train.LoadSettings(f.Config, f.Preset)
	override(&s.Size, f.Size)
	override(&s.Width, f.Width)
	override(&s.Norm, f.Norm)
	override(&s.Batch, f.Batch)
	override(&s.Seed, f.Seed)
	override(&s.Device, f.Device)
	override(&s.Precision, f.Precision)
	return s, err
}

type sessionFlags struct {
	MaxSteps        *int            `placeholder:"N" help:"Pause at step N of the run, and exit 0."`
	MaxTime         *train.Duration `placeholder:"TIME" help:"Pause after this long, such as 3h50m, and exit 75."`
	CheckpointEvery *train.Duration `placeholder:"TIME" help:"Time between checkpoints (default: 5m)."`
}

func (f sessionFlags) over(o train.Options, out *output) train.Options {
	override(&o.MaxSteps, f.MaxSteps)
	override(&o.MaxTime, f.MaxTime)
	override(&o.CheckpointEvery, f.CheckpointEvery)
	o.Monitor = out
	return o
}

func override[T any](setting, flag *T) {
	if flag != nil {
		*setting = *flag
	}
}

// isZero reports whether a flag was given as zero, which the API takes for "not given".
func isZero[T int | float64](flag *T) bool { return flag != nil && *flag == 0 }

// outliveReaders keeps a run going, and able to save itself, when the program
// that reads its output has ended, as tee does on Ctrl-C.
func outliveReaders() { signal.Ignore(syscall.SIGPIPE) }

type trainCommand struct {
	Data string `arg:"" help:"A folder of class folders, one with train/ and perhaps val/, or one of IDX files."`
	Out  string `required:"" placeholder:"RUN" help:"The folder for the run."`
	modelFlags
	Epochs *int     `placeholder:"N" help:"Length of the run (small: to suit the data; paper: 300)."`
	LR     *float64 `name:"lr" placeholder:"RATE" help:"Learning rate, at its peak (small: 0.003; paper: 0.0001)."`
	sessionFlags
	Resume bool `help:"Start, go on or do nothing, as fits: for jobs that are requeued."`
}

func (c *trainCommand) Validate() error {
	if isZero(c.Epochs) || isZero(c.MaxSteps) {
		return errors.New("--epochs and --max-steps must be at least 1")
	}
	return nil
}

func (c *trainCommand) Run(ctx context.Context, out *output) error {
	s, err := c.settings()
	if err != nil {
		return err
	}
	override(&s.Epochs, c.Epochs)
	override(&s.LearningRate, c.LR)
	start := train.Start
	if c.Resume {
		start = train.StartOrResume
	}
	outliveReaders()
	result, err := start(ctx, c.Data, c.Out, s.Config, c.over(s.Options, out))
	return showSession(out, result, err)
}

type resumeCommand struct {
	Dir    string   `arg:"" name:"run" help:"The run's folder."`
	Data   string   `placeholder:"DIR" help:"Where the run's data is now."`
	Device string   `placeholder:"auto|cpu|cuda[:N]" help:"Move to this device."`
	Epochs *int     `placeholder:"N" help:"Change the run's total length."`
	LR     *float64 `name:"lr" placeholder:"RATE" help:"Change the learning rate, at its peak."`
	Batch  *int     `placeholder:"N" help:"Change the images in a step."`
	sessionFlags
}

func (c *resumeCommand) Validate() error {
	if isZero(c.Epochs) || isZero(c.LR) || isZero(c.Batch) || isZero(c.MaxSteps) {
		return errors.New("--epochs, --lr, --batch and --max-steps must be above 0")
	}
	return nil
}

func (c *resumeCommand) Run(ctx context.Context, out *output) error {
	changes := train.Changes{Data: c.Data, Device: c.Device}
	override(&changes.Epochs, c.Epochs)
	override(&changes.LearningRate, c.LR)
	override(&changes.Batch, c.Batch)
	outliveReaders()
	result, err := train.Resume(ctx, c.Dir, changes, c.over(train.Options{}, out))
	return showSession(out, result, err)
}

func showSession(out *output, result train.Result, err error) error {
	if err != nil {
		return err
	}
	err = show(out, result, report.Result)
	if result.Stop == train.Interrupted || result.Stop == train.TimeLimit {
		return errPaused
	}
	return err
}
