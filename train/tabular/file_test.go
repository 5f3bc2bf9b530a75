package tabular

import (
	"bytes"
	"context"
	"flag"
	"fmt"
	"os"
	"path/filepath"
	"reflect"
	"slices"
	"strings"
	"testing"

	"gonum.org/v1/gonum/floats"

	"github.com/quell/quell/checkpoints"
	"github.com/quell/quell/data/table"
	"github.com/quell/quell/kernels/cpu"
)

var record = flag.Bool("record", false, "write the model files of a new format version to testdata")

func stored(method Method, version int) string {
	return fmt.Sprintf("testdata/%s-v%d.model", method, version)
}

func TestSavedModelsPredictAlike(t *testing.T) {
	regression := fixed(SVR, "wave", "slope")
	regression.Folds = 3
	for text, o := range map[string]Options{waves(40, 1): regression, blobs(15, 15, 1): fixed(SVM, "kind"), blobs(30, 6, 1): fixed(Semisup, "kind")} {
		model, _ := fit(t, text, o)
		path := filepath.Join(t.TempDir(), "new", "model")
		if *record {
			path = stored(o.Method, Version)
		}
		if err := model.Save(path); err != nil || !IsModel(path) {
			t.Fatal(err)
		}
		if loaded := must(Load(path)); !reflect.DeepEqual(predict(t, loaded, text), predict(t, model, text)) || !reflect.DeepEqual(evaluate(t, loaded, text), evaluate(t, model, text)) {
			t.Errorf("%s: the loaded model differs", o.Method)
		}
	}
}

func TestVersion1StillOpens(t *testing.T) {
	model := must(Load(stored(SVR, 1)))
	got := must(model.Predict(t.Context(), device(t), parse("a,b\n1000000050,0.0005\n"), PredictOptions{Interval: 0.5}))
	var values []float64
	for _, column := range got {
		values = append(values, column.Values...)
	}
	if !floats.EqualApprox(values, []float64{-0.457, 80.598, -0.560, -0.354, 62.164, 99.031}, 1e-3) || evaluate(t, model, waves(40, 1)).Seen != 40 {
		t.Errorf("predicted %v", got)
	}
	for _, method := range []Method{SVM, Semisup} {
		if got := predict(t, must(Load(stored(method, 1))), "a,b\n0,0\n8,8\n16,0\n")[0].Texts; !slices.Equal(got, []string{"=cat", "dog", "10"}) {
			t.Errorf("%s predicted %v", method, got)
		}
	}
}

func TestFilesThatAreRefused(t *testing.T) {
	good, path := must(os.ReadFile(stored(SVR, 1))), filepath.Join(t.TempDir(), "file")
	_ = os.WriteFile(path, good[:len(good)/2], 0o666)
	if _, err := Load(path); !IsModel(path) || err == nil || !strings.Contains(err.Error(), "damaged") {
		t.Error(err)
	}
	c := must(checkpoints.Decode(good))
	c.State = bytes.Replace(c.State, []byte(`"version":1`), []byte(`"version":99`), 1)
	if _, err := decode(c); err == nil || !strings.Contains(err.Error(), "format 99") {
		t.Error(err)
	}
	_ = os.WriteFile(path, []byte(waves(3, 1)), 0o666)
	if err := must(Load(stored(SVR, 1))).Save(path); err == nil || string(must(os.ReadFile(path))) != waves(3, 1) {
		t.Errorf("a table was replaced: %v", err)
	}
}

func FuzzDecode(f *testing.F) {
	var files []checkpoints.Checkpoint
	for i, method := range []Method{SVR, SVM, Semisup} {
		files = append(files, must(checkpoints.Read(stored(method, 1))))
		f.Add(uint8(i), []byte(files[i].State))
	}
	d, rows := device(f), parse("a,b\n1,2\n")
	f.Fuzz(func(t *testing.T, which uint8, state []byte) {
		model, err := decode(checkpoints.Checkpoint{State: state, Blocks: files[int(which)%len(files)].Blocks})
		if err != nil {
			return
		}
		if p, err := model.Predict(t.Context(), d, rows, PredictOptions{}); err == nil && len(p) != len(model.Targets) {
			t.Errorf("%d columns for the targets %v", len(p), model.Targets)
		}
	})
}

func ExampleFit() {
	ctx := context.Background()
	device, _ := cpu.New(cpu.Options{})
	defer func() { _ = device.Close() }()

	squares := "side,area\n"
	for side := range 30 {
		squares += fmt.Sprintf("%d,%d\n", side, side*side)
	}
	known, _ := table.Parse("squares.csv", strings.NewReader(squares))
	model, result, _ := Fit(ctx, device, known, Options{Method: SVR, Targets: []string{"area"}})
	fmt.Printf("R² %.2f\n", result.Validation.Targets[0].R2)

	unknown, _ := table.Parse("new.csv", strings.NewReader("side\n24.5\n"))
	predictions, _ := model.Predict(ctx, device, unknown, PredictOptions{})
	fmt.Printf("%s %.1e\n", predictions[0].Name, predictions[0].Values[0])
	// Output:
	// R² 1.00
	// area 6.0e+02
}
