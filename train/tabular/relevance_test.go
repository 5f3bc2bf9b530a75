package tabular

import (
	"math"
	"math/rand/v2"
	"path/filepath"
	"slices"
	"testing"

	"gonum.org/v1/gonum/diff/fd"
	"gonum.org/v1/gonum/floats"
)

// distracted is a table whose target depends on its first input alone.
func distracted(rows int, seed uint64) string {
	return generate("a,b,c,d,y", rows, seed, func(_ int, r *rand.Rand) []any {
		a := r.Float64()
		return []any{a, r.Float64(), r.Float64(), r.Float64(), math.Sin(12*a) + 0.1*r.NormFloat64()}
	})
}

func TestTuningWeighsInputs(t *testing.T) {
	o := Options{Method: SVR, Targets: []string{"y"}, Validation: None}
	model, result := fit(t, distracted(80, 1), o)
	path := filepath.Join(t.TempDir(), "model")
	if err := model.Save(path); err != nil {
		t.Fatal(err)
	}
	r2 := evaluate(t, must(Load(path)), distracted(300, 2)).Targets[0].R2
	if w := result.Relevance; !(r2 > 0.9 && w[0] > 4*slices.Max(w[1:])) {
		t.Errorf("R² %v with weights %v", r2, w)
	}
	o.Gamma = new(1.0)
	if _, result = fit(t, distracted(80, 1), o); result.Relevance != nil {
		t.Errorf("a given gamma had weights %v", result.Relevance)
	}
}

func TestPilotSurvivesAConstantTarget(t *testing.T) {
	text := generate("a,y,flat", 30, 1, func(i int, _ *rand.Rand) []any { return []any{i, 2 * i, 7} })
	model, _ := fit(t, text, Options{Method: SVR, Targets: []string{"y", "flat"}})
	if got := predict(t, model, "a\n10.5\n"); !(math.Abs(got[0].Values[0]-21) < 0.5) || got[1].Values[0] != 7 {
		t.Errorf("predicted %v", got)
	}
}

func TestEvidenceSlopeMatchesDifferences(t *testing.T) {
	const rows = 25
	f := &fitter{dataset: must(load(parse(distracted(rows, 1)), Options{Method: SVR, Targets: []string{"d", "y"}}))}
	f.groupDuplicates(silent{})
	e := f.pilotBlocks(sequence(rows), f.random(0))[0]
	cost := func(at []float64) float64 {
		if err := e.measure(t.Context(), at); err != nil {
			t.Fatal(err)
		}
		return floats.Sum(e.costs)
	}
	at := process{0.5, -1, 0, -2, -0.3, -0.5, -3}
	want := fd.Gradient(nil, cost, at, &fd.Settings{Formula: fd.Central})
	if cost(at); !floats.EqualApprox(e.slope, want, 1e-5) {
		t.Errorf("slope %v, by differences %v", e.slope, want)
	}
}
