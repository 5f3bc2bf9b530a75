package main

import (
	"context"
	"fmt"
	"io"
	"math"
	"path/filepath"

	"github.com/quell/quell/data/series"
	"github.com/quell/quell/data/table"
)

type seriesCommands struct {
	Features featuresCommand `cmd:"" help:"Reduce each series or window of a table to five statistics."`
}

type seriesGenerators struct {
	Series generateSeriesCommand `cmd:"" help:"Steady and periodic series, a few of them labelled."`
}

type featuresCommand struct {
	Table        string        `arg:"" help:"A table of series: CSV, TSV, xlsx or LIBSVM, gzipped or not; - is standard input."`
	Layout       series.Layout `placeholder:"auto|rows|columns|channels" help:"A series in each row; a series in each column; or a moment in each row and a channel in each column (default: auto)."`
	Window       int           `placeholder:"N" help:"Describe windows of N samples (default: the whole series)."`
	Step         int           `placeholder:"N" help:"Samples from one window to the next (default: the window's length)."`
	Keep         []string      `aliases:"target,label" placeholder:"COLUMN" help:"Columns of numbers to carry through, such as labels. Text is carried anyway."`
	Ignore       []string      `placeholder:"COLUMN" help:"Columns to leave out."`
	By           []string      `placeholder:"COLUMN" help:"Columns that tell recordings apart, in the layout channels (default: those named like an id)."`
	Fence        float64       `xor:"outliers" placeholder:"X" help:"Remove samples beyond the middle 90% by more than X times its width (default: 1)."`
	KeepOutliers bool          `xor:"outliers" help:"Remove no sample."`
}

func (featuresCommand) Help() string {
	return `Prints CSV: the mean, variance, mode, spectral entropy and trimmed mean of each series, after its outliers are removed, and then its labels.

Examples:

	quell features series.csv > features.csv
	quell features log.csv --layout channels --window 100 --step 50 > windows.csv`
}

func (c *featuresCommand) Run(ctx context.Context, out *output) error {
	t, err := table.Read(c.Table)
	if err != nil {
		return err
	}
	o := series.Options{Layout: c.Layout, Keep: c.Keep, Ignore: c.Ignore, By: c.By, Window: c.Window, Step: c.Step, Fence: c.Fence}
	if c.KeepOutliers {
		o.Fence = math.Inf(1)
	}
	features, err := series.Extract(ctx, t, o)
	if err != nil {
		return err
	}
	for _, note := range features.Notes {
		out.Note(note)
	}
	return show(out, features, func(w io.Writer, f *series.Features) error { return f.WriteCSV(w) })
}

type generateSeriesCommand struct {
	Out      string `arg:"" help:"A new or empty folder."`
	Steady   int    `default:"60" placeholder:"N" help:"Steady series (default: 60)."`
	Periodic int    `default:"50" placeholder:"N" help:"Periodic series (default: 50)."`
	Length   int    `default:"256" placeholder:"N" help:"Samples in each (default: 256)."`
	Labelled int    `default:"10" placeholder:"N" help:"Series of train.csv that keep their label, half of each class (default: 10)."`
	Seed     uint64 `placeholder:"N" help:"Seed of the series (default: 0)."`
}

func (generateSeriesCommand) Help() string {
	return `Writes train.csv (a few labels), truth.csv (the same series with every label) and test.csv (other series).

Example:

	quell generate series sensors --labelled 16`
}

func (c *generateSeriesCommand) Run(ctx context.Context, out *output) error {
	recipe := series.Recipe{Steady: c.Steady, Periodic: c.Periodic, Length: c.Length, Labelled: c.Labelled, Seed: c.Seed}
	if err := series.Generate(ctx, c.Out, recipe); err != nil {
		return err
	}
	return show(out, recipe, func(w io.Writer, r series.Recipe) error {
		_, err := fmt.Fprintf(w, "wrote %d steady and %d periodic series, %d of them labelled, to %s\ntry: quell features %[4]s > features.csv\n",
			r.Steady, r.Periodic, r.Labelled, filepath.Join(c.Out, series.TrainFile))
		return err
	})
}
