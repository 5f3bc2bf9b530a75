package svm

import (
	"context"
	"fmt"
	"slices"
	"sync"

	"gonum.org/v1/gonum/mat"

	"github.com/quell/quell/kernels"
	"github.com/quell/quell/kernels/cpu"
	"github.com/quell/quell/solvers/dual"
	"github.com/quell/quell/solvers/gram"
)

// sharedRows is the most training rows whose distances a fold keeps. A fit on
// them uses one thread, and past this size the whole device does better.
const sharedRows = 4096

// Fold fits on training rows and predicts held-out ones, many times over. Fits
// with an RBF kernel share the distances, if those take at most a quarter of the
// options' CacheBytes, and then run on the calling goroutine alone. Any number
// of goroutines may use a fold at once.
type Fold struct {
	device         kernels.Device
	options        Options
	train, heldOut mat.Matrix
	rows, tests    int
	within, across *gram.Matrix // squared distances from each training row; nil if too large

	mu   sync.Mutex
	idle []*trial
}

// trial is the memory of one fit and its predictions.
type trial struct {
	worker
	loops *cpu.Loops
	row   []float32
}

// Warm carries a solution from one fit of a [Fold] to the next, for the same
// targets or labels. The zero value starts from nothing. A copy stays as it was
// when the original moves on.
type Warm struct{ machines []machine }

// start returns machine i, or nil if w does not hold the given number of them.
func (w *Warm) start(i, count int) *machine {
	if w == nil || len(w.machines) != count {
		return nil
	}
	return &w.machines[i]
}

// startFrom starts the posed problem at an earlier solution, rescaled to the cost c.
func (w *worker) startFrom(m *machine, c float64) {
	p := &w.problem
	if w.cost = c; m == nil || len(m.rows) == 0 {
		return
	}
	w.start = slices.Grow(w.start[:0], len(p.Rows))[:len(p.Rows)]
	clear(w.start)
	at := 0
	for i, row := range p.Rows {
		if at < len(m.rows) && m.rows[at] == row {
			w.start[i] = m.coef[at] * c / m.cost
			at++
		}
	}
	p.Start = w.start
}

// NewFold keeps train and heldOut, which must not change until it is closed. It ignores options.Progress.
func NewFold(ctx context.Context, device kernels.Device, train, heldOut mat.Matrix, options Options) (*Fold, error) {
	options.Progress = nil
	f := &Fold{device: device, options: options, train: train, heldOut: heldOut}
	rows, cols := train.Dims()
	tests, others := heldOut.Dims()
	if f.rows, f.tests = rows, tests; min(rows, tests) == 0 || cols != others {
		return nil, fmt.Errorf("svm: %dx%d training values and %dx%d held-out ones are not a fold", rows, cols, tests, others)
	}
	if rows > sharedRows || 4*rows*(rows+tests) > options.HostCacheBytes()/4 {
		return f, nil
	}
	var err error
	if f.within, err = gram.SquaredDistances(ctx, device, train, train); err == nil {
		f.across, err = gram.SquaredDistances(ctx, device, train, heldOut)
	}
	if err != nil {
		return nil, fmt.Errorf("svm: %w", err)
	}
	return f, nil
}

// Close releases the fold's memory on the device.
func (f *Fold) Close() {
	f.mu.Lock()
	defer f.mu.Unlock()
	for _, t := range f.idle {
		t.Close()
	}
	f.idle = nil
}

// borrow lends an idle trial to work, with the kernel on the training rows.
func (f *Fold) borrow(kernel gram.Kernel, work func(t *trial, k features) error) (err error) {
	var k features
	if f.shares(kernel) {
		k.Kernel = dual.Distances(f.within, kernel.Gamma)
	} else if k, err = newFeatures(f.train, kernel); err != nil {
		return err
	}
	var t *trial
	f.mu.Lock()
	if last := len(f.idle) - 1; last >= 0 {
		t, f.idle = f.idle[last], f.idle[:last]
	}
	f.mu.Unlock()
	if t == nil {
		t = &trial{worker: worker{Solver: dual.NewSolver(f.device, f.options)}, row: make([]float32, f.tests, cpu.Padded(f.tests))}
		if t.loops, err = cpu.NewLoops(f.device); err != nil {
			return err
		}
	}
	err = work(t, k)
	t.Close() // every fold would otherwise hold a cache on the device
	f.mu.Lock()
	defer f.mu.Unlock()
	f.idle = append(f.idle, t)
	return err
}

