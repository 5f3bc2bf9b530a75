package tabular

import (
	"context"
	"errors"
	"math"
	"slices"

	"golang.org/x/sync/errgroup"
	"gonum.org/v1/gonum/floats"
	"gonum.org/v1/gonum/mat"

	"github.com/quell/quell/kernels"
	"github.com/quell/quell/solvers/anneal"
	"github.com/quell/quell/solvers/dual"
	"github.com/quell/quell/solvers/svm"
)

const (
	// A trial's fit need only rank it, and one that takes more steps is not worth having.
	trialTolerance = 0.01
	stepsPerRow    = 300

	// The parts of a penalty.
	costWeight = 0.002
	sizeWeight = 0.004  // for each doubling of the table past refineRows
	quickRows  = 25_000 // up to which the final fit is too quick for that to count

	// raceMargin, over the root of the rows seen so far, is the lag in energy that ends a trial.
	raceMargin = 0.3
)

// fold is a split, standardised by its training rows, with the distances that
// all trials and targets share.
type fold struct {
	*svm.Fold
	split
	y       [][]float64 // for each target of a regression, standardised
	scaling scaling     // of y
	labels  []int
	weights []float64 // of the classes
}

func (f *fitter) newFold(ctx context.Context, s split, relevance []float64) (*fold, error) {
	inputs, one := f.inputScaling(s.train).weighted(relevance), &fold{split: s}
	if f.Method == SVR {
		one.scaling = newScaling(f.y, s.train)
		y := one.scaling.apply(f.y, s.train)
		for target := range f.targets {
			one.y = append(one.y, mat.Col(nil, target, y))
		}
	} else {
		one.labels = f.labels(s.train)
		one.weights = f.classWeights(one.labels)
	}
	options := svm.Options{Tolerance: max(f.Tolerance, trialTolerance), MaxSteps: stepsPerRow * max(len(s.train), 100), CacheBytes: f.CacheBytes}
	if f.CacheBytes > 0 || f.device.Info().ID == "cpu" { // trials run side by side, two for each target
		options.CacheBytes = kernels.CeilDiv(options.HostCacheBytes(), min(cap(f.cores), 2*len(f.targets)))
	}
	var err error
	one.Fold, err = svm.NewFold(ctx, f.device, inputs.apply(f.x, s.train), inputs.apply(f.x, s.test), options)
	return one, err
}

// chain is the search for one target's parameters. It remembers the current
// point's solutions, from which each trial starts, and its losses, against which
// each trial races.
type chain struct {
	*fitter
	folds  []*fold
	target int
	ranges []anneal.Range
	prior  float64 // the weight of the distance from the ranges' starts
	tested int     // rows, over all folds
	unit   float64 // the loss that is a score of 1
	floor  float64 // is added to a score, so that a perfect one has a logarithm

	warm   []svm.Warm
	losses []float64 // for each fold; nil before the first point is accepted
}

func newChain(f *fitter, folds []*fold, target int, ranges []anneal.Range, prior float64) *chain {
	c := &chain{fitter: f, folds: folds, target: target, ranges: ranges, prior: prior, warm: make([]svm.Warm, len(folds))}
	for _, fold := range folds {
		c.tested += len(fold.test)
		if f.Method == SVR {
			c.unit += float64(len(fold.test)) * fold.scaling.Std[target] * fold.scaling.Std[target]
			continue
		}
		for _, row := range fold.test {
			c.unit += fold.weights[f.class(row)]
		}
	}
	if c.unit == 0 {
		c.unit = 1 // a constant target
	}
	if c.floor = 1e-6; f.Method != SVR {
		const mistakes = 3 // so that one mistake more or less is never a large step
		c.floor = mistakes / float64(c.tested)
	}
	return c
}

// penalty is added to the logarithm of the score. Its first part keeps a small
// table from chasing noise far from where the search began, and fades with size.
// Its second prefers, among equals, the smaller C, which is quicker to fit. Its
// third does so more firmly for a large table, whose final fit is most of the
// work, and prefers a wider epsilon too, which leaves fewer support vectors.
func (c *chain) penalty(point []float64) float64 {
	distance := 0.0
	for i, r := range c.ranges {
		if r.Min < r.Max {
			distance += math.Pow(math.Log(point[i]/r.Start), 2)
		}
	}
	cost, doublings := math.Log1p(point[0]), 0.0
	if c.rows() > quickRows {
		doublings = math.Log2(float64(c.rows()) / refineRows)
	}
	narrowness := math.Log(1 / max(point[2], leastEpsilon))
	return c.prior*distance/float64(c.tested) + costWeight*cost + sizeWeight*doublings*(cost+narrowness)
}

// score undoes energy.
func (c *chain) score(t anneal.Trial) float64 {
	return max(0, math.Exp(t.Energy-c.penalty(t.Point))-c.floor)
}

// energy is an [anneal.Objective]. Folds run two at a time, whatever the number
// of cores, and a trial that is clearly behind after a pair goes no further.
func (c *chain) energy(ctx context.Context, point []float64, limit float64) (float64, error) {
	warm, losses := slices.Clone(c.warm), make([]float64, len(c.folds))
	var energy float64
	for done, seen := 0, 0; done < len(c.folds); {
		var pair errgroup.Group
		for range min(2, len(c.folds)-done) {
			i := done
			pair.Go(func() (err error) {
				losses[i], err = c.loss(ctx, c.folds[i], parametersAt(point), &warm[i])
				return err
			})
			done, seen = done+1, seen+len(c.folds[i].test)
		}
		if err := pair.Wait(); errors.Is(err, dual.ErrUnconverged) {
			return math.Inf(1), nil
		} else if err != nil {
			return 0, err
		}
		score := floats.Sum(losses)/c.unit + c.floor
		if done < len(c.folds) && c.losses != nil {
			score *= (floats.Sum(c.losses)/c.unit + c.floor) / (floats.Sum(c.losses[:done])/c.unit + c.floor)
		}
		if energy = math.Log(score) + c.penalty(point); energy > limit+raceMargin/math.Sqrt(float64(seen)) {
			return energy, nil
		}
	}
	if energy <= limit {
		c.warm, c.losses = warm, losses
	}
	return energy, nil
}

// loss fits a fold, and returns the squared error or the weight of the mistakes on its test rows.
func (c *chain) loss(ctx context.Context, fold *fold, p Parameters, warm *svm.Warm) (loss float64, err error) {
	c.cores <- struct{}{}
	defer func() { <-c.cores }()
	if c.Method == SVR {
		predicted, err := fold.Regress(ctx, fold.y[c.target], c.params(p, nil), warm)
		for i, value := range predicted {
			miss := fold.scaling.restore(c.target, value) - c.y.At(fold.test[i], c.target)
			loss += miss * miss
		}
		return loss, err
	}
	predicted, err := fold.Classify(ctx, fold.labels, len(c.classes), c.params(p, fold.weights), warm)
	for i, class := range predicted {
		if truth := c.class(fold.test[i]); class != truth {
			loss += fold.weights[truth]
		}
	}
	return loss, err
}
