package semisup_test

import (
	"context"
	"fmt"
	"log"
	"math"

	"gonum.org/v1/gonum/mat"

	"github.com/quell/quell/kernels/cpu"
	"github.com/quell/quell/solvers/semisup"
)

// One label on each of two rings is enough.
func Example() {
	device, err := cpu.New(cpu.Options{})
	if err != nil {
		log.Fatal(err)
	}
	defer func() { _ = device.Close() }()

	x, labels := mat.NewDense(200, 2, nil), make([]int, 200)
	for i := range labels {
		radius, angle := float64(1+i%2), float64(i)*math.Pi/100
		x.SetRow(i, []float64{radius * math.Cos(angle), radius * math.Sin(angle)})
		labels[i] = semisup.Unlabelled
	}
	labels[0], labels[1] = 0, 1

	ctx, classes := context.Background(), []string{"inner", "outer"}
	model, summary, err := semisup.Fit(ctx, device, x, labels, classes, semisup.Options{})
	if err != nil {
		log.Fatal(err)
	}
	predicted, err := model.Predict(ctx, device, mat.NewDense(2, 2, []float64{-1.1, 0, -1.9, 0}))
	if err != nil {
		log.Fatal(err)
	}
	fmt.Println(classes[predicted[0]], classes[predicted[1]], summary.ManifoldWeight > 0.5)
	// Output: inner outer true
}
