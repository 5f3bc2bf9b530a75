package devices

import (
	"errors"
	"fmt"
	"os"
	"time"

	"github.com/quell/quell/kernels"
	"github.com/quell/quell/kernels/collective"
	"github.com/quell/quell/kernels/cuda"
)

// Trial is how the ranks of a job are placed, and how fast their devices sum.
type Trial struct {
	Ranks []Seat `json:"ranks"`
	Connection
	// Bytes were summed correctly, in Seconds. Both are zero if there was nothing to try.
	Bytes   int     `json:"bytes"`
	Seconds float64 `json:"seconds"`
}

// Seat is where a rank runs.
type Seat struct {
	Host   string `json:"host"`
	Device string `json:"device"`
	Name   string `json:"name"`
}

// TryRanks connects the ranks' devices as training does, and checks and times a
// sum over them. A lone process on a GPU tries NCCL by itself. It is collective.
func TryRanks(world *collective.World, spec string) (t Trial, err error) {
	device, _, err := OpenFor(world, spec, nil)
	if err != nil {
		return t, world.Settle(err)
	}
	defer func() { err = errors.Join(world.Settle(err), device.Close()) }()
	host, _ := os.Hostname() // it is only shown
	if t.Ranks, err = collective.Gather(world, Seat{host, device.Info().ID, device.Info().Name}); err != nil {
		return t, err
	}
	if t.Connection, err = Connect(world, device); err != nil {
		return t, err
	}
	if _, isGPU := device.(*cuda.Device); world.Size() == 1 && (!isGPU || len(t.Warnings) > 0) {
		return t, nil
	}
	return t, t.sum(world, device)
}

// sum has a step's kinds of sum: a bucket of gradients, and a layer's statistics meanwhile.
func (t *Trial) sum(world *collective.World, device kernels.Device) error {
	const values, period, rounds = 4 << 20, 251, 5
	gradients, statistics := make([]float32, values), []float64{float64(world.Rank() + 1), 1}
	for i := range gradients {
		gradients[i] = float32(i % period * (world.Rank() + 1))
	}
	buffer, err := device.Alloc(4*values + 16)
	if err != nil {
		return err
	}
	large, small := kernels.Dense(buffer, 0, kernels.F32, kernels.Vector(values)), kernels.Dense(buffer, 4*values, kernels.F64, kernels.Vector(2))
	program, err := device.Compile([]kernels.Op{
		&kernels.AllReduce{X: large, Ranks: world.Ranks(), Phase: kernels.BeginSum},
		&kernels.AllReduce{X: small, Ranks: world.Ranks(), Phase: kernels.WholeSum},
		&kernels.AllReduce{X: large, Ranks: world.Ranks(), Phase: kernels.EndSum},
	})
	if err == nil {
		err = errors.Join(device.Write(buffer, 0, kernels.AsBytes(gradients)), device.Write(buffer, small.Offset, kernels.AsBytes(statistics)))
	}
	if err := world.Settle(err); err != nil {
		return err
	}
	err = errors.Join(program.Run(false), device.Read(kernels.AsBytes(gradients), buffer, 0), device.Read(kernels.AsBytes(statistics), buffer, small.Offset))
	factor := world.Size() * (world.Size() + 1) / 2
	right := statistics[0] == float64(factor) && statistics[1] == float64(world.Size())
	for i, value := range gradients {
		share := float64(value) / float64(i%period*factor)
		right = right && (i%period == 0 && value == 0 || share > 0.9999 && share < 1.0001)
	}
	if err == nil && !right {
		err = fmt.Errorf("a sum through %s came out wrong: do not train on these ranks", t.Library)
	}
	if err := world.Settle(err); err != nil {
		return err
	}
	start := time.Now()
	for range rounds {
		err = errors.Join(err, program.Run(false))
	}
	err = errors.Join(err, device.Wait())
	t.Bytes, t.Seconds = large.Bytes(), time.Since(start).Seconds()/rounds
	return err
}
