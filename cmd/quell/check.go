package main

import (
	"context"
	"errors"
	"fmt"
	"io"

	"github.com/quell/quell/internal/check"
	"github.com/quell/quell/train"
)

type checkCommand struct {
	Device    string          `placeholder:"auto|cpu|cuda[:N]" help:"The device to check (default: auto)."`
	Precision train.Precision `placeholder:"auto|fp32|bf16" help:"The precision to check (default: auto, each that the device supports)."`
	Large     bool            `help:"Also check cases of the size of real layers."`
	Match     string          `placeholder:"SUBSTRING" help:"Check only the cases whose name contains this."`
	Time      bool            `help:"Also time each case."`
}

func (*checkCommand) Help() string { return "Example: quell check --device cuda --large" }

func (c *checkCommand) Run(ctx context.Context, out *output) (err error) {
	device, err := train.OpenDevice(c.Device, out)
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, device.Close()) }()
	result, err := check.Run(ctx, device, check.Options{Precision: c.Precision, Large: c.Large, Match: c.Match, Time: c.Time}, out)
	if err != nil {
		return err
	}
	err = show(out, result, func(w io.Writer, r check.Result) error { return r.WriteText(w) })
	if failed := len(result.Failures); failed > 0 {
		return fmt.Errorf("%d of %d cases failed: do not train on this device in that precision", failed, result.Cases)
	}
	return err
}
