package driver_test

import (
	"fmt"
	"log"

	"github.com/quell/quell/kernels/cuda/driver"
)

func Example() {
	if err := driver.Init(); err != nil {
		fmt.Println("no GPU:", err)
		return
	}
	device, err := driver.GetDevice(0)
	if err != nil {
		log.Fatal(err)
	}
	fmt.Println(device.Name())
}
