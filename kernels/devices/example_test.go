package devices_test

import (
	"fmt"
	"log"

	"github.com/quell/quell/kernels/devices"
)

func ExampleOpen() {
	device, reason, err := devices.Open("cpu", nil)
	if err != nil {
		log.Fatal(err)
	}
	fmt.Printf("%s, %s\n", device.Info().ID, reason)
	if err := device.Close(); err != nil {
		log.Fatal(err)
	}
	// Output: cpu, as requested
}
