package nn

import (
	"bytes"
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/nlpodyssey/safetensors"
	"gorgonia.org/gorgonia"

	"github.com/quell/quell/kernels"
	"github.com/quell/quell/kernels/reference"
)

// The architecture "smooth" has no kink, so finite differences are exact.
func init() {
	Register(Definition{Architecture: Architecture{Name: "smooth"}, Size: 5, Build: func(b *Builder, x *gorgonia.Node, spec Spec) Outputs {
		x = b.Conv("first", x, 4, kernels.Square(3, 1, 1), WithBias)
		x = b.BatchNorm("middle.norm", b.Conv("middle.conv", x, 6, kernels.Square(3, 1, 0), NoBias))
		return Outputs{Logits: b.Dense("last", x, len(spec.Classes), WithBias)}
	}})
}

// practised returns the weights of a model whose batch norms have moved.
func practised(t *testing.T, spec Spec) (*Model, *Weights) {
	trainer := newTrainer(t, newCPU(t), must(NewModel(spec, 1)), adam(4))
	for i := range 5 {
		check(t, trainer.Step(randomBatch(spec, 4, uint64(i)), adamStep(i)))
	}
	model := must(trainer.Snapshot(false))
	return model, must(OpenWeights(stateOf(model)))
}

func evaluated(t *testing.T, model *Model, b Batch) (out Evaluation) {
	predictor := must(NewPredictor(model, PredictOptions{}))
	defer predictor.Close()
	out.Restore = true
	check(t, predictor.Evaluate(b, &out))
	return out
}

func TestTransferAccountsForEveryLayer(t *testing.T) {
	spec := testSpec("small", 2, "batch", 32, 32)
	_, weights := practised(t, spec)
	alone := spec
	alone.Architecture.Denoiser, alone.Classes = false, []string{"v", "w", "x", "y", "z"}
	model, account, err := weights.NewModel(alone, 0)
	check(t, err)
	if got := fmt.Sprint(len(account.Loaded), account.New, account.Unused); got != "11 [classifier.3] [classifier.3 denoiser]" {
		t.Errorf("got %s", got)
	}

	// A state dict has no metadata, and this one no denoiser.
	file, bare := must(safetensors.Deserialize(stateOf(model))), map[string]safetensors.TensorView{}
	for _, name := range file.Names() {
		bare["module."+name], _ = file.Tensor(name)
	}
	weights = must(OpenWeights(must(safetensors.Serialize(bare, nil))))
	spec.Classes = spec.Classes[:3]
	_, account, err = weights.NewModel(spec, 0, "features.0")
	check(t, err)
	for _, phrase := range []string{"loaded (11): classifier.features.0 to classifier.classifier.0", "to denoiser.head, classifier.classifier.3", "frozen (1)"} {
		if !strings.Contains(account.String(), phrase) {
			t.Errorf("no %q in\n%v", phrase, account)
		}
	}
	for part, phrase := range map[string]string{Denoiser: "nothing was loaded for denoiser", "layer1": `no part "layer1"`} {
		if _, _, err := weights.NewModel(spec, 0, part); err == nil || !strings.Contains(err.Error(), phrase) {
			t.Errorf("got %v, want %q", err, phrase)
		}
	}
}

func TestTransferNamesWhatDoesNotFit(t *testing.T) {
	file := stateOf(must(NewModel(testSpec("small", 2, "batch", 32, 32), 1)))
	for phrase, spec := range map[string]Spec{
		"denoiser.down.0.conv1.weight has the shape [2 3 3 3], where its architecture has [4 3 3 3]": testSpec("small", 4, "batch", 32, 32),
		"lacks the tensor denoiser.down.0.conv1.bias":                                                testSpec("small", 2, "none", 32, 32),
	} {
		if _, _, err := must(OpenWeights(file)).NewModel(spec, 0); err == nil || !strings.Contains(err.Error(), phrase) {
			t.Errorf("got %v, want %q", err, phrase)
		}
	}
	if _, err := OpenWeights(bytes.Replace(file, []byte(`format\":1`), []byte(`format\":7`), 1)); err == nil || !strings.Contains(err.Error(), "format 7") {
		t.Errorf("got %v for a newer format", err)
	}
}

func TestGreyImagesGetTheSameAnswersInEitherModel(t *testing.T) {
	colour := testSpec("small", 2, "batch", 32, 32)
	colour.Mean, colour.Std = []float64{0.5, 0.5, 0.5}, []float64{0.2, 0.2, 0.2}
	grey := colour
	grey.Channels, grey.Mean, grey.Std = 1, colour.Mean[:1], colour.Std[:1]
	images, widened := randomBatch(grey, 2, 9), Batch{}
	for _, level := range images.Images {
		widened.Images = append(widened.Images, level, level, level)
	}
	greyModel, weights := practised(t, grey)
	colourModel, account, err := weights.NewModel(colour, 0)
	check(t, err)
	want := evaluated(t, greyModel, images).Logits
	expectClose(t, "to colour", evaluated(t, colourModel, widened).Logits, want, 1e-4)
	back, _, err := must(OpenWeights(stateOf(colourModel))).NewModel(grey, 0)
	check(t, err)
	expectClose(t, "and back", evaluated(t, back, images).Logits, want, 1e-4)
	if len(account.Adapted) != 3 {
		t.Errorf("adapted %v", account.Adapted)
	}
}

