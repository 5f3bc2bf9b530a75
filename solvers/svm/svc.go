package svm

import (
	"context"
	"fmt"
	"slices"

	"gonum.org/v1/gonum/floats"
	"gonum.org/v1/gonum/mat"

	"github.com/quell/quell/kernels"
	"github.com/quell/quell/solvers/gram"
)

// SVC is a classifier with a machine for each pair of classes, in the order
// (0,1), (0,2), …, (1,2), …. Each votes, and the lowest class wins a tie.
type SVC struct {
	Kernel  gram.Kernel
	Vectors *mat.Dense // [support vectors × features], class by class
	Counts  []int      // of the support vectors of each class
	Sizes   []int      // the training rows of each class; one with none is never predicted
	// Coef is [support vectors × classes-1]: each vector's coefficient against
	// each class but its own.
	Coef *mat.Dense
	Bias []float64 // for each pair
	Fits []Fit     // for each pair; prediction does not need them
}

// FitSVC fits a classifier to labels from 0 to classes-1.
func FitSVC(ctx context.Context, device kernels.Device, x mat.Matrix, labels []int, classes int, params Params, options Options) (*SVC, error) {
	rows, _ := x.Dims()
	members, err := groupRows(labels, rows, classes, &params)
	if err != nil {
		return nil, fmt.Errorf("svm: %w", err)
	}
	f, err := newFeatures(x, params.Kernel)
	if err != nil {
		return nil, fmt.Errorf("svm: %w", err)
	}
	if len(members[labels[0]]) == rows {
		return nil, fmt.Errorf("svm: %w", errOneClass)
	}
	list := pairs(classes)
	machines := make([]machine, len(list))
	onHost := func(i int) bool { return f.OnHost(len(members[list[i][0]]) + len(members[list[i][1]])) }
	err = batch{len(list), onHost, func(ctx context.Context, w *worker, i int) (err error) {
		machines[i], err = w.separate(ctx, f, members, list[i], &params, nil)
		return err
	}}.run(ctx, device, options)
	if err != nil {
		return nil, fmt.Errorf("svm: %w", err)
	}
	return assembleSVC(x, params.Kernel, members, machines), nil
}

func assembleSVC(x mat.Matrix, kernel gram.Kernel, members classRows, machines []machine) *SVC {
	m := &SVC{Kernel: kernel, Counts: make([]int, len(members)), Sizes: members.sizes()}
	var places []int
	if m.Vectors, places = support(x, machines, slices.Concat(members...)); m.Vectors != nil {
		m.Coef = mat.NewDense(m.Vectors.RawMatrix().Rows, len(members)-1, nil)
	}
	counted := make([]bool, len(places))
	for i, classes := range pairs(len(members)) {
		machine := &machines[i]
		m.Bias, m.Fits = append(m.Bias, machine.bias), append(m.Fits, machine.fit)
		for at, row := range machine.rows {
			class, column := classes[0], classes[1]-1
			if machine.coef[at] < 0 {
				class, column = classes[1], classes[0]
			}
			if m.Coef.Set(places[row], column, machine.coef[at]); !counted[row] {
				counted[row] = true
				m.Counts[class]++
			}
		}
	}
	return m
}

// Validate reports whether the model's parts agree, as those from a file may not.
func (m *SVC) Validate() error {
	classes := len(m.Counts)
	if classes < 2 || classes > MaxClasses || len(m.Bias) != classes*(classes-1)/2 {
		return fmt.Errorf("svm: the model has %d biases for %d classes, not one for each pair", len(m.Bias), classes)
	}
	left, err := checkModel(m.Vectors, m.Coef, classes-1, m.Bias, m.Kernel)
	if err != nil {
		return err
	}
	for _, count := range m.Counts {
		if left -= count; count < 0 || left < 0 {
			left = -1
			break
		}
	}
	if left != 0 {
		return fmt.Errorf("svm: the model's counts of support vectors, %d, do not add up to those that it holds", m.Counts)
	}
	return nil
}

// Decisions returns a column for each pair of classes, which is positive for
// the rows of x where the pair's first class wins.
func (m *SVC) Decisions(ctx context.Context, device kernels.Device, x mat.Matrix) (*mat.Dense, error) {
	if err := checkInputs(m.Validate(), m.Vectors, x); err != nil {
		return nil, err
	}
	return m.decide(ctx, device, x)
}

func (m *SVC) decide(ctx context.Context, device kernels.Device, x mat.Matrix) (*mat.Dense, error) {
	rows, _ := x.Dims()
	classes, first := len(m.Counts), 0
	decisions := mat.NewDense(rows, len(m.Bias), slices.Repeat(m.Bias, rows))
	column := func(a, b int) int { return a*(2*classes-a-1)/2 + b - a - 1 }
	for class, count := range m.Counts {
		if count == 0 {
			continue
		}
		part := func(d *mat.Dense) *mat.Dense { return d.Slice(first, first+count, 0, d.RawMatrix().Cols).(*mat.Dense) }
		sums, err := expand(ctx, device, m.Kernel, x, part(m.Vectors), part(m.Coef))
		if err != nil {
			return nil, err
		}
		for i := range rows {
			row, against := decisions.RawRowView(i), sums.RawRowView(i)
			for lower, sum := range against[:class] {
				row[column(lower, class)] += sum
			}
			floats.Add(row[column(class, class+1):][:classes-1-class], against[class:])
		}
		first += count
	}
	return decisions, nil
}

// Predict returns the class of each row of x.
func (m *SVC) Predict(ctx context.Context, device kernels.Device, x mat.Matrix) ([]int, error) {
	const blockDecisions = 8 << 20
	if err := checkInputs(m.Validate(), m.Vectors, x); err != nil {
		return nil, err
	}
	rows, cols := x.Dims()
	dense, ok := x.(*mat.Dense)
	if !ok {
		dense = mat.DenseCopyOf(x)
	}
	labels, classes, list := make([]int, 0, rows), len(m.Counts), pairs(len(m.Counts))
	for size := max(blockDecisions/len(m.Bias), 64); len(labels) < rows; {
		decisions, err := m.decide(ctx, device, dense.Slice(len(labels), min(len(labels)+size, rows), 0, cols))
		if err != nil {
			return nil, fmt.Errorf("rows from %d: %w", len(labels), err)
		}
		votes := make([]int, decisions.RawMatrix().Rows*classes)
		for row := range decisions.RawMatrix().Rows {
			for i, decision := range decisions.RawRowView(row) {
				votes[row*classes+list[i].winner(decision)]++
			}
		}
		labels = append(labels, elect(votes, classes)...)
	}
	return labels, nil
}
