package svm

import (
	"fmt"
	"math"
	"slices"

	"github.com/quell/quell/solvers/dual"
	"github.com/quell/quell/solvers/gram"
)

// Params defines a fit.
type Params struct {
	Kernel gram.Kernel `json:"kernel"`
	// C is the cost of a unit of error.
	C float64 `json:"c"`
	// Epsilon is the error that a regression ignores.
	Epsilon float64 `json:"epsilon,omitempty"`
	// ClassWeights, which may be nil, multiplies C for the rows of each class.
	ClassWeights []float64 `json:"class_weights,omitempty"`
}

// Options configures the solver. Progress covers the whole fit, and is never
// called from two goroutines at once.
type Options = dual.Options

// Fit says how the solve for one target, or one pair of classes, went.
type Fit = dual.Fit

func finite(v float64) bool { return math.Abs(v) <= math.MaxFloat64 }

func positive(v float64) bool { return v > 0 && finite(v) }

func (p *Params) check() error {
	switch _, err := p.Kernel.Func(); {
	case err != nil:
		return err
	case !positive(p.C):
		return fmt.Errorf("the cost C is %g: it must be positive and finite", p.C)
	case p.Epsilon != 0 && !positive(p.Epsilon):
		return fmt.Errorf("epsilon is %g: it must be finite and not negative", p.Epsilon)
	case slices.ContainsFunc(p.ClassWeights, func(w float64) bool { return !positive(w * p.C) }):
		return fmt.Errorf("the class weights are %g: each must be positive and finite", p.ClassWeights)
	}
	return nil
}

// BalancedWeights returns the class weights that give each class the same total,
// and the rows a mean of 1. Each label is from 0 to classes-1.
func BalancedWeights(labels []int, classes int) []float64 {
	weights, present := make([]float64, classes), 0.0
	for _, label := range labels {
		if weights[label]++; weights[label] == 1 {
			present++
		}
	}
	for c, count := range weights {
		if weights[c] = 1; count > 0 {
			weights[c] = float64(len(labels)) / (present * count)
		}
	}
	return weights
}
