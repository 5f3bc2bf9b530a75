package svm

import (
	"context"
	"fmt"
	"slices"

	"gonum.org/v1/gonum/mat"

	"github.com/quell/quell/kernels"
	"github.com/quell/quell/solvers/gram"
)

// SVR predicts target t as Bias[t] + Σ Coef[i,t]·Kernels[t](Vectors[i], x).
// Vectors and Coef are nil if every target is constant within its epsilon.
type SVR struct {
	Vectors *mat.Dense // [support vectors × features]
	Coef    *mat.Dense // [support vectors × targets]
	Bias    []float64
	Kernels []gram.Kernel
	Fits    []Fit // for each target; prediction does not need them
}

// regress fits one target. Each row has a variable for either side of the tube.
func (w *worker) regress(ctx context.Context, f features, y []float64, params *Params, start *machine) (machine, error) {
	p := w.pose(f.Kernel)
	for i, target := range y {
		if !finite(target) {
			return machine{}, fmt.Errorf("the target of row %d is %g", i, target)
		}
		addVariable(p, i, -params.Epsilon-target, -params.C, 0)
		addVariable(p, i, params.Epsilon-target, 0, params.C)
	}
	w.startFrom(start, params.C)
	return w.solve(ctx, f)
}

// FitSVR fits each column of y on its own. Params holds one set for all the
// targets, or one for each.
func FitSVR(ctx context.Context, device kernels.Device, x, y mat.Matrix, params []Params, options Options) (*SVR, error) {
	rows, targets := y.Dims()
	if points, _ := x.Dims(); points != rows || targets == 0 {
		return nil, fmt.Errorf("svm: %d points cannot be fitted to %dx%d targets", points, rows, targets)
	}
	if len(params) == 1 {
		params = slices.Repeat(params, targets)
	}
	if len(params) != targets {
		return nil, fmt.Errorf("svm: %d sets of parameters do not fit %d targets", len(params), targets)
	}
	model, machines := &SVR{}, make([]machine, targets)
	for _, p := range params {
		if err := p.check(); err != nil {
			return nil, fmt.Errorf("svm: %w", err)
		}
		model.Kernels = append(model.Kernels, p.Kernel)
	}
	first, err := newFeatures(x, params[0].Kernel)
	if err != nil {
		return nil, fmt.Errorf("svm: %w", err)
	}
	err = batch{targets, func(int) bool { return first.OnHost(rows) }, func(ctx context.Context, w *worker, t int) (err error) {
		f := first
		if params[t].Kernel != params[0].Kernel {
			f, err = newFeatures(x, params[t].Kernel)
		}
		if err == nil {
			machines[t], err = w.regress(ctx, f, mat.Col(nil, t, y), &params[t], nil)
		}
		if err != nil && targets > 1 {
			return fmt.Errorf("target %d: %w", t, err)
		}
		return err
	}}.run(ctx, device, options)
	if err != nil {
		return nil, fmt.Errorf("svm: %w", err)
	}
	model.assemble(x, machines)
	return model, nil
}

func (m *SVR) assemble(x mat.Matrix, machines []machine) {
	rows, _ := x.Dims()
	order := make([]int, rows)
	for i := range order {
		order[i] = i
	}
	var places []int
	if m.Vectors, places = support(x, machines, order); m.Vectors != nil {
		m.Coef = mat.NewDense(m.Vectors.RawMatrix().Rows, len(machines), nil)
	}
	for t, machine := range machines {
		m.Bias, m.Fits = append(m.Bias, machine.bias), append(m.Fits, machine.fit)
		for i, row := range machine.rows {
			m.Coef.Set(places[row], t, machine.coef[i])
		}
	}
}

// Validate reports whether the model's parts agree, as those from a file may not.
func (m *SVR) Validate() error {
	if len(m.Bias) == 0 || len(m.Kernels) != len(m.Bias) {
		return fmt.Errorf("svm: the model has %d biases and %d kernels, not one of each for each target", len(m.Bias), len(m.Kernels))
	}
	_, err := checkModel(m.Vectors, m.Coef, len(m.Bias), m.Bias, m.Kernels...)
	return err
}

// Predict returns a row of targets for each row of x.
func (m *SVR) Predict(ctx context.Context, device kernels.Device, x mat.Matrix) (*mat.Dense, error) {
	if err := checkInputs(m.Validate(), m.Vectors, x); err != nil {
		return nil, err
	}
	rows, _ := x.Dims()
	y := mat.NewDense(rows, len(m.Bias), slices.Repeat(m.Bias, rows))
	// Neighbouring targets with one kernel share its values.
	for from, to := 0, 0; m.Vectors != nil && from < len(m.Bias); from = to {
		for to < len(m.Bias) && m.Kernels[to] == m.Kernels[from] {
			to++
		}
		coef := m.Coef.Slice(0, m.Coef.RawMatrix().Rows, from, to).(*mat.Dense)
		sums, err := expand(ctx, device, m.Kernels[from], x, m.Vectors, coef)
		if err != nil {
			return nil, err
		}
		part := y.Slice(0, rows, from, to).(*mat.Dense)
		part.Add(part, sums)
	}
	return y, nil
}
