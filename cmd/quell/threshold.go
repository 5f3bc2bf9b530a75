package main

import (
	"context"
	"fmt"
	"io"

	"github.com/quell/quell/train"
)

type thresholdCommand struct {
	inferenceFlags
	Data     string  `arg:"" help:"The data set that the model was trained on."`
	Recall   float64 `required:"" placeholder:"SHARE" help:"The share of the class to find."`
	Positive string  `placeholder:"CLASS" help:"The class (default: that of the model's threshold, or else the rarest)."`
	Out      string  `required:"" placeholder:"FILE" help:"A new file for the model."`
	Device   string  `placeholder:"auto|cpu|cuda[:N]" help:"Where to run (default: auto)."`
}

func (*thresholdCommand) Help() string {
	return "Example:\n\n  quell threshold run parts --recall 0.99 --out strict.safetensors"
}

func (c *thresholdCommand) Run(ctx context.Context, out *output) error {
	result, err := train.SetThreshold(ctx, c.Model, c.Data, c.Out, train.Goal{Recall: c.Recall, Positive: c.Positive}, c.on(c.Device, out))
	if err != nil {
		return err
	}
	return show(out, result, func(w io.Writer, t train.Threshold) error {
		_, err := fmt.Fprintln(w, t)
		return err
	})
}
