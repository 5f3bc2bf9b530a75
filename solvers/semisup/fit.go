package semisup

import (
	"context"
	"errors"
	"fmt"
	"math"
	"math/rand/v2"
	"runtime"
	"slices"
	"sync"

	"golang.org/x/sync/errgroup"
	"gonum.org/v1/gonum/mat"

	"github.com/quell/quell/internal/hostmem"
	"github.com/quell/quell/kernels"
	"github.com/quell/quell/solvers/dual"
)

// fitter holds what the tasks of one fit share.
type fitter struct {
	Options
	device kernels.Device
	labels []int     // of the labelled points
	counts []float64 // labels of each class
	bank   *bank

	progress    sync.Mutex
	done, total int
}

// Fit learns from the rows of x. Each row's label is an index into classes, or
// [Unlabelled]; every class needs a labelled row. The same input and options give
// the same model, whatever the number of threads.
func Fit(ctx context.Context, device kernels.Device, x *mat.Dense, labels []int, classes []string, o Options) (*Model, Summary, error) {
	f := &fitter{device: device}
	var s Summary
	var err error
	if f.counts, err = countLabels(x, labels, classes); err != nil {
		return nil, s, err
	}
	if f.Options, err = o.complete(classes); err != nil {
		return nil, s, err
	}
	rows, err := f.chooseRows(labels, &s)
	if err != nil {
		return nil, s, err
	}
	m := &Model{Classes: len(classes)}
	if s.Standardised, err = m.fitScale(x, rows, f.Scale); err != nil {
		return nil, s, err
	}
	points := m.scaled(x, rows)
	m.Points = points.Data

	// The mean score of a handful of unlabelled rows could be anything, so then
	// the balance is kept over all the rows.
	pool := s.Labelled
	if s.UnlabelledUsed < s.Labelled {
		pool = 0
	}
	f.total = bankSteps + 2*len(taskClasses(len(classes)))*len(stages)
	if f.bank, err = newBank(ctx, device, points, pool, f.Neighbours, func() { f.advance(1) }); err != nil {
		return nil, s, err
	}
	chosen, tasks, err := f.compete(ctx)
	if err != nil {
		return nil, s, err
	}
	f.bank.export(m, tasks)
	assigned := make([]int, len(classes))
	if s.UnlabelledUsed > 0 {
		predicted, err := m.predict(ctx, device, x, rows[s.Labelled:])
		if err != nil {
			return nil, s, err
		}
		for _, class := range predicted {
			assigned[class]++
		}
	}
	for class, name := range classes {
		s.Classes = append(s.Classes, ClassSummary{name, int(f.counts[class]), chosen.shares[class], assigned[class]})
	}
	s.Balance = chosen.source
	f.summarise(&s, tasks)
	return m, s, nil
}

// countLabels checks the input, and returns how many labels each class has.
func countLabels(x *mat.Dense, labels []int, classes []string) ([]float64, error) {
	if rows, _ := x.Dims(); rows != len(labels) {
		return nil, fmt.Errorf("%d labels for %d rows: give one for each row", len(labels), rows)
	}
	counts := make([]float64, len(classes))
	for row, label := range labels {
		if label < Unlabelled || label >= len(classes) {
			return nil, fmt.Errorf("row %d has the label %d, and there are %d classes", row+1, label, len(classes))
		}
		if label != Unlabelled {
			counts[label]++
		}
	}
	switch {
	case len(classes) == 0 || slices.Max(counts) == 0:
		return nil, errors.New("no row is labelled: label at least one row of each class")
	case len(classes) == 1:
		return nil, fmt.Errorf("only one class, %q, is labelled: label at least one row of another class", classes[0])
	case len(classes) > MaxClasses:
		return nil, fmt.Errorf("the labels name %d classes, and the limit is %d: is the target a measurement?", len(classes), MaxClasses)
	case slices.Contains(counts, 0):
		return nil, fmt.Errorf("class %q has no labelled row: label at least one", classes[slices.Index(counts, 0)])
	}
	return counts, checkFinite(x)
}

// heldMatrices is a fit's peak memory, in square float32 matrices of its points.
const heldMatrices = 12

// chooseRows returns the rows that become points, and sets the points' labels.
func (f *fitter) chooseRows(labels []int, s *Summary) ([]int, error) {
	var rows, others []int
	for row, label := range labels {
		if label == Unlabelled {
			others = append(others, row)
		} else {
			rows, f.labels = append(rows, row), append(f.labels, label)
		}
	}
	s.Labelled, s.Unlabelled, s.UnlabelledUsed = len(rows), len(others), min(len(others), f.MaxUnlabelled)
	if s.Labelled+s.UnlabelledUsed > MaxPoints {
		return nil, fmt.Errorf("%d labelled and %d unlabelled rows are past the limit of %d in all: use fewer unlabelled rows, "+
			"or with so many labels a supervised SVM", s.Labelled, s.UnlabelledUsed, MaxPoints)
	}
	if points, most := s.Labelled+s.UnlabelledUsed, int(math.Sqrt(float64(hostmem.Limit()/4/heldMatrices))); points > most {
		return nil, fmt.Errorf("%d labelled and %d unlabelled rows need %d MiB, and this machine or container has %d MiB: "+
			"give it more, or lower --max-unlabelled to leave at most %d rows in all",
			s.Labelled, s.UnlabelledUsed, 4*heldMatrices*points*points>>20, hostmem.Limit()>>20, most)
	}
	if s.UnlabelledUsed < s.Unlabelled {
		rand.New(rand.NewPCG(f.Seed, 0)).Shuffle(len(others), func(i, j int) { others[i], others[j] = others[j], others[i] })
		others = others[:s.UnlabelledUsed]
		slices.Sort(others)
	}
	return append(rows, others...), nil
}

