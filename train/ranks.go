package train

import (
	"encoding/json"
	"fmt"
	"hash/crc32"

	"github.com/quell/quell/kernels"
	"github.com/quell/quell/kernels/collective"
	"github.com/quell/quell/kernels/devices"
	"github.com/quell/quell/nn"
)

// part is a rank's images in each batch.
type part struct{ first, count int }

func checkShares(world *collective.World, batch int) error {
	if ranks := world.Size(); batch < ranks {
		return fmt.Errorf("--batch is the images of all ranks in a step, and %d leaves some of the %d ranks with none: "+
			"give --batch %[2]d or more (%d keeps each as busy as one process is), or start fewer ranks", batch, ranks, batch*ranks)
	}
	return nil
}

// newTrainer returns this rank's trainer, and its part of each batch. It is collective.
func (c Config) newTrainer(world *collective.World, device kernels.Device, model *nn.Model, precision kernels.DType, monitor Monitor) (*nn.Trainer, part, error) {
	var p part
	if err := checkShares(world, c.Batch); err != nil {
		return nil, p, err
	}
	p.first, p.count = world.Share(c.Batch)
	if world.Size() > 1 {
		if err := c.connect(world, device, model, precision, monitor); err != nil {
			return nil, p, err
		}
	}
	options := c.trainOptions(precision)
	options.Batch, options.Share = p.count, nn.Share{Ranks: world.Ranks(), Batch: c.Batch}
	trainer, err := nn.NewTrainer(device, model, options)
	return trainer, p, err
}

// connect joins the ranks' devices. The ranks exchange only gradients, so each
// must start from the same weights and treat them in the same way.
func (c Config) connect(world *collective.World, device kernels.Device, model *nn.Model, precision kernels.DType, monitor Monitor) error {
	connection, err := devices.Connect(world, device)
	if err != nil {
		return err
	}
	c.Device = ""
	settings, err := json.Marshal(c)
	if err != nil {
		return err
	}
	weights := crc32.NewIEEE()
	if err := model.WriteState(weights); err != nil {
		return err
	}
	for _, fact := range [][2]string{
		{"precision (--precision fp32 suits any device)", precision.String()},
		{"settings", string(settings)},
		{"weights to start from", fmt.Sprintf("checksum %08x", weights.Sum32())},
	} {
		if err := world.Same(fact[0], fact[1]); err != nil {
			return err
		}
	}
	ranks := world.Size()
	images := fmt.Sprint(c.Batch / ranks)
	if c.Batch%ranks != 0 {
		images += fmt.Sprint(" or ", c.Batch/ranks+1)
	}
	monitor.Note(fmt.Sprintf("%d ranks, each with %s of a step's %d images, sum through %s", ranks, images, c.Batch, connection.Library))
	for _, warning := range connection.Warnings {
		monitor.Warn(warning)
	}
	return nil
}

// onLeader has the rank that owns the run's folder call do, and the others wait
// for its outcome. It is collective.
func (s *session) onLeader(do func() error) (err error) {
	if s.world.Leads() {
		err = do()
	}
	return s.world.Settle(err)
}
