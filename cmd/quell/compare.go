package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"

	"github.com/quell/quell/data"
	"github.com/quell/quell/internal/compare"
	"github.com/quell/quell/report"
	"github.com/quell/quell/report/page"
	"github.com/quell/quell/train"
)

type compareCommands struct {
	Compare compareCommand `cmd:"" help:"Train several models, with and without the denoiser and noise, over several seeds."`
}

type compareCommand struct {
	Data       string       `arg:"" help:"A data set, as for train; its test/ is scored if it has one."`
	Out        string       `required:"" placeholder:"DIR" help:"The folder for the runs and the tables. The same command goes on with it."`
	Models     []string     `default:"small" placeholder:"NAME" help:"The presets to compare (default: small)."`
	Denoiser   string       `default:"both" enum:"both,yes,no" placeholder:"both|yes|no" help:"With the denoiser, without it, or both (the default)."`
	TrainNoise string       `default:"both" enum:"both,yes,no" placeholder:"both|yes|no" help:"Trained on noisy inputs, on clean ones, or both (the default)."`
	Seeds      int          `default:"3" placeholder:"N" help:"Runs of each kind (default: 3)."`
	Noise      []data.Noise `placeholder:"KIND:LEVEL" help:"Score under this noise; repeatable (default: gaussian:0.3, uniform:0.5 and saltpepper:0.2)."`
	Score      string       `default:"accuracy" enum:"accuracy,precision,recall,f1" placeholder:"NAME" help:"What the printed tables show: accuracy (the default), precision, recall or f1. The files have all four."`
	Report     string       `placeholder:"FILE.html" help:"Also write the page here."`

	Size      *train.Size      `placeholder:"N|WxH" help:"Input size of every model (default: 96 for small alone, else 224)."`
	Width     *int             `placeholder:"N" help:"Channels in the denoiser's first level (paper: 64; others: 8)."`
	Epochs    *int             `placeholder:"N" help:"Length of every run (default: each model's own)."`
	Batch     *int             `placeholder:"N" help:"Images in a step (default: each model's own)."`
	LR        *float64         `name:"lr" placeholder:"RATE" help:"Learning rate, at its peak (default: each model's own)."`
	HoldOut   *float64         `placeholder:"SHARE" help:"Share of the images to validate on, if DATA sets none aside (default: 0.1)."`
	Group     *string          `placeholder:"COLUMN|REGEXP" help:"Hold out whole groups, as in train."`
	Device    *string          `placeholder:"auto|cpu|cuda[:N]" help:"Where to run (default: auto, a GPU if there is one)."`
	Precision *train.Precision `placeholder:"auto|fp32|bf16" help:"Type of activations in training (default: auto)."`
	Config    string           `placeholder:"FILE.toml" help:"Settings for every model; flags win over it."`

	MaxTime         *train.Duration `placeholder:"TIME" help:"Pause after this long, such as 3h50m, and exit 75."`
	CheckpointEvery *train.Duration `placeholder:"TIME" help:"Time between a run's checkpoints (default: 5m)."`
}

func (*compareCommand) Help() string {
	return `Examples:

  quell compare photos --out ablation
  quell compare photos --out models --models small,resnet18,mobilenetv2 --size 96 --epochs 20 --seeds 5
  mpirun -np 4 quell compare photos --out models --models resnet18,resnet50 --denoiser no`
}

func (c *compareCommand) Validate() error {
	if isZero(c.Epochs) || isZero(c.LR) {
		return errors.New("--epochs and --lr must be above 0")
	}
	return nil
}

func (c *compareCommand) plan(out *output) (plan compare.Plan, o train.Options, err error) {
	choices := map[string]train.Choice{"both": train.Default, "yes": train.Yes, "no": train.No}
	plan = compare.Plan{Denoiser: choices[c.Denoiser], TrainNoise: choices[c.TrainNoise], Seeds: c.Seeds, Noises: c.Noise, Score: c.Score}
	if len(c.Noise) == 0 {
		plan.Noises = train.HeavyNoises()
	}
	for _, model := range c.Models {
		s, err := modelFlags{Preset: model, Size: c.Size, Width: c.Width, Batch: c.Batch, Device: c.Device, Precision: c.Precision, Config: c.Config}.settings()
		if err != nil {
			return plan, o, err
		}
		override(&s.Epochs, c.Epochs)
		override(&s.LearningRate, c.LR)
		override(&s.HoldOut, c.HoldOut)
		override(&s.Group, c.Group)
		plan.Recipes, o = append(plan.Recipes, s.Config), s.Options
	}
	return plan, sessionFlags{MaxTime: c.MaxTime, CheckpointEvery: c.CheckpointEvery}.over(o, out), nil
}

func (c *compareCommand) Run(ctx context.Context, out *output) error {
	plan, options, err := c.plan(out)
	if err == nil && c.Report != "" {
		err = page.CheckPath(c.Report)
	}
	if err != nil {
		return err
	}
	if !out.world.Leads() {
		options.Monitor = report.NewConsole(os.Stderr) // its runs are its own to tell of
	}
	result, err := compare.Run(ctx, c.Data, c.Out, plan, options)
	if err != nil {
		return err
	}
	if !result.Finished {
		return errors.Join(errPaused, show(out, result, func(w io.Writer, r compare.Result) error {
			_, err := fmt.Fprintf(w, "paused after %d of %d runs; the same command goes on\n", r.Done, r.Runs)
			return err
		}))
	}
	out.Note(fmt.Sprintf("the tables are in %s, and beside it as JSON and CSV", filepath.Join(c.Out, compare.PageFile)))
	err = show(out, result, func(w io.Writer, r compare.Result) error { return report.ComparisonText(w, *r.Comparison) })
	if c.Report != "" && out.world.Leads() {
		err = errors.Join(err, report.ComparisonPage(*result.Comparison).Save(c.Report))
	}
	return err
}
