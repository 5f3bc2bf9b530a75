package main

import (
	"bytes"
	"encoding/json"
	"errors"
	"log"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/quell/quell/data"
)

// asQuell makes the test binary run main, so that tests see real processes.
const asQuell = "QUELL_TEST_MAIN"

// images is a small Morse set.
var images string

func TestMain(m *testing.M) {
	if os.Getenv(asQuell) != "" {
		main()
	}
	base, err := os.MkdirTemp("", "quell")
	if err != nil {
		log.Fatal(err)
	}
	defer func() { _ = os.RemoveAll(base) }()
	images = filepath.Join(base, "morse")
	if err := errors.Join(os.Setenv(asQuell, "1"), os.Setenv(data.CacheEnv, filepath.Join(base, "cache"))); err != nil {
		log.Fatal(err)
	}
	if said, err := exec.Command(os.Args[0], "generate", "morse", images, "--train=3", "--test=1", "--size=32").CombinedOutput(); err != nil {
		log.Fatal(err, string(said))
	}
	m.Run()
}

// quell runs a command, checks its exit code, and returns its two outputs.
func quell(t *testing.T, code int, args ...string) (stdout, stderr string) {
	t.Helper()
	var out, said bytes.Buffer
	command := exec.CommandContext(t.Context(), os.Args[0], args...)
	command.Stdout, command.Stderr = &out, &said
	if err := command.Run(); command.ProcessState.ExitCode() != code {
		t.Fatalf("quell %v: %v, want exit code %d\n%s", args, err, code, &said)
	}
	return out.String(), said.String()
}

func quellJSON[T any](t *testing.T, args ...string) (value T) {
	t.Helper()
	stdout, _ := quell(t, 0, append(args, "--json")...)
	if err := json.Unmarshal([]byte(stdout), &value); err != nil {
		t.Fatalf("quell %v: %v\n%s", args, err, stdout)
	}
	return value
}

var tinyModel = []string{"--size=16", "--width=2", "--device=cpu"}

// training returns the arguments for a run whose epochs are 6.5 steps.
func training(run string, more ...string) []string {
	return slices.Concat([]string{"train", images, "--out", run}, tinyModel, more)
}

func TestFromTrainingToPrediction(t *testing.T) {
	run, config := filepath.Join(t.TempDir(), "run"), filepath.Join(t.TempDir(), "run.toml")
	if err := os.WriteFile(config, []byte("epochs = 2\nseed = 5\nmax_steps = 3"), 0o666); err != nil {
		t.Fatal(err)
	}
	type session struct {
		Stop   string
		Step   int
		Config struct{ Epochs, Seed int }
	}
	paused := quellJSON[session](t, training(run, "--config", config, "--seed=0")...)
	if paused.Stop != "max-steps" || paused.Step != 3 || paused.Config.Epochs != 2 || paused.Config.Seed != 0 {
		t.Errorf("train: %+v", paused)
	}
	quell(t, exitPaused, "resume", run, "--max-time=1ns")
	if finished := quellJSON[session](t, "resume", run); finished.Stop != "finished" || finished.Step != 13 {
		t.Errorf("resume: %+v", finished)
	}

	results := quellJSON[struct{ Results []map[string]any }](t, "eval", run, images, "--noise=gaussian:0.3", "--noise=uniform:0.5").Results
	if len(results) != 3 || results[0]["noise"] != "clean" || results[2]["noise"] != "uniform:0.5" {
		t.Fatalf("eval: %v", results)
	}
	for _, key := range []string{"accuracy", "precision", "recall", "f1", "classes", "confusion"} {
		if results[0][key] == nil {
			t.Errorf("eval gives no %q", key)
		}
	}

	correct := 0.0
	for _, p := range quellJSON[[]map[string]any](t, "predict", filepath.Join(run, "model.safetensors"), filepath.Join(images, "test")) {
		if len(p["probabilities"].([]any)) != 26 {
			t.Errorf("predict: %v", p)
		}
		if p["label"] == filepath.Base(filepath.Dir(p["path"].(string))) {
			correct++
		}
	}
	if results[0]["accuracy"] != correct/26 {
		t.Errorf("predict gets %v of 26 right, and eval says %v", correct, results[0]["accuracy"])
	}
}

func TestBenchJSON(t *testing.T) {
	result := quellJSON[map[string]any](t, append([]string{"bench", "--steps=1"}, tinyModel...)...)
	if result["seconds_per_step"] == nil || result["peak_bytes"] == nil || result["size"] != "16x16" {
		t.Error(result)
	}
}

func TestTextOutput(t *testing.T) {
	for want, args := range map[string][]string{
		"cpu ":                 {"devices"},
		"agree with the refer": {"check", "--device=cpu", "--match=Tally/"},
		"denoiser.head":        append([]string{"bench", "--steps=1", "--profile"}, tinyModel...),
		"generate morse":       {},
	} {
		if stdout, _ := quell(t, 0, args...); !strings.Contains(stdout, want) {
			t.Errorf("quell %v: no %q in\n%s", args, want, stdout)
		}
	}
}

func TestFailuresNameTheirCause(t *testing.T) {
	run := filepath.Join(t.TempDir(), "run")
	for _, c := range []struct {
		code int
		want string
		args []string
	}{
		{exitUsage, "--out", []string{"train", images}},
		{exitUsage, "--size", training(run, "--size=big")},
		{exitUsage, "--epochs", training(run, "--epochs=0")},
		{exitUsage, "--lr", []string{"resume", run, "--lr=0"}},
		{exitUsage, "gaussian:S", []string{"eval", run, images, "--noise=pink:1"}},
		{exitFailure, "use at least", training(run, "--size=8")},
		{exitFailure, "cuda:999", training(run, "--device=cuda:999")},
		{exitFailure, "holds no run", []string{"resume", run}},
		{exitFailure, "give a run folder", []string{"predict", run, images}},
		{exitFailure, "--match", []string{"check", "--device=cpu", "--match=nothing"}},
		{exitFailure, "NaN", training(filepath.Join(t.TempDir(), "run"), "--lr=1e38")},
	} {
		if stdout, stderr := quell(t, c.code, append(c.args, "--json")...); stdout != "" || !strings.Contains(stderr, c.want) {
			t.Errorf("quell %v printed %q and said %q, want %q", c.args, stdout, stderr, c.want)
		}
	}
}