// compete fits the tasks under each guess at the shares, and returns the best.
func (f *fitter) compete(ctx context.Context) (guess, []*task, error) {
	guesses, err := f.guesses(ctx)
	if err != nil {
		return guess{}, nil, err
	}
	group, ctx := errgroup.WithContext(ctx)
	points := len(f.bank.kernels[0].offset)
	matrices := hostmem.Limit() / (4 * points * points)
	group.SetLimit(min(runtime.GOMAXPROCS(0), 8, max(matrices-heldMatrices, 0)+1)) // each solver may keep a whole matrix
	fits := make([][]*task, len(guesses))
	for g, guess := range guesses {
		classes := taskClasses(len(f.counts))
		fits[g] = make([]*task, len(classes))
		for t, class := range classes {
			group.Go(func() (err error) {
				fits[g][t], err = f.fitTask(ctx, class, guess.shares[class], func() { f.advance(2 / len(guesses)) })
				return err
			})
		}
	}
	if err := group.Wait(); err != nil {
		return guess{}, nil, err
	}
	best := 0
	for g, guess := range guesses {
		if guess.handicap*objective(fits[g]) < guesses[best].handicap*objective(fits[best]) {
			best = g
		}
	}
	return guesses[best], fits[best], nil
}

// fitTask fits one class against the rest, and calls step after each stage.
//
// With very few labels the weights can settle on the plain kernels before the
// unlabelled points have a say. So then a second fit starts from the fine graph's
// kernel, and is kept if it ends clearly lower.
func (f *fitter) fitTask(ctx context.Context, class int, share float64, step func()) (*task, error) {
	const fewLabels, clearly = 10, 0.8 // labels of a class on average; ratio of objectives
	solver := f.newSolver()
	defer solver.Close()
	share = f.poolShare(class, share)
	first := newTask(f.bank, f.labels, class, share, f.Options)
	if err := first.fit(ctx, solver, step); err != nil || len(f.labels) >= fewLabels*len(f.counts) {
		return first, err
	}
	second := newTask(f.bank, f.labels, class, share, f.Options)
	second.weights = f.bank.fineWeights()
	if err := second.fit(ctx, solver, func() {}); err != nil || second.objective < clearly*first.objective {
		return second, err
	}
	return first, nil
}

// poolShare turns a class's share of the unlabelled points into its share of the pool.
func (f *fitter) poolShare(class int, share float64) float64 {
	if f.bank.pool > 0 {
		return share
	}
	n := f.bank.kernels[0].matrix.Rows
	return (f.counts[class] + share*float64(n-len(f.labels))) / float64(n)
}

func objective(tasks []*task) (sum float64) {
	for _, t := range tasks {
		sum += t.objective
	}
	return sum
}

func (f *fitter) newSolver() *dual.Solver {
	return dual.NewSolver(f.device, dual.Options{Tolerance: tolerance})
}

func (f *fitter) advance(steps int) {
	f.progress.Lock()
	defer f.progress.Unlock()
	if f.done += steps; f.Progress != nil {
		f.Progress(f.done, f.total)
	}
}

// summarise completes s, whose rows and classes are set.
func (f *fitter) summarise(s *Summary, tasks []*task) {
	s.Objective = objective(tasks)
	for index, k := range f.bank.kernels {
		entry := k.KernelSummary
		for _, t := range tasks {
			entry.Weight += t.weights[index] / float64(len(tasks))
		}
		if entry.Manifold {
			s.ManifoldWeight += entry.Weight
		}
		s.Kernels = append(s.Kernels, entry)
	}

	s.Notes = []string{}
	note := func(format string, values ...any) { s.Notes = append(s.Notes, fmt.Sprintf(format, values...)) }
	if s.Unlabelled == 0 {
		note("every row is labelled, so the fit is supervised: leave a row's label empty to learn from it unlabelled")
	}
	if s.UnlabelledUsed < s.Unlabelled {
		note("learned from %d of the %d unlabelled rows, drawn with seed %d; the model predicts any row", s.UnlabelledUsed, s.Unlabelled, f.Seed)
	}
	var stranded int
	if s.Components, stranded = pieces(f.bank.fine, s.Labelled); stranded > 0 {
		note("the neighbour graph is disconnected: it has %d pieces, and %d rows lie in pieces with no label, "+
			"whose class rests on distance alone; label a row of each such group", s.Components, stranded)
	}
	for _, class := range s.Classes {
		if class.Assigned == 0 && f.bank.pool > 0 {
			note("class %q was given none of the unlabelled rows: label more of it, or give the classes' ratios", class.Name)
		}
	}
}
