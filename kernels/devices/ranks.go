package devices

import (
	"cmp"
	"errors"
	"fmt"
	"slices"

	"github.com/quell/quell/kernels"
	"github.com/quell/quell/kernels/collective"
	"github.com/quell/quell/kernels/collective/nccl"
	"github.com/quell/quell/kernels/cpu"
	"github.com/quell/quell/kernels/cuda"
)

// OpenFor is [Open] for a rank of world. Its auto and cuda mean the usable GPU
// that goes with its local rank, round and round if there are more ranks than
// GPUs, and its CPU has its share of the cores.
func OpenFor(world *collective.World, spec string, log func(string)) (device kernels.Device, reason string, err error) {
	m := system
	if world != nil {
		m.localRank = new(world.LocalRank())
		m.openCPU = func() (kernels.Device, error) {
			return cpu.New(cpu.Options{Threads: min(world.Threads(), cpu.MaxThreads)})
		}
	}
	return m.open(spec, log)
}

// ownGPU returns the ordinal of a rank's GPU, if this is a rank and any is usable.
func (m machine) ownGPU() (ordinal int, ok bool) {
	if m.localRank == nil {
		return 0, false
	}
	gpus, _ := m.gpus() // firstGPU reports why there are none
	var usable []int
	for ordinal, gpu := range gpus {
		if gpu.Problem == "" {
			usable = append(usable, ordinal)
		}
	}
	if len(usable) == 0 {
		return 0, false
	}
	return usable[*m.localRank%len(usable)], true
}

// peer is what a rank tells the others of its device.
type peer struct {
	kernels.Info
	GPU    bool
	UUID   [16]byte
	NoNCCL string // why it cannot be loaded
}

// Connection says how the devices of several ranks reach one another.
type Connection struct {
	Library  string   `json:"library"`            // that carries their sums
	Warnings []string `json:"warnings,omitempty"` // of what slows them, or makes their bits differ
}

// Connect prepares the ranks' devices for [kernels.AllReduce]: through NCCL if
// each has a GPU of its own and that library, and through MPI otherwise. It is
// collective.
func Connect(world *collective.World, device kernels.Device) (Connection, error) {
	c, own := Connection{Library: world.Library()}, peer{Info: device.Info()}
	gpu, isGPU := device.(*cuda.Device)
	var library *nccl.Library
	if isGPU {
		var err error
		own.GPU = true
		if own.UUID, err = gpu.UUID(); err != nil {
			return c, err
		}
		if library, err = nccl.Load(); err != nil {
			own.NoNCCL = fmt.Sprintf("rank %d has no NCCL: %v", world.Rank(), err)
		}
	}
	peers, err := collective.Gather(world, own)
	if err != nil {
		return c, err
	}
	if other := slices.IndexFunc(peers, func(p peer) bool { return p.GPU != peers[0].GPU }); other >= 0 {
		return c, fmt.Errorf("rank 0 is on %s and rank %d on %s, but all must be on GPUs or all on CPUs: "+
			"--device cuda says why a rank has no GPU, and --device cpu needs none", peers[0].ID, other, peers[other].ID)
	}
	if other := slices.IndexFunc(peers, func(p peer) bool { return p.ISA != peers[0].ISA }); other >= 0 {
		c.Warnings = append(c.Warnings, fmt.Sprintf("rank 0 has %s and rank %d has %s, so the slower sets the pace, and resuming may not be bit-identical",
			peers[0].ISA, other, peers[other].ISA))
	}
	if !isGPU {
		return c, nil
	}
	if obstacle := obstacleToNCCL(peers); obstacle != "" {
		c.Warnings = append(c.Warnings, "sums between the GPUs pass through the host's memory, which is slow, since "+obstacle)
		return c, nil
	}
	c.Library = "NCCL " + library.Version
	return c, connectGPUs(world, gpu, library)
}

func obstacleToNCCL(peers []peer) (obstacle string) {
	ranks := map[[16]byte]int{}
	for rank, p := range peers {
		if earlier, shared := ranks[p.UUID]; shared {
			return fmt.Sprintf("ranks %d and %d share one GPU: start a rank for each GPU, with --device cuda", earlier, rank)
		}
		ranks[p.UUID], obstacle = rank, cmp.Or(obstacle, p.NoNCCL)
	}
	return obstacle
}

func connectGPUs(world *collective.World, gpu *cuda.Device, library *nccl.Library) (err error) {
	defer func() {
		if err != nil {
			err = errors.Join(err, fmt.Errorf("%s=off goes through MPI instead, more slowly", nccl.LibraryEnv))
		}
	}()
	var id nccl.ID
	if world.Leads() {
		if id, err = library.NewID(); err != nil {
			return err
		}
	}
	ids, err := collective.Gather(world, id)
	if err != nil {
		return err
	}
	comm, err := gpu.Connect(library, ids[0], world.Rank(), world.Size())
	if err == nil {
		world.Watch(comm.Err)
	}
	return err
}
