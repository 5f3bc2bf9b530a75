package main

import (
	"context"

	"github.com/quell/quell/kernels/devices"
	"github.com/quell/quell/report"
	"github.com/quell/quell/train"
)

type devicesCommand struct{}

func (devicesCommand) Help() string { return "Example:\n\n  quell devices --json" }

func (devicesCommand) Run(out *output) error { return show(out, devices.List(), report.Devices) }

type benchCommand struct {
	modelFlags
	Steps     int  `default:"5" placeholder:"N" help:"Steps to time, after a warm-up (default: 5)."`
	Inference bool `help:"Time the forward pass alone."`
	Profile   bool `help:"Also time each operation."`
}

func (*benchCommand) Help() string {
	return "Examples:\n\n  quell bench --preset resnet18 --batch 32\n  quell bench --inference --profile"
}

func (c *benchCommand) Run(ctx context.Context, out *output) error {
	s, err := c.settings()
	if err != nil {
		return err
	}
	result, err := train.Bench(ctx, s.Config, train.BenchOptions{Steps: c.Steps, Inference: c.Inference, Profile: c.Profile, Monitor: out, World: out.world})
	if err != nil {
		return err
	}
	return show(out, result, report.Benchmark)
}
