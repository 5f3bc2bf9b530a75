package nn

import (
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"testing"

	"github.com/quell/quell/kernels"
)

// allMaps returns the maps of every class for a batch's first image, end to end.
func allMaps(t *testing.T, model *Model, device kernels.Device, b Batch) (maps []float32) {
	t.Helper()
	explainer := must(NewExplainer(model, PredictOptions{Device: device}))
	defer explainer.Close()
	for class := range model.spec.Classes {
		maps = append(maps, must(explainer.Explain(Batch{Images: b.Images[:model.spec.images(1).Len()]}, class)).Heat...)
	}
	if slices.Max(maps) != 1 {
		t.Errorf("the largest value of the maps is %v", slices.Max(maps))
	}
	return maps
}

func TestGradCAMMatchesPyTorch(t *testing.T) {
	python, dir := findPython(t), t.TempDir()
	var jobs []visionJob
	for _, name := range []string{"small", "paper", "alexnet", "vgg16", "resnet18", "resnet50", "mobilenetv2"} {
		spec := testSpec(name, 2, "batch", 67, 96)
		spec.Architecture.Denoiser = name == "small" || name == "paper" || name == "resnet18"
		jobs = append(jobs, visionJob{Spec: spec, Batch: randomBatch(spec, 2, 1)})
	}
	check(t, os.WriteFile(filepath.Join(dir, "jobs.json"), must(json.Marshal(jobs)), 0o600))
	var want [][]float32
	runScript(t, python, "gradcam.py", dir, &want)
	for i, job := range jobs {
		model := must(ReadWeights(job.Spec, must(os.ReadFile(filepath.Join(dir, fmt.Sprint(i, ".safetensors"))))))
		expectClose(t, job.Spec.Architecture.Name, allMaps(t, model, nil, job.Batch), want[i], 1e-3)
	}
}

func TestExplainerAgreesWithThePredictorOnAnyDevice(t *testing.T) {
	spec := testSpec("small", 2, "batch", 25, 34)
	spec.Decision = &Decision{Class: "d"}
	model, b := must(NewModel(spec, 1)), randomBatch(spec, 1, 1)
	expectClose(t, "maps", allMaps(t, model, pose("cuda:0", 16, 1<<30), b), allMaps(t, model, nil, b), 1e-3)

	b.Samples = []kernels.Sample{kernels.Unchanged()}
	b.Samples[0].Noise, b.Samples[0].Level = kernels.Gaussian, 0.2
	predictor, explainer, want := must(NewPredictor(model, PredictOptions{})), must(NewExplainer(model, PredictOptions{})), Evaluation{Restore: true}
	defer predictor.Close()
	defer explainer.Close()
	check(t, predictor.Evaluate(b, &want))
	got := must(explainer.Explain(b, Predicted))
	expectClose(t, "logits", got.Logits, want.Logits, 1e-5)
	expectClose(t, "input", got.Input, want.Input, 1e-6)
	expectClose(t, "restored image", got.Restored, want.Restored, 1e-5)
	if got.Class != 3 || !slices.Equal(got.Heat, must(explainer.Explain(b, 3)).Heat) {
		t.Errorf("the map is of class %d, and not that of the threshold", got.Class)
	}
	_, err := explainer.Explain(b, 5)
	expectError(t, err, "one of 5 classes")
}
