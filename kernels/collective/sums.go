package collective

import (
	"slices"
	"sync"

	"github.com/quell/quell/kernels"
	"github.com/quell/quell/kernels/collective/internal/mpi"
)

const (
	// smallSum is the most bytes that go by MPI's non-blocking sum, which saves a
	// round of messages and is several times slower for each byte.
	smallSum = 64 << 10
	// pieceForRank is the bytes of a large sum that a rank adds up at a time, and
	// that stay in its cache between their arrival and their return.
	pieceForRank = 256 << 10
)

// sums implements [kernels.Ranks]. Whole sums and begun ones have a communicator
// each, so that a layer's statistics do not queue behind the gradients.
type sums struct {
	whole, begun mpi.Comm
	piece        int
	queue        chan summand // nil if sums that are begun end at once
	pending      sync.WaitGroup
}

type summand struct {
	t      kernels.DType
	values []byte
}

func newSums(all mpi.Comm, background bool) *sums {
	s := &sums{whole: all.Duplicate(), begun: all.Duplicate(), piece: pieceForRank * all.Size()}
	if background {
		s.queue = make(chan summand, 1024)
		go func() {
			for next := range s.queue {
				s.add(s.begun, next.t, next.values)
				s.pending.Done()
			}
		}()
	}
	return s
}

// Ranks returns the way to sum over the world, or nil in a world of one.
func (w *World) Ranks() kernels.Ranks {
	if w.Size() == 1 {
		return nil
	}
	return w.sums
}

func (s *sums) add(comm mpi.Comm, t kernels.DType, values []byte) {
	if len(values) <= smallSum {
		await(comm.BeginSum(t, values), forever)
		return
	}
	await(comm.BeginBarrier(), forever)
	for piece := range slices.Chunk(values, s.piece) {
		comm.Sum(t, piece)
	}
}

func (s *sums) Sum(t kernels.DType, values []byte) { s.add(s.whole, t, values) }

func (s *sums) Begin(t kernels.DType, values []byte) {
	if s.queue == nil {
		s.add(s.begun, t, values)
		return
	}
	s.pending.Add(1)
	s.queue <- summand{t, values}
}

func (s *sums) End() { s.pending.Wait() }

func (s *sums) stop() {
	if s.queue != nil {
		close(s.queue)
	}
}
