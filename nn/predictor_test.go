package nn

import (
	"slices"
	"sync"
	"testing"

	"gorgonia.org/tensor"

	"github.com/quell/quell/data/picture"
	"github.com/quell/quell/kernels"
)

func newPredictor(t *testing.T, model *Model, options PredictOptions) *Predictor {
	predictor := must(NewPredictor(model, options))
	t.Cleanup(predictor.Close)
	return predictor
}

func TestEveryWayToPredictAgrees(t *testing.T) {
	model := zooModel()
	const n = 11
	batch, spec := randomBatch(model.spec, n, 1), model.spec
	whole := Evaluation{Restore: true}
	check(t, newTrainer(t, newCPU(t), model, adam(1)).Evaluate(batch, &whole))
	var want []float32
	for logits := range slices.Chunk(whole.Logits, 5) {
		for _, probability := range Softmax(logits) {
			want = append(want, float32(probability))
		}
	}
	floats := make([]float32, len(batch.Images))
	for i, pixel := range batch.Images {
		floats[i] = float32(pixel) / 255
	}

	for tolerance, options := range map[float64]PredictOptions{
		1e-4: {Batch: 4},
		3e-2: {Batch: 8, Precision: kernels.BF16, Device: pose("cuda:0", 16, 1<<30)},
	} {
		predictor, passes := newPredictor(t, model, options), Evaluation{Restore: true}
		check(t, predictor.Evaluate(batch, &passes))
		expectClose(t, "logits", passes.Logits, whole.Logits, tolerance)
		expectClose(t, "errors", passes.MSE, whole.MSE, tolerance)
		expectClose(t, "restored images", passes.Restored, whole.Restored, tolerance)
		for _, pixels := range []any{batch.Images, floats} {
			got := must(predictor.Predict(tensor.New(tensor.WithShape(n, 9, 7, 3), tensor.WithBacking(pixels))))
			expectClose(t, "probabilities", got.Float32s(), want, tolerance)
		}
		format := picture.Format{Width: 7, Height: 9, Channels: 3}
		class, probabilities, err := predictor.Classify(picture.Image(batch.Images[:format.Len()], format))
		check(t, err)
		expectClose(t, "an image's probabilities", probabilities, Softmax(whole.Logits[:5]), tolerance)
		if probabilities[slices.Index(spec.Classes, class)] != slices.Max(probabilities) {
			t.Errorf("the class %s does not lead in %v", class, probabilities)
		}
	}
}

func TestSamplesReachTheirOwnImages(t *testing.T) {
	model := zooModel()
	predictor, batch := newPredictor(t, model, PredictOptions{Batch: 2}), randomBatch(model.spec, 3, 1)
	var clean, noisy Evaluation
	check(t, predictor.Evaluate(batch, &clean))
	batch.Samples = slices.Repeat([]kernels.Sample{kernels.Unchanged()}, 3)
	batch.Samples[2].Noise, batch.Samples[2].Level = kernels.Gaussian, 0.3
	check(t, predictor.Evaluate(batch, &noisy))
	if !slices.Equal(clean.MSE[:2], noisy.MSE[:2]) || clean.MSE[2] == noisy.MSE[2] {
		t.Errorf("noise on the last image took the errors from %v to %v", clean.MSE, noisy.MSE)
	}
}

func TestPredictorServesManyGoroutines(t *testing.T) {
	model := zooModel()
	alone := newPredictor(t, model, PredictOptions{})
	for _, concurrency := range []int{0, 3} {
		shared := newPredictor(t, model, PredictOptions{Concurrency: concurrency})
		var group sync.WaitGroup
		for worker := range 8 {
			batch := randomBatch(model.spec, 1+worker, uint64(worker))
			var want, got Evaluation
			check(t, alone.Evaluate(batch, &want))
			group.Go(func() {
				for range 20 {
					if err := shared.Evaluate(batch, &got); err != nil || !slices.Equal(got.Logits, want.Logits) {
						t.Errorf("worker %d got %v and the error %v, want %v", worker, got.Logits, err, want.Logits)
					}
				}
			})
		}
		group.Wait()
	}
}

func TestBadImagesAreRefused(t *testing.T) {
	predictor := newPredictor(t, zooModel(), PredictOptions{})
	images := func(dtype tensor.Dtype, shape ...int) *tensor.Dense {
		return tensor.New(tensor.Of(dtype), tensor.WithShape(shape...))
	}
	bright := images(tensor.Float32, 1, 9, 7, 3)
	bright.Set(5, float32(255))
	for want, input := range map[string]*tensor.Dense{
		"must be [N 9 7 3]": images(tensor.Float32, 1, 3, 9, 7),
		"uint8 or float32":  images(tensor.Float64, 1, 9, 7, 3),
		"on [0, 1]":         bright,
	} {
		_, err := predictor.Predict(input)
		expectError(t, err, want)
	}
	predictor.Close()
	_, err := predictor.Predict(images(tensor.Uint8, 1, 9, 7, 3))
	expectError(t, err, "closed")
}