func TestFrozenPartsStayAndCostNoGradient(t *testing.T) {
	spec := testSpec("small", 2, "batch", 32, 32)
	before, weights := practised(t, spec)
	options := adam(4)
	options.Update.WeightDecay = 0.5
	for _, parts := range [][]string{{Denoiser}, {Backbone}, {Denoiser, Backbone}, {"features.1", "features.4"}} {
		model, account, err := weights.NewModel(spec, 0, parts...)
		check(t, err)
		trainer := newTrainer(t, newCPU(t), model, options)
		for _, timing := range must(trainer.Profile(randomBatch(spec, 4, 7), adamStep(0))) {
			if (timing.Op == "ConvWeightGrad" || timing.Op == "NormGradSums") && slices.Contains(account.Frozen, timing.Layer) ||
				len(parts) == 2 && parts[0] == Denoiser && timing.Op == "PoolGrad" {
				t.Errorf("%v: %s of %s", parts, timing.Op, timing.Layer)
			}
		}
		after := must(ReadModel(stateOf(must(trainer.Snapshot(true)))))
		for i, p := range after.layout.parameters {
			same := slices.Equal(valuesOf(after, p, values), valuesOf(before, before.layout.parameters[i], values))
			if frozen := slices.Contains(account.Frozen, p.layer()); same != frozen || frozen && p.kind != statistic {
				t.Errorf("%v: %s is unchanged: %v", parts, p.name, same)
			}
		}
	}
}

func TestGradientThroughAFrozenNorm(t *testing.T) {
	spec := testSpec("smooth", 0, "", 5, 5)
	_, weights := practised(t, spec)
	model, _, err := weights.NewModel(spec, 0, "middle")
	check(t, err)
	b, bias := randomBatch(spec, 3, 8), model.layout.parameters[1]
	// After one step of SGD, the momentum is the gradient.
	step := func(device kernels.Device, nudge float32) (loss float64, gradient float32) {
		nudged := *model
		nudged.source = func(dst []float32, p *parameter, of part, first int) {
			if model.source(dst, p, of, first); p == bias {
				dst[0] += nudge
			}
		}
		trainer := newTrainer(t, device, &nudged, TrainOptions{Batch: 3})
		check(t, trainer.Step(b, kernels.Step{}))
		return must(trainer.Losses()).CrossEntropy / 3, valuesOf(must(trainer.Snapshot(true)), bias, firstMoment)[0]
	}
	for _, device := range []kernels.Device{reference.New(), newCPU(t)} {
		above, _ := step(device, 0.01)
		below, _ := step(device, -0.01)
		_, gradient := step(device, 0)
		expectClose(t, "gradient", []float64{float64(gradient)}, []float64{(above - below) / 0.02}, 0.01)
	}
}

func TestAPairSharesItsWarpAndNotItsNoise(t *testing.T) {
	spec := zooModel().spec
	mse := func(b Batch) float64 {
		trainer := newTrainer(t, newCPU(t), zooModel(), adam(2))
		check(t, trainer.Step(b, adamStep(0)))
		return must(trainer.Losses()).MSE
	}
	b := randomBatch(spec, 2, 3)
	b.Samples = slices.Repeat([]kernels.Sample{{Warp: [6]float32{0.9, 0.2, 1, -0.2, 0.9, 2}, Gain: 0.8, Noise: kernels.Gaussian, Level: 0.3}}, 2)
	alone := mse(b)
	if b.Clean = b.Images; mse(b) != alone {
		t.Errorf("an image as its own partner gives %g, and alone %g", mse(b), alone)
	}
	if b.Clean = make([]uint8, len(b.Images)); mse(b) < 2*alone {
		t.Errorf("a black partner gives %g, and none %g", mse(b), alone)
	}
}

func TestDecide(t *testing.T) {
	spec := Spec{Classes: []string{"good", "rust", "crack"}}
	logits := []float32{2, 1, 0} // 0.665, 0.245, 0.090
	for decision, want := range map[*Decision]int{
		nil: 0, {Class: "crack", Threshold: 0.08}: 2, {Class: "crack", Threshold: 0.1}: 0, {Class: "good", Threshold: 0.7}: 1,
	} {
		if spec.Decision = decision; spec.Decide(logits) != want {
			t.Errorf("%+v gives %d, want %d", decision, spec.Decide(logits), want)
		}
	}
	if _, err := zooModel().WithDecision(Decision{Class: "unknown"}); err == nil {
		t.Error("a decision for an unknown class was taken")
	}
}
