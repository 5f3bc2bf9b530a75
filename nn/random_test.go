package nn

import (
	"fmt"
	"math/rand/v2"
	"testing"

	"gorgonia.org/gorgonia"

	"github.com/quell/quell/kernels"
	"github.com/quell/quell/nn/ops"
)

// The architecture "random" is a tangle of layers drawn from its option Width.
func init() {
	Register(Definition{Architecture: Architecture{Name: "random"}, Build: func(b *Builder, x *gorgonia.Node, spec Spec) Outputs {
		random := rand.New(rand.NewPCG(uint64(spec.Architecture.Width), 0))
		point, same := kernels.Square(1, 1, 0), kernels.Square(3, 1, 1)
		nodes := gorgonia.Nodes{x}
		for i := range 14 {
			// Each layer takes the last, so all lead to the outputs.
			name, other := fmt.Sprint("layer", i), nodes[random.IntN(len(nodes))]
			channels := ops.ShapeOf(other.Shape()).C
			switch random.IntN(13) {
			case 0:
				x = b.Conv(name, x, 1+random.IntN(8), same, random.IntN(2) == 0)
			case 1:
				x = b.PadLike(b.ConvTranspose(name, b.MaxPool(x, kernels.Square(2, 2, 0)), 4, kernels.Square(2, 2, 0), WithBias), x)
			case 2:
				x = b.BatchNorm(name, b.Conv(name+".conv", x, 4, point, NoBias))
				nodes = append(nodes, x)
				x = b.ReLU(x)
			case 3, 4:
				x = b.ReLU(x)
			case 5:
				x = b.Concat(other, x)
			case 6:
				x = b.AvgPool(x, same)
			case 7:
				x = b.DepthwiseConv(name, x, same, random.IntN(2) == 0)
			case 8:
				x = b.ReLU6(x)
			case 9:
				x = b.BatchNorm(name, b.Conv(name+".conv", x, channels, point, NoBias))
				if random.IntN(2) == 0 {
					x = b.Add(x, other)
				}
				x = b.ReLU6(x)
			default:
				if ops.ShapeOf(x.Shape()).C != channels {
					x = b.Conv(name, x, channels, point, WithBias)
				}
				x = b.Add(x, other)
			}
			nodes = append(nodes, x)
		}
		return Outputs{Restored: b.Conv("head", x, spec.Channels, point, WithBias), Logits: b.Dense("logits", x, len(spec.Classes), WithBias)}
	}})
}

func TestRandomNetworksSurviveFusion(t *testing.T) {
	for seed := range 120 {
		t.Run(fmt.Sprint(seed), func(t *testing.T) {
			model := must(NewModel(testSpec("random", seed, "", 4, 4+seed%2), 1))
			for _, p := range model.layout.parameters {
				if p.kind == undecayed { // or a batch norm of a constant sits on its ReLU's corner
					p.centre += 0.1
				}
				if p.centre > 1 { // so that some normalised values pass 6
					p.centre = 3
				}
			}
			batch, device := randomBatch(model.spec, 2, 1), pose([]string{"cpu", "cuda:0"}[seed/2%2], 4<<(seed%3), 1<<30)
			expectStepMatchesTape(t, device, model, batch)

			var out Evaluation
			check(t, newPredictor(t, model, PredictOptions{Device: device}).Evaluate(batch, &out))
			_, logits, _ := onTape(t, model, batch, gorgonia.EvalMode())
			expectClose(t, "logits", out.Logits, logits, 1e-4)
		})
	}
}
