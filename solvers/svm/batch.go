package svm

import (
	"context"
	"runtime"
	"sync"
	"sync/atomic"

	"golang.org/x/sync/errgroup"

	"github.com/quell/quell/kernels"
	"github.com/quell/quell/solvers/dual"
)

// batch is the independent problems of one fit.
type batch struct {
	count int
	// onHost reports whether a problem needs only the goroutine that solves it.
	onHost func(i int) bool
	solve  func(ctx context.Context, w *worker, i int) error
}

// worker is a solver, with the memory in which its problems are written.
type worker struct {
	*dual.Solver
	problem dual.Problem
	cost    float64 // the problem's C
	start   []float64
}

// pose starts a balanced problem with no variables.
func (w *worker) pose(k *dual.Kernel) *dual.Problem {
	p := &w.problem
	*p = dual.Problem{Kernel: k, Rows: p.Rows[:0], Linear: p.Linear[:0], Lower: p.Lower[:0], Upper: p.Upper[:0], Balanced: true}
	return p
}

func addVariable(p *dual.Problem, row int, linear, lower, upper float64) {
	p.Rows, p.Linear, p.Lower, p.Upper = append(p.Rows, row), append(p.Linear, linear), append(p.Lower, lower), append(p.Upper, upper)
}

// run solves the small problems side by side, and then the large ones each on the whole device.
func (b batch) run(ctx context.Context, device kernels.Device, options Options) error {
	var small, large []int
	for i := range b.count {
		if b.onHost(i) {
			small = append(small, i)
		} else {
			large = append(large, i)
		}
	}
	progress := &tally{report: options.Progress, count: b.count}
	workers, shared := min(len(small), runtime.GOMAXPROCS(0)), options
	shared.CacheBytes = kernels.CeilDiv(options.HostCacheBytes(), max(workers, 1))
	if err := b.share(ctx, device, shared, small, workers, progress); err != nil {
		return err
	}
	if device.Info().ID != "cpu" || len(large) < 2 {
		return b.share(ctx, device, options, large, 1, progress)
	}
	// One problem's products use the cores that the other's sequential steps leave idle.
	shared.CacheBytes = kernels.CeilDiv(options.HostCacheBytes(), 2)
	return b.share(ctx, device, shared, large, 2, progress)
}

func (b batch) share(ctx context.Context, device kernels.Device, options Options, problems []int, workers int, progress *tally) error {
	var next atomic.Int64
	group, ctx := errgroup.WithContext(ctx)
	for range workers {
		group.Go(func() error {
			var last dual.Progress
			options := options
			if options.Progress != nil {
				options.Progress = func(now dual.Progress) { progress.advance(&last, now) }
			}
			w := &worker{Solver: dual.NewSolver(device, options)}
			defer w.Close()
			for at := int(next.Add(1)); at <= len(problems); at = int(next.Add(1)) {
				last = dual.Progress{}
				if err := b.solve(ctx, w, problems[at-1]); err != nil {
					return err
				}
				if options.Progress != nil && last.Done < 1 { // it needed no solver
					options.Progress(dual.Progress{Done: 1})
				}
			}
			return nil
		})
	}
	return group.Wait()
}

// tally adds up the progress of a batch's problems.
type tally struct {
	sync.Mutex
	report       func(dual.Progress)
	count, steps int
	done         float64
}

func (t *tally) advance(last *dual.Progress, now dual.Progress) {
	t.Lock()
	defer t.Unlock()
	t.done, t.steps = t.done+(now.Done-last.Done), t.steps+now.Steps-last.Steps
	*last = now
	t.report(dual.Progress{Done: min(t.done/float64(t.count), 1), Violation: now.Violation, Steps: t.steps})
}
