package svm_test

import (
	"context"
	"fmt"
	"log"

	"gonum.org/v1/gonum/mat"

	"github.com/quell/quell/kernels/devices"
	"github.com/quell/quell/solvers/gram"
	"github.com/quell/quell/solvers/svm"
)

// Two targets, x² and 1-x, from nine points.
func ExampleFitSVR() {
	device, _, err := devices.Open("cpu", nil)
	if err != nil {
		log.Fatal(err)
	}
	x, y := mat.NewDense(9, 1, nil), mat.NewDense(9, 2, nil)
	for i := range 9 {
		v := float64(i) / 4
		x.Set(i, 0, v)
		y.SetRow(i, []float64{v * v, 1 - v})
	}
	params := svm.Params{Kernel: gram.Kernel{Kind: gram.RBF, Gamma: 0.5}, C: 100, Epsilon: 0.001}
	model, err := svm.FitSVR(context.Background(), device, x, y, []svm.Params{params}, svm.Options{})
	if err != nil {
		log.Fatal(err)
	}
	predicted, err := model.Predict(context.Background(), device, mat.NewDense(1, 1, []float64{1.1}))
	if err != nil {
		log.Fatal(err)
	}
	fmt.Printf("%.1f\n", predicted.RawRowView(0))
	// Output: [1.2 -0.1]
}
