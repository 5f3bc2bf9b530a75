package tabular

import (
	"cmp"
	"context"
	"fmt"
	"math/rand/v2"
	"runtime"
	"slices"
	"sync"
	"sync/atomic"

	"github.com/quell/quell/data/table"
	"github.com/quell/quell/kernels"
	"github.com/quell/quell/solvers/dual"
	"github.com/quell/quell/solvers/gram"
	"github.com/quell/quell/solvers/semisup"
	"github.com/quell/quell/solvers/svm"
)

// Result tells how a model was fitted, and how good it is.
type Result struct {
	Method  Method    `json:"method"`
	Table   string    `json:"table"`
	Rows    int       `json:"rows"` // that the model was fitted on
	Inputs  []Input   `json:"inputs"`
	Classes []string  `json:"classes,omitempty"`
	Kernel  gram.Kind `json:"kernel,omitempty"`
	Targets []Target  `json:"targets"`
	// Relevance, if tuning chose it, multiplies each standardised input, or each
	// category of one. The targets' gammas apply after it.
	Relevance []float64 `json:"relevance,omitempty"`
	// SupportVectors counts the rows that the model keeps, over all targets.
	SupportVectors int  `json:"support_vectors,omitempty"`
	OutOfTime      bool `json:"out_of_time,omitempty"` // MaxTime cut the tuning short
	// Validation is nil if the error was not measured.
	Validation *Validated       `json:"validation,omitempty"`
	FewLabels  *semisup.Summary `json:"few_labels,omitempty"`
}

// Target is how one column was fitted. With [Semisup] it has only a name.
type Target struct {
	Name string `json:"name"`
	*Parameters
	// Objective is the dual's value, as LIBSVM prints it; of several classes, the sum over pairs.
	Objective float64 `json:"objective,omitempty"`
	Trials    []Trial `json:"trials,omitempty"` // if it was tuned
}

// fitter is one call of Fit.
type fitter struct {
	Options
	*dataset
	device    kernels.Device
	weights   []float64     // that the user gave the classes
	cores     chan struct{} // bounds the trial fits under way, and so their memory
	progress  progress
	outOfTime atomic.Bool
}

// Fit learns a model from a table.
func Fit(ctx context.Context, device kernels.Device, t *table.Table, o Options) (*Model, Result, error) {
	if err := o.Check(); err != nil {
		return nil, Result{}, err
	}
	o.Monitor = orSilent(o.Monitor)
	result := Result{Method: o.Method, Table: t.Path}
	d, err := load(t, o)
	if err != nil {
		return nil, Result{}, err
	}
	result.Rows, result.Inputs, result.Classes = d.rows(), d.inputs, d.classes
	f := &fitter{Options: o, dataset: d, device: device, cores: make(chan struct{}, runtime.GOMAXPROCS(0))}
	f.progress.monitor = o.Monitor
	fit := f.supervised
	if o.Method == Semisup {
		fit = f.fewLabels
	}
	model, err := fit(ctx, &result)
	if err != nil {
		return nil, Result{}, fmt.Errorf("%s: %w", result.Table, err)
	}
	return model, result, nil
}

func (f *fitter) random(round int) *rand.Rand { return rand.New(rand.NewPCG(f.Seed, uint64(round))) }

func (f *fitter) params(p Parameters, classWeights []float64) svm.Params {
	kernel := gram.Kernel{Kind: f.kernel(), Gamma: p.Gamma}
	if kernel.Kind == gram.Polynomial {
		kernel.Degree, kernel.Coef0 = cmp.Or(f.Degree, 3), valueOr(f.Coef0, 1)
	}
	return svm.Params{Kernel: kernel, C: p.C, Epsilon: p.Epsilon, ClassWeights: classWeights}
}

func (f *fitter) classWeights(labels []int) []float64 {
	weights := slices.Clone(f.weights)
	if f.Balanced {
		for class, weight := range svm.BalancedWeights(labels, len(f.classes)) {
			weights[class] *= cmp.Or(weight, 1) // a fold may lack the class
		}
	}
	return weights
}

