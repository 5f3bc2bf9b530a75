package main

import (
	"cmp"
	"context"
	"errors"
	"path/filepath"

	"github.com/quell/quell/data"
	"github.com/quell/quell/report"
	"github.com/quell/quell/train"
)

type inspectCommands struct {
	Report  reportCommand  `cmd:"" help:"Write an HTML report on a run."`
	Denoise denoiseCommand `cmd:"" help:"Restore noisy images of any size."`
	Explain explainCommand `cmd:"" help:"Show where in an image a model finds a class."`
}

type reviewFlags struct {
	Device string `placeholder:"auto|cpu|cuda[:N]" help:"Where to run (default: auto)."`
	CSV    string `placeholder:"DIR" help:"Also write the report's figures as CSV files in this folder."`
	Sweep  *uint  `placeholder:"N" help:"Images at each level of the report's rising noise; 0 leaves that out (default: 60 to 1000, by their size)."`
}

// review saves a report and prints its figures.
func (f reviewFlags) review(ctx context.Context, out *output, model inferenceFlags, root, page string, noises []data.Noise) error {
	files := report.Files{Page: page, CSV: f.CSV}
	if err := files.Check(); err != nil {
		return err
	}
	options := train.ReviewOptions{Inference: model.on(f.Device, out), Noises: noises}
	options.World = out.world
	if f.Sweep != nil {
		options.SweepImages = cmp.Or(int(*f.Sweep), -1)
	}
	review, err := train.ReviewModel(ctx, model.Model, root, options)
	if err != nil || !out.world.Leads() {
		return err
	}
	if err := errors.Join(files.Save(review), show(out, review, report.Review)); err != nil {
		return err
	}
	if page != "" {
		out.Note("report: " + page)
	}
	return nil
}

type reportCommand struct {
	inferenceFlags
	Data  string       `arg:"" optional:"" help:"A data set; its test/ is taken if it has one (default: the run's own)."`
	Out   string       `aliases:"report" placeholder:"FILE.html" help:"The page (default: report.html beside the model)."`
	Noise []data.Noise `placeholder:"KIND:LEVEL" help:"Score under this noise; repeatable (default: gaussian:0.3, uniform:0.5 and saltpepper:0.2)."`
	reviewFlags
}

func (*reportCommand) Help() string {
	return "Examples:\n\n  quell report run\n  quell report run new-photos --out new.html --csv figures"
}

func (c *reportCommand) Run(ctx context.Context, out *output) error {
	if c.Noise == nil {
		c.Noise = train.HeavyNoises()
	}
	dir, _ := train.RunFolder(c.Model)
	return c.review(ctx, out, c.inferenceFlags, c.Data, cmp.Or(c.Out, filepath.Join(dir, "report.html")), c.Noise)
}

type imageFlags struct {
	modelArgument
	Paths  []string `arg:"" name:"path" help:"Image files, or folders of them."`
	Out    string   `required:"" placeholder:"DIR" help:"The folder for the PNG files."`
	Device string   `placeholder:"auto|cpu|cuda[:N]" help:"Where to run (default: auto)."`
}

type denoiseCommand struct{ imageFlags }

func (*denoiseCommand) Help() string {
	return "Example:\n\n  quell denoise run photos --out restored"
}

func (c *denoiseCommand) Run(ctx context.Context, out *output) error {
	model, err := train.LoadModel(c.Model)
	if err != nil {
		return err
	}
	written, err := train.Denoise(ctx, model, c.Paths, c.Out, c.on(c.Device, out))
	return showSome(out, written, err, report.Denoised)
}

type explainCommand struct {
	imageFlags
	Class string `placeholder:"NAME" help:"The class to show (default: the one that the model chooses)."`
}

func (*explainCommand) Help() string {
	return "Example:\n\n  quell explain run photos/part-17.jpg --class scratch --out maps"
}

func (c *explainCommand) Run(ctx context.Context, out *output) error {
	model, err := train.LoadModel(c.Model)
	if err != nil {
		return err
	}
	maps, err := train.Explain(ctx, model, c.Paths, c.Out, c.Class, c.on(c.Device, out))
	return showSome(out, maps, err, report.Explained)
}
