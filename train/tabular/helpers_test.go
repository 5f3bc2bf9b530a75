package tabular

import (
	"fmt"
	"math"
	"math/rand/v2"
	"strings"
	"testing"

	"github.com/quell/quell/data/table"
	"github.com/quell/quell/kernels"
	"github.com/quell/quell/kernels/cpu"
)

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func device(t testing.TB) kernels.Device {
	d := must(cpu.New(cpu.Options{}))
	t.Cleanup(func() { _ = d.Close() })
	return d
}

func parse(text string) *table.Table { return must(table.Parse("t.csv", strings.NewReader(text))) }

// generate returns a table whose rows come from row.
func generate(header string, rows int, seed uint64, row func(i int, random *rand.Rand) []any) string {
	var text strings.Builder
	random := rand.New(rand.NewPCG(seed, 0))
	text.WriteString(header + "\n")
	for i := range rows {
		text.WriteString(strings.ReplaceAll(fmt.Sprintln(row(i, random)...), " ", ","))
	}
	return text.String()
}

// waves has inputs of unlike scales, one far from 0, and two targets with noise.
func waves(rows int, seed uint64) string {
	return generate("a,b,wave,slope", rows, seed, func(_ int, r *rand.Rand) []any {
		a, b := r.Float64(), r.Float64()
		return []any{1e9 + 100*a, b / 1000, math.Sin(9*a) + b + 0.05*r.NormFloat64(), 500*a - 300*b + 10*r.NormFloat64()}
	})
}

// blobs has three classes, of which only the first labelled rows show.
func blobs(rows, labelled int, seed uint64) string {
	return generate("a,b,kind", rows, seed, func(i int, r *rand.Rand) []any {
		kind := []string{"=cat", "dog", "10"}[i%3]
		if i >= labelled {
			kind = ""
		}
		return []any{8*float64(i%3) + r.NormFloat64(), 8*float64(i%3%2) + r.NormFloat64(), kind}
	})
}

func fixed(method Method, targets ...string) Options {
	return Options{Method: method, Targets: targets, C: new(10.0), Gamma: new(1.0)}
}

func fit(t *testing.T, text string, o Options) (*Model, Result) {
	t.Helper()
	model, result, err := Fit(t.Context(), device(t), parse(text), o)
	if err != nil {
		t.Fatal(err)
	}
	return model, result
}

func evaluate(t *testing.T, m *Model, text string) Evaluation {
	return must(m.Evaluate(t.Context(), device(t), parse(text), nil))
}

func predict(t *testing.T, m *Model, text string) Predictions {
	return must(m.Predict(t.Context(), device(t), parse(text), PredictOptions{}))
}

// diary is a Monitor that keeps what it is told.
type diary struct {
	silent
	strings.Builder
}

func (d *diary) Note(message string) { d.WriteString(message + "\n") }
func (d *diary) Warn(message string) { d.Note(message) }
