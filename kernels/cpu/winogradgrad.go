package cpu

import (
	"github.com/quell/quell/kernels"
	"github.com/quell/quell/kernels/cpu/internal/micro"
)

// winogradGrad computes a 3x3 weight gradient. A task takes a block of DW and a
// share of the tiles. It transforms X to V and DY to Z, adds up S = Zᵀ·V at each
// point of the domain, and at the end transforms S back.
//
// BF16 products take the tiles in pairs, so a tile here is always four wide.
type winogradGrad struct {
	*gradient
	algorithm     *micro.Winograd
	dtype         kernels.DType
	readX, readDY *tileReader
	block, panel  int
	v, z, s       domain
	table         []int

	ownV, ownZ, ownS, taps slot
}

func (p *planner) winogradGrad(op *gradient) {
	g, tiles := &winogradGrad{gradient: op}, newTiling(op.dy.Shape, 4)
	g.algorithm, g.dtype = p.algorithm(g.x, g.dy.C)
	g.panel = p.panel(g.x.C)
	g.inputs, g.outputs = atMost(g.x.C, g.panel, 128), atMost(g.dy.C, p.set.Lanes, 128)
	g.shares = g.divide(p, tiles.total, g.inputs.parts*g.outputs.parts)
	inputs, outputs := g.inputs.largest(), g.outputs.largest()
	g.block = atMost(g.shares.largest(), 1, 64).largest()
	g.readX = p.tileReader(tileReader{tiling: tiles, x: g.x, kernel: g.algorithm.GradInput, top: g.Rows.Pad, left: g.Cols.Pad, halo: 2}, inputs)
	g.readDY = p.tileReader(tileReader{tiling: tiles, x: g.dy, kernel: g.algorithm.GradOutput}, outputs)
	g.table = evenRows(outputs, 4)
	g.v = newDomain(g.algorithm, g.block, 4*g.panel)
	g.z = newDomain(g.algorithm, g.block, padded(4*p.vectors(outputs)))
	g.s = newDomain(g.algorithm, len(g.table), 4*g.panel)
	panels := kernels.CeilDiv(inputs, g.panel)
	g.ownV, g.ownZ, g.ownS, g.taps = p.slot(panels*g.v.size), p.slot(g.z.size), p.slot(panels*g.s.size), p.slot(9*panels*g.s.row)
	g.eachBlock(p, g.run)
}

func (g *winogradGrad) run(w *worker, part int, outputs, inputs span) {
	bias, share := g.biasFor(inputs), g.shares.part(part)
	bias.reset(part, outputs)
	for tiles := range share.by(g.block).each {
		g.z.writeTo(w, w.ptr(g.ownZ, 0), outputs.len())
		g.readDY.read(w, tiles, outputs)
		for rest := tiles; bias != nil && rest.len() > 0; {
			s := g.readDY.first(rest, rest.len())
			rows, pixels := g.readDY.covered(s, g.dy, outputs)
			for range rows {
				bias.add(w, part, g.dy, pixels, 1)
				pixels.pixel += g.dy.W
			}
			rest.from += s.count
		}
		g.v.writeTo(w, w.ptr(g.ownV, 0), g.panel)
		g.readX.read(w, tiles, inputs)
		g.readX.expect(w, 0, tiles, inputs.len())
		g.readDY.expect(w, 1, tiles, outputs.len())
		for panel := range (span{0, inputs.len()}).by(g.panel).each {
			i := panel.from / g.panel
			w.gemm = micro.Gemm{
				A: w.ptr(g.ownZ, 0), Rows: &g.table[0], AStep: g.z.row, ABatch: g.z.point,
				B: w.ptr(g.ownV, i*g.v.size), BStep: g.v.row, BBatch: g.v.point,
				C: w.strided(g.ownS, i*g.s.size, g.s.row), CBatch: g.s.point, Accumulate: tiles.from > share.from,
				Depth: tiles.len(), Segments: 1, Batch: g.s.points(),
			}
			w.multiply(g.dtype, outputs.len(), panel.len())
		}
	}
	g.write(w, part, inputs, outputs)
}

// write transforms S back into a part of DW, one output at a time.
func (g *winogradGrad) write(w *worker, part int, inputs, outputs span) {
	panels, vectors := kernels.CeilDiv(inputs.len(), g.panel), g.panel/w.set.Lanes
	tap := panels * g.s.row
	t := &w.transform
	*t = micro.Transform{
		Src: g.s.grid(nil), Dst: micro.Grid{At: w.ptr(g.taps, 0), Row: 3 * tap, Col: tap, Next: g.s.row},
		Count: panels, Vectors: vectors, Group: vectors,
	}
	t.Src.Next = g.s.size
	for k := range outputs.len() {
		t.Src.At = w.ptr(g.ownS, k*g.s.row)
		g.algorithm.GradFilter(t)
		w.move(g.at(part, outputs.from+k, 0, inputs.from), w.strided(g.taps, 0, tap), kernels.F32, kernels.F32, 9, inputs.len())
	}
}
