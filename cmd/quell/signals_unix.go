//go:build unix

package main

import (
	"os"
	"os/signal"
	"syscall"
)

func pauseSignals() []os.Signal {
	signals := []os.Signal{os.Interrupt, syscall.SIGTERM, syscall.SIGUSR1}
	// Catching a hang-up that is being ignored would undo nohup.
	if !signal.Ignored(syscall.SIGHUP) {
		signals = append(signals, syscall.SIGHUP)
	}
	return signals
}
