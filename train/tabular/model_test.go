package tabular

import (
	"bytes"
	"encoding/json"
	"fmt"
	"math"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"
)

// With 500 categories a block has about 2,000 rows, so 5,000 take three.
func TestBlocksAgreeWithTheRowsAlone(t *testing.T) {
	const sites, copies = 500, 10
	text := generate("a,site,b,y", sites, 1, func(i int, r *rand.Rand) []any {
		a, b := r.Float64(), r.Float64()
		return []any{a, fmt.Sprint("s", i), b, a - b + float64(i%2)}
	})
	o := fixed(SVR, "y")
	o.Categorical = []string{"site"}
	model, _ := fit(t, text, o)
	_, rows, _ := strings.Cut(text, "\n")
	long := text + strings.Repeat(rows, copies-1)

	want, got := predict(t, model, text)[0].Values, predict(t, model, long)[0].Values
	if !slices.EqualFunc(got, slices.Repeat(want, copies), func(a, b float64) bool { return math.Abs(a-b) < 1e-5 }) {
		t.Error("a row's prediction depends on its place in the table")
	}
	if e := evaluate(t, model, long); e.Seen != sites*copies || e.Targets[0].R2 < 0.95 {
		t.Errorf("%d rows were seen in training, and R² is %v", e.Seen, e.Targets[0].R2)
	}
}

func TestPredictionsAsJSON(t *testing.T) {
	var text bytes.Buffer
	p := Predictions{{Name: `"id"`, Texts: []string{"<a>", "b\n"}}, {Name: "y", Values: []float64{0.1, -1e300}}}
	if err := p.WriteJSON(&text); err != nil {
		t.Fatal(err)
	}
	var rows []map[string]any
	if err := json.Unmarshal(text.Bytes(), &rows); err != nil || len(rows) != 2 ||
		rows[0][`"id"`] != "<a>" || rows[1][`"id"`] != "b\n" || rows[0]["y"] != 0.1 || rows[1]["y"] != -1e300 {
		t.Errorf("%v in %s", err, &text)
	}
}

func TestAccentsMatchInEitherEncoding(t *testing.T) {
	composed := strings.NewReplacer("dog", "caf\u00e9", "a,b", "dur\u00e9e,b").Replace(blobs(30, 30, 1))
	model, _ := fit(t, strings.Replace(composed, "caf\u00e9", "cafe\u0301", 1), fixed(SVM, "kind"))
	e := evaluate(t, model, strings.ReplaceAll(composed, "\u00e9", "e\u0301"))
	if len(model.Classes) != 3 || e.Results[0].Accuracy != 1 {
		t.Errorf("classes %q, accuracy %v", model.Classes, e.Results[0].Accuracy)
	}
}

// Recordings of one class are often made in a row, so their times and numbers give it away.
func TestFeaturesBookkeepingIsNoInput(t *testing.T) {
	text := generate("entropy,trimmed_mean,time,recording,weight,label", 20, 1, func(i int, r *rand.Rand) []any {
		return []any{r.Float64(), r.Float64(), 0.5 * float64(i), i, r.Float64(), i / 10}
	})
	model, _ := fit(t, text, fixed(SVM, "label"))
	if got := fmt.Sprint(model.Inputs); got != "[{entropy []} {trimmed_mean []} {weight []}]" {
		t.Errorf("the inputs are %s", got)
	}
}
