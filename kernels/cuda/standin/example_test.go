package standin_test

import (
	"context"
	"log"
	"os"
	"os/exec"

	"github.com/quell/quell/kernels/cuda/standin"
)

// A program sees a GTX 1080 with little memory, on a machine without a GPU.
func ExampleEnviron() {
	ctx := context.Background()
	card := standin.GTX1080()
	card.Memory = 256 << 20
	variables, err := standin.Environ(ctx, card, "../src")
	if err != nil {
		log.Fatal(err)
	}
	command := exec.CommandContext(ctx, "quell", "bench", "--device", "cuda")
	command.Env = append(os.Environ(), variables...)
	if err := command.Run(); err != nil {
		log.Fatal(err)
	}
}
