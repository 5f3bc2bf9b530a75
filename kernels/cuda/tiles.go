package cuda

import (
	"fmt"

	"github.com/quell/quell/kernels"
)

// tile is a block's share of a matrix product.
type tile struct {
	rows, cols, threads int
	depth, stages       int // of the cp.async pipeline; the fp32 kernels have static buffers
}

// tiles lists the kernels of src/simt.cu and src/mma.cu.
var tiles = map[string][]tile{
	"conv_fp32":        {{128, 128, 128, 0, 0}, {128, 64, 128, 0, 0}, {64, 64, 128, 0, 0}, {128, 16, 128, 0, 0}, {16, 128, 128, 0, 0}},
	"weight_grad_fp32": {{128, 128, 128, 0, 0}, {64, 128, 128, 0, 0}, {64, 64, 128, 0, 0}, {16, 128, 128, 0, 0}},
	"conv_bf16": {
		{128, 128, 256, 32, 4}, {128, 64, 128, 32, 3}, {64, 64, 128, 32, 4},
		{128, 16, 128, 32, 4}, {32, 32, 128, 64, 4}, {16, 128, 128, 64, 3},
	},
	"weight_grad_bf16": {{128, 128, 256, 32, 4}, {64, 128, 128, 32, 4}, {64, 64, 128, 32, 4}, {32, 32, 128, 64, 4}, {16, 128, 128, 32, 4}},
}

// shared returns the bytes for the pipeline, or for the results that replace it at the end.
func (t tile) shared() int {
	if t.stages == 0 {
		return 0
	}
	return max(2*t.stages*t.depth*(t.rows+t.cols), 4*t.rows*(t.cols+8))
}

func (p product) kernelNamed(suffix string) string {
	file := "simt"
	if p.as == kernels.BF16 {
		file = "mma"
	}
	return fmt.Sprintf("%s/%s_%s_%s", file, p.kernel, p.as, suffix)
}

// tiled returns a variant of the product for each tile that the card has room for.
func tiled[P any](d *Device, size product, weights layout, params func(placement) P) []variant {
	var family []variant
	for _, t := range tiles[size.kernel+"_"+size.as.String()] {
		if t.shared() > d.card.shared {
			continue
		}
		name := fmt.Sprintf("%dx%d", t.rows, t.cols)
		blocks := kernels.CeilDiv(size.rows, t.rows) * kernels.CeilDiv(size.chunks*lanes(size.as), t.cols)
		family = append(family, variant{
			name: name, scratch: size.scratch(), transient: true, weights: weights,
			cost: float64(blocks * t.rows * t.cols),
			launches: func(at placement) ([]launch, error) {
				p := params(at)
				l := onGrid(size.kernelNamed(name), blocks, size.parts, t.threads, p)
				l.shared = t.shared()
				return finished(l, size, p), nil
			},
		})
	}
	return family
}
