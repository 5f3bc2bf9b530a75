package cuda

import (
	"errors"
	"fmt"

	"github.com/quell/quell/kernels/cuda/driver"
)

// Card is a GPU that the driver reports.
type Card struct {
	Ordinal      int
	Name         string
	Major, Minor int   // compute capability
	Memory       int   // bytes
	Problem      error // why Quell cannot use the card; nil if it can

	handle          driver.Device
	cuda            int // the driver's version: 12040 for CUDA 12.4
	multiprocessors int
	shared          int // the most bytes of shared memory in a block
}

// List returns the machine's cards, or the reason that it has none.
func List() ([]Card, error) {
	if err := driver.Init(); err != nil {
		return nil, err
	}
	count, err := driver.DeviceCount()
	if err != nil {
		return nil, err
	}
	cards := make([]Card, count)
	for i := range cards {
		cards[i].Ordinal = i
		if cards[i].Problem = cards[i].describe(); cards[i].Problem == nil {
			cards[i].Problem = cards[i].supported()
		}
	}
	return cards, nil
}

func (c *Card) describe() (err error) {
	if c.handle, err = driver.GetDevice(c.Ordinal); err != nil {
		return err
	}
	var errs [7]error
	c.Name, errs[0] = c.handle.Name()
	c.Memory, errs[1] = c.handle.TotalMemory()
	c.Major, errs[2] = c.handle.Attribute(driver.ComputeMajor)
	c.Minor, errs[3] = c.handle.Attribute(driver.ComputeMinor)
	c.multiprocessors, errs[4] = c.handle.Attribute(driver.Multiprocessors)
	c.shared, errs[5] = c.handle.Attribute(driver.SharedMemoryOptIn)
	c.cuda, errs[6] = driver.Version()
	return errors.Join(errs[:]...)
}

func (c *Card) supported() error {
	if 10*c.Major+c.Minor < 61 {
		return fmt.Errorf("its compute capability is %d.%d, and Quell needs 6.1 (a GTX 1080) or later", c.Major, c.Minor)
	}
	// Machine code runs on any driver for CUDA 12. Later cards compile PTX,
	// which needs a driver as new as the compiler that wrote it.
	need, release := 12000, 525
	if c.Major > 9 {
		need, release = 12090, 575
	}
	if c.cuda < need {
		return fmt.Errorf("the NVIDIA driver supports only CUDA %d.%d; install driver %d (CUDA %d.%d) or later",
			c.cuda/1000, c.cuda%1000/10, release, need/1000, need%1000/10)
	}
	return nil
}

// hopper reports whether the card runs the code built for sm_90a.
func (c *Card) hopper() bool { return c.Major == 9 && c.Minor == 0 }
