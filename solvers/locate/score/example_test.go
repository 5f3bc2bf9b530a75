package score_test

import (
	"fmt"

	"github.com/quell/quell/solvers/locate/score"
)

func ExampleSummarize() {
	s := score.Summarize([]score.Match{{Error: 7}, {Error: 1, Inside: true}}, true)
	fmt.Println(s.RMSE, s.Median, s.Max, *s.Coverage)
	// Output: 5 4 7 0.5
}
