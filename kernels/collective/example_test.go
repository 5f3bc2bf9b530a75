package collective_test

import (
	"context"
	"fmt"
	"log"

	"github.com/quell/quell/kernels/collective"
)

// This prints the same under mpirun, whatever the number of ranks.
func Example() {
	_, world, err := collective.Join(context.Background())
	if err != nil {
		log.Fatal(err)
	}
	defer world.Leave()

	squares, err := collective.Map(world, 5, func(first, count int) (part []int, err error) {
		for i := first; i < first+count; i++ {
			part = append(part, i*i)
		}
		return part, nil
	})
	if err = world.Settle(err); err == nil && world.Leads() {
		fmt.Println(squares)
	}
	// Output: [0 1 4 9 16]
}
