package tabular

import (
	"math"
	"math/rand/v2"
	"reflect"
	"slices"
	"strings"
	"testing"
	"time"

	"gonum.org/v1/gonum/floats"

	"github.com/quell/quell/solvers/gram"
)

func TestTuningSuitsEachTarget(t *testing.T) {
	o := Options{Method: SVR, Targets: []string{"wave", "SLOPE"}}
	model, result := fit(t, waves(100, 1), o)
	if v := result.Validation; !v.Nested || v.Rows != 100 || !(result.Targets[0].Gamma > 3*result.Targets[1].Gamma) {
		t.Errorf("validation %+v, parameters %v and %v", v, result.Targets[0].Parameters, result.Targets[1].Parameters)
	}
	for i, target := range evaluate(t, model, waves(500, 2)).Targets {
		if told := result.Validation.Targets[i].R2; !(target.R2 > 0.97 && math.Abs(told-target.R2) < 0.02) {
			t.Errorf("%s: R² %v on new rows, %v reported", target.Name, target.R2, told)
		}
	}
	o.Validation = None
	if _, again := fit(t, waves(100, 1), o); !reflect.DeepEqual(again.Targets, result.Targets) {
		t.Error("one seed gave two searches")
	}
}

// The tuning score of noise is better than chance, since it was chosen for that.
func TestReportedErrorIsNotTheTuningScore(t *testing.T) {
	var tuning, reported float64
	for seed := range uint64(6) {
		_, result := fit(t, generate("a,b,c,y", 30, seed, func(_ int, r *rand.Rand) []any {
			return []any{r.Float64(), r.Float64(), r.Float64(), r.NormFloat64()}
		}), Options{Method: SVR, Targets: []string{"y"}})
		best := math.Inf(1)
		for _, trial := range result.Targets[0].Trials {
			if trial.Accepted {
				best = min(best, *trial.Score)
			}
		}
		tuning, reported = tuning+1-best, reported+result.Validation.Targets[0].R2
	}
	if !(reported < 0 && reported < tuning) {
		t.Errorf("R² of noise sums to %v as reported, and %v in tuning", reported, tuning)
	}
}

// Whatever happens to a held-out row, the others' predictions stay as they were.
func TestHeldOutRowsReachNeitherScalingNorTuning(t *testing.T) {
	o := Options{Method: SVR, Targets: []string{"wave"}, Ignore: []string{"slope"}, Validation: HoldOut, Trials: 8}
	text := waves(60, 1)
	_, before := fit(t, text, o)
	held := before.Validation.Targets[0]
	lines := strings.Split(text, "\n")
	lines[1+slices.Index(must(parse(text).Floats(2)), held.Truth[0])] = "1000000900,0.5,70,0"
	_, after := fit(t, strings.Join(lines, "\n"), o)
	if got := after.Validation.Targets[0]; got.Truth[0] != 70 || !floats.EqualApprox(got.Predicted[1:], held.Predicted[1:], 1e-5) {
		t.Errorf("predictions went from %v to %v", held.Predicted, got.Predicted)
	}
}

func TestGroupsAndCopiesAreHeldOutTogether(t *testing.T) {
	// Each part has its own level, which its place gives away and does not explain.
	parts := func(jitter float64) string {
		return generate("part,a,b,y", 120, 1, func(i int, r *rand.Rand) []any {
			own := rand.New(rand.NewPCG(uint64(i/4), 9))
			return []any{i / 4, own.Float64() + jitter*r.Float64(), own.Float64(), own.NormFloat64()}
		})
	}
	r2 := func(text, group string) float64 {
		o := fixed(SVR, "y")
		o.Gamma, o.Folds, o.Group, o.Inputs = new(30.0), 5, group, []string{"a", "b"}
		_, result := fit(t, text, o)
		return result.Validation.Targets[0].R2
	}
	if leaky, grouped, copies := r2(parts(1e-3), ""), r2(parts(1e-3), "part"), r2(parts(0), ""); !(leaky > 0.8 && grouped < 0.2 && copies < 0.2) {
		t.Errorf("R² %v by row, %v by group, %v of exact copies", leaky, grouped, copies)
	}
}

