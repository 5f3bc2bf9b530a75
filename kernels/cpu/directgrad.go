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
	rows, cols cells
	bands      split // of one image's rows; the shares are of the bands of all images
	// turned makes the outputs the columns, and the whole window the rows, which
	// fills the vectors better when there are few inputs.
	turned   bool
	panel    int
	sumRow   int
	table    []int
	stagedDY panels

	stagedX, zeros slot
	sums           slot // [output][tap row][tap, input]
	turnedSums     slot // [tap row, tap, input][output]
}

func (p *planner) directGrad(g *gradient) {
	d := &directGrad{gradient: g, rows: newCells(g.Rows, false, g.dy.H, 1), cols: newCells(g.Cols, false, g.dy.W, 1)}
	const weights = 64 << 10
	taps := g.Rows.Size * g.Cols.Size
	d.inputs = atMost(g.x.C, p.set.Lanes, max(64, 256/taps))
	d.outputs = atMost(g.dy.C, p.set.Lanes, min(weights/(taps*d.inputs.largest()), 256))
	halves := 4 / g.x.size
	d.bands = atMost(g.dy.H, halves, halves*kernels.CeilDiv(bandPixels, g.dy.W))
	height := kernels.RoundUp(d.bands.largest(), halves)
	d.shares = g.divide(p, g.dy.N*d.bands.parts, d.inputs.parts*d.outputs.parts)
	columns, outputs := g.Cols.Size*d.inputs.largest(), d.outputs.largest()
	d.turned = d.inputs.parts == 1 && 10*columns*p.width(outputs) < 9*outputs*p.width(columns)
	d.panel, d.table, d.sumRow = p.panel(columns), evenRows(outputs, 4), padded(4*p.vectors(columns))
	if d.turned {
		x := d.layout(g.x.C)
		d.panel, d.sumRow = p.panel(outputs), 4*columns
		d.table = rowTable(g.Rows.Size*columns, func(i int) int { return i/columns*x.Row + 4*(i%columns) })
		d.turnedSums = p.slot(len(d.table) * 4 * p.vectors(outputs))
	}
	row := padded(4 * p.vectors(outputs))
	d.stagedDY = panels{p.slot(height * g.dy.W * row), p.vectors(outputs), row, row}
	d.stagedX = p.slot(d.rows.inputs(span{0, height}).len() * d.cols.inputs(span{0, g.dy.W}).len() * (4*d.inputs.largest() + cacheLine))
	d.sums, d.zeros = p.slot(p.vectors(outputs+spareRows)*g.Rows.Size*d.sumRow), p.slot(4*outputs)
	d.eachBlock(p, d.run)
}

// layout returns the strides of a staged band of X with so many channels.
func (d *directGrad) layout(inputs int) micro.Grid {
	x := micro.Grid{Col: 4 * inputs}
	if d.Cols.Size == 1 {
		x.Col = padded(x.Col)
	}
	x.Row = d.cols.inputs(span{0, d.dy.W}).len() * x.Col
	return x
}

func (d *directGrad) run(w *worker, part int, outputs, inputs span) {
	x, columns, halves := d.layout(inputs.len()), d.Cols.Size*inputs.len(), 4/d.x.size
	x.At = w.ptr(d.stagedX, 0)
	bias, bands := d.biasFor(inputs), d.shares.part(part)
	bias.reset(part, outputs)
	for i := bands.from; i < bands.to; i++ {
		n, band := i/d.bands.parts, d.bands.part(i%d.bands.parts)
		pixels := run{d.dy.pixel(n, band.from, 0), band.len() * d.dy.W, outputs}
		depth := kernels.CeilDiv(band.len(), halves)
		band.to = band.from + depth*halves
		w.stage(x, kernels.F32, d.x, patch{n, d.rows.inputs(band), d.cols.inputs(span{0, d.dy.W}), inputs})
		if d.x.dtype == kernels.BF16 {
			w.pair(x.At, x.At, 1, d.rows.inputs(span{0, depth}).len()*x.Row, depth*d.Rows.Stride*x.Row)
		}
		w.gather(&d.stagedDY, d.dy, pixels, depth*d.dy.W, d.zeros)
		bias.add(w, part, d.dy, pixels, 1)
		w.expect(0, d.x, d.rows.next(d.x, n, band), inputs.len())
		w.expect(1, d.dy, span{pixels.pixel + pixels.count, pixels.pixel + 2*pixels.count}, outputs.len())
		d.multiply(w, &x, depth, columns, outputs.len(), i > bands.from)
	}
	if d.turned {
		w.transpose(w.strided(d.sums, 0, d.Rows.Size*d.sumRow), w.strided(d.turnedSums, 0, 4*d.stagedDY.width), d.Rows.Size*columns, outputs.len())
	}
	for k := range outputs.len() {
		for r := range d.Rows.Size {
			w.move(d.at(part, outputs.from+k, r*d.Cols.Size, inputs.from), w.strided(d.sums, (k*d.Rows.Size+r)*d.sumRow, 4*inputs.len()),
				kernels.F32, kernels.F32, d.Cols.Size, inputs.len())
		}
	}
}

// multiply sums over the rows of a staged band.
func (d *directGrad) multiply(w *worker, x *micro.Grid, rows, columns, outputs int, accumulate bool) {
	dy, xStep, xRow := &d.stagedDY, d.Cols.Stride*x.Col, d.Rows.Stride*x.Row
	if d.turned {
		for panel := range (span{0, outputs}).by(d.panel).each {
			w.gemm = micro.Gemm{
				A: x.At, Rows: &d.table[0], AStep: xStep, ASegment: xRow,
				B: w.ptr(dy.slot, 4*panel.from), BStep: dy.row, BSegment: d.dy.W * dy.row,
				C: w.strided(d.turnedSums, 4*panel.from, 4*dy.width), Accumulate: accumulate,
				Depth: d.dy.W, Segments: rows, Batch: 1,
			}
			w.multiply(d.x.dtype, d.Rows.Size*columns, panel.len())
		}
		return
	}
	for panel := range (span{0, columns}).by(d.panel).each {
		w.gemm = micro.Gemm{
			A: w.ptr(dy.slot, 0), Rows: &d.table[0], AStep: dy.row, ASegment: d.dy.W * dy.row,
			B: w.ptr(d.stagedX, 4*panel.from), BStep: xStep, BSegment: xRow,
			C: w.strided(d.sums, 4*panel.from, d.Rows.Size*d.sumRow), Accumulate: accumulate,
			Depth: d.dy.W, Segments: rows, Batch: d.Rows.Size, BBatch: x.Row, CBatch: d.sumRow,
		}
		w.multiply(d.x.dtype, outputs, panel.len())
	}
}
