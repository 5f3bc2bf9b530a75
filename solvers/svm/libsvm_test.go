package svm

import (
	"fmt"
	"math"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strconv"
	"strings"
	"testing"

	"gonum.org/v1/gonum/mat"

	"github.com/quell/quell/solvers/gram"
)

// libsvm runs one of LIBSVM's programs in dir, and returns what it prints.
func libsvm(t *testing.T, dir, program string, args ...string) string {
	t.Helper()
	python := os.Getenv("QUELL_PYTHON")
	if python == "" {
		t.Skip("set QUELL_PYTHON to the Python of an environment with LIBSVM's programs")
	}
	command := exec.CommandContext(t.Context(), filepath.Join(filepath.Dir(python), program), args...)
	command.Dir = dir
	output, err := command.CombinedOutput()
	if err != nil {
		t.Fatalf("%s: %v\n%s", program, err, output)
	}
	return string(output)
}

func writeLIBSVM(t *testing.T, path string, x *mat.Dense, y []float64) {
	var text []byte
	for i, target := range y {
		text = fmt.Append(text, target)
		for j, v := range x.RawRowView(i) {
			text = fmt.Appendf(text, " %d:%v", j+1, v)
		}
		text = append(text, '\n')
	}
	if err := os.WriteFile(path, text, 0o600); err != nil {
		t.Fatal(err)
	}
}

// askLIBSVM returns the sum of LIBSVM's objectives, and its predictions.
func askLIBSVM(t *testing.T, x *mat.Dense, y []float64, test *mat.Dense, p Params, flags string) (objective float64, predicted []float64) {
	dir := t.TempDir()
	writeLIBSVM(t, filepath.Join(dir, "train"), x, y)
	writeLIBSVM(t, filepath.Join(dir, "test"), test, make([]float64, test.RawMatrix().Rows))
	kind := map[gram.Kind]int{gram.Linear: 0, gram.Polynomial: 1, gram.RBF: 2}[p.Kernel.Kind]
	flags += fmt.Sprintf(" -t %d -g %v -r %v -d %d -c %v -p %v", kind, p.Kernel.Gamma, p.Kernel.Coef0, p.Kernel.Degree, p.C, p.Epsilon)
	for class, weight := range p.ClassWeights {
		flags += fmt.Sprintf(" -w%d %v", class, weight)
	}
	log := libsvm(t, dir, "svm-train", strings.Fields(flags+" train model")...)
	for _, match := range regexp.MustCompile(`obj = (\S+),`).FindAllStringSubmatch(log, -1) {
		objective += must(strconv.ParseFloat(match[1], 64))
	}
	libsvm(t, dir, "svm-predict", "test", "model", "predicted")
	for field := range strings.FieldsSeq(string(must(os.ReadFile(filepath.Join(dir, "predicted"))))) {
		predicted = append(predicted, must(strconv.ParseFloat(field, 64)))
	}
	return objective, predicted
}

var libsvmCases = []struct {
	rows, features int
	params         Params
}{
	{300, 4, Params{Kernel: gram.Kernel{Kind: gram.RBF, Gamma: 0.25}, C: 10, Epsilon: 0.1}},
	{200, 3, Params{Kernel: gram.Kernel{Kind: gram.RBF, Gamma: 0.5}, C: 1000, Epsilon: 0.05}},
	{300, 6, Params{Kernel: gram.Kernel{Kind: gram.Linear}, C: 1, Epsilon: 0.2}},
	{300, 5, Params{Kernel: gram.Kernel{Kind: gram.Polynomial, Gamma: 0.2, Coef0: 1, Degree: 3}, C: 0.5}},
	{3300, 5, Params{Kernel: gram.Kernel{Kind: gram.RBF, Gamma: 0.2}, C: 1, Epsilon: 0.2}},
	{700, 400, Params{Kernel: gram.Kernel{Kind: gram.RBF, Gamma: 0.0025}, C: 3, Epsilon: 0.3}},
}

// leeway widens a limit at a large C, which magnifies the rounding of each solver's kernel to float32.
func leeway(p Params) float64 { return 1 + p.C/500 }

func checkObjective(t *testing.T, p Params, fits []Fit, want float64) {
	t.Helper()
	var got float64
	for _, fit := range fits {
		got += fit.Objective
	}
	if t.Logf("objective %.6f, LIBSVM's %.6f", got, want); !(math.Abs(got-want) <= 1e-4*leeway(p)*math.Abs(want)) {
		t.Error("the objectives differ")
	}
}

func TestRegressionAgreesWithLIBSVM(t *testing.T) {
	for _, c := range libsvmCases {
		device, x, test := open(t), points(c.rows, c.features), points(100, c.features)
		y := targets(x)
		objective, want := askLIBSVM(t, x, y, test, c.params, "-s 3")
		model := must(FitSVR(t.Context(), device, x, column(y), []Params{c.params}, Options{}))
		checkObjective(t, c.params, model.Fits, objective)
		// Either solver may stop 1e-3 from the optimum at a training point, and new points magnify that.
		if got := must(model.Predict(t.Context(), device, test)); !(rms(got.RawMatrix().Data, want) <= 3e-3*leeway(c.params)) {
			t.Errorf("%+v: the predictions differ by %g", c, rms(got.RawMatrix().Data, want))
		}
	}
}

func TestClassificationAgreesWithLIBSVM(t *testing.T) {
	for _, c := range libsvmCases {
		device, x, test := open(t), points(c.rows, c.features), points(200, c.features)
		c.params.ClassWeights = []float64{1, 0.5, 3}
		classes, y := labels(x, 3), make([]float64, c.rows)
		for i, class := range classes {
			y[i] = float64(class)
		}
		objective, want := askLIBSVM(t, x, y, test, c.params, "-s 0")
		model := must(FitSVC(t.Context(), device, x, classes, 3, c.params, Options{}))
		checkObjective(t, c.params, model.Fits, objective)
		var differences int
		for i, class := range must(model.Predict(t.Context(), device, test)) {
			if float64(class) != want[i] {
				differences++
			}
		}
		if differences > 1 {
			t.Errorf("%+v: %d predictions differ", c, differences)
		}
	}
}
