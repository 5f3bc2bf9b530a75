package nn

import (
	"fmt"

	"gorgonia.org/gorgonia"

	"github.com/quell/quell/kernels"
)

func init() {
	Register(Definition{Architecture: Architecture{Name: "marks", Width: 8, Norm: "batch"}, Size: 400, Build: marks})
}

// marks finds a small mark anywhere on a large image. Each feature sees 53x53
// pixels and only its strongest answer counts, so the network has little means of
// learning a few dozen defective images by their backgrounds.
func marks(b *Builder, x *gorgonia.Node, spec Spec) Outputs {
	conv := func(number int, x *gorgonia.Node, outputs int, window kernels.Window) *gorgonia.Node {
		return b.ReLU(b.BatchNorm(fmt.Sprint("norm", number), b.Conv(fmt.Sprint("conv", number), x, outputs, window, NoBias)))
	}
	halving := kernels.Square(2, 2, 0)
	x = b.MaxPool(conv(1, x, 16, centred(7, 2)), halving)
	x = b.MaxPool(conv(2, x, 16, centred(3, 1)), halving)
	x = conv(4, conv(3, x, 32, centred(3, 1)), 32, centred(3, 1))
	return Outputs{Features: x, Logits: b.Dense("fc", b.AdaptiveMaxPool(x, 1, 1), len(spec.Classes), WithBias)}
}
