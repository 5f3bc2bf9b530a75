package nn

import (
	"fmt"
	"math"
	"testing"

	"gorgonia.org/gorgonia"
	"gorgonia.org/tensor"

	"github.com/quell/quell/kernels"
	"github.com/quell/quell/kernels/reference"
	"github.com/quell/quell/nn/ops"
)

const testMSEWeight = 3

// stepOnce returns the cost of a batch, and the model after a step of SGD that
// moves nothing and so leaves the gradient in the first moment.
func stepOnce(t *testing.T, device kernels.Device, precision kernels.DType, model *Model, b Batch) (float64, *Model) {
	t.Helper()
	trainer := newTrainer(t, device, model, TrainOptions{Batch: len(b.Labels), Precision: precision, MSEWeight: testMSEWeight})
	defer trainer.Close()
	check(t, trainer.Step(b, kernels.Step{Key: [2]uint32{3, 4}}))
	losses := must(trainer.Losses())
	return (losses.CrossEntropy + testMSEWeight*losses.MSE) / float64(losses.Samples), must(trainer.Snapshot(true))
}

func TestGradientsMatchFiniteDifferences(t *testing.T) {
	model := zooModel()
	batch := randomBatch(model.spec, 3, 1)
	_, after := stepOnce(t, reference.New(), kernels.F32, model, batch)
	for _, p := range model.layout.parameters {
		if p.kind == statistic {
			continue
		}
		// The signs of the gradient are the direction in which no error can cancel.
		gradient, slope := valuesOf(after, p, firstMoment), 0.0
		for _, g := range gradient {
			slope += math.Abs(float64(g))
		}
		costAt := func(distance float64) float64 {
			moved := *model
			moved.source = func(dst []float32, q *parameter, of part, first int) {
				model.source(dst, q, of, first)
				for i := 0; q == p && i < len(dst); i++ {
					dst[i] += float32(math.Copysign(1, float64(gradient[first+i])) * distance)
				}
			}
			cost, _ := stepOnce(t, reference.New(), kernels.F32, &moved, batch)
			return cost
		}
		h := min(2e-4, 1e-3/slope) // short enough to miss the ReLUs' corners
		measured := (costAt(h) - costAt(-h)) / (2 * h)
		if near := math.Abs(measured-slope) <= 0.01*slope+2e-3; !near {
			t.Errorf("%s: the slope is %g by the gradient and %g by differences", p.name, slope, measured)
		}
	}
}

// onTape is stepOnce for the same graph run node by node, with nothing fused.
// It returns each trained parameter's gradient and each statistic's new value.
func onTape(t *testing.T, model *Model, b Batch, options ...gorgonia.VMOpt) (cost float64, logits []float32, results [][]float32) {
	t.Helper()
	spec := model.spec
	g := must(build(spec, len(b.Labels)))
	bind := func(node *gorgonia.Node, data any) {
		check(t, gorgonia.Let(node, tensor.New(tensor.WithShape(node.Shape()...), tensor.WithBacking(data))))
	}
	pixels := make([]float32, len(b.Images))
	for i, pixel := range b.Images {
		pixels[i] = float32((float64(pixel)/255 - spec.Mean[i%spec.Channels]) / spec.Std[i%spec.Channels])
	}
	bind(g.images, pixels)
	bind(g.target, pixels)
	bind(g.labels, b.Labels)
	bind(g.sampleWeights, b.Weights)
	var trained gorgonia.Nodes
	for i, p := range model.layout.parameters {
		bind(g.nodes[i], valuesOf(model, p, values))
		if p.kind != statistic {
			trained = append(trained, g.nodes[i])
		}
	}
	sum := must(gorgonia.Add(must(ops.CrossEntropy(g.Logits, g.labels, g.sampleWeights)), must(ops.MSE(g.Restored, g.target, testMSEWeight))))
	if len(options) == 0 {
		must(gorgonia.Grad(sum, trained...))
	}
	machine := gorgonia.NewTapeMachine(g.graph, options...)
	check(t, machine.RunAll())
	for _, node := range g.nodes {
		if node.Deriv() != nil {
			node = node.Deriv()
		}
		results = append(results, node.Value().(*tensor.Dense).Float32s())
	}
	return float64(sum.Value().Data().(float32)), g.Logits.Value().(*tensor.Dense).Float32s(), results
}

func expectStepMatchesTape(t *testing.T, device kernels.Device, model *Model, b Batch) {
	t.Helper()
	wantCost, _, want := onTape(t, model, b)
	cost, after := stepOnce(t, device, kernels.F32, model, b)
	expectClose(t, "cost", []float64{cost}, []float64{wantCost}, 1e-5)
	for i, p := range model.layout.parameters {
		of := firstMoment
		if p.kind == statistic {
			of = values
		}
		expectClose(t, p.name, valuesOf(after, p, of), want[i], 5e-4)
	}
}

func TestFusedStepMatchesTapeMachine(t *testing.T) {
	for _, spec := range []Spec{testSpec("zoo", 4, "none", 9, 7), testSpec("zoo", 3, "none", 8, 8)} {
		for _, device := range []kernels.Device{newCPU(t), pose("cpu", 4, 1<<30), pose("cuda:0", 16, 1<<30), pose("cpu", 64, 1<<30)} {
			t.Run(fmt.Sprint(spec.Architecture.Width, device.Info().ID, device.Info().Align), func(t *testing.T) {
				expectStepMatchesTape(t, device, must(NewModel(spec, 2)), randomBatch(spec, 3, 2))
			})
		}
	}
}

func TestFoldedInferenceMatchesTapeMachine(t *testing.T) {
	batch := randomBatch(zooModel().spec, 3, 3)
	trainer := newTrainer(t, pose("cpu", 16, 1<<30), zooModel(), adam(3))
	var out Evaluation
	for step := range 3 { // an evaluation between steps must not leave stale weights behind
		check(t, trainer.Step(batch, adamStep(step)))
		check(t, trainer.Evaluate(batch, &out))
	}
	_, want, _ := onTape(t, must(trainer.Snapshot(false)), batch, gorgonia.EvalMode())
	expectClose(t, "logits", out.Logits, want, 1e-4)
}

func TestBF16TracksF32(t *testing.T) {
	model := zooModel()
	batch := randomBatch(model.spec, 4, 4)
	wantCost, want := stepOnce(t, reference.New(), kernels.F32, model, batch)
	cost, got := stepOnce(t, pose("cuda:0", 16, 1<<30), kernels.BF16, model, batch)
	expectClose(t, "cost", []float64{cost}, []float64{wantCost}, 0.01)
	for _, p := range model.layout.parameters {
		if p.kind == decayed {
			expectClose(t, p.name, valuesOf(got, p, firstMoment), valuesOf(want, p, firstMoment), 0.2) // rounding tips some ReLUs and maxima
		}
	}
}
