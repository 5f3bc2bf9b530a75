package main

import (
	"context"
	"errors"

	"github.com/quell/quell/data"
	"github.com/quell/quell/report"
	"github.com/quell/quell/train"
)

type inferenceFlags struct {
	Model     string          `arg:"" help:"A run folder or a model file."`
	Precision train.Precision `placeholder:"fp32|bf16" help:"Type of activations (default: fp32)."`
	Batch     int             `placeholder:"N" help:"Images in one pass (default: 16)."`
}

func (f inferenceFlags) on(device string, out *output) train.Inference {
	return train.Inference{Device: device, Precision: f.Precision, Batch: f.Batch, Monitor: out}
}

type evalCommand struct {
	inferenceFlags
	Data   string       `arg:"" help:"A data set; its test/ is taken if it has one."`
	Noise  []data.Noise `placeholder:"KIND:LEVEL" help:"Also score under gaussian:S, uniform:A or saltpepper:P; repeatable."`
	Device string       `placeholder:"auto|cpu|cuda[:N]" help:"Where to run (default: auto)."`
}

func (c *evalCommand) Run(ctx context.Context, out *output) error {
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

func (c *predictCommand) Run(ctx context.Context, out *output) error {
	model, err := train.LoadModel(c.Model)
	if err != nil {
		return err
	}
	predictions, err := train.Predict(ctx, model, c.Paths, c.on(c.Device, out))
	if len(predictions) == 0 {
		return err
	}
	return errors.Join(err, show(out, predictions, report.Predictions))
}
