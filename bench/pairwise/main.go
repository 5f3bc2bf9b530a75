// Command pairwise times package gram for bench/svm.py, and prints the seconds.
//
//	pairwise kernel|neighbours DEVICE FILE FEATURES
//
// FILE holds points as raw float64 values. The kernel is an RBF with gamma
// 1/FEATURES, and the graph has 10 neighbours.
package main

import (
	"context"
	"errors"
	"fmt"
	"log"
	"os"
	"strconv"
	"time"

	"gonum.org/v1/gonum/mat"

	"github.com/quell/quell/kernels"
	"github.com/quell/quell/kernels/devices"
	"github.com/quell/quell/solvers/gram"
)

func main() {
	if len(os.Args) != 5 {
		log.Fatal("usage: pairwise kernel|neighbours DEVICE FILE FEATURES")
	}
	if err := run(context.Background(), os.Args[1], os.Args[2], os.Args[3], os.Args[4]); err != nil {
		log.Fatal(err)
	}
}

func run(ctx context.Context, task, spec, path, columns string) error {
	raw, err := os.ReadFile(path)
	if err != nil {
		return err
	}
	features, err := strconv.Atoi(columns)
	if err != nil {
		return err
	}
	values := make([]float64, len(raw)/8)
	copy(kernels.AsBytes(values), raw)
	x := mat.NewDense(len(values)/features, features, values)
	device, _, err := devices.Open(spec, nil)
	if err != nil {
		return err
	}
	var took time.Duration
	for i := 0; i < 2 && err == nil; i++ { // the first warms up, as the peers' does
		start := time.Now()
		if task == "kernel" {
			_, err = gram.Kernel{Kind: gram.RBF, Gamma: 1 / float64(features)}.Matrix(ctx, device, x, x)
		} else {
			_, err = gram.NeighbourGraph(ctx, device, x, 10)
		}
		took = time.Since(start)
	}
	fmt.Println(took.Seconds())
	return errors.Join(err, device.Close())
}