func TestIntervalsCover(t *testing.T) {
	o := fixed(SVR, "wave", "slope")
	o.Folds = 5
	model, _ := fit(t, waves(600, 1), o)
	for _, target := range evaluate(t, model, waves(3000, 2)).Targets {
		if !(math.Abs(*target.Coverage-CheckedLevel) < 0.04) {
			t.Errorf("%s: coverage %v", target.Name, *target.Coverage)
		}
	}
	if _, err := model.Margins(0.9999); err == nil || !strings.Contains(err.Error(), "at most 0.998") {
		t.Error(err)
	}
}

func TestGivenParametersAreKept(t *testing.T) {
	model, result := fit(t, waves(50, 1), fixed(SVR, "wave", "slope"))
	if _, err := model.Margins(0.9); err == nil || result.Validation != nil || result.Targets[1].Trials != nil || *result.Targets[1].Parameters != (Parameters{10, 1, 0.1}) {
		t.Errorf("%+v, %v", result, err)
	}
	_, result = fit(t, waves(50, 1), Options{Method: SVR, Targets: []string{"wave"}, C: new(3.0), Epsilon: new(0.0), Trials: 5})
	if target := result.Targets[0]; target.C != 3 || target.Epsilon != 0 || len(target.Trials) != 5 {
		t.Errorf("%+v", target)
	}
	_, result = fit(t, waves(50, 1), Options{Method: SVR, Targets: []string{"wave"}, MaxTime: time.Nanosecond})
	if !result.OutOfTime || len(result.Targets[0].Trials) > 1 {
		t.Errorf("%+v", result)
	}
}

func TestOtherKernels(t *testing.T) {
	for _, kind := range []gram.Kind{gram.Linear, gram.Polynomial} {
		model, _ := fit(t, waves(60, 1), Options{Method: SVR, Targets: []string{"slope"}, Ignore: []string{"wave"}, Kernel: kind, Trials: 15, Validation: None})
		if r2 := evaluate(t, model, waves(100, 2)).Targets[0].R2; !(r2 > 0.98) {
			t.Errorf("%s: R² %v", kind, r2)
		}
	}
}

func TestColumnsThatSayNothingAreLeftOut(t *testing.T) {
	var said diary
	o := fixed(SVR, "y", "flat target")
	o.Categorical, o.Monitor = []string{"alloy"}, &said
	model, result := fit(t, generate(",name,Part ID,a,constant,alloy,y,flat_target", 60, 1, func(i int, r *rand.Rand) []any {
		a := r.Float64()
		return []any{i, "p" + strings.Repeat("x", i), 100 + i, a, 0.3 + float64(i%2)*5e-17, []string{"tin", "zinc"}[i%2], a + 5*float64(i%2), 7.1}
	}), o)
	if want := []Input{{Name: "a"}, {"alloy", []string{"tin", "zinc"}}}; !reflect.DeepEqual(result.Inputs, want) ||
		!strings.Contains(said.String(), "unnamed 1, name, Part ID") || !strings.Contains(said.String(), "constant: constant") {
		t.Errorf("inputs %v; said %s", result.Inputs, said.String())
	}
	got := predict(t, model, "ALLOY,other,a\nzinc,x,0.5\ntin,,0.5\n")
	if !floats.EqualApprox(got[0].Values, []float64{5.5, 0.5}, 0.3) || !slices.Equal(got[1].Values, []float64{7.1, 7.1}) {
		t.Errorf("predicted %v", got)
	}
}

func TestClassifiers(t *testing.T) {
	for method, labelled := range map[Method]int{SVM: 90, Semisup: 6} {
		model, result := fit(t, blobs(90, labelled, 1), Options{Method: method, Targets: []string{"kind"}, Trials: 10})
		e := evaluate(t, model, blobs(90, 60, 2))
		if !slices.Equal(result.Classes, []string{"10", "=cat", "dog"}) || e.Rows != 60 || e.Seen != 0 || !(e.Results[0].Accuracy > 0.95) {
			t.Errorf("%s: classes %v, %+v", method, result.Classes, e)
		}
		if seen := evaluate(t, model, blobs(90, 90, 1)).Seen; seen != labelled {
			t.Errorf("%s: %d training rows were recognised", method, seen)
		}
	}
}

