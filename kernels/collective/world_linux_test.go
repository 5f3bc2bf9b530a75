package collective_test

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/signal"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/quell/quell/kernels"
	"github.com/quell/quell/kernels/collective"
	"github.com/quell/quell/kernels/collective/mpitest"
)

// scenarioEnv makes the test binary a rank, and folderEnv names a folder for it.
const scenarioEnv, folderEnv = "QUELL_TEST_SCENARIO", "QUELL_TEST_FOLDER"

func TestMain(m *testing.M) {
	scenario := scenarios[os.Getenv(scenarioEnv)]
	if scenario == nil {
		os.Exit(m.Run())
	}
	ctx, stop := signal.NotifyContext(context.Background(), syscall.SIGHUP)
	defer stop()
	ctx, world, err := collective.Join(ctx)
	if err == nil {
		err = world.Settle(scenario(ctx, world))
	}
	fmt.Printf("rank %d ended with %v\n", world.Rank(), err)
	world.Leave()
}

var scenarios = map[string]func(context.Context, *collective.World) error{
	"together": func(ctx context.Context, w *collective.World) error {
		return errors.Join(meetings(w), turns(w), sums(w), faultsAreStillPanics(), signalReachesAll(ctx, w))
	},
	"one fails": func(_ context.Context, w *collective.World) error {
		if w.Rank() == 1 {
			return errors.New("the disk is full")
		}
		_, err := collective.Gather(w, "anything")
		return err
	},
	"one fails within a step": func(_ context.Context, w *collective.World) error {
		if w.Rank() == 1 {
			return errors.New("the device has fallen over")
		}
		w.Ranks().Sum(kernels.F32, make([]byte, 4))
		return nil
	},
	"one freezes": func(_ context.Context, w *collective.World) error {
		if w.Rank() == 1 {
			return syscall.Kill(os.Getpid(), syscall.SIGSTOP)
		}
		return nil
	},
}

func meetings(w *collective.World) error {
	texts, errTexts := collective.Gather(w, strings.Repeat("x", 300*w.Rank()))
	flags, errFlags := w.Any(1 << w.Rank())
	differ := w.Same("number", fmt.Sprint(w.Rank()/2))
	if !slices.Equal(texts, []string{"", strings.Repeat("x", 300), strings.Repeat("x", 600)}) || flags != 7 || w.LocalRank() != w.Rank() ||
		!strings.Contains(fmt.Sprint(differ), "rank 0 has 0 and rank 2 has 1") {
		return fmt.Errorf("meetings gave %q, %b and %v", texts, flags, differ)
	}
	return errors.Join(errTexts, errFlags)
}

// turns fails if a rank looks into the cache before the first has filled it.
func turns(w *collective.World) error {
	cache := filepath.Join(os.Getenv(folderEnv), "cache")
	return w.InTurn(func() error {
		if w.LocalRank() == 0 {
			time.Sleep(50 * time.Millisecond)
			return os.Mkdir(cache, 0o700)
		}
		_, err := os.Stat(cache)
		return err
	})
}

func sums(w *collective.World) error {
	large, small := make([]float32, 500_001), []float64{1e-9 * float64(w.Rank()), 1}
	for i := range large {
		large[i] = float32(i * (w.Rank() + 1))
	}
	w.Ranks().Begin(kernels.F32, kernels.AsBytes(large[:9]))
	w.Ranks().Begin(kernels.F32, kernels.AsBytes(large[9:]))
	w.Ranks().Sum(kernels.F64, kernels.AsBytes(small))
	w.Ranks().End()
	for i, value := range large {
		if value != float32(6*i) {
			return fmt.Errorf("sum %d is %v", i, value)
		}
	}
	if !(small[0] > 2.999999e-9 && small[0] < 3.000001e-9) || small[1] != 3 {
		return fmt.Errorf("the small sums are %v", small)
	}
	return nil
}

var nowhere *error

func faultsAreStillPanics() (err error) {
	defer func() {
		if recover() == nil {
			err = errors.New("a nil pointer was read")
		}
	}()
	return *nowhere
}

func signalReachesAll(ctx context.Context, w *collective.World) (err error) {
	if w.Rank() == 2 {
		err = syscall.Kill(os.Getpid(), syscall.SIGHUP)
	}
	<-ctx.Done()
	return err
}

func play(t *testing.T, l mpitest.Launcher, ranks int, scenario string, settings ...string) (said string, err error) {
	t.Helper()
	command := l.Command(t, ranks, os.Args[0])
	command.Env = slices.Concat(command.Env, settings, []string{scenarioEnv + "=" + scenario, folderEnv + "=" + t.TempDir()})
	output, err := command.CombinedOutput()
	return string(output), err
}

func TestRanksWorkTogether(t *testing.T) {
	mpitest.Each(t, func(t *testing.T, l mpitest.Launcher) {
		for _, threads := range []string{"GOMAXPROCS=1", "GOMAXPROCS=2"} { // sums in the foreground, and in the background
			if said, err := play(t, l, 3, "together", threads); err != nil || strings.Count(said, "ended with <nil>") != 3 {
				t.Errorf("%s: %v\n%s", threads, err, said)
			}
		}
	})
}

func TestAnErrorReachesEveryRank(t *testing.T) {
	if said, _ := play(t, mpitest.OpenMPI, 3, "one fails"); strings.Count(said, "ended with rank 1: the disk is full") != 3 {
		t.Error(said)
	}
}

func TestNoJobHangs(t *testing.T) {
	mpitest.Each(t, func(t *testing.T, l mpitest.Launcher) {
		for scenario, want := range map[string]string{
			"one fails within a step": "quell: rank 1: the device has fallen over",
			"one freezes":             "quell: rank 0: another rank has not answered for 2s",
		} {
			t.Run(scenario, func(t *testing.T) {
				t.Parallel()
				if said, err := play(t, l, 2, scenario, collective.TimeoutEnv+"=2s"); err == nil || !strings.Contains(said, want) {
					t.Errorf("%v\n%s", err, said)
				}
			})
		}
	})
}

func TestAnotherMPIsLibraryIsRefused(t *testing.T) {
	mpitest.MPICH.Command(t, 1) // which skips the test without MPICH
	said, _ := play(t, mpitest.OpenMPI, 2, "together", collective.LibraryEnv+"=libmpich.so.12")
	if strings.Contains(said, "no MPI library can be loaded") {
		t.Skip("MPICH's library does not have Debian's name")
	}
	if !strings.Contains(said, "mpirun started 2 processes, but MPICH") {
		t.Error(said)
	}
}
