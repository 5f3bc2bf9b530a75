// Package devices finds the machine's processors and opens the one asked for.
package devices

import (
	"errors"
	"fmt"
	"strconv"
	"strings"

	"github.com/quell/quell/kernels"
)

// Found is a processor of this machine.
type Found struct {
	// ID is what [Open] takes. It is "cuda" for the entry that says why no GPU
	// was found.
	ID      string `json:"id"`
	Name    string `json:"name,omitempty"`
	ISA     string `json:"isa,omitempty"`          // "avx512", "sm_61"
	Memory  int    `json:"memory_bytes,omitempty"` // of a GPU
	Problem string `json:"problem,omitempty"`      // why it cannot be used; empty if it can
}

// List returns the GPUs, or why there are none, and then the CPU.
func List() []Found { return system.list() }

// Open opens a device, and gives a phrase that says why it took that one.
//
//	auto     the first usable GPU, or else the CPU; also the meaning of ""
//	cpu      the CPU
//	cuda     the first usable GPU
//	cuda:N   GPU number N
//
// Only auto ever falls back to the CPU. Log, which may be nil, receives a GPU's
// messages about tuning and self-checks.
func Open(spec string, log func(string)) (device kernels.Device, reason string, err error) {
	return system.open(spec, log)
}

// machine is the hardware to choose from.
type machine struct {
	gpus    func() ([]Found, error) // in order of their numbers
	openGPU func(ordinal int, log func(string)) (kernels.Device, error)
	openCPU func() (kernels.Device, error)
	// localRank is set where the machine is shared among ranks.
	localRank *int
}

func (m machine) list() []Found {
	found, err := m.findGPUs()
	if err != nil {
		found = []Found{{ID: "cuda", Problem: err.Error()}}
	}
	device, err := m.openCPU()
	if err != nil {
		return append(found, Found{ID: "cpu", Problem: err.Error()})
	}
	info := device.Info()
	_ = device.Close() // it has done no work that could fail
	return append(found, Found{ID: info.ID, Name: info.Name, ISA: info.ISA})
}

func (m machine) findGPUs() ([]Found, error) {
	gpus, err := m.gpus()
	if err == nil && len(gpus) == 0 {
		err = errors.New("the NVIDIA driver found no GPU")
	}
	return gpus, err
}

func (m machine) open(spec string, log func(string)) (kernels.Device, string, error) {
	const requested = "as requested"
	if log == nil {
		log = func(string) {}
	}
	switch spec {
	case "cpu":
		device, err := m.openCPU()
		return device, requested, err
	case "auto", "cuda", "":
		if ordinal, ok := m.ownGPU(); ok {
			device, err := m.openGPU(ordinal, log)
			if err != nil {
				return nil, "", fmt.Errorf("cannot use cuda:%d, the GPU of local rank %d: %w", ordinal, *m.localRank, err)
			}
			return device, "the GPU of its local rank", nil
		}
		device, reason, err := m.firstGPU(log)
		if err == nil {
			return device, reason, nil
		}
		if spec == "cuda" {
			return nil, "", fmt.Errorf("cannot use device cuda (device cpu needs no GPU): %w", err)
		}
		reason = "no usable GPU: " + err.Error()
		device, err = m.openCPU()
		return device, reason, err
	}
	number, isGPU := strings.CutPrefix(spec, "cuda:")
	ordinal, err := strconv.ParseUint(number, 10, 16)
	if !isGPU || err != nil {
		return nil, "", fmt.Errorf("unknown device %q: use auto, cpu, cuda or cuda:N", spec)
	}
	device, err := m.openGPU(int(ordinal), log)
	if err != nil {
		return nil, "", fmt.Errorf("cannot use device %s (`quell devices` lists the others): %w", spec, err)
	}
	return device, requested, nil
}

// firstGPU opens the first GPU that it can. The reason, or the error, says what
// was wrong with those passed over.
func (m machine) firstGPU(log func(string)) (kernels.Device, string, error) {
	gpus, err := m.findGPUs()
	if err != nil {
		return nil, "", err
	}
	var problems []string
	for ordinal, gpu := range gpus {
		if gpu.Problem == "" {
			device, err := m.openGPU(ordinal, log)
			if err == nil {
				return device, strings.Join(append([]string{"the first usable GPU"}, problems...), "; "), nil
			}
			gpu.Problem = err.Error()
		}
		problems = append(problems, fmt.Sprintf("%s (%s): %s", gpu.ID, gpu.Name, gpu.Problem))
	}
	return nil, "", errors.New(strings.Join(problems, "; "))
}
