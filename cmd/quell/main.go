// Quell trains image classifiers and kernel models, and locates sensor networks,
// on a GPU or a CPU. Run "quell --help" for its commands.
package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"os/signal"
	"runtime"
	"runtime/debug"
	"slices"
	"strings"
	"syscall"
	"time"

	"github.com/alecthomas/kong"

	"github.com/quell/quell/checkpoints"
	"github.com/quell/quell/internal/hostmem"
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

const description = `Quell trains and runs image classifiers that withstand noise, fits kernel models to tables, and locates sensor networks from ranges. It runs on an NVIDIA GPU or a CPU, and among the ranks of mpirun or srun.

Examples:

  quell demo
  quell train photos --out run
  quell predict run new-photos
  quell fit svm parts.csv --target grade --out parts.model`

// groups are the headings of the root help, in its order.
var groups = []kong.Group{
	{Key: "start", Title: "To try it out:"},
	{Key: "train", Title: "Training on images:"},
	{Key: "tables", Title: "Tables and series:"},
	{Key: "use", Title: "Using a model:"},
	{Key: "networks", Title: "Sensor networks:"},
	{Key: "machine", Title: "This machine:"},
}

type commands struct {
	Demo     demoCommand     `cmd:"" group:"start" help:"Generate the Morse set, train on it, and evaluate clean and under noise."`
	Generate generateCommand `cmd:"" group:"start" help:"Generate a data set."`

	Train           trainCommand  `cmd:"" group:"train" help:"Train a model on a folder of images."`
	Resume          resumeCommand `cmd:"" group:"train" help:"Go on with a run from its last checkpoint."`
	compareCommands `group:"train"`

	tableCommands  `group:"tables"`
	seriesCommands `group:"tables"`

	Eval            evalCommand      `cmd:"" group:"use" help:"Score a model on images, clean and under noise, or on a table."`
	Predict         predictCommand   `cmd:"" group:"use" help:"Classify images, or predict the rows of a table."`
	Threshold       thresholdCommand `cmd:"" group:"use" help:"Choose a new threshold for a model, for a wanted recall."`
	inspectCommands `group:"use"`
	Export          exportCommand `cmd:"" group:"use" help:"Write an image model as ONNX."`

	networkCommands `group:"networks"`

	Devices devicesCommand `cmd:"" group:"machine" help:"List the processors, and say why one cannot be used."`
	Check   checkCommand   `cmd:"" group:"machine" help:"Compare each operation of a device with the float64 reference."`
	Bench   benchCommand   `cmd:"" group:"machine" help:"Time a training or inference step."`
	Ranks   ranksCommand   `cmd:"" group:"machine" help:"Under mpirun or srun, list the ranks, and check and time a sum over them."`

	JSON    bool             `help:"Print the result as one JSON value."`
	Version kong.VersionFlag `help:"Print the version."`
}

// output is where a command's words go: results to standard output, all else to
// the console on standard error. Among ranks, only the leader's go anywhere.
type output struct {
	*report.Console
	json  bool
	world *collective.World // nil unless the command is shared among ranks
	lost  error             // why the result could not be printed
}

// show prints a command's result, through text unless JSON was asked for. If the
// system refuses it, the command still goes on to write its files, and fails after
// that. A reader that has had enough, as head does, is no failure.
func show[T any](out *output, result T, text func(io.Writer, T) error) error {
	if !out.world.Leads() {
		return nil
	}
	out.Clear()
	if out.json {
		text = func(w io.Writer, result T) error { return report.JSON(w, result) }
	}
	err := text(os.Stdout, result)
	if _, refused := errors.AsType[syscall.Errno](err); !refused {
		return err
	}
	if !errors.Is(err, syscall.EPIPE) {
		out.lost = checkpoints.WriteError("the result to standard output", err)
	}
	return nil
}

// version names the release, or else the commit, and what it was built for.
func version() string {
	build, _ := debug.ReadBuildInfo() // present in any module build
	return fmt.Sprintf("quell %s (%s, %s/%s)", build.Main.Version, build.GoVersion, runtime.GOOS, runtime.GOARCH)
}

func newParser(cli *commands) *kong.Kong {
	return kong.Must(cli, kong.Name("quell"), kong.Description(description), kong.Vars{"version": version()},
		kong.ExplicitGroups(groups), kong.ConfigureHelp(kong.HelpOptions{Compact: true}))
}

// savingCommands answer a signal with a checkpoint, however long that takes.
var savingCommands = []string{"train", "resume", "compare", "demo"}

// grace is how long any other command has to notice a signal. It may be waiting
// for its input; its files are written atomically, so it can be ended anywhere.
const grace = 2 * time.Second

func nameOf(command *kong.Context) string {
	name, _, _ := strings.Cut(command.Command(), " ")
	return name
}

func main() { os.Exit(run(os.Args[1:])) }

func run(args []string) int {
	go hostmem.PaceCollector()
	if len(args) == 0 {
		args = []string{"--help"}
	}
	var cli commands
	command, err := newParser(&cli).Parse(args)
	if err != nil {
		fmt.Fprintf(os.Stderr, "quell: %v\nsee --help\n", err)
		return exitUsage
	}

	// Work goes on, and is saved, when the program that reads its output has ended, as tee does on Ctrl-C.
	signal.Ignore(syscall.SIGPIPE)
	// Repeated signals stay caught, so that none cuts the last checkpoint short.
	ctx, stop := signal.NotifyContext(context.Background(), pauseSignals()...)
	defer stop()
	if !slices.Contains(savingCommands, nameOf(command)) {
		defer context.AfterFunc(ctx, func() {
			time.Sleep(grace)
			fmt.Fprintln(os.Stderr, "quell: interrupted")
			os.Exit(exitPaused)
		})()
	}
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
	err = runAmong(world, command, out)
	switch err := world.Settle(cmp.Or(err, out.lost)); {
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
