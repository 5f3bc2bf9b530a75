package cpu

import (
	"github.com/quell/quell/kernels"
	"github.com/quell/quell/kernels/cpu/internal/micro"
)

// pointwiseGrad computes the weight gradient of a 1x1 convolution, DW = DYᵀ·X.
// A task takes a block of DW and a share of the pixels, and gathers both operands
// into panels, a stretch of pixels at a time.
type pointwiseGrad struct {
	*gradient
	perWord     int // pixels
	ownX, ownDY panels
	table       []int
	sumRow      int
	sums, zeros slot
}

// stretchWords is the depth of one product, for which a panel of X fits the first cache.
const stretchWords = 112

func (p *planner) pointwiseGrad(op *gradient) {
	const side = 256
	g, lanes, panel := &pointwiseGrad{gradient: op, perWord: 4 / op.x.size}, p.set.Lanes, p.panel(op.x.C)
	g.inputs = atMost(g.x.C, panel, side)
	g.outputs = atMost(g.dy.C, lanes, side*side/g.inputs.largest())
	g.shares = g.divide(p, g.dy.Pixels(), g.inputs.parts*g.outputs.parts)
	g.outputs = into(g.dy.C, lanes, max(g.outputs.parts, kernels.CeilDiv(p.threads, g.shares.parts*g.inputs.parts)))
	inputs, outputs := g.inputs.largest(), g.outputs.largest()
	layout := func(columns, width int) panels {
		size := (stretchWords + 1) * 4 * width
		return panels{p.slot(kernels.CeilDiv(columns, width) * size), width, 4 * width, size}
	}
	g.ownX, g.ownDY = layout(inputs, panel), layout(outputs, lanes)
	g.table = rowTable(outputs, func(k int) int { return k/lanes*g.ownDY.panel + 4*(k%lanes) })
	g.sumRow = padded(4 * p.vectors(inputs))
	g.sums, g.zeros = p.slot(len(g.table)*g.sumRow), p.slot(4*max(inputs, outputs))
	g.eachBlock(p, g.run)
}

func (g *pointwiseGrad) run(w *worker, part int, outputs, inputs span) {
	bias, share := g.biasFor(inputs), g.shares.part(part)
	bias.reset(part, outputs)
	stretch := atMost(share.len(), g.perWord, stretchWords*g.perWord).largest()
	for pixels := range share.by(stretch).each {
		depth, next := kernels.CeilDiv(pixels.len(), g.perWord), span{pixels.to, pixels.to + stretch}
		w.gather(&g.ownX, g.x, run{pixels.from, pixels.len(), inputs}, depth, g.zeros)
		w.gather(&g.ownDY, g.dy, run{pixels.from, pixels.len(), outputs}, depth, g.zeros)
		bias.add(w, part, g.dy, run{pixels.from, pixels.len(), outputs}, 1)
		w.expect(0, g.x, next, inputs.len())
		w.expect(1, g.dy, next, outputs.len())
		w.spread(kernels.CeilDiv(inputs.len(), g.ownX.width))
		for panel := range (span{0, inputs.len()}).by(g.ownX.width).each {
			w.gemm = micro.Gemm{
				A: w.ptr(g.ownDY.slot, 0), Rows: &g.table[0], AStep: g.ownDY.row,
				B: w.ptr(g.ownX.slot, panel.from/g.ownX.width*g.ownX.panel), BStep: g.ownX.row,
				C: w.strided(g.sums, 4*panel.from, g.sumRow), Accumulate: pixels.from > share.from,
				Depth: depth, Segments: 1, Batch: 1,
			}
			w.multiply(g.x.dtype, outputs.len(), panel.len())
		}
	}
	w.move(g.at(part, outputs.from, 0, inputs.from), w.strided(g.sums, 0, g.sumRow), kernels.F32, kernels.F32, outputs.len(), inputs.len())
}

// subsample adds a stage that copies the pixels which a strided 1x1 window reads.
func (p *planner) subsample(x *view, window kernels.Window) *view {
	shape := kernels.Shape{N: x.N, H: window.Rows.Outputs(x.H), W: window.Cols.Outputs(x.W), C: x.C}
	y := &view{shape, p.shared.take(shape.Len() * x.size), x.dtype, x.size, x.C * x.size}
	p.each(byBytes(y.N*y.H, y.W*y.stride), func(w *worker, rows span) {
		for row := rows.from; row < rows.to; row++ {
			w.move(y.at(row*y.W, 0), x.every(window.Cols.Stride, x.pixel(row/y.H, row%y.H*window.Rows.Stride, 0), 0), y.dtype, x.dtype, y.W, y.C)
		}
	})
	return y
}
