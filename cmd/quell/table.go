package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"path/filepath"
	"time"

	"github.com/quell/quell/data/table"
	"github.com/quell/quell/kernels"
	"github.com/quell/quell/report"
	"github.com/quell/quell/report/page"
	"github.com/quell/quell/solvers/gram"
	"github.com/quell/quell/solvers/semisup"
	"github.com/quell/quell/train"
	"github.com/quell/quell/train/tabular"
)

type tableCommands struct {
	Fit struct {
		SVR     svrCommand     `cmd:"" name:"svr" help:"Predict one or more numeric columns, by support vector regression."`
		SVM     svmCommand     `cmd:"" name:"svm" help:"Classify rows, by a support vector machine."`
		Semisup semisupCommand `cmd:"" help:"Classify rows when few have a label; an empty target cell is unlabelled."`
	} `cmd:"" help:"Fit a kernel model to a table."`
}

type fitFlags struct {
	Table       string   `arg:"" help:"A CSV, TSV, xlsx or LIBSVM file, gzipped or not."`
	Target      []string `placeholder:"COLUMN" help:"What to predict. A LIBSVM file needs none."`
	Out         string   `required:"" placeholder:"MODEL" help:"The model file to write."`
	Inputs      []string `placeholder:"COLUMN" help:"What to predict from (default: all other columns but ids)."`
	Ignore      []string `placeholder:"COLUMN" help:"Columns to leave out."`
	Categorical []string `placeholder:"COLUMN" help:"Inputs that hold categories, not quantities."`
	Seed        uint64   `placeholder:"N" help:"Seed of every random choice (default: 0)."`
	Device      string   `placeholder:"auto|cpu|cuda[:N]" help:"Where to run (default: auto)."`
	Report      string   `placeholder:"FILE.html" help:"Also write a page with plots."`
}

type kernelFlags struct {
	C          *float64           `name:"c" placeholder:"C" help:"Cost of an error (default: tuned)."`
	Gamma      *float64           `placeholder:"G" help:"The kernel is exp(-G·distance²) on standardised inputs (default: tuned). With --c, nothing is tuned."`
	Kernel     gram.Kind          `placeholder:"rbf|linear|polynomial" help:"Default: rbf."`
	Degree     int                `placeholder:"N" help:"Of a polynomial kernel (default: 3)."`
	Coef0      *float64           `name:"coef0" placeholder:"R" help:"The constant of a polynomial kernel (default: 1)."`
	Validation tabular.Validation `placeholder:"auto|cross|holdout|none" help:"How to measure the error (default: nested cross-validation of a small table, a hold-out of a large one, none if nothing is tuned)."`
	Folds      int                `placeholder:"K" help:"Cross-validate on K folds."`
	Group      string             `placeholder:"COLUMN" help:"Hold out together the rows that agree in this column."`
	Trials     int                `placeholder:"N" help:"Annealing trials for each target (default: 50, or 25 for a small regression)."`
	MaxTime    time.Duration      `placeholder:"TIME" help:"Budget for tuning, such as 30s; the final fit comes on top."`
	Tolerance  float64            `placeholder:"T" help:"Of the solver (default: 0.001)."`
	Cache      int                `placeholder:"MB" help:"Memory for the solver's kernel rows."`
}

func (k kernelFlags) options(method tabular.Method) tabular.Options {
	return tabular.Options{
		Method: method, C: k.C, Gamma: k.Gamma, Kernel: k.Kernel, Degree: k.Degree, Coef0: k.Coef0, Validation: k.Validation, Folds: k.Folds,
		Group: k.Group, Trials: k.Trials, MaxTime: k.MaxTime, Tolerance: k.Tolerance, CacheBytes: k.Cache << 20,
	}
}

type svrCommand struct {
	fitFlags
	kernelFlags
	Epsilon *float64 `placeholder:"E" help:"Errors up to E standard deviations of a target cost nothing (default: tuned; 0.1 if nothing is)."`
}

func (*svrCommand) Help() string {
	return "Example: quell fit svr welds.csv --target length,width,depth --out welds.model --report welds.html"
}

func (c *svrCommand) Run(ctx context.Context, out *output) error {
	o := c.options(tabular.SVR)
	o.Epsilon = c.Epsilon
	return c.fit(ctx, out, o)
}

type svmCommand struct {
	fitFlags
	kernelFlags
	ClassWeight map[string]float64 `mapsep:"," placeholder:"CLASS=W" help:"Multiply C for these classes."`
	Balanced    bool               `help:"Weigh classes inversely to their sizes."`
}

func (*svmCommand) Help() string {
	return "Example: quell fit svm parts.csv --target grade --balanced --out parts.model"
}

