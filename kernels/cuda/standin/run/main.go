// Command run runs a program with the stand-in as its CUDA driver:
//
//	go run ./kernels/cuda/standin/run [-card h100|gtx1080] [-sources folder] program [arguments]
//
// It also suits go test's -exec flag, which tests under the build tag cu need:
// gorgonia.org/cu wants a driver before any test starts.
package main

import (
	"context"
	"errors"
	"flag"
	"log"
	"os"
	"os/exec"

	"github.com/quell/quell/kernels/cuda/standin"
)

func main() {
	log.SetFlags(0)
	name := flag.String("card", "h100", "the card to pose as: h100 or gtx1080")
	sources := flag.String("sources", "", "the `folder` of the kernels' .cu files")
	flag.Parse()
	card, known := map[string]standin.Card{"h100": standin.H100(), "gtx1080": standin.GTX1080()}[*name]
	if !known || flag.NArg() == 0 {
		log.Fatal("usage: run [-card h100|gtx1080] [-sources folder] program [arguments]")
	}
	ctx := context.Background()
	variables, err := standin.Environ(ctx, card, *sources)
	if err != nil {
		log.Fatal(err)
	}
	command := exec.CommandContext(ctx, flag.Arg(0), flag.Args()[1:]...)
	command.Env = append(os.Environ(), variables...)
	command.Stdin, command.Stdout, command.Stderr = os.Stdin, os.Stdout, os.Stderr
	err = command.Run()
	if exit, ok := errors.AsType[*exec.ExitError](err); ok && exit.Exited() {
		os.Exit(exit.ExitCode())
	}
	if err != nil {
		log.Fatal(err)
	}
}