func TestClassWeights(t *testing.T) {
	rare := func(seed uint64) string {
		return generate("a,y", 400, seed, func(i int, r *rand.Rand) []any {
			class := max(0, 1-i%10)
			return []any{float64(class) + r.NormFloat64(), []string{"-1", "+1", "-1.0", "1"}[class+i/200*2]}
		})
	}
	recall := func(balanced bool, weights map[string]float64) float64 {
		o := fixed(SVM, "y")
		o.Balanced, o.ClassWeights = balanced, weights
		model, _ := fit(t, rare(1), o)
		return evaluate(t, model, rare(2)).Results[0].Classes[1].Recall
	}
	if plain, balanced, weighted := recall(false, nil), recall(true, nil), recall(false, map[string]float64{"+1": 9}); !(plain < 0.3 && balanced > 0.5 && weighted > 0.5) {
		t.Errorf("recall of the rare class: %v, %v balanced, %v weighted", plain, balanced, weighted)
	}
}

func TestRefusalsNameTheCause(t *testing.T) {
	const good = "a,y\n1,2\n2,3\n3,5\n"
	for _, c := range []struct {
		text string
		o    Options
		want string
	}{
		{"a,y\n1,2\n,3\n4,5\n", fixed(SVR, "y"), `row 2 (line 3), column "a": the value is missing`},
		{"a,y\n1,2\n2,high\n", fixed(SVR, "y"), `row 2 (line 3), column "y": "high" is not a number`},
		{"a,m,y\n1,tin,2\n2,tin,3\n", fixed(SVR, "y"), `--categorical "m"`},
		{"a,m,y\n1,2 cm,2\n2,3 cm,3\n", fixed(SVR, "y"), `"2 cm" is not a number`},
		{"a,y\n1,2\n1e200,3\n", fixed(SVR, "y"), `row 2 (line 3), column "a": 1e+200 is past the limit`},
		{"a,y\n1,2\n1,3\n", fixed(SVR, "y"), "no input that varies"},
		{"a,y\n1,cat\n2,cat\n", fixed(SVM, "y"), `only one class, "cat"`},
		{"a,y\n1,cat\n2,\n", fixed(Semisup, "y"), `only one class, "cat"`},
		{"a,y\n1,cat\n2,\n3,dog\n", fixed(SVM, "y"), "quell fit semisup"},
		{"a,y\n", fixed(SVR, "y"), "too few rows"},
		{waves(30, 1), fixed(SVM, "wave"), "quell fit svr"},
		{good, fixed(SVR), "give --target"},
		{good, fixed(SVR, "z"), "its columns are a, y"},
		{good, Options{Method: SVR, Targets: []string{"y"}, Inputs: []string{"y"}}, "is a target"},
		{good, Options{Method: SVR, Targets: []string{"y"}, Folds: 4}, "only 3 different rows"},
		{good, Options{Method: SVR, C: new(math.NaN())}, "--c is NaN"},
		{good, Options{Method: SVM, Targets: []string{"y"}, ClassWeights: map[string]float64{"4": 2}}, "the classes are 2, 3, 5"},
	} {
		if _, _, err := Fit(t.Context(), device(t), parse(c.text), c.o); err == nil || !strings.Contains(err.Error(), c.want) {
			t.Errorf("%.30q: got %v, want %s", c.text, err, c.want)
		}
	}
}

func TestTinyTablesCanBeTuned(t *testing.T) {
	for _, method := range []Method{SVR, SVM} {
		if _, result := fit(t, "a,y\n1,0\n2,0\n3,0\n9,1\n", Options{Method: method, Targets: []string{"y"}, Trials: 5}); result.Validation.Folds != 4 {
			t.Errorf("%s: %+v", method, result.Validation)
		}
	}
}

func TestLargeTablesAreTunedOnSamples(t *testing.T) {
	const rows = 50_000
	codes := make([]int, rows)
	codes[7], codes[8], codes[9] = 1, 1, 1
	f := &fitter{dataset: &dataset{inputs: []Input{{Name: "a"}}, classes: []string{"usual", "rare"}, y: codeColumn(codes), groups: sequence(rows)}}
	stages := f.stages(tuning{rows: sequence(rows)}, f.random(0))
	for i, limit := range []int{searchRows, refineRows} {
		for _, s := range stages[i].splits {
			if len(s.train) < limit || len(s.train) > limit+3 || !slices.Contains(f.labels(s.train), 1) ||
				slices.ContainsFunc(s.test, func(row int) bool { return slices.Contains(s.train, row) }) {
				t.Errorf("stage %d: %d training rows, without the rare class or with test rows", i, len(s.train))
			}
		}
	}
}
