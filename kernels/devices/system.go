package devices

import (
	"fmt"

	"github.com/quell/quell/kernels"
	"github.com/quell/quell/kernels/cpu"
	"github.com/quell/quell/kernels/cuda"
)

// system is the real machine.
var system = machine{gpus: cudaGPUs, openGPU: openCUDA, openCPU: func() (kernels.Device, error) { return cpu.New(cpu.Options{}) }}

func cudaGPUs() ([]Found, error) {
	cards, err := cuda.List()
	gpus := make([]Found, len(cards))
	for i, card := range cards {
		gpus[i] = Found{
			ID: fmt.Sprintf("cuda:%d", card.Ordinal), Name: card.Name,
			ISA: fmt.Sprintf("sm_%d%d", card.Major, card.Minor), Memory: card.Memory,
		}
		if card.Problem != nil {
			gpus[i].Problem = card.Problem.Error()
		}
	}
	return gpus, err
}

func openCUDA(ordinal int, log func(string)) (kernels.Device, error) {
	device, err := cuda.Open(ordinal, cuda.Options{Log: log})
	if err != nil {
		return nil, err
	}
	return device, nil
}
