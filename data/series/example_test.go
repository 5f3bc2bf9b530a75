package series_test

import (
	"fmt"
	"log"

	"github.com/quell/quell/data/series"
)

func ExampleDescribe() {
	s, err := series.Describe([]float64{20, 21, 20, 19, 20, 21, 950, 19, 20}, series.DefaultFence)
	if err != nil {
		log.Fatal(err)
	}
	fmt.Printf("mean %.1f, mode %.0f, %d outlier\n", s.Mean, s.Mode, s.Outliers)
	// Output: mean 20.0, mode 20, 1 outlier
}