func (c *svmCommand) Run(ctx context.Context, out *output) error {
	o := c.options(tabular.SVM)
	o.ClassWeights, o.Balanced = c.ClassWeight, c.Balanced
	return c.fit(ctx, out, o)
}

type semisupCommand struct {
	fitFlags
	C                float64            `name:"c" placeholder:"C" help:"Cost of an error on a labelled row."`
	UnlabelledWeight float64            `placeholder:"W" help:"Weight of the unlabelled rows together, against the labelled."`
	Ratio            map[string]float64 `mapsep:"," placeholder:"CLASS=SHARE" help:"The classes' shares of the unlabelled rows, if you know them."`
	Neighbours       int                `placeholder:"K" help:"Of each row in the graph."`
	Scale            semisup.Scale      `placeholder:"auto|standard|none" help:"Whether to standardise the inputs (default: auto)."`
	MaxUnlabelled    int                `placeholder:"N" help:"Learn from a random N of the unlabelled rows."`
}

func (*semisupCommand) Help() string {
	return "Example: quell fit semisup sensors.csv --target state --out sensors.model"
}

func (c *semisupCommand) Run(ctx context.Context, out *output) error {
	return c.fit(ctx, out, tabular.Options{Method: tabular.Semisup, Ratios: c.Ratio, FewLabels: semisup.Options{
		C: c.C, UnlabelledWeight: c.UnlabelledWeight, Neighbours: c.Neighbours, Scale: c.Scale, MaxUnlabelled: c.MaxUnlabelled,
	}})
}

func (f fitFlags) fit(ctx context.Context, out *output, o tabular.Options) error {
	o.Targets, o.Inputs, o.Ignore, o.Categorical, o.Seed, o.Monitor = f.Target, f.Inputs, f.Ignore, f.Categorical, f.Seed, out
	if err := o.Check(); err != nil {
		return err
	}
	if f.Report != "" && filepath.Clean(f.Report) == filepath.Clean(f.Out) {
		return fmt.Errorf("--out and --report are both %s: give each its own file", f.Out)
	}
	if err := tabular.CheckPath(f.Out); err != nil {
		return err
	}
	return tableUse{Table: f.Table, Device: f.Device, Report: f.Report}.run(out, func(device kernels.Device, t *table.Table) (*page.Page, error) {
		model, result, err := tabular.Fit(ctx, device, t, o)
		if err != nil {
			return nil, err
		}
		if err := model.Save(f.Out); err != nil {
			return nil, err
		}
		out.Note("wrote " + f.Out)
		if err := show(out, result, report.TableFit); err != nil || f.Report == "" {
			return nil, err
		}
		return report.TableFitPage(result), nil
	})
}

// tableUse is what the commands on tables have in common.
type tableUse struct{ Model, Table, Device, Report string }

// run reads the table, opens the device, and saves the page that work returns, if any.
func (u tableUse) run(out *output, work func(kernels.Device, *table.Table) (*page.Page, error)) (err error) {
	if u.Report != "" {
		if err := page.CheckPath(u.Report); err != nil {
			return err
		}
	}
	t, err := table.Read(u.Table)
	if err != nil {
		return err
	}
	for _, note := range t.Notes {
		out.Warn(note)
	}
	device, err := train.OpenDevice(u.Device, out)
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, device.Close()) }()
	p, err := work(device, t)
	if err != nil || p == nil {
		return err
	}
	return p.Save(u.Report)
}

func evalTable(ctx context.Context, out *output, u tableUse) error {
	model, err := tabular.Load(u.Model)
	if err != nil {
		return err
	}
	return u.run(out, func(device kernels.Device, t *table.Table) (*page.Page, error) {
		evaluation, err := model.Evaluate(ctx, device, t, out)
		if err != nil {
			return nil, err
		}
		if err := show(out, evaluation, report.TableEvaluation); err != nil || u.Report == "" {
			return nil, err
		}
		return report.TableEvaluationPage(u.Model, u.Table, evaluation), nil
	})
}

type tablePredictFlags struct {
	Interval float64  `placeholder:"LEVEL" help:"With a regression model, add the ends of intervals that hold this share of true values, such as 0.9."`
	Keep     []string `placeholder:"COLUMN" help:"With a table model, copy these columns, such as ids, to the output."`
}

func predictTable(ctx context.Context, out *output, u tableUse, flags tablePredictFlags) error {
	model, err := tabular.Load(u.Model)
	if err != nil {
		return err
	}
	return u.run(out, func(device kernels.Device, t *table.Table) (*page.Page, error) {
		predictions, err := model.Predict(ctx, device, t, tabular.PredictOptions{Keep: flags.Keep, Interval: flags.Interval})
		if err != nil {
			return nil, err
		}
		return nil, show(out, predictions, func(w io.Writer, p tabular.Predictions) error { return p.WriteCSV(w) })
	})
}
