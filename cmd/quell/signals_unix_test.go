//go:build unix

package main

import (
	"bufio"
	"bytes"
	"fmt"
	"io"
	"os"
	"os/exec"
	"os/signal"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
)

// process is a run in progress.
type process struct {
	*exec.Cmd
	t     *testing.T
	pipe  io.Closer
	lines *bufio.Scanner
}

func launch(t *testing.T, name string, args ...string) process {
	t.Helper()
	command := exec.CommandContext(t.Context(), name, args...)
	pipe, err := command.StderrPipe()
	if err == nil {
		err = command.Start()
	}
	if err != nil {
		t.Fatal(err)
	}
	return process{command, t, pipe, bufio.NewScanner(pipe)}
}

// awaitEpochs returns when the run has logged that many more epochs.
func (p process) awaitEpochs(count int) {
	p.t.Helper()
	for count > 0 && p.lines.Scan() {
		if strings.Contains(p.lines.Text(), "val loss") {
			count--
		}
	}
	if count > 0 {
		p.t.Fatal("the run ended early: ", p.Wait())
	}
}

// stop sends a signal with nobody left to read the log, and checks the exit code.
func (p process) stop(s os.Signal, code int) {
	p.t.Helper()
	_, _ = p.pipe.Close(), p.Process.Signal(s) // a failure shows in the exit code
	if err := p.Wait(); p.ProcessState.ExitCode() != code {
		p.t.Fatalf("after %v: %v, want exit code %d", s, err, code)
	}
}

func TestSignalsAndKillsChangeNoBit(t *testing.T) {
	// A child would inherit an ignored SIGHUP if the tests ran under nohup, but not a caught one.
	signal.Notify(make(chan os.Signal, 1), syscall.SIGHUP)
	run, unbroken := filepath.Join(t.TempDir(), "run"), filepath.Join(t.TempDir(), "run")
	endless := []string{"--epochs=100000", "--resume", "--checkpoint-every=20ms"}
	for s, code := range map[os.Signal]int{
		syscall.SIGHUP: exitPaused, syscall.SIGINT: exitPaused, syscall.SIGTERM: exitPaused, syscall.SIGUSR1: exitPaused, syscall.SIGKILL: -1,
	} {
		p := launch(t, os.Args[0], training(run, endless...)...)
		p.awaitEpochs(2)
		p.stop(s, code)
	}
	step := quellJSON[struct{ Step int }](t, "resume", run, "--max-steps=1").Step
	if step < 4*13 {
		t.Errorf("four pauses of two epochs each came to %d steps", step)
	}
	last := fmt.Sprint("--max-steps=", step+10)
	quell(t, 0, "resume", run, last)
	quell(t, 0, training(unbroken, endless[0], last)...)
	for _, name := range []string{"model.safetensors", "metrics.csv"} {
		got, _ := os.ReadFile(filepath.Join(run, name))
		want, err := os.ReadFile(filepath.Join(unbroken, name))
		if err != nil || !bytes.Equal(got, want) {
			t.Errorf("%s differs from that of a run that was left alone (%v)", name, err)
		}
	}
}

func TestNohupAndTheLock(t *testing.T) {
	run := filepath.Join(t.TempDir(), "run")
	p := launch(t, "nohup", append([]string{os.Args[0]}, training(run, "--epochs=100000")...)...)
	p.awaitEpochs(1)
	if err := p.Process.Signal(syscall.SIGHUP); err != nil {
		t.Fatal(err)
	}
	p.awaitEpochs(3)
	if _, said := quell(t, exitFailure, "resume", run); !strings.Contains(said, "in use by another process") {
		t.Error(said)
	}
	p.stop(syscall.SIGTERM, exitPaused)
}
