package metrics_test

import (
	"fmt"

	"github.com/quell/quell/metrics"
)

// With two degrees of freedom, Student's factor is 4.303.
func ExampleSpreadOf() {
	s := metrics.SpreadOf([]float64{0.90, 0.92, 0.94})
	fmt.Printf("%.3f %.3f %.3f\n", *s.Mean, *s.Deviation, *s.Interval)
	fmt.Println(*metrics.SpreadOf([]float64{1, 1}).Interval, metrics.SpreadOf([]float64{1}).Deviation, metrics.SpreadOf(nil).Mean)
	// Output:
	// 0.920 0.020 [0.870 0.970]
	// [1 1] <nil> <nil>
}
