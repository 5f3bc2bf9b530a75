package main

import (
	"cmp"
	"context"
	"errors"
	"strings"

	"github.com/quell/quell/report"
	"github.com/quell/quell/train"
)

// The flags that can override a preset or a file are pointers, nil if not given.

type modelFlags struct {
	Preset    string           `placeholder:"NAME" help:"The model and its recipe: small (the default), paper, marks, alexnet, vgg16, resnet18, resnet50 or mobilenetv2."`
	Denoiser  *bool            `negatable:"" help:"Put the denoiser before the classifier, or leave it out (small and paper have it)."`
	Size      *train.Size      `placeholder:"N|WxH" help:"Input size in pixels (small: 96, less for tiny images and more for faint ones; others: 224)."`
	Width     *int             `placeholder:"N" help:"Channels in the denoiser's first level (paper: 64; others: 8)."`
	Norm      *string          `placeholder:"none|batch" help:"Normalisation in the denoiser (paper: none; others: batch)."`
	Batch     *int             `placeholder:"N" help:"Images in a step (small, paper and marks: 8; others: 16)."`
	Seed      *uint64          `placeholder:"N" help:"Seed of every random choice (default: 0)."`
	Device    *string          `placeholder:"auto|cpu|cuda[:N]" help:"Where to run (default: auto, a GPU if there is one)."`
	Precision *train.Precision `placeholder:"auto|fp32|bf16" help:"Type of activations (default: auto, which trains in bf16 where that is faster)."`
	Config    string           `placeholder:"FILE.toml" help:"Settings from a file; flags win over it."`
}

func (f modelFlags) settings() (train.Settings, error) { return f.settingsFrom("") }

// settingsFrom takes the path of weights to start from, or "".
func (f modelFlags) settingsFrom(weights string) (train.Settings, error) {
	s, err := train.LoadSettings(f.Config, f.Preset, weights)
	choose(&s.Denoiser, f.Denoiser)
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
	o.Monitor, o.World = out, out.world
	return o
}

func override[T any](setting, flag *T) {
	if flag != nil {
		*setting = *flag
	}
}

func choose(setting *train.Choice, flag *bool) {
	if flag != nil {
		*setting = train.Choose(*flag)
	}
}

// isZero reports whether a flag was given as zero, which the API takes for "not given".
func isZero[T int | float64](flag *T) bool { return flag != nil && *flag == 0 }

type trainCommand struct {
	Data string `arg:"" help:"A folder of class folders, one with train/ and perhaps val/, one with noisy/ and clean/, one of IDX files, or a CSV file of paths and labels."`
	Out  string `required:"" placeholder:"RUN" help:"The folder for the run."`
	modelFlags
	Epochs *int     `placeholder:"N" help:"Length of the run (paper: 300; others: to suit the data)."`
	LR     *float64 `name:"lr" placeholder:"RATE" help:"Learning rate, at its peak (small: 0.003; paper: 0.0001; others: to suit the model)."`

	Init       string   `placeholder:"WEIGHTS" help:"Start from a run, a model file, or a safetensors file with torchvision's names."`
	Freeze     []string `placeholder:"PART" help:"Keep these parts as loaded: backbone, denoiser, or the start of layers' names, such as layer1."`
	TrainNoise *bool    `negatable:"" help:"Add noise to the training inputs, or do not (default: do, except for paper, pairs and inspection)."`
	Inspection *bool    `negatable:"" help:"Look for small, faint marks on large images (default: if the images look alike and nearly all are of one class)."`
	Flip       bool     `help:"Also train on mirrored images, both ways; only if that leaves their classes as they are."`
	HoldOut    *float64 `placeholder:"SHARE" help:"Share of the images to validate on, if DATA sets none aside (default: 0.1; inspection: 0.25)."`
	Group      *string  `placeholder:"COLUMN|REGEXP" help:"Hold out whole groups, named by a column of a CSV file, or by a match in the path below the class folder."`
	Recall     *float64 `placeholder:"SHARE" help:"Choose the model's threshold on validation, so as to find this share of one class."`
	Positive   *string  `placeholder:"CLASS" help:"The class that --recall is for (default: the rarest)."`
	sessionFlags
	Resume bool `help:"Start, go on or do nothing, as fits: for jobs that are requeued."`
}

func (*trainCommand) Help() string {
	return `Examples:

  quell train photos --out run
  quell train photos --out tuned --preset resnet18 --init resnet18.safetensors --freeze backbone
  quell train parts.csv --out line --group part --recall 0.95`
}

func (c *trainCommand) Validate() error {
	if isZero(c.Epochs) || isZero(c.MaxSteps) || isZero(c.LR) || isZero(c.Recall) {
		return errors.New("--epochs, --lr, --max-steps and --recall must be above 0")
	}
	return nil
}

func (c *trainCommand) Run(ctx context.Context, out *output) error {
	s, err := c.settingsFrom(c.Init)
	if err != nil {
		return err
	}
	override(&s.Epochs, c.Epochs)
	override(&s.LearningRate, c.LR)
	override(&s.HoldOut, c.HoldOut)
	override(&s.Group, c.Group)
	override(&s.Recall, c.Recall)
	override(&s.Positive, c.Positive)
	choose(&s.TrainNoise, c.TrainNoise)
	choose(&s.Inspection, c.Inspection)
	if c.Flip {
		s.Augmentation.FlipHorizontal, s.Augmentation.FlipVertical = true, true
	}
	s.Freeze = cmp.Or(strings.Join(c.Freeze, ","), s.Freeze)
	start := train.Start
	if c.Resume {
		start = train.StartOrResume
	}
	result, err := start(ctx, c.Data, c.Out, s.Config, c.over(s.Options, out))
	return showSession(out, result, err)
}

type resumeCommand struct {
	Dir    string   `arg:"" name:"run" help:"The run's folder."`
	Data   string   `placeholder:"DATA" help:"Where the run's data is now."`
	Device string   `placeholder:"auto|cpu|cuda[:N]" help:"Move to this device."`
	Epochs *int     `placeholder:"N" help:"Change the run's total length."`
	LR     *float64 `name:"lr" placeholder:"RATE" help:"Change the learning rate, at its peak."`
	Batch  *int     `placeholder:"N" help:"Change the images in a step."`
	sessionFlags
}

func (*resumeCommand) Help() string {
	return `Examples:

  quell resume run
  quell resume run --epochs 80 --lr 0.001`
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
