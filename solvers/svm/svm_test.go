package svm

import (
	"errors"
	"math"
	"math/rand/v2"
	"runtime"
	"slices"
	"strings"
	"sync"
	"testing"

	"gonum.org/v1/gonum/floats"
	"gonum.org/v1/gonum/mat"

	"github.com/quell/quell/kernels"
	"github.com/quell/quell/kernels/cpu"
	"github.com/quell/quell/solvers/dual"
	"github.com/quell/quell/solvers/gram"
)

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func open(t *testing.T) kernels.Device {
	device := must(cpu.New(cpu.Options{}))
	t.Cleanup(func() {
		if used := device.Memory().Used; used != 0 {
			t.Errorf("%d bytes are still allocated", used)
		}
	})
	return device
}

func points(rows, cols int) *mat.Dense {
	r, values := rand.New(rand.NewPCG(uint64(rows), uint64(cols))), make([]float64, rows*cols)
	for i := range values {
		values[i] = r.NormFloat64()
	}
	return mat.NewDense(rows, cols, values)
}

// targets is a noisy function of the first two features.
func targets(x *mat.Dense) []float64 {
	y := points(x.RawMatrix().Rows, 1).RawMatrix().Data
	for i, noise := range y {
		y[i] = math.Sin(x.At(i, 0)) + x.At(i, 1)/2 + noise/10
	}
	return y
}

// labels is the sector in which the first two features lie. The first rows take
// the classes in order, since LIBSVM breaks ties by first appearance.
func labels(x *mat.Dense, classes int) []int {
	list := make([]int, x.RawMatrix().Rows)
	for i := range list {
		if list[i] = i; i >= classes {
			list[i] = int((math.Atan2(x.At(i, 0), x.At(i, 1))/math.Pi + 1) / 2 * float64(classes))
		}
	}
	return list
}

func column(y []float64) *mat.Dense { return mat.NewDense(len(y), 1, y) }

func rms(a, b []float64) float64 { return floats.Distance(a, b, 2) / math.Sqrt(float64(len(a))) }

func rbf(gamma, c float64) Params {
	return Params{Kernel: gram.Kernel{Kind: gram.RBF, Gamma: gamma}, C: c, Epsilon: 0.1}
}

func TestTargetsAreFittedOnTheirOwn(t *testing.T) {
	device, x, test := open(t), points(150, 3), points(40, 3)
	y := mat.NewDense(150, 4, nil)
	y.SetCol(0, targets(x))
	y.SetCol(1, mat.Col(nil, 2, x))
	y.SetCol(2, targets(x))
	y.SetCol(3, slices.Repeat([]float64{7}, 150))
	params := []Params{rbf(0.3, 10), rbf(0.3, 1), {Kernel: gram.Kernel{Kind: gram.Linear}, C: 1}, rbf(1, 1)}
	together := must(must(FitSVR(t.Context(), device, x, y, params, Options{})).Predict(t.Context(), device, test))
	for target := range params {
		alone := must(FitSVR(t.Context(), device, x, y.ColView(target), params[target:][:1], Options{}))
		if !mat.EqualApprox(must(alone.Predict(t.Context(), device, test)), together.ColView(target), 1e-5) {
			t.Errorf("target %d is fitted otherwise alone", target)
		}
	}
	if miss := rms(mat.Col(nil, 0, together), targets(test)); !(miss < 0.25) || math.Abs(together.At(0, 3)-7) > 1e-12 {
		t.Errorf("the error is %g, and the constant 7 is predicted as %g", miss, together.At(0, 3))
	}
}

func TestFitsFarFromTheOrigin(t *testing.T) {
	device, x := open(t), points(120, 3)
	var far mat.Dense
	far.Apply(func(_, _ int, v float64) float64 { return v + 1e5 }, x)
	for _, p := range []Params{rbf(0.5, 5), {Kernel: gram.Kernel{Kind: gram.Linear}, C: 5, Epsilon: 0.1}} {
		fitted := func(at *mat.Dense) []float64 {
			model := must(FitSVR(t.Context(), device, at, column(targets(x)), []Params{p}, Options{}))
			return must(model.Predict(t.Context(), device, at)).RawMatrix().Data
		}
		if miss := rms(fitted(x), fitted(&far)); !(miss < 3e-3) {
			t.Errorf("%s: moving the points moves the predictions by %g", p.Kernel.Kind, miss)
		}
	}
}

func TestDuplicateRows(t *testing.T) {
	device, x := open(t), mat.NewDense(5, 1, []float64{2, 2, 2, 2, 2})
	model := must(FitSVR(t.Context(), device, x, column([]float64{1, 9, 3, 2, 4}), []Params{rbf(1, 100)}, Options{}))
	if got := must(model.Predict(t.Context(), device, x)).At(0, 0); !(math.Abs(got-3) <= 0.101) {
		t.Errorf("got %g, want the median within epsilon", got)
	}
	for want, weights := range [][]float64{nil, {1, 2}} {
		p := rbf(1, 1)
		p.ClassWeights = weights
		classifier := must(FitSVC(t.Context(), device, x, []int{0, 1, 0, 1, 0}, 2, p, Options{}))
		if got := must(classifier.Predict(t.Context(), device, x))[0]; got != want {
			t.Errorf("with weights %v the class is %d", weights, got)
		}
	}
}

