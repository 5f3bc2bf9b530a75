package dual_test

import (
	"context"
	"fmt"
	"log"

	"gonum.org/v1/gonum/mat"

	"github.com/quell/quell/kernels/cpu"
	"github.com/quell/quell/solvers/dual"
	"github.com/quell/quell/solvers/gram"
)

// The widest margin between the points 0 and 1, labelled -1, and 3, labelled +1.
func Example() {
	device, err := cpu.New(cpu.Options{})
	if err != nil {
		log.Fatal(err)
	}
	kernel, err := dual.Features(mat.NewDense(3, 1, []float64{0, 1, 3}), gram.Kernel{Kind: gram.Linear})
	if err != nil {
		log.Fatal(err)
	}
	solver := dual.NewSolver(device, dual.Options{})
	defer solver.Close()
	solution, err := solver.Solve(context.Background(), dual.Problem{
		Kernel: kernel, Linear: []float64{1, 1, -1}, Balanced: true,
		Lower: []float64{-10, -10, 0}, Upper: []float64{0, 0, 10},
	})
	if err != nil {
		log.Fatal(err)
	}
	fmt.Printf("%s: %.2f, bias %.2f\n", solution.Stop, solution.Beta, solution.Bias)
	// Output: converged: [0.00 -0.50 0.50], bias -2.00
}
