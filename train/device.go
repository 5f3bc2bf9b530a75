package train

import (
	"cmp"
	"fmt"

	"github.com/quell/quell/kernels"
	"github.com/quell/quell/kernels/collective"
	"github.com/quell/quell/kernels/devices"
)

// Precision is the type of activations. Weights and sums are always float32.
type Precision string

// The precisions. The empty one means Auto.
const (
	Auto Precision = "auto" // to train, BF16 where the device has it; otherwise FP32
	FP32 Precision = "fp32"
	BF16 Precision = "bf16"
)

func (p Precision) check() error {
	if p != "" && p != Auto && p != FP32 && p != BF16 {
		return fmt.Errorf("--precision is %q and must be %s, %s or %s", p, Auto, FP32, BF16)
	}
	return nil
}

// On returns the type that p means on a device, for training or for inference.
func (p Precision) On(device kernels.Info, training bool) (kernels.DType, error) {
	switch {
	case p == BF16 && !device.BF16:
		return 0, fmt.Errorf("%s (%s) does not support bf16: use --precision fp32", device.ID, device.Name)
	case p == BF16, p != FP32 && training && device.BF16:
		return kernels.BF16, p.check()
	}
	return kernels.F32, p.check()
}

// OpenDevice opens auto (or ""), cpu or cuda[:N], and tells monitor which
// device that is and why.
func OpenDevice(spec string, monitor Monitor) (kernels.Device, error) {
	return openDeviceFor(nil, spec, monitor)
}

// openDeviceFor is [OpenDevice] for a rank of world.
func openDeviceFor(world *collective.World, spec string, monitor Monitor) (kernels.Device, error) {
	monitor = orSilent(monitor)
	device, reason, err := devices.OpenFor(world, cmp.Or(spec, "auto"), monitor.Note)
	if err != nil {
		return nil, err
	}
	info := device.Info()
	note := fmt.Sprintf("device %s: %s, %s", info.ID, info.Name, info.ISA)
	if reason != "" {
		note += " (" + reason + ")"
	}
	monitor.Note(note)
	return device, nil
}
