package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"path/filepath"

	"github.com/quell/quell/data"
	"github.com/quell/quell/data/morse"
	"github.com/quell/quell/internal/demo"
	"github.com/quell/quell/report"
	"github.com/quell/quell/train"
)

type demoCommand struct {
	Out    string `default:"quell-demo" placeholder:"DIR" help:"The folder for the images, the run and the report (default: quell-demo)."`
	Device string `default:"auto" placeholder:"auto|cpu|cuda[:N]" help:"Where to run (default: auto)."`
}

func (*demoCommand) Help() string { return "Example:\n\n  quell demo --out morse-demo" }

func (c *demoCommand) Run(ctx context.Context, out *output) error {
	config, err := train.Preset(train.Small)
	if err != nil {
		return err
	}
	config.Device, config.Epochs = c.Device, demo.Epochs
	result, err := demo.Run(ctx, c.Out, morse.Defaults(), config, out)
	if err != nil || result.Training.Stop != train.Finished {
		return showSession(out, result.Training, err)
	}
	return show(out, result, func(w io.Writer, r demo.Result) error {
		if err := report.Summary(w, r.Evaluation); err != nil {
			return err
		}
		_, err := fmt.Fprintf(w, "\nimages: %s\nmodel:  %s\nreport: %s\ntry:    quell predict %s %s\n",
			r.Data, r.Training.ModelPath(), r.Report, r.Training.Dir, filepath.Join(r.Data, "test", "Q"))
		return err
	})
}

type generateCommand struct {
	Morse morseCommand `cmd:"" help:"Images of the 26 letters in Morse code, in class folders."`
	seriesGenerators
	networkGenerators
}

func (*generateCommand) Help() string { return "Example:\n\n  quell generate morse letters" }

type morseCommand struct {
	Out   string       `arg:"" help:"A new or empty folder."`
	Train *int         `placeholder:"N" help:"Training images of each letter (default: 40)."`
	Test  *int         `placeholder:"N" help:"Test images of each letter (default: 10)."`
	Size  *int         `placeholder:"N" help:"Width and height in pixels (default: 512)."`
	Seed  uint64       `placeholder:"N" help:"Seed of the images (default: 0)."`
	Noise []data.Noise `placeholder:"KIND:LEVEL" help:"Also write the test images under this noise; repeatable."`
}

func (*morseCommand) Help() string {
	return "Example:\n\n  quell generate morse letters --noise gaussian:0.3"
}

func (c *morseCommand) Run(ctx context.Context, out *output) (err error) {
	o := morse.Defaults()
	override(&o.Train, c.Train)
	override(&o.Test, c.Test)
	override(&o.Size, c.Size)
	o.Seed, o.Noise = c.Seed, c.Noise
	o.Progress = func(done, total int) { out.Count("generating", done, total) }
	if o.Device, err = train.OpenDevice("cpu", nil); err != nil {
		return err
	}
	if err := errors.Join(morse.Generate(ctx, c.Out, o), o.Device.Close()); err != nil {
		return err
	}
	summary := map[string]any{"out": c.Out, "train_per_letter": o.Train, "test_per_letter": o.Test}
	return show(out, summary, func(w io.Writer, _ map[string]any) error {
		_, err := fmt.Fprintf(w, "wrote %d training and %d test images of each letter to %s\n", o.Train, o.Test, c.Out)
		return err
	})
}
