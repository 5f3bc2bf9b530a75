package nn_test

import (
	"bytes"
	"fmt"
	"log"

	"gorgonia.org/gorgonia"
	"gorgonia.org/tensor"

	"github.com/quell/quell/kernels"
	"github.com/quell/quell/kernels/cpu"
	"github.com/quell/quell/nn"
	"github.com/quell/quell/solvers/optim"
)

func init() {
	nn.Register(nn.Definition{
		Architecture: nn.Architecture{Name: "tiny", Width: 8},
		Size:         2,
		Build: func(b *nn.Builder, images *gorgonia.Node, spec nn.Spec) nn.Outputs {
			x := b.ReLU(b.Conv("conv", images, spec.Architecture.Width, kernels.Square(2, 1, 0), nn.WithBias))
			return nn.Outputs{Logits: b.Dense("logits", x, len(spec.Classes), nn.WithBias)}
		},
	})
}

func must[T any](value T, err error) T {
	if err != nil {
		log.Fatal(err)
	}
	return value
}

// Train an architecture of one's own, save it, load it and predict.
func Example() {
	spec := must(nn.Preset("tiny"))
	spec.Classes, spec.Channels = []string{"across", "down"}, 1
	spec.Mean, spec.Std = []float64{0.5}, []float64{0.5}
	stripes := nn.Batch{Images: []uint8{255, 255, 0, 0, 255, 0, 255, 0}, Labels: []int32{0, 1}}

	const seed, steps = 1, 200
	device, config := must(cpu.New(cpu.Options{})), optim.Default(optim.Adam)
	trainer := must(nn.NewTrainer(device, must(nn.NewModel(spec, seed)), nn.TrainOptions{Batch: 2, Update: config.Update()}))
	for step := range steps {
		if err := trainer.Step(stripes, config.Step(seed, step, steps)); err != nil {
			log.Fatal(err)
		}
	}
	var file bytes.Buffer
	if err := must(trainer.Snapshot(false)).Write(&file); err != nil {
		log.Fatal(err)
	}
	trainer.Close()

	predictor := must(nn.NewPredictor(must(nn.ReadModel(file.Bytes())), nn.PredictOptions{Device: device}))
	defer predictor.Close()
	images := tensor.New(tensor.WithShape(1, 2, 2, 1), tensor.WithBacking([]float32{0.9, 0.1, 0.8, 0}))
	best := must(must(predictor.Predict(images)).Argmax(1))
	fmt.Println(spec.Classes[best.Ints()[0]])
	// Output: down
}
