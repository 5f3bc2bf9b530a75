package main

import (
	"context"
	"errors"
	"io"

	"github.com/quell/quell/data"
	"github.com/quell/quell/report"
	"github.com/quell/quell/train"
)

type modelArgument struct {
	Model     string          `arg:"" help:"A run folder or a model file."`
	Precision train.Precision `placeholder:"fp32|bf16" help:"Type of activations (default: fp32)."`
}

func (f modelArgument) on(device string, out *output) train.Inference {
	return train.Inference{Device: device, Precision: f.Precision, Monitor: out}
}

type inferenceFlags struct {
	modelArgument
	Batch int `placeholder:"N" help:"Images in one pass (default: 16)."`
}

func (f inferenceFlags) on(device string, out *output) train.Inference {
	o := f.modelArgument.on(device, out)
	o.Batch = f.Batch
	return o
}

// showSome prints the results that there are, even beside an error.
func showSome[T any](out *output, results []T, err error, text func(io.Writer, []T) error) error {
	if len(results) == 0 {
		return err
	}
	return errors.Join(err, show(out, results, text))
}

type evalCommand struct {
	inferenceFlags
	Data   string       `arg:"" help:"A data set; its test/ is taken if it has one."`
	Noise  []data.Noise `placeholder:"KIND:LEVEL" help:"Also score under gaussian:S, uniform:A or saltpepper:P; repeatable."`
	Report string       `placeholder:"FILE.html" help:"Also write a report."`
	reviewFlags
}

func (*evalCommand) Help() string {
	return "Example:\n\n  quell eval run photos --noise gaussian:0.3 --report photos.html"
}

func (c *evalCommand) Run(ctx context.Context, out *output) error {
	if c.Report != "" || c.CSV != "" || c.Sweep != nil {
		return c.review(ctx, out, c.inferenceFlags, c.Data, c.Report, c.Noise)
	}
	evaluation, err := train.Evaluate(ctx, c.Model, c.Data, c.Noise, c.on(c.Device, out))
	if err != nil {
		return err
	}
	return show(out, evaluation, report.Evaluation)
}

type predictCommand struct {
	inferenceFlags
	Paths  []string `arg:"" name:"path" help:"Image files, or folders of them."`
	Device string   `default:"cpu" placeholder:"auto|cpu|cuda[:N]" help:"Where to run (default: cpu, which starts sooner)."`
}

func (*predictCommand) Help() string {
	return "Example:\n\n  quell predict run new-photos --json"
}

func (c *predictCommand) Run(ctx context.Context, out *output) error {
	model, err := train.LoadModel(c.Model)
	if err != nil {
		return err
	}
	predictions, err := train.Predict(ctx, model, c.Paths, c.on(c.Device, out))
	return showSome(out, predictions, err, report.Predictions)
}
