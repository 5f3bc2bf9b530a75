package train_test

import (
	"context"
	"fmt"
	"log"
	"os"
	"path/filepath"

	"gorgonia.org/gorgonia"

	"github.com/quell/quell/kernels"
	"github.com/quell/quell/nn"
	"github.com/quell/quell/train"
)

func init() {
	nn.Register(nn.Definition{
		Architecture: nn.Architecture{Name: "stripes", Width: 8},
		Size:         16,
		Build: func(b *nn.Builder, images *gorgonia.Node, spec nn.Spec) nn.Outputs {
			x := b.Conv("conv", images, spec.Architecture.Width, kernels.Square(3, 1, 1), nn.NoBias)
			x = b.AdaptiveAvgPool(b.ReLU(b.BatchNorm("norm", x)), 1, 1)
			return nn.Outputs{Logits: b.Dense("logits", b.Dropout(x, 0.1), len(spec.Classes), nn.WithBias)}
		},
	})
}

func value[T any](v T, err error) T {
	if err != nil {
		log.Fatal(err)
	}
	return v
}

// Train a model of one's own, pause it, resume it and score it.
func Example() {
	ctx, base := context.Background(), value(os.MkdirTemp("", "stripes"))
	defer func() { _ = os.RemoveAll(base) }()
	images, run := filepath.Join(base, "images"), filepath.Join(base, "run")
	for seed, part := range []string{"train", "test"} {
		if err := writeStripes(filepath.Join(images, part), uint64(seed), 20); err != nil {
			log.Fatal(err)
		}
	}

	config := value(train.Preset("stripes"))
	config.Epochs, config.LearningRate = 30, 0.02
	paused := value(train.Start(ctx, images, run, config, train.Options{MaxSteps: 50}))
	fmt.Println(paused.Stop, "at step", paused.Step)
	finished := value(train.Resume(ctx, run, train.Changes{}, train.Options{}))
	fmt.Println(finished.Stop, "at step", finished.Step)

	evaluation := value(train.Evaluate(ctx, run, images, nil, train.Inference{}))
	fmt.Println(evaluation.Split, "accuracy", evaluation.Results[0].Accuracy)
	// Output:
	// max-steps at step 50
	// finished at step 135
	// test accuracy 1
}