func TestManyClassesWithAnEmptyOne(t *testing.T) {
	device, x, test := open(t), points(900, 2), points(300, 2)
	shifted := func(x *mat.Dense) []int {
		list := labels(x, 6)
		for i := range list {
			list[i]++
		}
		return list
	}
	var done []float64
	options := Options{Progress: func(p dual.Progress) { done = append(done, p.Done) }}
	model := must(FitSVC(t.Context(), device, x, shifted(x), 7, rbf(1, 100), options))
	got, wrong := must(model.Predict(t.Context(), device, test)), 0
	for i, want := range shifted(test) {
		if got[i] != want {
			wrong++
		}
	}
	if wrong > 25 || slices.Contains(got, 0) {
		t.Errorf("%d wrong in %v", wrong, got)
	}
	if !slices.IsSorted(done) || done[len(done)-1] < 0.999 {
		t.Errorf("progress was %v", done)
	}
	defer runtime.GOMAXPROCS(runtime.GOMAXPROCS(5))
	if again := must(FitSVC(t.Context(), device, x, shifted(x), 7, rbf(1, 100), Options{})); !mat.Equal(again.Coef, model.Coef) {
		t.Error("the model depends on the number of threads")
	}
}

func TestBalancedWeights(t *testing.T) {
	if got := BalancedWeights([]int{0, 0, 0, 0, 2}, 3); !slices.Equal(got, []float64{0.625, 1, 2.5}) {
		t.Errorf("got %v", got)
	}
}

func TestFoldAgreesWithPlainFits(t *testing.T) {
	device, x, test := open(t), points(200, 3), points(50, 3)
	y, classes := targets(x), labels(x, 4)
	for _, options := range []Options{{}, {CacheBytes: 400_000}} { // with shared distances and without
		fold := must(NewFold(t.Context(), device, x, test, options))
		var group sync.WaitGroup
		for _, last := range []Params{rbf(0.1, 300), {Kernel: gram.Kernel{Kind: gram.Linear}, C: 1}} {
			group.Go(func() {
				var regression, classification Warm
				for _, p := range []Params{rbf(0.3, 1), rbf(0.4, 20), rbf(2, 0.1), last} {
					want := must(must(FitSVR(t.Context(), device, x, column(y), []Params{p}, Options{})).Predict(t.Context(), device, test))
					if miss := rms(must(fold.Regress(t.Context(), y, p, &regression)), want.RawMatrix().Data); !(miss < 3e-3) {
						t.Errorf("%+v: the predictions differ by %g", p, miss)
					}
					elected := must(must(FitSVC(t.Context(), device, x, classes, 4, p, Options{})).Predict(t.Context(), device, test))
					if !slices.Equal(must(fold.Classify(t.Context(), classes, 4, p, &classification)), elected) {
						t.Errorf("%+v: the classes differ", p)
					}
				}
				if must(fold.Regress(t.Context(), y, last, &regression)); regression.machines[0].fit.Steps != 0 {
					t.Errorf("a repeated fit took %d steps", regression.machines[0].fit.Steps)
				}
			})
		}
		group.Wait()
		fold.Close()
	}
}

func TestNoModelWithoutConvergence(t *testing.T) {
	x := points(100, 2)
	model, err := FitSVC(t.Context(), open(t), x, labels(x, 3), 3, rbf(1, 10), Options{MaxSteps: 3})
	if model != nil || !errors.Is(err, dual.ErrUnconverged) || !strings.Contains(err.Error(), "step limit") {
		t.Errorf("got %v and %v", model, err)
	}
}

func failure[T any](_ T, err error) error { return err }

func TestBadInput(t *testing.T) {
	ctx, device, x := t.Context(), open(t), points(6, 2)
	y, classes, good := column(targets(x)), []int{0, 1, 0, 1, 0, 1}, rbf(1, 1)
	regress := func(y mat.Matrix, params ...Params) error {
		return failure(FitSVR(ctx, device, x, y, params, Options{}))
	}
	classify := func(labels []int, weights ...float64) error {
		return failure(FitSVC(ctx, device, x, labels, 2, Params{Kernel: good.Kernel, C: 1, ClassWeights: weights}, Options{}))
	}
	spoil := func(change func(*SVC), at mat.Matrix) error {
		model := must(FitSVC(ctx, device, x, classes, 2, good, Options{}))
		change(model)
		return failure(model.Predict(ctx, device, at))
	}
	for want, err := range map[string]error{
		"C is 0":           regress(y, rbf(1, 0)),
		"gamma is NaN":     regress(y, rbf(math.NaN(), 1)),
		"epsilon is -1":    regress(y, Params{Kernel: good.Kernel, C: 1, Epsilon: -1}),
		"2 sets":           regress(y, good, good),
		"1x6 targets":      regress(y.T(), good),
		"row 2 is +Inf":    regress(column([]float64{0, 0, math.Inf(1), 0, 0, 0}), good),
		"of one class":     classify(make([]int, 6)),
		"label 2":          classify([]int{0, 1, 2, 0, 0, 0}),
		"5 labels":         classify(classes[1:]),
		"must be positive": classify(classes, 1, 0),
		"3 class weights":  classify(classes, 1, 1, 1),
		"have 6 features":  spoil(func(*SVC) {}, x.T()),
		"do not add up":    spoil(func(m *SVC) { m.Counts[1]++ }, x),
		"0 biases":         spoil(func(m *SVC) { m.Bias = nil }, x),
		"1 coefficients":   spoil(func(m *SVC) { m.Coef = nil }, x),
		"is not finite":    spoil(func(m *SVC) { m.Coef.Set(0, 0, math.NaN()) }, x),
		"and 0 kernels":    (&SVR{Bias: []float64{1}}).Validate(),
	} {
		if err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("want an error with %q, got %v", want, err)
		}
	}
}