func (f *fitter) newModel() *Model {
	return &Model{Method: f.Method, Inputs: f.inputs, Targets: f.targets, Classes: f.classes}
}

// solve fits an SVR or an SVM to rows.
func (f *fitter) solve(ctx context.Context, task string, rows []int, choices []choice) (m *Model, err error) {
	const whole = 100
	defer f.Monitor.Count(task, whole, whole)
	options := svm.Options{Tolerance: f.Tolerance, CacheBytes: f.CacheBytes, Progress: func(p dual.Progress) {
		f.progress.show(task, int(p.Done*whole), whole)
	}}
	m = f.newModel()
	m.inputs = f.inputScaling(rows).weighted(choices[0].relevance)
	x := m.inputs.apply(f.x, rows)
	for _, row := range rows {
		m.prints = append(m.prints, f.prints[row])
	}
	if f.Method == SVM {
		labels := f.labels(rows)
		m.svc, err = svm.FitSVC(ctx, f.device, x, labels, len(f.classes), f.params(choices[0].Parameters, f.classWeights(labels)), options)
		return m, err
	}
	var params []svm.Params
	for _, c := range choices {
		params = append(params, f.params(c.Parameters, nil))
	}
	m.targets = newScaling(f.y, rows)
	m.svr, err = svm.FitSVR(ctx, f.device, x, m.targets.apply(f.y, rows), params, options)
	return m, err
}

// describe adds the final model's parameters and size to a result.
func (f *fitter) describe(r *Result, m *Model, choices []choice) {
	r.Kernel, r.Rows, r.OutOfTime = f.kernel(), len(m.prints), f.outOfTime.Load()
	r.Relevance = choices[0].relevance
	for i, c := range choices {
		r.Targets = append(r.Targets, Target{Name: f.targets[i], Parameters: &c.Parameters, Trials: c.trials})
	}
	if vectors, _ := m.support(); *vectors != nil {
		r.SupportVectors, _ = (*vectors).Dims()
	}
	if m.svr != nil {
		for i, fit := range m.svr.Fits {
			r.Targets[i].Objective = fit.Objective
		}
		return
	}
	for _, fit := range m.svc.Fits {
		r.Targets[0].Objective += fit.Objective
	}
}

func (f *fitter) fewLabels(ctx context.Context, r *Result) (m *Model, err error) {
	o := f.FewLabels
	o.Seed, o.Progress = f.Seed, func(done, total int) { f.progress.show("fitting", done, total) }
	if len(f.Ratios) > 0 {
		if o.Ratios, err = byClass("--ratio", f.Ratios, f.classes, 0); err != nil {
			return nil, err
		}
		// Classes that are not named share the rest equally.
		rest := 1.0
		for _, ratio := range o.Ratios {
			rest -= ratio
		}
		if unnamed := len(f.classes) - len(f.Ratios); unnamed > 0 {
			o.Ratios, _ = byClass("--ratio", f.Ratios, f.classes, rest/float64(unnamed))
		}
	}
	m = f.newModel()
	labels := f.labels(sequence(f.rows()))
	for row, class := range labels {
		if class == unlabelled {
			labels[row] = semisup.Unlabelled
		} else {
			m.prints = append(m.prints, f.prints[row])
		}
	}
	var summary semisup.Summary
	if m.few, summary, err = semisup.Fit(ctx, f.device, f.x, labels, f.classes, o); err != nil {
		return nil, err
	}
	for _, note := range summary.Notes {
		f.Monitor.Warn(note)
	}
	r.Targets, r.FewLabels = []Target{{Name: f.targets[0]}}, &summary
	return m, nil
}

// progress lets searches that run side by side share one bar.
type progress struct {
	sync.Mutex
	monitor     Monitor
	done, total int
}

func (p *progress) expect(trials int) {
	p.Lock()
	defer p.Unlock()
	p.total += trials
}

func (p *progress) step() {
	p.Lock()
	defer p.Unlock()
	p.done++
	p.monitor.Count("annealing", p.done, p.total)
}

func (p *progress) show(task string, done, total int) {
	p.Lock()
	defer p.Unlock()
	p.monitor.Count(task, done, total)
}
