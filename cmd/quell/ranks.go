package main

import (
	"fmt"
	"slices"

	"github.com/alecthomas/kong"

	"github.com/quell/quell/kernels/collective"
	"github.com/quell/quell/kernels/devices"
	"github.com/quell/quell/report"
)

// sharedCommands divide their work among ranks.
var sharedCommands = []string{"train", "resume", "eval", "report", "compare", "bench", "ranks"}

// runAmong runs a command that is not shared on the leader alone, so that it
// writes its output once.
func runAmong(world *collective.World, command *kong.Context, out *output) error {
	name := nameOf(command)
	if world.Size() == 1 || slices.Contains(sharedCommands, name) {
		out.world = world
		return command.Run(out)
	}
	if err := world.Same("command (unless "+collective.LibraryEnv+"=off)", fmt.Sprint(command.Args)); err != nil || !world.Leads() {
		return err
	}
	out.Note(fmt.Sprintf("%s does not share its work, so only the first of the %d ranks runs it", name, world.Size()))
	return command.Run(out)
}

type ranksCommand struct {
	Device string `placeholder:"auto|cpu|cuda[:N]" help:"Where each rank runs (default: auto)."`
}

func (*ranksCommand) Help() string { return "Example:\n\n  mpirun -np 8 quell ranks" }

func (c *ranksCommand) Run(out *output) error {
	trial, err := devices.TryRanks(out.world, c.Device)
	if err != nil {
		return err
	}
	return show(out, trial, report.Ranks)
}
