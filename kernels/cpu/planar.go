package cpu

import (
	"unsafe"

	"github.com/quell/quell/kernels"
	"github.com/quell/quell/kernels/cpu/internal/micro"
)

// A thin layer cannot fill a vector with channels, so its Winograd convolution
// is planar: each lane has a tile of its own, and each channel its own vector.

// ribbonTiling returns tiles that can be laid end to end, row after row, with
// each row's last window reaching into the next row. That does no harm if all
// it finds there is padding, or if its own outputs are not wanted.
func ribbonTiling(outputs kernels.Shape, left int) tiling {
	outputs.W++
	if left < 1 {
		outputs.W += 3
	}
	return newTiling(outputs, 4)
}

// planarReader transforms the tiles of an activation, a tile to a lane.
type planarReader struct {
	tileReader
	ribbonRow, turnedRow int
	turned               slot
}

func (p *planner) planarReader(r tileReader) *planarReader {
	g, rows := &planarReader{tileReader: r}, micro.TileHeight+r.halo
	g.ribbonRow = kernels.RoundUp((p.set.Lanes*r.width+r.halo)*4*r.x.C, cacheLine)
	g.turnedRow = padded(p.vectors((r.width+r.halo)*r.x.C) * 4 * p.set.Lanes)
	g.staged, g.turned = p.slot(rows*g.ribbonRow), p.slot(rows*g.turnedRow)
	return g
}

// read transforms at most a vector of tiles to dst, whose Next leads to the
// next channel. The lanes without a tile receive zeros.
func (r *planarReader) read(w *worker, dst micro.Grid, tiles span) {
	pixel, vector := 4*r.x.C, 4*w.set.Lanes
	rows, tile := micro.TileHeight+r.halo, r.width*pixel
	if tiles.len() < w.set.Lanes {
		zero(w.ptr(r.staged, 0), rows*r.ribbonRow)
	}
	for rest := tiles; rest.len() > 0; {
		s := r.first(rest, rest.len())
		cols := span{s.w - r.left, s.w - r.left + s.count*r.width + r.halo}
		w.stage(micro.Grid{At: w.ptr(r.staged, (rest.from-tiles.from)*tile), Row: r.ribbonRow, Col: pixel}, kernels.F32, r.x,
			patch{s.n, span{s.h - r.top, s.h - r.top + rows}, cols, span{0, r.x.C}})
		rest.from += s.count
	}
	for row := range rows {
		w.transpose(w.strided(r.turned, row*r.turnedRow, vector), w.strided(r.staged, row*r.ribbonRow, tile), w.set.Lanes, (r.width+r.halo)*r.x.C)
	}
	w.transform = micro.Transform{
		Src: micro.Grid{At: w.ptr(r.turned, 0), Row: r.turnedRow, Col: r.x.C * vector, Next: vector}, Dst: dst,
		Count: r.x.C, Vectors: 1, Group: 1,
	}
	r.kernel(&w.transform)
}

// planar computes Mᵀ = Uᵀ·Vᵀ at each point of the domain.
type planar struct {
	*winograd
	reader *planarReader
	planes slot // the outputs, before they are turned into pixels
}

func (p *planner) planar(c *convolution) {
	algorithm, lanes := &p.set.Winograd[kernels.F32], p.set.Lanes
	g := &planar{winograd: p.newWinograd(c, algorithm, kernels.F32)}
	top, left := c.padding()
	g.reader = p.planarReader(tileReader{tiling: ribbonTiling(c.y.Shape, left), x: c.x, kernel: algorithm.Input, top: top, left: left, halo: 2})
	g.depth, g.block = c.x.C, lanes*min(3, len(p.set.TileRows))
	g.tasks = into(g.reader.total, g.block, min(even(g.reader.total/64), maxTasks))
	g.u = newDomain(algorithm, c.x.C, 4*g.panel)
	g.v = newDomain(algorithm, c.x.C, 4*g.block)
	g.m = newDomain(algorithm, kernels.RoundUp(c.y.C, p.set.TileRows[g.block/lanes-1]), 4*g.block)
	g.table = rowTable(c.y.C, func(k int) int { return k/g.panel*g.u.size + k%g.panel*4 })
	g.ownV, g.ownM = p.slot(g.v.size), p.slot(g.m.size)
	g.results = p.slot(lanes * 4 * 4 * c.y.C)
	g.planes = p.slot(micro.TileHeight * padded(4*c.y.C*4*lanes))
	g.share(p)
	c.sumIn(p, g.tasks.parts)
	p.parallel(g.tasks.parts, g.run)
}

func (g *planar) run(w *worker, part int) {
	g.sums.reset(part, span{0, g.y.C})
	for tiles := range g.tasks.part(part).by(g.block).each {
		for vector := range tiles.by(w.set.Lanes).each {
			g.reader.read(w, g.v.grid(w.ptr(g.ownV, 4*(vector.from-tiles.from))), vector)
		}
		g.reader.expect(w, 0, tiles, g.depth)
		g.y.expect(w, g.reader.ahead(g.y.view, tiles, micro.TileHeight), g.y.C)
		w.gemm = micro.Gemm{
			A: g.packed.ptr(0), Rows: &g.table[0], AStep: g.u.row, ABatch: g.u.point,
			B: w.ptr(g.ownV, 0), BStep: g.v.row, BBatch: g.v.point,
			C: w.strided(g.ownM, 0, g.m.row), CBatch: g.m.point, Depth: g.depth, Segments: 1, Batch: g.m.points(),
		}
		w.multiply(kernels.F32, g.y.C, g.block)
		for vector := range tiles.by(w.set.Lanes).each {
			g.write(w, w.ptr(g.ownM, 4*(vector.from-tiles.from)), part, vector)
		}
	}
}

// write transforms a vector of tiles back and sends them to the output.
func (g *planar) write(w *worker, m unsafe.Pointer, part int, tiles span) {
	vector, pixel := 4*w.set.Lanes, 4*g.y.C
	planes := micro.Grid{At: w.ptr(g.planes, 0), Row: padded(4 * g.y.C * vector), Col: g.y.C * vector, Next: vector}
	w.transform = micro.Transform{Src: g.m.grid(m), Dst: planes, Count: g.y.C, Vectors: 1, Group: 1}
	g.algorithm.Output(&w.transform)
	for row := range micro.TileHeight {
		w.transpose(w.strided(g.results, 0, 4*pixel), w.strided(g.planes, row*planes.Row, vector), 4*g.y.C, w.set.Lanes)
		for rest := tiles; rest.len() > 0; {
			s := g.reader.first(rest, rest.len())
			if rows, to := g.reader.covered(s, g.y.view, span{0, g.y.C}); row < rows && to.count > 0 {
				to.pixel += row * g.y.W
				g.finish(w, part, to, 1, w.strided(g.results, (rest.from-tiles.from)*4*pixel, pixel))
			}
			rest.from += s.count
		}
	}
}
