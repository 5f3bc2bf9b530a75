//go:build unix

package main

import (
	"bytes"
	"errors"
	"flag"
	"io/fs"
	"maps"
	"math/rand/v2"
	"os"
	"os/exec"
	"path/filepath"
	"reflect"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/quell/quell/checkpoints"
	"github.com/quell/quell/data"
)

var kills = flag.Int("kills", 8, "how many times TestKillsAtRandomMoments kills a run")

func mustSucceed(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// contents returns the files under dir, by their paths below it.
func contents(t *testing.T, dir string) map[string]string {
	t.Helper()
	files := map[string]string{}
	err := fs.WalkDir(os.DirFS(dir), ".", func(path string, entry fs.DirEntry, err error) error {
		if err != nil || entry.IsDir() {
			return err
		}
		content, err := os.ReadFile(filepath.Join(dir, path))
		files[path] = string(content)
		return err
	})
	if !errors.Is(err, fs.ErrNotExist) {
		mustSucceed(t, err)
	}
	return files
}

func hasTemporary(files map[string]string) bool {
	return slices.ContainsFunc(slices.Collect(maps.Keys(files)), func(path string) bool { return checkpoints.IsTemporary(filepath.Base(path)) })
}

// ending is what a finished run must have, whatever befell it.
func ending(t *testing.T, run string) []any {
	t.Helper()
	last, _, err := checkpoints.Store{Dir: filepath.Join(run, "checkpoints")}.Latest()
	mustSucceed(t, err)
	files := contents(t, run)
	return []any{last.Blocks, files["model.safetensors"], files["metrics.csv"], files["run.json"], hasTemporary(files)}
}

// A run that reaches its end is compared and begun again with an empty cache, so
// that kills fall on the first and the last moments too.
func TestKillsAtRandomMoments(t *testing.T) {
	run, cache := filepath.Join(t.TempDir(), "run"), filepath.Join(t.TempDir(), "cache")
	t.Setenv(data.CacheEnv, cache)
	start, resume := training(run, "--epochs=6", "--resume"), []string{"resume", run}
	const always = "--checkpoint-every=1ns"
	began := time.Now()
	quell(t, 0, start...)
	whole, want := time.Since(began), ending(t, run)

	random := rand.New(rand.NewPCG(1, 2))
	var killed, early, writing, runs int
	for ; killed < *kills; runs++ {
		mustSucceed(t, errors.Join(os.RemoveAll(run), os.RemoveAll(cache)))
		for args := start; ; {
			var said bytes.Buffer
			command := exec.CommandContext(t.Context(), os.Args[0], append(args, always)...)
			command.Stderr = &said
			mustSucceed(t, command.Start())
			if killed < *kills {
				defer time.AfterFunc(time.Duration(random.Float64()*random.Float64()*2*float64(whole)), func() { _ = command.Process.Kill() }).Stop()
			}
			err := command.Wait()
			if strings.Contains(said.String(), "damaged") || command.ProcessState.ExitCode() > 0 {
				t.Fatalf("after %d kills: %v\n%s", killed, err, &said)
			} else if err == nil {
				break
			}
			killed++
			if hasTemporary(contents(t, run)) {
				writing++
			}
			if steps, _ := (checkpoints.Store{Dir: filepath.Join(run, "checkpoints")}).Steps(); len(steps) == 0 {
				early++
			} else {
				args = [][]string{start, resume}[killed%2]
			}
		}
		if !reflect.DeepEqual(ending(t, run), want) {
			t.Fatalf("after %d kills, the run's files differ from an undisturbed run's", killed)
		}
	}
	t.Logf("%d kills of %d runs: %d before the first checkpoint, %d with a file half written", killed, runs, early, writing)
}

// withoutRoom runs a command whose files cannot grow past 512 bytes, and checks that it says so.
func withoutRoom(t *testing.T, remedy string, args ...string) {
	t.Helper()
	command := exec.CommandContext(t.Context(), "sh", slices.Concat([]string{"-c", `ulimit -f 1 && exec "$0" "$@"`, os.Args[0]}, args)...)
	said, err := command.CombinedOutput()
	if command.ProcessState.ExitCode() != exitFailure || !bytes.Contains(said, []byte(remedy)) {
		t.Errorf("quell %v: %v, want a failure with %q\n%s", args, err, remedy, said)
	}
}

func TestAFullDiskLosesNothing(t *testing.T) {
	t.Chdir(t.TempDir())
	compare := slices.Concat([]string{"compare", images, "--out=compared", "--epochs=1", "--seeds=1", "--denoiser=yes", "--train-noise=no"}, tinyModel)
	writers := [][]string{
		{"generate", "morse", "letters", "--train=1", "--test=1", "--size=256"},
		{"generate", "series", "series"},
		{"generate", "network", "net", "--agents=20", "--steps=2"},
		training("run", "--epochs=1"),
		{"resume", "run", "--epochs=2"},
		compare,
		{"fit", "svr", "net/nodes.csv", "--target=x", "--inputs=y", "--c=1", "--gamma=1", "--out=svr.model"},
		{"locate", "net", "--range-sigma=1", "--report=net.html"},
		{"export", "run", "--onnx=model.onnx"},
		{"report", "run", "--sweep=0", "--csv=figures"},
		{"denoise", "run", "letters/test/A", "--out=restored"},
	}
	quell(t, 0, training(t.TempDir(), "--max-steps=1")...) // fills the cache
	for _, args := range writers {
		if args[0] == "report" {
			quell(t, 0, args...) // fills it with the test images, and leaves files to be replaced
		}
		before := contents(t, ".")
		withoutRoom(t, "make room", args...)
		after := contents(t, ".")
		maps.DeleteFunc(after, func(path, _ string) bool { return filepath.Base(path) == checkpoints.LockFile && before[path] == "" })
		maps.DeleteFunc(before, func(path, _ string) bool { return filepath.Base(path) == checkpoints.LockFile })
		if !maps.Equal(before, after) {
			t.Errorf("quell %v failed, and changed or left files: %v", args, slices.Sorted(maps.Keys(after)))
		}
		quell(t, 0, args...)
	}

	t.Setenv(data.CacheEnv, "cache")
	withoutRoom(t, "set "+data.CacheEnv, training("uncached")...)
	if left := contents(t, "cache"); len(left) > 0 {
		t.Errorf("the cache keeps %v", slices.Collect(maps.Keys(left)))
	}
}

func TestFilesAreWrittenThoughTheOutputIsNot(t *testing.T) {
	t.Chdir(t.TempDir())
	quell(t, 0, "generate", "network", "net", "--agents=20", "--steps=2")
	reader, closed, err := os.Pipe()
	mustSucceed(t, errors.Join(err, reader.Close()))
	readOnly, err := os.Open("net/nodes.csv")
	mustSucceed(t, err)
	for output, code := range map[*os.File]int{closed: 0, readOnly: exitFailure} {
		page := filepath.Join(t.TempDir(), "net.html")
		command := exec.CommandContext(t.Context(), os.Args[0], "locate", "net", "--range-sigma=1", "--report", page)
		command.Stdout, command.Stderr = output, output
		errRun := command.Run()
		if _, err := os.Stat(page); err != nil || command.ProcessState.ExitCode() != code {
			t.Errorf("%v, want exit code %d; the page: %v", errRun, code, err)
		}
		mustSucceed(t, output.Close())
	}
}

func TestACommandThatWaitsForInputCanBeInterrupted(t *testing.T) {
	t.Parallel()
	input := filepath.Join(t.TempDir(), "input")
	mustSucceed(t, syscall.Mkfifo(input, 0o600))
	p := launch(t, os.Args[0], "features", input)
	writer, err := os.OpenFile(input, os.O_WRONLY, 0) // returns once the command is reading
	mustSucceed(t, err)
	p.stop(syscall.SIGINT, exitPaused)
	mustSucceed(t, writer.Close())
}

func TestAComparisonIsLockedAndCanMove(t *testing.T) {
	t.Chdir(t.TempDir())
	compare := func(dir string) []string {
		return slices.Concat([]string{"compare", images, "--out", dir, "--epochs=2", "--seeds=1", "--denoiser=yes"}, tinyModel)
	}
	want, _ := quell(t, 0, compare("first")...)
	claim, err := checkpoints.Lock("first")
	mustSucceed(t, err)
	if _, said := quell(t, exitFailure, compare("first")...); !strings.Contains(said, "in use by another process") {
		t.Error(said)
	}
	mustSucceed(t, errors.Join(claim.Release(), os.Rename("first", "second"), os.RemoveAll("second/small-denoiser-noise-seed0")))
	if got, _ := quell(t, 0, compare("second")...); got != want {
		t.Errorf("moved, it gives\n%s\nand before\n%s", got, want)
	}
}
