package cpu

import (
	"github.com/quell/quell/kernels"
	"github.com/quell/quell/kernels/cpu/internal/micro"
)

// directGrad computes any weight gradient as a matrix product for each row of
// taps. Its rows are outputs, its columns the inputs under one row of a window,
// and its depth the pixels of a band. BF16 products pair each pixel in the
// upper half of a band with the one in the lower half.
type directGrad struct {
	*gradient
	rows, cols      cells
	inputs, outputs split         // blocks of DW
	bands, shares   split         // of one image's rows, and of the bands of all images
	dtype           kernels.DType // of the products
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
	if g.dy.H > 1 {
		d.dtype = g.x.dtype
	}
	halves := 4 / d.dtype.Size()
	d.bands = atMost(g.dy.H, halves, halves*kernels.CeilDiv(bandPixels, g.dy.W))
	height := kernels.RoundUp(d.bands.largest(), halves)
	d.shares = g.divide(p, g.dy.N*d.bands.parts, d.inputs.parts*d.outputs.parts)
	d.panel, d.dyStride = p.panel(g.Cols.Size*d.inputs.largest()), padded(4*d.outputs.largest())
	d.table = evenRows(d.outputs.largest(), 4)
	d.stagedX = p.slot(d.rows.inputs(span{0, height}).len() * d.cols.inputs(span{0, g.dy.W}).len() * (4*d.inputs.largest() + cacheLine))
	d.stagedDY = p.slot(height * g.dy.W * d.dyStride)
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
	dy := micro.Grid{At: w.ptr(d.stagedDY, 0), Row: d.dy.W * d.dyStride, Col: d.dyStride}
	sumRow := padded(4 * kernels.RoundUp(columns, w.set.Lanes))
	bias, bands := d.biasFor(inputs), d.shares.part(part)
	bias.reset(part, outputs)
	for i := bands.from; i < bands.to; i++ {
		n, band := i/d.bands.parts, d.bands.part(i%d.bands.parts)
		pixels := run{d.dy.pixel(n, band.from, 0), band.len() * d.dy.W, outputs}
		depth := kernels.CeilDiv(band.len(), 4/d.dtype.Size())
		band.to = band.from + depth*4/d.dtype.Size()
		w.stage(x, kernels.F32, d.x, patch{n, d.rows.inputs(band), cols, inputs})
		w.stage(dy, kernels.F32, d.dy, patch{n, band, span{0, d.dy.W}, outputs})
		if d.dtype == kernels.BF16 {
			w.pair(x.At, x.At, 1, d.rows.inputs(span{0, depth}).len()*x.Row, depth*d.Rows.Stride*x.Row)
			w.pair(dy.At, dy.At, 1, depth*dy.Row, depth*dy.Row)
		}
		bias.add(w, part, d.dy, pixels, 1)
		w.expect(0, d.x, d.rows.next(d.x, n, band), inputs.len())
		w.expect(1, d.dy, span{pixels.pixel + pixels.count, pixels.pixel + 2*pixels.count}, outputs.len())
		for panel := range (span{0, columns}).by(d.panel).each {
			w.gemm = micro.Gemm{
				A: dy.At, Rows: &d.table[0], AStep: dy.Col, ASegment: dy.Row,
				B: w.ptr(d.stagedX, 4*panel.from), BStep: d.Cols.Stride * x.Col, BSegment: d.Rows.Stride * x.Row,
				C: w.strided(d.sums, 4*panel.from, d.Rows.Size*sumRow), Accumulate: i > bands.from,
				Depth: d.dy.W, Segments: depth, Batch: d.Rows.Size, BBatch: x.Row, CBatch: sumRow,
			}
			w.multiply(d.dtype, outputs.len(), panel.len())
		}
	}
	for k := range outputs.len() {
		for r := range d.Rows.Size {
			w.move(d.at(part, outputs.from+k, r*d.Cols.Size, inputs.from), w.strided(d.sums, (k*d.Rows.Size+r)*sumRow, 4*inputs.len()),
				kernels.F32, kernels.F32, d.Cols.Size, inputs.len())
		}
	}
}