func (f *Fold) shares(kernel gram.Kernel) bool { return f.within != nil && kernel.Kind == gram.RBF }

// decide returns a machine's values on the held-out rows, from the shared distances.
func (f *Fold) decide(t *trial, kernel gram.Kernel, m *machine) []float64 {
	function, _ := kernel.Func() // the fit has checked it
	sums := make([]float64, f.tests, cpu.Padded(f.tests))
	for i := range sums {
		sums[i] = m.bias
	}
	t.loops.Run(func() {
		for i, row := range m.rows {
			copy(t.row, f.across.Row(row))
			t.loops.Finish(t.row, &function)
			t.loops.Combine(sums, [][]float32{t.row}, m.coef[i:])
		}
	})
	return sums
}

// Regress fits y, which has a value for each training row, and predicts the
// held-out rows. It starts from warm, which may be nil, and leaves its solution there.
func (f *Fold) Regress(ctx context.Context, y []float64, params Params, warm *Warm) (predicted []float64, err error) {
	if err := params.check(); err != nil {
		return nil, fmt.Errorf("svm: %w", err)
	}
	if len(y) != f.rows {
		return nil, fmt.Errorf("svm: %d targets do not fit %d points", len(y), f.rows)
	}
	machines := make([]machine, 1)
	err = f.borrow(params.Kernel, func(t *trial, k features) (err error) {
		if machines[0], err = t.regress(ctx, k, y, &params, warm.start(0, 1)); err == nil && f.shares(params.Kernel) {
			predicted = f.decide(t, params.Kernel, &machines[0])
		}
		return err
	})
	if err != nil {
		return nil, fmt.Errorf("svm: %w", err)
	}
	if warm != nil {
		warm.machines = machines
	}
	if predicted != nil {
		return predicted, nil
	}
	model := &SVR{Kernels: []gram.Kernel{params.Kernel}}
	model.assemble(f.train, machines)
	column, err := model.Predict(ctx, f.device, f.heldOut)
	if err != nil {
		return nil, err
	}
	return column.RawMatrix().Data, nil
}

// Classify is like [Fold.Regress], for labels from 0 to classes-1. If the
// training rows are all of one class, it predicts that class.
func (f *Fold) Classify(ctx context.Context, labels []int, classes int, params Params, warm *Warm) ([]int, error) {
	members, err := groupRows(labels, f.rows, classes, &params)
	if err != nil {
		return nil, fmt.Errorf("svm: %w", err)
	}
	list := pairs(classes)
	machines := make([]machine, len(list))
	var votes []int // [held-out rows × classes], if the distances are shared
	if f.shares(params.Kernel) {
		votes = make([]int, f.tests*classes)
	}
	err = f.borrow(params.Kernel, func(t *trial, k features) (err error) {
		for i, p := range list {
			if machines[i], err = t.separate(ctx, k, members, p, &params, warm.start(i, len(list))); err != nil {
				return err
			}
			if votes != nil {
				for row, decision := range f.decide(t, params.Kernel, &machines[i]) {
					votes[row*classes+p.winner(decision)]++
				}
			}
		}
		return nil
	})
	if err != nil {
		return nil, fmt.Errorf("svm: %w", err)
	}
	if warm != nil {
		warm.machines = machines
	}
	if votes == nil {
		return assembleSVC(f.train, params.Kernel, members, machines).Predict(ctx, f.device, f.heldOut)
	}
	return elect(votes, classes), nil
}
