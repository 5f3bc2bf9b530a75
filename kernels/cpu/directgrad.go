package cpu

import (
	"github.com/quell/quell/kernels"
	"github.com/quell/quell/kernels/cpu/internal/micro"
)

// directGrad computes any weight gradient as a matrix product for each row of
// taps. Its rows are outputs, its columns the inputs under one row of a window,
// and its depth the pixels of a band.
type directGrad struct {
	*gradient
	rows, cols      cells
	inputs, outputs split // blocks of DW
	bands, shares   split // of one image's rows, and of the bands of all images
	panel           int
	dyStride        int
	table           []int

	stagedX, stagedDY, sums slot // sums is [output][tap row][tap, input]
}

func (p *planner) directGrad(g *gradient) {
	d := &directGrad{gradient: g, rows: newCells(g.Rows, false, g.dy.H, 1), cols: newCells(g.Cols, false, g.dy.W, 1)}
	taps := g.Rows.Size * g.Cols.Size
	inputs, weights := max(64, 256/taps), 64<<10
	if g.dy.Pixels() <= 64 {
		inputs = max(64, 1024/taps) // writing DW is the cost, so write long rows
	}
	d.inputs = atMost(g.x.C, p.set.Lanes, inputs)
	d.outputs = atMost(g.dy.C, 2*tileRows, min(weights/(taps*d.inputs.largest()), 256))
	d.bands = atMost(g.dy.H, 1, kernels.CeilDiv(bandPixels*2/3, g.dy.W))
	d.shares = g.divide(p, g.dy.N*d.bands.parts, d.inputs.parts*d.outputs.parts)
	d.panel, d.dyStride = p.panel(g.Cols.Size*d.inputs.largest()), padded(4*d.outputs.largest())
	d.table = evenRows(d.outputs.largest(), 4)
	d.stagedX = p.slot(d.rows.inputs(span{0, d.bands.largest()}).len() * d.cols.inputs(span{0, g.dy.W}).len() * (4*d.inputs.largest() + cacheLine))
	d.stagedDY = p.slot(d.bands.largest() * g.dy.W * d.dyStride)
	d.sums = p.slot(len(d.table) * g.Rows.Size * (4*p.vectors(g.Cols.Size*d.inputs.largest()) + cacheLine))
	p.parallel(d.shares.parts*d.outputs.parts*d.inputs.parts, d.run)
}

func (d *directGrad) run(w *worker, task int) {
	block := task % (d.outputs.parts * d.inputs.parts)
	part, outputs, inputs := task/(d.outputs.parts*d.inputs.parts), d.outputs.part(block/d.inputs.parts), d.inputs.part(block%d.inputs.parts)
	columns, cols := d.Cols.Size*inputs.len(), d.cols.inputs(span{0, d.dy.W})
	x := micro.Grid{At: w.ptr(d.stagedX, 0), Col: 4 * inputs.len()}
	if d.Cols.Size == 1 {
		x.Col = padded(x.Col)
	}
	x.Row = cols.len() * x.Col
	sumRow := padded(4 * kernels.RoundUp(columns, w.set.Lanes))
	bias, bands := d.biasFor(inputs), d.shares.part(part)
	bias.reset(part, outputs)
	for i := bands.from; i < bands.to; i++ {
		n, band := i/d.bands.parts, d.bands.part(i%d.bands.parts)
		pixels := run{d.dy.pixel(n, band.from, 0), band.len() * d.dy.W, outputs}
		w.stage(x, kernels.F32, d.x, patch{n, d.rows.inputs(band), cols, inputs})
		w.move(w.strided(d.stagedDY, 0, d.dyStride), d.dy.at(pixels.pixel, outputs.from), kernels.F32, d.dy.dtype, pixels.count, outputs.len())
		bias.add(w, part, d.dy, pixels, 1)
		for panel := range (span{0, columns}).by(d.panel).each {
			w.gemm = micro.Gemm{
				A: w.ptr(d.stagedDY, 0), Rows: &d.table[0], AStep: d.dyStride, ASegment: d.dy.W * d.dyStride,
				B: w.ptr(d.stagedX, 4*panel.from), BStep: d.Cols.Stride * x.Col, BSegment: d.Rows.Stride * x.Row,
				C: w.strided(d.sums, 4*panel.from, d.Rows.Size*sumRow), Accumulate: i > bands.from,
				Depth: d.dy.W, Segments: band.len(), Batch: d.Rows.Size, BBatch: x.Row, CBatch: sumRow,
			}
			w.multiply(kernels.F32, outputs.len(), panel.len())
		}
	}
	for k := range outputs.len() {
		for r := range d.Rows.Size {
			w.move(d.at(part, outputs.from+k, r*d.Cols.Size, inputs.from), w.strided(d.sums, (k*d.Rows.Size+r)*sumRow, 4*inputs.len()),
				kernels.F32, kernels.F32, d.Cols.Size, inputs.len())
		}
	}
}
