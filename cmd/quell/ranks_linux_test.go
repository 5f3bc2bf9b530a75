package main

import (
	"bufio"
	"bytes"
	"encoding/binary"
	"encoding/json"
	"errors"
	"fmt"
	"math"
	"math/rand/v2"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/nlpodyssey/safetensors"

	"github.com/quell/quell/checkpoints"
	"github.com/quell/quell/kernels/collective/mpitest"
	"github.com/quell/quell/kernels/cuda/standin"
	"github.com/quell/quell/train"
)

// job is some ranks of quell under a launcher.
type job struct {
	mpitest.Launcher
	ranks  int
	env    []string
	before string // shell commands that each rank runs first, with its number in $rank
}

func (j job) command(t *testing.T, args ...string) *exec.Cmd {
	t.Helper()
	script := fmt.Sprintf("rank=$%s\n%s\nexec \"$@\"", j.RankEnv, j.before)
	command := j.Command(t, j.ranks, append([]string{"sh", "-c", script, "sh", os.Args[0]}, args...)...)
	command.Env = append(command.Env, j.env...)
	return command
}

// quell is the function of that name, for a job.
func (j job) quell(t *testing.T, code int, args ...string) (stdout, stderr string) {
	t.Helper()
	var out, said bytes.Buffer
	command := j.command(t, args...)
	command.Stdout, command.Stderr = &out, &said
	if err := command.Run(); command.ProcessState.ExitCode() != code {
		t.Fatalf("%d ranks of quell %v: %v, want exit code %d\n%s", j.ranks, args, err, code, &said)
	}
	return out.String(), said.String()
}

func contentOf(t *testing.T, path ...string) []byte {
	t.Helper()
	content, err := os.ReadFile(filepath.Join(path...))
	if err != nil {
		t.Fatal(err)
	}
	return content
}

// plainSGD returns flags under which rounding stays small. Adam would make a whole
// step of a gradient that is zero but for rounding.
func plainSGD(t *testing.T, more ...string) []string {
	config := filepath.Join(t.TempDir(), "sgd.toml")
	if err := os.WriteFile(config, []byte("method = 'sgd'\nschedule = 'constant'\nlr = 0.001\n"), 0o600); err != nil {
		t.Fatal(err)
	}
	return append([]string{"--config", config, "--precision=fp32"}, more...)
}

// expectSameRun compares two runs' weights, and every number of their metrics.
func expectSameRun(t *testing.T, got, want string) {
	t.Helper()
	numbers := func(run string) (values []float64) {
		file, err := safetensors.Deserialize(contentOf(t, run, train.ModelFile))
		if err != nil {
			t.Fatal(err)
		}
		for _, name := range slices.Sorted(slices.Values(file.Names())) {
			tensor, _ := file.Tensor(name)
			for word := range slices.Chunk(tensor.Data(), 4) {
				values = append(values, float64(math.Float32frombits(binary.LittleEndian.Uint32(word))))
			}
		}
		for _, cell := range strings.FieldsFunc(string(contentOf(t, run, train.MetricsFile)), func(r rune) bool { return r == ',' || r == '\n' }) {
			if value, err := strconv.ParseFloat(cell, 64); err == nil {
				values = append(values, value)
			}
		}
		return values
	}
	a, b := numbers(got), numbers(want)
	if len(a) != len(b) {
		t.Fatalf("%d numbers, want %d", len(a), len(b))
	}
	worst := 0.0
	for i := range a {
		worst = max(worst, math.Abs(a[i]-b[i])/max(math.Abs(b[i]), 0.1))
	}
	if t.Logf("the largest relative difference is %.2g", worst); !(worst < 1e-4) {
		t.Fail()
	}
}

func TestRanksTrainAndScoreAsOne(t *testing.T) {
	alone, flags := filepath.Join(t.TempDir(), "run"), plainSGD(t, "--epochs=1", "--batch=11")
	quell(t, 0, training(alone, flags...)...)
	scoring := []string{"eval", alone, images, "--noise=gaussian:0.3", "--device=cpu", "--json"}
	scores, _ := quell(t, 0, scoring...)
	mpitest.Each(t, func(t *testing.T, l mpitest.Launcher) {
		for ranks, threads := range map[int]string{2: "GOMAXPROCS=2", 3: "GOMAXPROCS=1"} {
			run := filepath.Join(t.TempDir(), "run")
			stdout, said := job{Launcher: l, ranks: ranks, env: []string{threads}}.quell(t, 0, training(run, flags...)...)
			if strings.Count(stdout, "finished") != 1 || strings.Count(said, "val loss") != 1 || !strings.Contains(said, "sum through "+l.Name) {
				t.Error(stdout, said)
			}
			expectSameRun(t, run, alone)
		}
		if got, _ := (job{Launcher: l, ranks: 3}).quell(t, 0, scoring...); got != scores {
			t.Errorf("three ranks score\n%s\nand one\n%s", got, scores)
		}
	})

	t.Run("fine-tuning with frozen parts, resumed on other ranks", func(t *testing.T) {
		one, many := filepath.Join(t.TempDir(), "run"), filepath.Join(t.TempDir(), "run")
		flags := append(flags, "--init", alone, "--freeze=denoiser")
		quell(t, 0, training(one, flags...)...)
		job{Launcher: mpitest.OpenMPI, ranks: 3}.quell(t, 0, training(many, append(flags, "--max-steps=2")...)...)
		job{Launcher: mpitest.OpenMPI, ranks: 2}.quell(t, 0, "resume", many, "--max-steps=4")
		changes := quellJSON[train.Result](t, "resume", many).Changes
		if want := []train.Change{{Step: 2, Setting: "ranks", From: "3", To: "2"}, {Step: 4, Setting: "ranks", From: "2", To: "1"}}; !slices.Equal(changes, want) {
			t.Errorf("the changes are %v", changes)
		}
		expectSameRun(t, many, one)
	})
}

