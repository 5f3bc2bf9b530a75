package semisup

import (
	"cmp"
	"fmt"
	"math"

	"gonum.org/v1/gonum/floats"
)

// Unlabelled is the label of a row whose class is not known.
const Unlabelled = -1

// Limits of a fit, which holds about eight square matrices of its points and
// solves a task for each class. What is past them is refused.
const (
	MaxPoints  = 12_000 // labelled rows, and the unlabelled rows that are used
	MaxClasses = 256
)

// Options are the settings of [Fit]. Zero values stand for the defaults, which
// need no tuning.
type Options struct {
	// C is the cost of a labelled row inside the margin (default 10).
	C float64
	// UnlabelledWeight is the weight of all the unlabelled rows together beside
	// that of all the labelled ones (default 1, and less past six classes). At 1, a
	// single unlabelled row never weighs more than a labelled one.
	UnlabelledWeight float64
	// Ratios are the classes' shares of the unlabelled rows, in any unit. By
	// default they are estimated.
	Ratios []float64
	// Neighbours is the size of a neighbourhood in the fine graph (default 10).
	// The coarse graph has five times as many.
	Neighbours int
	// Scale says how columns are scaled (default [Auto]).
	Scale Scale
	// MaxUnlabelled is how many unlabelled rows are used (default 3000). If there
	// are more, that many are drawn at random.
	MaxUnlabelled int
	// Seed chooses that draw. Nothing else is random.
	Seed uint64
	// Progress, if set, is called as the fit goes on, never twice at once.
	Progress func(done, total int)
}

// complete checks the options and fills in the defaults.
func (o Options) complete(classes []string) (Options, error) {
	o.C, o.UnlabelledWeight = cmp.Or(o.C, 10), cmp.Or(o.UnlabelledWeight, defaultWeight(len(classes)))
	o.Neighbours, o.MaxUnlabelled = cmp.Or(o.Neighbours, 10), cmp.Or(o.MaxUnlabelled, 3000)
	o.Scale = cmp.Or(o.Scale, Auto)
	switch {
	case !positive(o.C):
		return o, fmt.Errorf("the cost C is %v: give a number above 0", o.C)
	case !positive(o.UnlabelledWeight):
		return o, fmt.Errorf("the weight of the unlabelled rows is %v: give a number above 0", o.UnlabelledWeight)
	case o.Neighbours < 1 || o.Neighbours > maxNeighbours:
		return o, fmt.Errorf("the number of neighbours is %d: give 1 to %d", o.Neighbours, maxNeighbours)
	case o.MaxUnlabelled < 1:
		return o, fmt.Errorf("the number of unlabelled rows to use is %d: give 1 or more", o.MaxUnlabelled)
	case o.Scale != Auto && o.Scale != Standard && o.Scale != None:
		return o, fmt.Errorf("unknown scaling %q: choose %s, %s or %s", o.Scale, Auto, Standard, None)
	case o.Ratios == nil:
		return o, nil
	case len(o.Ratios) != len(classes):
		return o, fmt.Errorf("%d ratios for %d classes: give one for each class", len(o.Ratios), len(classes))
	}
	for class, ratio := range o.Ratios {
		if !positive(ratio) {
			return o, fmt.Errorf("the ratio of class %q is %v: give a number above 0", classes[class], ratio)
		}
	}
	o.Ratios = shares(o.Ratios)
	return o, nil
}

const maxNeighbours = 50

// defaultWeight falls quickly past six classes. A class is then so small a part of
// the rows that its own unlabelled rows start out on the side of the rest, and are
// pushed further from it.
func defaultWeight(classes int) float64 { return min(1, math.Pow(6/float64(classes), 3)) }

func positive(x float64) bool { return x > 0 && !math.IsInf(x, 0) }

// shares returns the amounts as parts of their sum.
func shares(amounts []float64) []float64 {
	return floats.ScaleTo(make([]float64, len(amounts)), 1/floats.Sum(amounts), amounts)
}

// Summary tells what a fit used and found.
type Summary struct {
	Labelled       int  `json:"labelled"`
	Unlabelled     int  `json:"unlabelled"`
	UnlabelledUsed int  `json:"unlabelled_used"`
	Standardised   bool `json:"standardised"`
	// Components counts the connected pieces of the fine graph.
	Components int            `json:"components"`
	Classes    []ClassSummary `json:"classes"`
	Balance    Balance        `json:"balance"`
	// Kernels have weights that add up to 1: their means over the tasks.
	Kernels []KernelSummary `json:"kernels"`
	// ManifoldWeight is the sum of the deformed kernels' weights.
	ManifoldWeight float64 `json:"manifold_weight"`
	// Objective is the minimised cost, added up over the tasks.
	Objective float64 `json:"objective"`
	// Notes are what the user should be told.
	Notes []string `json:"notes"`
}

// ClassSummary is one class of a fit.
type ClassSummary struct {
	Name     string `json:"name"`
	Labelled int    `json:"labelled"`
	// Ratio is the share that the balance constraint aimed at.
	Ratio float64 `json:"ratio"`
	// Assigned counts the unlabelled rows, of those used, that it was given.
	Assigned int `json:"assigned"`
}

// KernelSummary is one kernel of the mix.
type KernelSummary struct {
	Name     string  `json:"name"`
	Manifold bool    `json:"manifold"` // whether a Laplacian deforms it
	Gamma    float64 `json:"gamma"`    // on the scaled columns
	Weight   float64 `json:"weight"`
}
