package svm

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"gonum.org/v1/gonum/floats"
	"gonum.org/v1/gonum/mat"

	"github.com/quell/quell/kernels"
	"github.com/quell/quell/solvers/dual"
	"github.com/quell/quell/solvers/gram"
)

// features is a kernel on the training points. A linear one is on points moved
// to their centre, where float32 resolves them; since the coefficients add up to
// zero, that changes only the bias.
type features struct {
	*dual.Kernel
	offsets []float64 // (x - centre)·centre for each point, if linear
}

func newFeatures(x mat.Matrix, kernel gram.Kernel) (f features, err error) {
	if kernel.Kind == gram.Linear {
		centre := gram.Centre(x)
		points, err := gram.Points(x, centre)
		if err != nil {
			return f, err
		}
		row := make([]float64, len(centre))
		for i := range points.Rows {
			floats.Sub(mat.Row(row, i, x), centre)
			f.offsets = append(f.offsets, floats.Dot(row, centre))
		}
		x = points
	}
	f.Kernel, err = dual.Features(x, kernel)
	return f, err
}

// machine is a solved problem: the coefficients that are not zero, by rising row.
type machine struct {
	rows []int
	coef []float64
	bias float64
	cost float64
	fit  Fit
}

// solve solves the problem posed on w, whose rows never fall.
func (w *worker) solve(ctx context.Context, f features) (machine, error) {
	solution, err := w.Solve(ctx, w.problem)
	if err != nil {
		return machine{}, err
	}
	m := machine{bias: solution.Bias, cost: w.cost, fit: solution.Fit}
	for i, beta := range solution.Beta {
		if row := w.problem.Rows[i]; beta != 0 {
			m.rows, m.coef = append(m.rows, row), append(m.coef, beta)
			if f.offsets != nil {
				m.bias -= beta * f.offsets[row]
			}
		}
	}
	return m, nil
}

// support returns the rows of x that any machine uses, in the given order, and
// the place of each of x's rows among them. The matrix is nil if there are none.
func support(x mat.Matrix, machines []machine, order []int) (vectors *mat.Dense, places []int) {
	rows, cols := x.Dims()
	used, places := make([]bool, rows), make([]int, rows)
	for _, m := range machines {
		for _, row := range m.rows {
			used[row] = true
		}
	}
	order = slices.DeleteFunc(slices.Clone(order), func(row int) bool { return !used[row] })
	if len(order) == 0 {
		return nil, places
	}
	vectors = mat.NewDense(len(order), cols, nil)
	for place, row := range order {
		places[row] = place
		mat.Row(vectors.RawRowView(place), row, x)
	}
	return vectors, places
}

// expand returns K(x, vectors)·coef. A linear kernel needs no more than a weight for each feature.
func expand(ctx context.Context, device kernels.Device, kernel gram.Kernel, x mat.Matrix, vectors, coef *mat.Dense) (*mat.Dense, error) {
	var product *mat.Dense
	if kernel.Kind == gram.Linear {
		var weights mat.Dense
		weights.Mul(vectors.T(), coef)
		product = &mat.Dense{}
		product.Mul(x, &weights)
	} else {
		var err error
		if product, err = kernel.Product(ctx, device, x, vectors, coef); err != nil {
			return nil, fmt.Errorf("svm: %w", err)
		}
	}
	if !finite(mat.Sum(product)) {
		return nil, errors.New("svm: a prediction is not finite: an input is NaN, or too far from the training points for this kernel")
	}
	return product, nil
}

// checkInputs says why a model cannot predict x, if it cannot.
func checkInputs(invalid error, vectors *mat.Dense, x mat.Matrix) error {
	switch rows, cols := x.Dims(); {
	case invalid != nil:
		return invalid
	case rows == 0:
		return errors.New("svm: there are no rows to predict")
	case vectors != nil && vectors.RawMatrix().Cols != cols:
		return fmt.Errorf("svm: the rows have %d features, and the model %d", cols, vectors.RawMatrix().Cols)
	}
	return nil
}

// checkModel checks what both kinds of model hold, and returns the number of support vectors.
func checkModel(vectors, coef *mat.Dense, columns int, bias []float64, functions ...gram.Kernel) (int, error) {
	for _, kernel := range functions {
		if _, err := kernel.Func(); err != nil {
			return 0, fmt.Errorf("svm: the model's kernel: %w", err)
		}
	}
	count, total := 0, floats.Sum(bias)
	if vectors != nil || coef != nil {
		if vectors == nil || coef == nil || vectors.IsEmpty() || coef.RawMatrix().Rows != vectors.RawMatrix().Rows || coef.RawMatrix().Cols != columns {
			return 0, fmt.Errorf("svm: the model needs %d coefficients for each support vector", columns)
		}
		count, total = vectors.RawMatrix().Rows, total+mat.Sum(vectors)+mat.Sum(coef)
	}
	if !finite(total) {
		return 0, errors.New("svm: the model holds a value that is not finite")
	}
	return count, nil
}
