package main

import (
	"context"
	"errors"
	"fmt"
	"io"

	"github.com/quell/quell/internal/check"
	"github.com/quell/quell/kernels/devices"
	"github.com/quell/quell/report"
	"github.com/quell/quell/train"
)

type devicesCommand struct{}

func (devicesCommand) Run(out *output) error { return show(out, devices.List(), report.Devices) }

type benchCommand struct {
	modelFlags
	Steps     int  `default:"5" placeholder:"N" help:"Steps to time, after a warm-up (default: 5)."`
	Inference bool `help:"Time the forward pass alone."`
	Profile   bool `help:"Also time each operation."`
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

type checkCommand struct {
	Device    string          `placeholder:"auto|cpu|cuda[:N]" help:"The device to check (default: auto)."`
	Precision train.Precision `placeholder:"auto|fp32|bf16" help:"The precision to check (default: auto, each that the device supports)."`
	Large     bool            `help:"Also check cases of the size of real layers."`
	Match     string          `placeholder:"SUBSTRING" help:"Check only the cases whose name contains this."`
}

func (c *checkCommand) Run(ctx context.Context, out *output) (err error) {
	device, err := train.OpenDevice(c.Device, out)
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, device.Close()) }()
	result, err := check.Run(ctx, device, check.Options{Precision: c.Precision, Large: c.Large, Match: c.Match}, out)
	if err != nil {
		return err
	}
	err = show(out, result, func(w io.Writer, r check.Result) error { return r.WriteText(w) })
	if failed := len(result.Failures); failed > 0 {
		return fmt.Errorf("%d of %d cases failed: do not train on this device in that precision", failed, result.Cases)
	}
	return err
}
