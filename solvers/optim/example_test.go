package optim_test

import (
	"fmt"

	"github.com/quell/quell/solvers/optim"
)

func Example() {
	config := optim.Default(optim.AdamW)
	config.Schedule, config.LearningRate = optim.OneCycle, 2e-3
	const seed, steps = 1, 100
	for _, index := range []int{0, 29, 99} {
		step := config.Step(seed, index, steps) // for nn.Trainer.Step
		fmt.Printf("step %d: rate %.0e, momentum %.2f\n", index, step.LearningRate, step.Beta1)
	}
	// Output:
	// step 0: rate 8e-05, momentum 0.95
	// step 29: rate 2e-03, momentum 0.85
	// step 99: rate 8e-09, momentum 0.95
}
