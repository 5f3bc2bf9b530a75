package cpu_test

import (
	"fmt"
	"testing"

	"github.com/quell/quell/kernels"
	"github.com/quell/quell/kernels/cases"
	"github.com/quell/quell/kernels/cpu"
)

func open(t testing.TB, options cpu.Options) kernels.Device {
	t.Helper()
	device, err := cpu.New(options)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() {
		if err := device.Close(); err != nil {
			t.Error(err)
		}
	})
	return device
}

// everyDevice returns, for each instruction set, devices with several thread counts.
func everyDevice(t *testing.T) [][]kernels.Device {
	var devices [][]kernels.Device
	for _, isa := range cpu.ISAs() {
		devices = append(devices, []kernels.Device{
			open(t, cpu.Options{ISA: isa, Threads: 1}), open(t, cpu.Options{ISA: isa, Threads: 2}), open(t, cpu.Options{ISA: isa, Threads: 7}),
		})
	}
	return devices
}

// check compares c with the reference on each device, in each of its types.
func check(devices [][]kernels.Device, c cases.Case) error {
	for _, dtype := range []kernels.DType{kernels.F32, kernels.BF16} {
		expected, err := cases.Expect(c, dtype)
		if err != nil {
			return err
		}
		for _, family := range devices {
			for _, device := range family {
				if dtype == kernels.BF16 && !device.Info().BF16 {
					continue
				}
				if _, err := expected.Check(device); err != nil {
					return fmt.Errorf("%s, %s, %v: %w", device.Info().ISA, device.Info().Name, dtype, err)
				}
			}
		}
	}
	return nil
}

func TestCases(t *testing.T) {
	devices := everyDevice(t)
	for _, c := range cases.All() {
		if !c.Large {
			t.Run(c.Name, func(t *testing.T) {
				if err := check(devices, c); err != nil {
					t.Error(err)
				}
			})
		}
	}
}
