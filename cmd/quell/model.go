package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"

	"github.com/quell/quell/data"
	"github.com/quell/quell/report"
	"github.com/quell/quell/train"
	"github.com/quell/quell/train/tabular"
)

type modelArgument struct {
	Model     string          `arg:"" help:"A run folder or a model file."`
	Precision train.Precision `placeholder:"fp32|bf16" help:"Type of activations (default: fp32)."`
}

func (f modelArgument) on(device string, out *output) train.Inference {
	return train.Inference{Device: device, Precision: f.Precision, Monitor: out, World: out.world}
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

func (f inferenceFlags) forImages() bool { return f.Precision != "" || f.Batch != 0 }

// showSome prints the results that there are, even beside an error.
func showSome[T any](out *output, results []T, err error, text func(io.Writer, []T) error) error {
	if len(results) == 0 {
		return err
	}
	return errors.Join(err, show(out, results, text))
}

type evalCommand struct {
	inferenceFlags
	Data   string       `arg:"" help:"A data set; its test/ is taken if it has one. Or a table."`
	Noise  []data.Noise `placeholder:"KIND:LEVEL" help:"Also score under gaussian:S, uniform:A or saltpepper:P; repeatable."`
	Report string       `placeholder:"FILE.html" help:"Also write a report."`
	reviewFlags
}

func (*evalCommand) Help() string {
	return "Examples:\n\n  quell eval run photos --noise gaussian:0.3 --report photos.html\n  quell eval welds.model checked.csv"
}

func (c *evalCommand) Run(ctx context.Context, out *output) error {
	if tabular.IsModel(c.Model) {
		if c.forImages() || c.Noise != nil || c.CSV != "" || c.Sweep != nil {
			return fmt.Errorf("%s is a table model: leave out --noise, --csv, --sweep, --precision and --batch, which are for images", c.Model)
		}
		if !out.world.Leads() {
			return nil
		}
		return evalTable(ctx, out, tableUse{Model: c.Model, Table: c.Data, Device: c.Device, Report: c.Report})
	}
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
	Paths  []string `arg:"" name:"path" help:"Image files, or folders of them; or one table."`
	Device string   `default:"cpu" placeholder:"auto|cpu|cuda[:N]" help:"Where to run (default: cpu, which starts sooner)."`
	tablePredictFlags
}

func (*predictCommand) Help() string {
	return "Examples:\n\n  quell predict run new-photos --json\n  quell predict welds.model new.csv --interval 0.9 > predicted.csv"
}

func (c *predictCommand) Run(ctx context.Context, out *output) error {
	switch table := tabular.IsModel(c.Model); {
	case table && (c.forImages() || len(c.Paths) > 1):
		return fmt.Errorf("%s is a table model: give it one table, and neither --precision nor --batch", c.Model)
	case table:
		return predictTable(ctx, out, tableUse{Model: c.Model, Table: c.Paths[0], Device: c.Device}, c.tablePredictFlags)
	}
	model, err := train.LoadModel(c.Model)
	if err != nil {
		return err
	}
	if c.Interval != 0 || c.Keep != nil {
		return fmt.Errorf("%s is an image model: leave out --interval and --keep, which are for tables", c.Model)
	}
	if !out.world.Leads() {
		return nil
	}
	printed := report.Predictions{Out: os.Stdout, JSON: out.json, BeforeWrite: out.Clear}
	err = train.PredictEach(ctx, model, c.Paths, c.on(c.Device, out), printed.Add)
	return errors.Join(err, printed.Close())
}
