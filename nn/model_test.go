package nn

import (
	"bytes"
	"math"
	"reflect"
	"slices"
	"testing"

	"github.com/nlpodyssey/safetensors"

	"github.com/quell/quell/kernels/reference"
)

func TestBadSpecsAreExplained(t *testing.T) {
	for want, spoil := range map[string]func(*Spec){
		"use at least 16x16":      func(s *Spec) { s.Height = 15 },
		"use at least 63x63":      func(s *Spec) { s.Architecture.Name = "paper" },
		"use one of":              func(s *Spec) { s.Architecture.Name = "large" },
		"the width is 0":          func(s *Spec) { s.Architecture.Width = 0 },
		"use none or batch":       func(s *Spec) { s.Architecture.Norm = "layer" },
		"each side must be":       func(s *Spec) { s.Width = 1 << 20 },
		"5 channels":              func(s *Spec) { s.Channels = 5 },
		"resize rule":             func(s *Spec) { s.Resize = "crop" },
		"at least 2 classes":      func(s *Spec) { s.Classes = s.Classes[:1] },
		"not JSON":                func(s *Spec) { s.Origin = []byte("{") },
		"one for each":            func(s *Spec) { s.Mean = nil },
		"std 0":                   func(s *Spec) { s.Std[1] = 0 },
		"mean NaN":                func(s *Spec) { s.Mean[2] = math.NaN() },
		"past the limit of 65536": func(s *Spec) { s.Height, s.Width = 4096, 4096 },
	} {
		spec := testSpec("small", 8, "batch", 32, 32)
		spoil(&spec)
		expectError(t, spec.Validate(), want)
	}
}

func TestInitialValues(t *testing.T) {
	spec := testSpec("small", 8, "batch", 32, 32)
	model := must(NewModel(spec, 1))
	fanIns := map[string]float64{"denoiser.down.4.conv2.weight": 128 * 9, "denoiser.up.0.weight": 64 * 4, "classifier.classifier.0.weight": 128}
	for _, p := range model.layout.parameters {
		fanIn, ok := fanIns[p.name]
		if !ok {
			continue
		}
		delete(fanIns, p.name)
		data, mean, square := valuesOf(model, p, values), 0.0, 0.0
		for _, value := range data {
			unit := float64(value) * math.Sqrt(fanIn) // uniform within ±1
			mean, square = mean+unit/float64(len(data)), square+unit*unit/float64(len(data))
		}
		expectClose(t, p.name, []float64{mean, 3 * square, float64(slices.Max(data)) * math.Sqrt(fanIn)}, []float64{0, 1, 1}, 0.02)
	}
	if len(fanIns) > 0 {
		t.Errorf("the model lacks %v", fanIns)
	}
	// A file is made row by row, and the device's copy piece by piece.
	uploaded := must(newTrainer(t, reference.New(), must(NewModel(spec, 1)), adam(1)).Snapshot(false))
	if file := stateOf(model); !bytes.Equal(file, stateOf(uploaded)) || bytes.Equal(file, stateOf(must(NewModel(spec, 1<<32+1)))) {
		t.Error("the values do not follow from the seed alone")
	}
}

func TestSpecSurvivesTheFile(t *testing.T) {
	want := zooModel().Spec()
	want.Classes[0], want.Origin = `"Ä" <b>`, []byte(`{"seed":1}`)
	if got := must(ReadModel(stateOf(must(NewModel(want, 1))))).Spec(); !reflect.DeepEqual(got, want) {
		t.Errorf("got %+v, want %+v", got, want)
	}
}

func TestModelFileLeavesOutTheOptimizer(t *testing.T) {
	model := zooModel()
	trainer := newTrainer(t, reference.New(), model, adam(2))
	check(t, trainer.Step(randomBatch(model.spec, 2, 1), adamStep(0)))
	state := stateOf(must(trainer.Snapshot(true)))
	var file bytes.Buffer
	check(t, must(ReadModel(state)).Write(&file))
	if !bytes.Equal(file.Bytes(), stateOf(must(trainer.Snapshot(false)))) || bytes.Contains(file.Bytes(), []byte("optimizer")) {
		t.Error("the model file is not the weights alone")
	}
}

func TestBadModelFilesAreExplained(t *testing.T) {
	file := stateOf(zooModel())
	edit := func(from, to string) []byte { return bytes.Replace(file, []byte(from), []byte(to), 1) }
	tensors := map[string]safetensors.TensorView{}
	for _, named := range must(safetensors.Deserialize(file)).Tensors() {
		tensors[named.Name] = named.TensorView
	}
	bare := must(safetensors.Serialize(tensors, nil))
	for want, data := range map[string][]byte{
		"upgrade Quell":              edit(`format\":1`, `format\":2`),
		"no format version":          edit(`format\":1`, `formal\":1`),
		"unknown architecture":       edit(`zoo`, `zip`),
		"stem.weight has the shape":  edit(`width\":4`, `width\":5`),
		"lacks the tensor head.bias": edit(`head.bias`, `head.bios`),
		"save it as float32":         edit(`F32`, `I32`),
		"no \"quell\" metadata":      bare,
	} {
		_, err := ReadModel(data)
		expectError(t, err, want)
	}
	for _, length := range []int{0, 7, 100, len(file) - 1} {
		_, err := ReadModel(file[:length])
		expectError(t, err, "cut short")
	}

	if !bytes.Equal(stateOf(must(ReadWeights(zooModel().spec, bare))), file) {
		t.Error("weights without metadata read differently")
	}
	tensors["extra"] = tensors["head.bias"]
	_, err := ReadWeights(zooModel().spec, must(safetensors.Serialize(tensors, nil)))
	expectError(t, err, "has the tensor extra")
}
