package nn

import (
	"encoding/json"
	"fmt"
	"math"
	"os"
	"path/filepath"
	"testing"

	"github.com/quell/quell/kernels"
	"github.com/quell/quell/nn/ops"
)

func TestClassifiersHaveTorchvisionsShapes(t *testing.T) {
	for name, want := range map[string]struct {
		parameters int // for 1000 classes
		head       string
		features   kernels.Shape
	}{
		"alexnet":     {61_100_840, "classifier.6", kernels.Shape{N: 1, H: 13, W: 13, C: 256}},
		"vgg16":       {138_357_544, "classifier.6", kernels.Shape{N: 1, H: 14, W: 14, C: 512}},
		"resnet18":    {11_689_512, "fc", kernels.Shape{N: 1, H: 7, W: 7, C: 512}},
		"resnet50":    {25_557_032, "fc", kernels.Shape{N: 1, H: 7, W: 7, C: 2048}},
		"mobilenetv2": {3_504_872, "classifier.1", kernels.Shape{N: 1, H: 7, W: 7, C: 1280}},
	} {
		spec := testSpec(name, 8, "batch", 224, 224)
		spec.Classes = make([]string, 1000)
		for i := range spec.Classes {
			spec.Classes[i] = fmt.Sprint(i)
		}
		if got := must(NewModel(spec, 1)).Parameters(); got != want.parameters {
			t.Errorf("%s has %d parameters, want %d", name, got, want.parameters)
		}
		for denoiser, prefix := range map[bool]string{false: "", true: "classifier."} {
			spec.Architecture.Denoiser = denoiser
			g := must(build(spec, 1))
			head, features := must(spec.Head()), ops.ShapeOf(g.Features.Shape())
			if head != prefix+want.head || features != want.features || (g.Restored != nil) != denoiser {
				t.Errorf("%+v has the head %s, the features %v and the restored images %v", spec.Architecture, head, features, g.Restored)
			}
		}
	}
}

func TestAModelThatRestoresRefusesTheDenoiser(t *testing.T) {
	spec := testSpec("zoo", 4, "none", 16, 16)
	spec.Architecture.Denoiser = true
	expectError(t, spec.Validate(), "leave out the denoiser")
}

func TestClassifiersFuseAllSumsAndReLUs(t *testing.T) {
	for name, norms := range map[string]int{"resnet18": 20, "resnet50": 53, "mobilenetv2": 52} {
		spec, device := testSpec(name, 8, "batch", 64, 64), pose("cuda:0", 16, 8<<30)
		step := countOps(compileOnly(spec, device, kernels.BF16, training).Calls)
		pass := countOps(compileOnly(spec, device, kernels.BF16, evaluating).Calls)
		if step["BatchNorm"] != norms || step["Copy"]+step["Moments"]+pass["Copy"]+pass["BatchNorm"] > 0 {
			t.Errorf("%s trains with %v and infers with %v", name, step, pass)
		}
	}
}

func TestNormalInitialValues(t *testing.T) {
	const count = 1 << 16
	d := distribution{deviation: 2}
	for i := uint32(0); i < count; i += 97 { // a word is the share of the values that lie below its own
		share, z := float64(i)/count, float64(d.draw(i<<16))/2
		if below := math.Erfc(-z/math.Sqrt2) / 2; !(math.Abs(below-share) < 2e-4) {
			t.Fatalf("a share of %g lies below %g deviations, want %g", share, z, below)
		}
	}
}

// visionJob and visionResult are the input and output of testdata/classifiers.py.
type visionJob struct {
	Spec  Spec
	Batch Batch // is trained on at each step, by plain SGD
	Rate  float32
	Steps int
}

type visionResult struct {
	Sizes  map[string]float64 // the root mean square of each parameter's first values
	Logits []float32
	Losses []float64
}

func TestClassifiersMatchTorchvision(t *testing.T) {
	python, dir := findPython(t), t.TempDir()
	job := func(name string, rows, cols, channels int, denoiser bool, rate float32) visionJob {
		spec := testSpec(name, 4, "batch", rows, cols)
		spec.Architecture.Denoiser, spec.Channels, spec.Mean, spec.Std = denoiser, channels, spec.Mean[:channels], spec.Std[:channels]
		batch := randomBatch(spec, 3, 1)
		batch.Weights = nil
		return visionJob{spec, batch, rate, 3}
	}
	// The sizes leave several pixels before the dense layers, whose order then matters.
	jobs := []visionJob{
		job("alexnet", 127, 99, 3, false, 0.1), job("vgg16", 33, 66, 3, false, 1e-3),
		job("resnet18", 70, 65, 3, false, 1e-4), job("resnet50", 65, 70, 3, false, 1e-4), job("mobilenetv2", 67, 96, 3, false, 1e-4),
		job("resnet18", 66, 75, 1, true, 1e-4), job("small", 45, 38, 1, false, 1e-3),
	}
	check(t, os.WriteFile(filepath.Join(dir, "jobs.json"), must(json.Marshal(jobs)), 0o600))
	var results []visionResult
	runScript(t, python, "classifiers.py", dir, &results)
	for i, job := range jobs {
		t.Run(job.Spec.Architecture.Name, func(t *testing.T) {
			expectSizes(t, must(NewModel(job.Spec, 1)), results[i].Sizes)
			model := must(ReadWeights(job.Spec, must(os.ReadFile(filepath.Join(dir, fmt.Sprint(i, ".safetensors"))))))
			job.compare(t, model, results[i])
		})
	}
}

// expectSizes allows for the sampling error of each parameter.
func expectSizes(t *testing.T, model *Model, want map[string]float64) {
	t.Helper()
	for _, p := range model.layout.parameters {
		if p.kind == statistic {
			continue
		}
		head := make([]float32, min(kernels.RoundUp(1<<14, p.shape.Len()/p.shape.N), p.shape.Len()))
		model.source(head, p, values, 0)
		var squares float64
		for _, v := range head {
			squares += float64(v) * float64(v)
		}
		count := float64(len(head))
		if got := math.Sqrt(squares / count); !(math.Abs(got-want[p.name]) <= 5/math.Sqrt(count)*want[p.name]) {
			t.Errorf("%s starts with a root mean square of %g, want %g", p.name, got, want[p.name])
		}
	}
}

func (job visionJob) compare(t *testing.T, model *Model, want visionResult) {
	t.Helper()
	trainer := newTrainer(t, newCPU(t), model, TrainOptions{Batch: len(job.Batch.Labels), NoDropout: true})
	var out Evaluation
	check(t, trainer.Evaluate(job.Batch, &out))
	expectClose(t, "logits", out.Logits, want.Logits, 1e-4)
	var losses []float64
	for step := range job.Steps {
		check(t, trainer.Step(job.Batch, kernels.Step{Index: uint32(step), LearningRate: job.Rate}))
		losses = append(losses, must(trainer.Losses()).CrossEntropy/float64(len(job.Batch.Labels)))
	}
	expectClose(t, "first loss", losses[:1], want.Losses[:1], 1e-4)
	for step := 1; step < job.Steps; step++ { // a small step's gradient shows only in the fall
		expectClose(t, "fall of the loss", []float64{losses[step-1] - losses[step]}, []float64{want.Losses[step-1] - want.Losses[step]}, 2e-3)
	}
}
