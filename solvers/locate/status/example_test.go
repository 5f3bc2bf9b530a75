package status_test

import (
	"fmt"
	"log"

	"github.com/quell/quell/solvers/locate/network"
	"github.com/quell/quell/solvers/locate/status"
)

func ExampleStructural() {
	line, err := network.Arrange(&network.Network{Dim: 2,
		Nodes:  []network.Node{{ID: "a", Known: true, Anchor: true}, {ID: "b"}, {ID: "c"}},
		Ranges: []network.Range{{From: 0, To: 1, Value: 5}}})
	if err != nil {
		log.Fatal(err)
	}
	fmt.Printf("%v\n", status.Structural(line))
	// Output: [ok underdetermined unanchored]
}