// disturb sends a signal to one rank at a random moment after an epoch, and waits
// for the job. It returns the newest checkpoint's step just before the signal.
func (j job) disturb(t *testing.T, run string, rank int, signal syscall.Signal, args ...string) (saved, code int) {
	t.Helper()
	pids := t.TempDir()
	j.before = fmt.Sprintf("printf %%d $$ >'%s'/$rank", pids)
	command := j.command(t, args...)
	pipe, err := command.StderrPipe()
	if err = errors.Join(err, command.Start()); err != nil {
		t.Fatal(err)
	}
	process{command, t, pipe, bufio.NewScanner(pipe)}.awaitEpochs(1)
	delay := rand.N(100 * time.Millisecond)
	t.Logf("%v to rank %d after %v", signal, rank, delay)
	time.Sleep(delay)
	steps, errSteps := checkpoints.Store{Dir: filepath.Join(run, "checkpoints")}.Steps()
	pid, err := strconv.Atoi(string(contentOf(t, pids, strconv.Itoa(rank))))
	if err = errors.Join(err, errSteps); err != nil {
		t.Fatal(err)
	}
	if err := syscall.Kill(pid, signal); err != nil {
		t.Fatal(err)
	}
	sent := time.Now()
	if err := command.Wait(); time.Since(sent) > time.Minute {
		t.Fatal("the job hung: ", err)
	}
	return steps[0], command.ProcessState.ExitCode()
}

func TestSignalsAndDeadRanksChangeNoBit(t *testing.T) {
	mpitest.Each(t, func(t *testing.T, l mpitest.Launcher) {
		j := job{Launcher: l, ranks: 2}
		run, unbroken := filepath.Join(t.TempDir(), "run"), filepath.Join(t.TempDir(), "run")
		endless := training(run, "--epochs=100000", "--batch=7", "--resume", "--checkpoint-every=20ms")
		step := 0
		for _, blow := range []struct {
			rank   int
			signal syscall.Signal
		}{{1, syscall.SIGUSR1}, {0, syscall.SIGKILL}, {1, syscall.SIGKILL}} {
			saved, code := j.disturb(t, run, blow.rank, blow.signal, endless...)
			if paused := code == exitPaused; code == 0 || paused != (blow.signal == syscall.SIGUSR1) {
				t.Fatalf("after %v the exit code is %d", blow.signal, code)
			}
			var result train.Result
			stdout, _ := j.quell(t, 0, "resume", run, "--max-steps=1", "--json")
			if err := json.Unmarshal([]byte(stdout), &result); err != nil || result.Step < max(saved, step) {
				t.Fatalf("the run is at step %d, and had saved step %d (%v)", result.Step, saved, err)
			}
			step = result.Step
		}
		last := fmt.Sprint("--max-steps=", step+9)
		j.quell(t, 0, "resume", run, last)
		j.quell(t, 0, training(unbroken, "--epochs=100000", "--batch=7", last)...)
		for _, name := range []string{train.ModelFile, train.MetricsFile} {
			if !bytes.Equal(contentOf(t, run, name), contentOf(t, unbroken, name)) {
				t.Errorf("%s differs from that of a run that was left alone", name)
			}
		}
	})
}

func TestRanksFailTogether(t *testing.T) {
	for _, test := range []struct{ before, flag, want string }{
		{"", "--batch=2", "give --batch 3 or more"},
		{"[ $rank = 2 ] && export QUELL_ISA=abacus", "--batch=8", `rank 2: cpu: this processor cannot run instruction set "abacus"`},
		{`set -- "$@" --seed=$rank --hold-out=0`, "--batch=8", "every rank must have the same settings"},
		{`set -- "$@" --out=run$rank`, "--batch=8", "every rank must have the same run folder"},
	} {
		run := filepath.Join(t.TempDir(), "run")
		j := job{Launcher: mpitest.OpenMPI, ranks: 3, before: fmt.Sprintf("cd '%s'\n%s", t.TempDir(), test.before)}
		if _, said := j.quell(t, exitFailure, training(run, test.flag)...); strings.Count(said, test.want) != 1 {
			t.Errorf("want %q once in\n%s", test.want, said)
		}
		if _, err := os.Stat(run); err == nil {
			t.Error("a folder was made for a run that could not start")
		}
	}
	if _, said := (job{Launcher: mpitest.OpenMPI, ranks: 2}).quell(t, exitFailure, training(t.TempDir(), "--lr=1e30")...); strings.Count(said, "diverged") != 1 {
		t.Error(said)
	}
}

