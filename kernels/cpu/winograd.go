package cpu

import (
	"unsafe"

	"github.com/quell/quell/kernels"
	"github.com/quell/quell/kernels/cpu/internal/micro"
)

// groupChannels is how many outputs leave the transformed domain together, and
// how many inputs of the weights enter it together.
const groupChannels = 64

// winograd computes a 3x3 convolution a block of tiles at a time: it transforms
// the inputs to V, multiplies M = V·U at each point of the domain, and
// transforms M back, all while they are in the cache.
//
// U, the transformed weights, is four times their size. If it is small it is
// made once and shared. If not, each task takes many tiles and makes the piece
// of U that it needs next, which is quicker than reading it from memory.
type winograd struct {
	*convolution
	*tileReader
	algorithm      *micro.Winograd
	dtype          kernels.DType // of V and U
	shared         bool
	block, depth   int   // tiles and inputs in V
	panel, group   int   // outputs in one domain of U and of M
	tasks, outputs split // of the tiles and of the outputs
	strip          int   // tiles transformed back at once
	u, v, m        domain
	table          []int
	packed         place

	ownU, ownV, ownM, turned, results slot
}

func (p *planner) newWinograd(c *convolution, algorithm *micro.Winograd, dtype kernels.DType) *winograd {
	g := &winograd{convolution: c, algorithm: algorithm, dtype: dtype, panel: p.panel(c.y.C), group: min(p.vectors(c.y.C), groupChannels)}
	if !c.transposed {
		g.turned = p.slot(9 * padded(groupChannels*4*p.set.Lanes))
	}
	return g
}

// padding returns that of the 3x3 convolution which c amounts to.
func (c *convolution) padding() (top, left int) {
	if c.transposed {
		return 2 - c.Rows.Pad, 2 - c.Cols.Pad
	}
	return c.Rows.Pad, c.Cols.Pad
}

func (p *planner) winograd(c *convolution) {
	algorithm, dtype := p.algorithm(c.x, c.y.C)
	g := p.newWinograd(c, algorithm, dtype)
	top, left := c.padding()
	reader := tileReader{tiling: newTiling(c.y.Shape, algorithm.TileWidth), x: c.x, kernel: algorithm.Input, top: top, left: left, halo: 2}
	g.arrange(p, reader.total)
	g.tileReader = p.tileReader(reader, g.depth)
	g.u = newDomain(g.algorithm, g.words(g.depth), 4*g.panel)
	g.v = newDomain(g.algorithm, g.block, p.vectors(g.depth)*g.dtype.Size())
	g.m = newDomain(g.algorithm, p.wholeTiles(g.block), 4*g.group)
	g.table = evenRows(g.block, g.v.row)
	g.strip = max(16<<10/(micro.TileHeight*g.width*4*g.group), 1)
	g.ownV, g.results = p.slot(g.v.size), p.slot(micro.TileHeight*g.strip*g.width*4*g.group)
	if g.shared {
		g.ownM = p.slot(g.m.size)
		g.share(p)
	} else {
		g.ownM = p.slot(kernels.CeilDiv(g.outputs.largest(), g.group) * g.m.size)
		g.ownU = p.slot(kernels.CeilDiv(g.group, g.panel) * g.u.size)
	}
	c.sumIn(p, g.tasks.parts)
	p.parallel(g.tasks.parts*g.outputs.parts, g.run)
}

// arrange chooses the blocks. Only depth and tasks decide the order of a sum.
//
// A larger U is shared only if more tiles repay its trip through memory, and
// then blocks are longer, so that it is read less often.
func (g *winograd) arrange(p *planner, tiles int) {
	const (
		mebibyte = 1 << 20
		// A task that makes its own U takes at most this many of each.
		ownTiles, ownWords, ownOutputs = 9 * tileRows, 64, 256
	)
	inputs, outputs := g.convolution.x.C, g.y.C
	weights := newDomain(g.algorithm, g.words(inputs), 4*p.vectors(outputs)).size
	g.shared = weights <= mebibyte || weights <= 3*mebibyte && tiles > 64 || weights <= 10*mebibyte && tiles > 256
	if g.shared {
		g.depth, g.block = inputs, min(tileRows, tiles)
		if weights > 2*mebibyte {
			g.block = 2 * tileRows
		}
		g.tasks = into(tiles, tileRows, min(even(kernels.CeilDiv(tiles, g.block)), maxTasks))
		g.outputs = into(outputs, g.group, kernels.CeilDiv(2*p.threads, g.tasks.parts))
		return
	}
	g.depth = min(inputs, ownWords*4/g.dtype.Size())
	g.tasks = atMost(tiles, p.set.TileRows[len(p.set.TileRows)-1], ownTiles)
	g.block = g.tasks.largest()
	g.outputs = into(outputs, g.group, max(even(kernels.CeilDiv(outputs, ownOutputs)), kernels.CeilDiv(p.threads, g.tasks.parts)))
}

// words returns the depth of a product over some inputs.
func (g *winograd) words(inputs int) int { return inputs * g.dtype.Size() / 4 }

