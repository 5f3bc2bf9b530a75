package metrics_test

import (
	"fmt"

	"github.com/quell/quell/metrics"
)

func ExampleScoreRegression() {
	fmt.Printf("%.4v\n", metrics.ScoreRegression("size", []float64{3, -0.5, 2, 7}, []float64{2.5, 0, 2, 8}))
	fmt.Printf("%.4v\n", metrics.ScoreRegression("flat", []float64{0.1, 0.1, 0.1}, []float64{0.1, 0.1, 0.1}))
	fmt.Printf("%.4v\n", metrics.ScoreRegression("flat", []float64{0.1, 0.1, 0.1}, []float64{1.1, 1.1, 1.1}))
	// Output:
	// {size 0.6124 0.5 0.9486}
	// {flat 0 0 1}
	// {flat 1 1 0}
}
