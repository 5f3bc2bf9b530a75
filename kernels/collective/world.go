package collective

import (
	"context"
	"fmt"
	"os"
	"runtime"
	"slices"

	"github.com/quell/quell/kernels/collective/internal/mpi"
	"github.com/quell/quell/kernels/collective/internal/native"
)

// World is the ranks of a job. It is for one goroutine at a time.
type World struct {
	place
	library  *mpi.Library
	meetings mpi.Comm
	failure  error // once all ranks know of one
	sums     *sums
	watch    *watch
}

// place is where a rank stands.
type place struct {
	rank, size, local, threads int
}

// Join makes this process a rank of the job that started it, once in its life.
// Without a launcher, or as its only process, the world is nil. The context that
// it returns is cancelled when any rank's ctx is, or when one fails.
//
// It is an error if several processes were started and MPI cannot join them:
// going on would do the job once in each.
func Join(ctx context.Context) (context.Context, *World, error) {
	l := detect(os.Getenv)
	if l.size <= 1 {
		return ctx, nil, nil
	}
	timeout, err := rankTimeout()
	if err != nil {
		return ctx, nil, err
	}
	cores := native.Cores()
	library, err := l.load()
	if err != nil {
		return ctx, nil, err
	}
	if l.doubtful && l.rank == 0 {
		fmt.Fprintf(os.Stderr, "quell: srun has neither --mpi=pmix nor --mpi=pmi2; if %s fails to start, %s\n", library.Version, l.remedy)
	}
	all, err := library.Start()
	if err == nil {
		err = l.check(library, all)
	}
	if err != nil {
		library.Finish()
		return ctx, nil, err
	}
	machine := all.Machine()
	w := &World{library: library, meetings: all.Duplicate()}
	w.place = place{rank: all.Rank(), size: l.size, local: machine.Rank(), threads: threadsFor(cores, machine.Gather(cores))}
	// Within a machine a sum is work for a core, not a wait, so it can only overlap on another core.
	w.sums = newSums(all, w.threads > 1 || machine.Size() < w.size)
	ctx, w.watch = startWatch(ctx, library, all.Duplicate(), timeout)
	return ctx, w, nil
}

// threadsFor divides this process's threads among the ranks whose sets of cores,
// which lie end to end in all, overlap its own.
func threadsFor(own, all []byte) int {
	threads, sharers := runtime.GOMAXPROCS(0), 0
	if os.Getenv("GOMAXPROCS") != "" {
		return threads
	}
	for other := range slices.Chunk(all, len(own)) {
		for i := range own {
			if own[i]&other[i] != 0 {
				sharers++
				break
			}
		}
	}
	return max(threads/max(sharers, 1), 1)
}

func (w *World) where() place {
	if w == nil {
		return place{size: 1}
	}
	return w.place
}

// Rank returns this process's number, from 0.
func (w *World) Rank() int { return w.where().rank }

// Size returns the number of ranks.
func (w *World) Size() int { return w.where().size }

// Leads reports whether this is rank 0, which writes a job's files and speaks for it.
func (w *World) Leads() bool { return w.Rank() == 0 }

// LocalRank returns this process's number among the ranks on its machine.
func (w *World) LocalRank() int { return w.where().local }

// Threads returns this rank's share of the cores that it may run on, or 0 for all of them.
func (w *World) Threads() int { return w.where().threads }

// Library describes the MPI in use.
func (w *World) Library() string {
	if w.Size() == 1 {
		return ""
	}
	return w.library.Version
}

// Alone returns a world of one, for work that this rank does by itself. It keeps
// the rank's LocalRank and Threads, and so its GPU or its cores.
func (w *World) Alone() *World {
	if w == nil {
		return nil
	}
	return &World{place: place{size: 1, local: w.local, threads: w.threads}}
}

// Share returns this rank's part of total things in a row. The parts follow one
// another in the order of the ranks, and differ by one at most.
func (w *World) Share(total int) (first, count int) {
	each, extra, rank := total/w.Size(), total%w.Size(), w.Rank()
	first = rank*each + min(rank, extra)
	if rank < extra {
		each++
	}
	return first, each
}

// Leave ends this rank's part in the job. It is collective, and follows a last
// [World.Settle]. A launcher may kill all ranks as soon as one has exited with an
// error, so print everything first.
func (w *World) Leave() {
	if w.Size() > 1 {
		w.sums.stop()
		w.watch.stop()
		w.library.Finish()
	}
}
