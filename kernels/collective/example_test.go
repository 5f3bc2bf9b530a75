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

	first, count := world.Share(101)
	part := 0
	for i := range count {
		part += first + i
	}
	parts, err := collective.Gather(world, part)
	if err = world.Settle(err); err == nil && world.Leads() {
		total := 0
		for _, part := range parts {
			total += part
		}
		fmt.Println(total)
	}
	// Output: 5050
}
