package main

import (
	"os"
	"syscall"
)

func pauseSignals() []os.Signal { return []os.Signal{os.Interrupt, syscall.SIGTERM} }
