package metrics_test

import (
	"bytes"
	"encoding/json"
	"fmt"
	"math"
	"math/rand/v2"
	"os"
	"os/exec"
	"testing"

	"github.com/quell/quell/metrics"
)

type labelling struct {
	Classes          int
	Truth, Predicted []int
}

func (l labelling) scores() metrics.Scores {
	confusion := metrics.NewConfusion(l.Classes)
	for i, truth := range l.Truth {
		confusion.Add(truth, l.Predicted[i])
	}
	return confusion.Scores(make([]string, l.Classes))
}

func checkScores(t *testing.T, l labelling, want [4]float64) {
	t.Helper()
	s := l.scores()
	for i, got := range [4]float64{s.Accuracy, s.Precision, s.Recall, s.F1} {
		if !(math.Abs(got-want[i]) < 1e-12) {
			t.Errorf("%+v: %s is %v, want %v", l, []string{"accuracy", "precision", "recall", "F1"}[i], got, want[i])
		}
	}
}

func TestKnownAnswers(t *testing.T) {
	checkScores(t, labelling{3, []int{0, 1, 2, 0, 1, 2}, []int{0, 2, 1, 0, 0, 1}}, [4]float64{1. / 3, 2. / 9, 1. / 3, 4. / 15})
	// A class that never occurs is left out of the averages.
	checkScores(t, labelling{3, []int{0, 2}, []int{0, 2}}, [4]float64{1, 1, 1, 1})
	// One that is only predicted counts.
	checkScores(t, labelling{2, []int{0, 0}, []int{0, 1}}, [4]float64{0.5, 0.5, 0.25, 1. / 3})
	checkScores(t, labelling{Classes: 2}, [4]float64{})
}

// askPython gives a script its cases, and returns its answer, both as JSON.
func askPython[T any](t *testing.T, script string, cases any) (want T) {
	t.Helper()
	python := os.Getenv("QUELL_PYTHON")
	if python == "" {
		t.Skip("set QUELL_PYTHON to a Python that has scikit-learn and scikit-image")
	}
	input, err := json.Marshal(cases)
	if err != nil {
		t.Fatal(err)
	}
	command := exec.CommandContext(t.Context(), python, "-c", script)
	command.Stdin = bytes.NewReader(input)
	output, err := command.Output()
	if err != nil {
		t.Fatal(err)
	}
	if err := json.Unmarshal(output, &want); err != nil {
		t.Fatal(err)
	}
	return want
}

const scikitLearn = `
import json, sys
from sklearn.metrics import accuracy_score, precision_recall_fscore_support as scores
print(json.dumps([
    [accuracy_score(c["Truth"], c["Predicted"]), *scores(c["Truth"], c["Predicted"], average="macro", zero_division=0)[:3]]
    for c in json.load(sys.stdin)
]))`

func TestAgainstScikitLearn(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	cases := make([]labelling, 100)
	for i := range cases {
		l := labelling{Classes: 2 + random.IntN(12)}
		for range 1 + random.IntN(40) {
			truth := random.IntN(l.Classes)
			l.Truth = append(l.Truth, truth)
			l.Predicted = append(l.Predicted, []int{truth, random.IntN(l.Classes)}[random.IntN(2)])
		}
		cases[i] = l
	}
	want := askPython[[][4]float64](t, scikitLearn, cases)
	for i, l := range cases {
		checkScores(t, l, want[i])
	}
}

func Example() {
	confusion := metrics.NewConfusion(2)
	for _, sample := range [][2]int{{0, 0}, {0, 0}, {0, 1}, {1, 1}} {
		confusion.Add(sample[0], sample[1])
	}
	scores := confusion.Scores([]string{"dot", "dash"})
	fmt.Printf("accuracy %.2f, macro F1 %.2f\n", scores.Accuracy, scores.F1)
	// Output: accuracy 0.75, macro F1 0.73
}