// share adds the stage that makes all of U.
func (g *winograd) share(p *planner) {
	inputs, outputs := atMost(g.depth, 2*p.set.Lanes, 2*p.set.Lanes), atMost(g.y.C, g.group, g.group)
	g.packed = p.pack(kernels.CeilDiv(g.y.C, g.panel)*g.u.size, inputs.parts*outputs.parts, func(w *worker, i int) {
		in, out := inputs.part(i%inputs.parts), outputs.part(i/inputs.parts)
		g.filter(w, g.packed.ptr(out.from/g.panel*g.u.size+g.words(in.from)*g.u.row), in, out)
	})
}

// filter transforms some weights into the panels of U at dst.
func (g *winograd) filter(w *worker, dst unsafe.Pointer, inputs, outputs span) {
	t, lanes := &w.transform, w.set.Lanes
	transform := func(dst unsafe.Pointer, src micro.Grid, inputs, outputs int) {
		g.u.writeTo(w, dst, g.panel)
		t.Src, t.Partner, t.Count, t.Vectors = src, src.Next, g.words(inputs), kernels.CeilDiv(outputs, lanes)
		t.Src.Next *= inputs / t.Count
		g.algorithm.Filter(t)
	}
	if g.transposed { // the outputs lie side by side already, and the taps are reversed
		tap := 4 * g.y.C
		transform(dst, micro.Grid{At: g.weights.ptr((9*inputs.from+8)*tap + 4*outputs.from), Row: -3 * tap, Col: -tap, Next: 9 * tap}, inputs.len(), outputs.len())
		return
	}
	tap, turnedTap := 4*g.convolution.x.C, padded(groupChannels*4*lanes)
	for out := range outputs.by(lanes).each {
		for in := range inputs.by(groupChannels).each {
			for i := range 9 {
				src := micro.Strided{At: g.weights.ptr((9*out.from+i)*tap + 4*in.from), Stride: 9 * tap}
				w.transpose(w.strided(g.turned, i*turnedTap, 4*lanes), src, out.len(), in.len())
			}
			column := out.from - outputs.from
			transform(unsafe.Add(dst, column/g.panel*g.u.size+column%g.panel*4+g.words(in.from-inputs.from)*g.u.row),
				micro.Grid{At: w.ptr(g.turned, 0), Row: 3 * turnedTap, Col: turnedTap, Next: 4 * lanes}, in.len(), out.len())
		}
	}
}

func (g *winograd) run(w *worker, task int) {
	part, outputs := task/g.outputs.parts, g.outputs.part(task%g.outputs.parts)
	g.sums.reset(part, outputs)
	for tiles := range g.tasks.part(part).by(g.block).each {
		for inputs := range (span{0, g.convolution.x.C}).by(g.depth).each {
			g.v.writeTo(w, w.ptr(g.ownV, 0), g.depth)
			g.read(w, tiles, inputs)
			g.expect(w, 0, tiles, inputs.len())
			g.y.expect(w, g.ahead(g.y.view, tiles, micro.TileHeight), outputs.len())
			for group := range outputs.by(g.group).each {
				u, m := w.ptr(g.ownU, 0), w.ptr(g.ownM, 0)
				if g.shared {
					u = g.packed.ptr(group.from / g.panel * g.u.size)
				} else {
					g.filter(w, u, inputs, group)
					m = unsafe.Add(m, (group.from-outputs.from)/g.group*g.m.size)
				}
				g.multiply(w, u, m, tiles.len(), inputs, group.len())
				if inputs.to == g.convolution.x.C {
					g.write(w, m, part, tiles, group)
				}
			}
		}
	}
}

func (g *winograd) multiply(w *worker, u, m unsafe.Pointer, tiles int, inputs span, outputs int) {
	for panel := range (span{0, outputs}).by(g.panel).each {
		w.gemm = micro.Gemm{
			A: w.ptr(g.ownV, 0), Rows: &g.table[0], AStep: 4, ABatch: g.v.point,
			B: unsafe.Add(u, panel.from/g.panel*g.u.size), BStep: g.u.row, BBatch: g.u.point,
			C: micro.Strided{At: unsafe.Add(m, 4*panel.from), Stride: g.m.row}, CBatch: g.m.point, Accumulate: inputs.from > 0,
			Depth: g.words(inputs.len()), Segments: 1, Batch: g.m.points(),
		}
		w.multiply(g.dtype, tiles, panel.len())
	}
}

// write transforms M back and sends it to the output.
func (g *winograd) write(w *worker, m unsafe.Pointer, part int, tiles, outputs span) {
	t, pixel := &w.transform, 4*g.group
	for rest := tiles; rest.len() > 0; rest.from += t.Count {
		s := g.first(rest, g.strip)
		t.Src = g.m.grid(unsafe.Add(m, (rest.from-tiles.from)*g.m.row))
		t.Dst = micro.Grid{At: w.ptr(g.results, 0), Row: s.count * g.width * pixel, Col: pixel, Next: g.width * pixel}
		t.Count, t.Vectors = s.count, kernels.CeilDiv(outputs.len(), w.set.Lanes)
		t.Group = t.Vectors
		g.algorithm.Output(t)
		rows, to := g.covered(s, g.y.view, outputs)
		for row := range rows {
			g.finish(w, part, to, 1, w.strided(g.results, row*t.Dst.Row, pixel))
			to.pixel += g.y.W
		}
	}
}
