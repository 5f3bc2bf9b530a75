package nccl_test

import (
	"fmt"
	"log"
	"os"

	"github.com/quell/quell/kernels/collective/nccl"
)

func ExampleLoad() {
	if err := os.Setenv(nccl.LibraryEnv, "off"); err != nil {
		log.Fatal(err)
	}
	_, err := nccl.Load()
	fmt.Println(err)
	// Output: QUELL_NCCL is off
}
