// Quell trains, evaluates and runs noise-resistant image classifiers on a GPU
// or a CPU. Run "quell --help" for its commands.
package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"os/signal"
	"runtime/debug"

	"github.com/alecthomas/kong"

	"github.com/quell/quell/kernels/collective"
	"github.com/quell/quell/report"
)

// Exit codes besides 0.
const (
	exitFailure = 1
	exitUsage   = 2
	exitPaused  = 75 // EX_TEMPFAIL: run it again
)

// errPaused ends a command whose run was stopped early and can be resumed.
var errPaused = fmt.Errorf("paused: %w", context.Canceled)

type commands struct {
	Demo      demoCommand      `cmd:"" help:"Generate the Morse set, train on it, and evaluate clean and under noise."`
	Generate  generateCommand  `cmd:"" help:"Generate a data set."`
	Train     trainCommand     `cmd:"" help:"Train a model on a folder of images."`
	Resume    resumeCommand    `cmd:"" help:"Go on with a run from its last checkpoint."`
	Eval      evalCommand      `cmd:"" help:"Score a model on a data set, clean and under noise."`
	Predict   predictCommand   `cmd:"" help:"Classify images."`
	Threshold thresholdCommand `cmd:"" help:"Choose a new threshold for a model, for a wanted recall."`
	inspectCommands
	Export exportCommand `cmd:"" help:"Write a model as ONNX."`
	compareCommands
	tableCommands
	seriesCommands
	networkCommands
	Bench   benchCommand   `cmd:"" help:"Time a training or inference step."`
	Devices devicesCommand `cmd:"" help:"List the processors, and say why one cannot be used."`
	Ranks   ranksCommand   `cmd:"" help:"Under mpirun or srun, list the ranks, and check and time a sum over them."`
	Check   checkCommand   `cmd:"" help:"Compare each operation of a device with the float64 reference."`

	JSON    bool             `help:"Print the result as one JSON value."`
	Version kong.VersionFlag `help:"Print the version."`
}

// output is where a command's words go: results to standard output, all else to
// the console on standard error. Among ranks, only the leader's go anywhere.
type output struct {
	*report.Console
	json  bool
	world *collective.World // nil unless the command is shared among ranks
}

// show prints a command's result, through text unless JSON was asked for.
func show[T any](out *output, result T, text func(io.Writer, T) error) error {
	if !out.world.Leads() {
		return nil
	}
	out.Clear()
	if out.json {
		return report.JSON(os.Stdout, result)
	}
	return text(os.Stdout, result)
}

func main() { os.Exit(run(os.Args[1:])) }

func run(args []string) int {
	var cli commands
	build, _ := debug.ReadBuildInfo() // present in any module build
	parser := kong.Must(&cli, kong.Name("quell"), kong.Vars{"version": "quell " + build.Main.Version},
		kong.Description("Train noise-resistant image classifiers on a GPU or a CPU."), kong.ConfigureHelp(kong.HelpOptions{Compact: true}))
	if len(args) == 0 {
		args = []string{"--help"}
	}
	command, err := parser.Parse(args)
	if err != nil {
		fmt.Fprintf(os.Stderr, "quell: %v\nsee --help\n", err)
		return exitUsage
	}

	// Repeated signals stay caught, so that none cuts the last checkpoint short.
	ctx, stop := signal.NotifyContext(context.Background(), pauseSignals()...)
	defer stop()
	ctx, world, err := collective.Join(ctx)
	if err != nil {
		fmt.Fprintln(os.Stderr, "quell:", err)
		return exitFailure
	}
	defer world.Leave()
	out := &output{Console: report.NewConsole(os.Stderr), json: cli.JSON}
	if !world.Leads() {
		out.Console = report.NewConsole(io.Discard)
	}
	command.BindTo(ctx, (*context.Context)(nil))
	switch err := world.Settle(runAmong(world, command, out)); {
	case err == nil:
		return 0
	case errors.Is(err, errPaused):
		return exitPaused
	case errors.Is(err, context.Canceled):
		out.Note("quell: interrupted")
		return exitPaused
	default:
		out.Note("quell: " + err.Error())
		return exitFailure
	}
}