func TestOtherCommandsSpeakOnce(t *testing.T) {
	j, out := job{Launcher: mpitest.OpenMPI, ranks: 2}, filepath.Join(t.TempDir(), "morse")
	if stdout, said := j.quell(t, 0, "generate", "morse", out, "--train=1", "--test=1", "--size=32"); strings.Count(stdout, "wrote") != 1 {
		t.Error(stdout, said)
	}
	if stdout, said := j.quell(t, 0, "ranks", "--device=cpu"); strings.Count(stdout, "is right") != 1 {
		t.Error(stdout, said)
	}
	j.env = []string{"QUELL_MPI=off"}
	if stdout, said := j.quell(t, 0, "devices", "--json"); strings.Count(stdout, `"id": "cpu"`) != 2 {
		t.Error(stdout, said)
	}
}

func TestRanksOnGPUs(t *testing.T) {
	cards := standin.H100()
	cards.Count = 2
	driver, err := standin.Environ(t.Context(), cards, "../../kernels/cuda/src")
	if errors.Is(err, standin.ErrUnavailable) {
		t.Skip(err)
	}
	nccl, errNCCL := standin.NCCL(t.Context())
	if err := errors.Join(err, errNCCL); err != nil {
		t.Fatal(err)
	}
	flags := plainSGD(t, "--epochs=1", "--batch=5", "--max-steps=2")
	alone := filepath.Join(t.TempDir(), "run")
	job{Launcher: mpitest.OpenMPI, ranks: 1, env: driver}.quell(t, 0, training(alone, append(flags, "--device=cuda")...)...)
	for _, test := range []struct{ name, device, nccl, want string }{
		{"through NCCL", "cuda", nccl, "sum through NCCL 2.13.0"},
		{"without NCCL", "cuda", "libabsent.so", "rank 0 has no NCCL"},
		{"on one card", "cuda:1", nccl, "ranks 0 and 1 share one GPU"},
	} {
		t.Run(test.name, func(t *testing.T) {
			run := filepath.Join(t.TempDir(), "run")
			j := job{Launcher: mpitest.OpenMPI, ranks: 2, env: append(driver, "QUELL_NCCL="+test.nccl)}
			if _, said := j.quell(t, 0, training(run, append(flags, "--device="+test.device)...)...); !strings.Contains(said, test.want) {
				t.Error(said)
			}
			expectSameRun(t, run, alone)
		})
	}
	t.Run("the trial", func(t *testing.T) {
		for ranks, want := range map[int]string{1: "cuda:0", 2: "cuda:1"} {
			j := job{Launcher: mpitest.OpenMPI, ranks: ranks, env: append(driver, "QUELL_NCCL="+nccl)}
			if stdout, _ := j.quell(t, 0, "ranks"); !strings.Contains(stdout, want) || !strings.Contains(stdout, "through NCCL 2.13.0 is right") {
				t.Error(stdout)
			}
		}
	})
	t.Run("a network that fails", func(t *testing.T) {
		j := job{Launcher: mpitest.OpenMPI, ranks: 2, env: append(driver, "QUELL_NCCL="+nccl, "QUELL_STANDIN_NETWORK=down")}
		if _, said := j.quell(t, exitFailure, training(t.TempDir(), "--batch=5", "--precision=fp32", "--device=cuda")...); !strings.Contains(said, "NCCL: remote error") {
			t.Error(said)
		}
	})
}

func TestRanksShareAComparison(t *testing.T) {
	comparing := func(dir string) []string {
		return append([]string{"compare", images, "--out", dir, "--seeds=2", "--epochs=1", "--noise=uniform:0.5", "--json"}, tinyModel...)
	}
	want, _ := quell(t, 0, comparing(t.TempDir())...)
	dir := t.TempDir()
	if stdout, _ := quell(t, exitPaused, append(comparing(dir), "--max-time=1ms")...); !strings.Contains(stdout, `"finished": false`) {
		t.Error(stdout)
	}
	got, said := job{Launcher: mpitest.OpenMPI, ranks: 3}.quell(t, 0, comparing(dir)...)
	if got != want || !strings.Contains(got, `"finished": true`) {
		t.Errorf("three ranks give\n%s\nand one\n%s", got, want)
	}
	for run := 1; run <= 8; run++ {
		if strings.Count(said, fmt.Sprintf("run %d/8", run)) != 1 {
			t.Errorf("run %d was not done once:\n%s", run, said)
		}
	}
}
