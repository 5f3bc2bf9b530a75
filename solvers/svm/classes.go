package svm

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/quell/quell/solvers/dual"
)

// MaxClasses is the most classes of a classifier, which has a machine for each pair.
const MaxClasses = 2000

// classRows lists the rows of each class.
type classRows [][]int

func groupRows(labels []int, rows, classes int, params *Params) (classRows, error) {
	switch err := params.check(); {
	case err != nil:
		return nil, err
	case len(labels) != rows:
		return nil, fmt.Errorf("%d labels do not fit %d points", len(labels), rows)
	case classes < 2 || classes > MaxClasses:
		return nil, fmt.Errorf("a classifier needs from 2 to %d classes, not %d", MaxClasses, classes)
	case params.ClassWeights != nil && len(params.ClassWeights) != classes:
		return nil, fmt.Errorf("%d class weights do not fit %d classes", len(params.ClassWeights), classes)
	}
	members := make(classRows, classes)
	for row, label := range labels {
		if label < 0 || label >= classes {
			return nil, fmt.Errorf("row %d has label %d, but there are %d classes", row, label, classes)
		}
		members[label] = append(members[label], row)
	}
	return members, nil
}

var errOneClass = errors.New("all rows are of one class: a classifier needs rows of at least two")

func (c classRows) sizes() []int {
	sizes := make([]int, len(c))
	for class, rows := range c {
		sizes[class] = len(rows)
	}
	return sizes
}

// pair is two classes, the lower first. A positive decision favours the first.
type pair [2]int

func (p pair) winner(decision float64) int {
	class := p[1]
	if decision > 0 {
		class = p[0]
	}
	return class
}

// pairs lists (0,1), (0,2), …, (1,2), …
func pairs(classes int) []pair {
	list := make([]pair, 0, classes*(classes-1)/2)
	for a := range classes {
		for b := a + 1; b < classes; b++ {
			list = append(list, pair{a, b})
		}
	}
	return list
}

// separate fits one pair. If a class has no rows, the other always wins.
func (w *worker) separate(ctx context.Context, f features, members classRows, classes pair, params *Params, start *machine) (machine, error) {
	first, second := members[classes[0]], members[classes[1]]
	if len(first) == 0 || len(second) == 0 {
		return machine{bias: float64(min(len(first), 1) - min(len(second), 1)), fit: Fit{Stop: dual.Converged}}, nil
	}
	upper, lower := params.C, -params.C
	if params.ClassWeights != nil {
		upper, lower = upper*params.ClassWeights[classes[0]], lower*params.ClassWeights[classes[1]]
	}
	for p := w.pose(f.Kernel); len(first)+len(second) > 0; {
		if len(second) == 0 || len(first) > 0 && first[0] < second[0] {
			addVariable(p, first[0], -1, 0, upper)
			first = first[1:]
		} else {
			addVariable(p, second[0], 1, lower, 0)
			second = second[1:]
		}
	}
	w.startFrom(start, params.C)
	m, err := w.solve(ctx, f)
	if err != nil && len(members) > 2 {
		err = fmt.Errorf("classes %d and %d: %w", classes[0], classes[1], err)
	}
	return m, err
}

// elect takes the votes for each class, row by row. It returns each row's class
// with the most, and the lowest among equals.
func elect(votes []int, classes int) []int {
	labels := make([]int, 0, len(votes)/classes)
	for row := range slices.Chunk(votes, classes) {
		labels = append(labels, slices.Index(row, slices.Max(row)))
	}
	return labels
}
