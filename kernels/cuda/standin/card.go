package standin

import (
	"fmt"
	"strings"
)

// Card is what the stand-in poses as.
type Card struct {
	Name            string
	Major, Minor    int // compute capability
	Multiprocessors int
	Shared          int // bytes of shared memory that a block can opt in to, up to an H100's
	Memory          int // bytes; the host's are used only as they are touched
	Driver          int // the newest CUDA of the driver, as 1000·major + 10·minor
	Count           int // how many such cards there are, from 0 to 8
}

// GTX1080 returns the oldest card that Quell supports. It has no cp.async,
// tensor cores or TMA.
func GTX1080() Card {
	return Card{
		Name: "NVIDIA GeForce GTX 1080", Major: 6, Minor: 1, Multiprocessors: 20,
		Shared: 48 << 10, Memory: 8 << 30, Driver: 12090, Count: 1,
	}
}

// H100 returns a card with every instruction that the stand-in knows.
func H100() Card {
	return Card{
		Name: "NVIDIA H100 80GB HBM3", Major: 9, Minor: 0, Multiprocessors: 132,
		Shared: 227 << 10, Memory: 80 << 30, Driver: 12090, Count: 1,
	}
}

// settings returns the text that configures the library.
func (c Card) settings(kernels []string) string {
	return fmt.Sprintln(c.Count, c.Major, c.Minor, c.Multiprocessors, c.Shared, c.Driver, c.Memory, c.Name) +
		strings.Join(kernels, "\n")
}
