package onnx_test

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"log"
	"math"
	"math/rand/v2"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"gorgonia.org/gorgonia"

	"github.com/quell/quell/checkpoints"
	"github.com/quell/quell/kernels"
	"github.com/quell/quell/kernels/cpu"
	"github.com/quell/quell/nn"
	"github.com/quell/quell/onnx"
	"github.com/quell/quell/solvers/optim"
)

// odd has the layers and shapes that no preset has.
func init() {
	nn.Register(nn.Definition{Architecture: nn.Architecture{Name: "odd"}, Size: 20, Build: func(b *nn.Builder, x *gorgonia.Node, spec nn.Spec) nn.Outputs {
		tall := kernels.Window{Rows: kernels.Axis{Size: 3, Stride: 2, Pad: 1}, Cols: kernels.Axis{Size: 2, Stride: 1}}
		x = b.AvgPool(b.ConvTranspose("up", x, 5, tall, nn.NoBias), tall)
		x = b.Concat(b.AdaptiveMaxPool(x, 6, 7), b.AdaptiveAvgPool(x, 6, 7))
		x = b.PadLike(x, b.AdaptiveMaxPool(x, 3, 9)) // drops rows and adds columns
		x = b.ReLU(b.BatchNorm("norm", b.Dense("hidden", b.AdaptiveMaxPool(x, 3, 3), 12, nn.NoBias)))
		return nn.Outputs{Logits: b.Conv("logits", x, len(spec.Classes), kernels.Square(1, 1, 0), nn.WithBias)}
	}})
}

var classes = []string{"<script>", "=1+1", "снимок 1"}

func newModel(name string, denoiser bool, height, width, channels int) (*nn.Model, error) {
	spec, err := nn.Preset(name)
	if err != nil {
		return nil, err
	}
	spec.Architecture.Denoiser, spec.Architecture.Width = denoiser, 4
	spec.Height, spec.Width, spec.Channels, spec.Classes = height, width, channels, classes
	spec.Mean, spec.Std = []float64{0.4, 0.5, 0.6}[:channels], []float64{0.3, 0.2, 0.25}[:channels]
	return nn.NewModel(spec, 1)
}

func must[T any](value T, err error) T {
	if err != nil {
		log.Panic(err)
	}
	return value
}

func ExampleWrite() {
	model := must(newModel("small", true, 96, 96, 3)) // or train.LoadModel("run")
	var file bytes.Buffer
	if err := onnx.Write(&file, model); err != nil {
		log.Fatal(err)
	}
	fmt.Println(file.Len() > 4*model.Parameters())
	// Output: true
}

// settled returns model once its batch norms have statistics of their own.
func settled(t *testing.T, model *nn.Model, batch nn.Batch, steps int) *nn.Model {
	device, config := must(cpu.New(cpu.Options{})), optim.Default(optim.SGD)
	defer func() { _ = device.Close() }()
	config.LearningRate = 1e-6
	trainer := must(nn.NewTrainer(device, model, nn.TrainOptions{Batch: len(batch.Labels), Update: config.Update(), MSEWeight: 1}))
	defer trainer.Close()
	for step := range steps {
		if err := trainer.Step(batch, config.Step(1, step, steps)); err != nil {
			t.Fatal(err)
		}
	}
	return must(trainer.Snapshot(false))
}

func TestOnnxruntimeAgreesWithThePredictor(t *testing.T) {
	python := os.Getenv("QUELL_PYTHON")
	if python == "" {
		t.Skip("set QUELL_PYTHON to a Python with onnx and onnxruntime")
	}
	for _, test := range []struct {
		name                           string
		denoiser                       bool
		height, width, channels, steps int
	}{
		{"small", true, 37, 51, 3, 30}, {"paper", true, 150, 99, 1, 0}, {"alexnet", false, 224, 224, 3, 0},
		{"vgg16", false, 64, 96, 3, 0}, {"resnet18", true, 64, 45, 1, 5}, {"resnet50", false, 64, 64, 3, 5},
		{"mobilenetv2", false, 70, 64, 3, 80}, {"marks", false, 48, 100, 1, 30}, {"odd", false, 20, 23, 3, 30},
	} {
		t.Run(test.name, func(t *testing.T) {
			model := must(newModel(test.name, test.denoiser, test.height, test.width, test.channels))
			batch := nn.Batch{Images: make([]uint8, 3*test.height*test.width*test.channels), Labels: []int32{0, 1, 2}}
			random := rand.New(rand.NewPCG(1, 2))
			for i := range batch.Images {
				batch.Images[i] = uint8(random.IntN(80 * (1 + 3*i/len(batch.Images))))
			}
			if test.steps > 0 {
				model = settled(t, model, batch, test.steps)
			}
			predictor, want := must(nn.NewPredictor(model, nn.PredictOptions{})), nn.Evaluation{Restore: true}
			defer predictor.Close()
			file, images := filepath.Join(t.TempDir(), "model.onnx"), filepath.Join(t.TempDir(), "images")
			err := errors.Join(predictor.Evaluate(batch, &want), os.WriteFile(images, batch.Images, 0o666),
				checkpoints.WriteFile(file, func(w io.Writer) error { return onnx.Write(w, model) }))
			if err != nil {
				t.Fatal(err)
			}
			run := exec.Command(python, "testdata/run.py", file, images)
			run.Stderr = os.Stderr
			var got struct {
				Classes          []string
				Logits, Denoised []float32
			}
			if err := json.Unmarshal(must(run.Output()), &got); err != nil {
				t.Fatal(err)
			}
			if !slices.Equal(got.Classes, classes) || (len(got.Denoised) > 0) != test.denoiser {
				t.Errorf("classes %q, and %d denoised values", got.Classes, len(got.Denoised))
			}
			// Unless the images are told apart, a wrong first layer would pass.
			if apart := distance(want.Logits[:3], want.Logits[6:]); apart < 1e-3 {
				t.Errorf("the logits of two images differ by only %g", apart)
			}
			if logits, denoised := distance(got.Logits, want.Logits), distance(got.Denoised, want.Restored); !(logits <= 1e-4 && denoised <= 1e-4) {
				t.Errorf("relative errors: logits %g, denoised %g", logits, denoised)
			}
		})
	}
}

// distance is the largest difference over the largest value wanted.
func distance(got, want []float32) float64 {
	if len(got) != len(want) {
		return math.Inf(1)
	}
	difference, scale := 0.0, math.SmallestNonzeroFloat32
	for i := range want {
		difference, scale = max(difference, math.Abs(float64(got[i]-want[i]))), max(scale, math.Abs(float64(want[i])))
	}
	return difference / scale
}

func TestAModelPastTheFormatsLimitIsRefusedBeforeAnythingIsWritten(t *testing.T) {
	spec := must(newModel("paper", true, 224, 224, 3)).Spec()
	spec.Architecture.Width = 300
	var file bytes.Buffer
	if err := onnx.Write(&file, must(nn.NewModel(spec, 1))); err == nil || !strings.Contains(err.Error(), "2048") || file.Len() > 0 {
		t.Errorf("wrote %d bytes, with the error %v", file.Len(), err)
	}
}
