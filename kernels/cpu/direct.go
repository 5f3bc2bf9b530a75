package cpu

import (
	"unsafe"

	"github.com/quell/quell/kernels"
	"github.com/quell/quell/kernels/cpu/internal/micro"
)

// bandPixels is about how many rows a direct convolution gives one product.
const bandPixels = 192

// direct computes any convolution as a matrix product. Its rows are the cells
// of a band of one image, read in place from a staged copy; its columns are the
// outputs of each phase of a cell.
type direct struct {
	*convolution
	rows, cols     cells
	dtype          kernels.DType // of the products
	columns, panel int
	segment        int // the words in one row of a window
	bands          split
	tasks, panels  split // of the bands of all images, and of the columns
	table          []int
	inputs         span // the columns of x that are staged
	rowBytes       int
	packed         place // [panel][tap row][word][column]

	staged, product, turned, unpaired slot
}

func (p *planner) direct(c *convolution) {
	d := &direct{convolution: c, dtype: c.x.dtype, rows: newCells(c.Rows, c.transposed, c.y.H, 1)}
	d.cols = p.groupCells(c, d.rows.phases)
	d.columns = d.rows.phases * d.cols.phases * c.y.C
	pixel := c.x.C * d.dtype.Size()
	d.panel, d.segment = p.panel(d.columns), kernels.CeilDiv(d.cols.taps*pixel, 4)
	d.bands = atMost(d.rows.count, 1, kernels.CeilDiv(bandPixels, d.cols.count))
	d.tasks = into(c.x.N*d.bands.parts, 1, maxTasks)
	d.panels = into(d.columns, d.panel, kernels.CeilDiv(4*p.threads, d.tasks.parts))
	d.inputs = d.cols.inputs(span{0, d.cols.count})
	if d.cols.taps*pixel%4 != 0 {
		d.inputs.to++ // the last word of a window is half outside it
	}
	d.rowBytes = d.inputs.len() * pixel
	d.table = rowTable(d.bands.largest()*d.cols.count, func(i int) int {
		return i/d.cols.count*d.rows.step*d.rowBytes + i%d.cols.count*d.cols.step*pixel
	})
	d.staged = p.slot(d.rows.inputs(span{0, d.bands.largest()}).len() * d.rowBytes)
	d.product = p.slot(len(d.table) * 4 * d.panel)
	if !c.transposed {
		d.turned = p.slot(p.vectors(c.Cols.Size*c.x.C) * 4 * d.panel)
	}
	if d.dtype == kernels.BF16 {
		d.unpaired = p.slot(2 * d.segment * 4 * d.panel)
	}
	segments := kernels.CeilDiv(d.columns, d.panel) * d.rows.taps
	d.packed = p.pack(segments*d.segment*4*d.panel, segments, d.pack)
	c.sumIn(p, d.tasks.parts)
	p.parallel(d.tasks.parts*d.panels.parts, d.run)
}

// groupCells returns the cells along a row that take the least time. A product
// one vector wide is limited by its loads, and costs half as much again.
func (p *planner) groupCells(c *convolution, rowPhases int) cells {
	cost := func(a cells) int {
		return a.count * a.taps * max(p.vectors(rowPhases*a.phases*c.y.C), p.set.Lanes*3/2)
	}
	best := newCells(c.Cols, c.transposed, c.y.W, 1)
	for group := 2; ; group++ {
		next := newCells(c.Cols, c.transposed, c.y.W, group)
		if columns := rowPhases * next.phases * c.y.C; columns > p.panel(columns) {
			return best
		}
		if cost(next) < cost(best) {
			best = next
		}
	}
}

// pack writes segment i of the packed weights: one row of taps of one panel.
func (d *direct) pack(w *worker, i int) {
	first, stride := i/d.rows.taps*d.panel, 4*d.panel
	packed := d.packed.ptr(i * d.segment * stride)
	dst := packed
	if d.dtype == kernels.BF16 {
		dst = w.ptr(d.unpaired, 0)
	}
	zero(dst, d.segment*4/d.dtype.Size()*stride)
	panel := span{first, min(first+d.panel, d.columns)}
	for phase := first / d.y.C; phase*d.y.C < panel.to; phase++ {
		outputs := panel.share(phase, d.y.C)
		r, ok := d.rows.weight(phase/d.cols.phases, i%d.rows.taps)
		if !ok {
			continue
		}
		src := d.weightRow(w, r, outputs)
		for tap := range d.cols.taps {
			if s, ok := d.cols.weight(phase%d.cols.phases, tap); ok {
				to := unsafe.Add(dst, tap*d.x.C*stride+4*(phase*d.y.C+outputs.from-first))
				w.move(micro.Strided{At: to, Stride: stride}, micro.Strided{At: unsafe.Add(src.At, s*src.Col), Stride: src.Next},
					kernels.F32, kernels.F32, d.x.C, outputs.len())
			}
		}
	}
	if d.dtype == kernels.BF16 {
		w.pair(packed, dst, d.segment, stride, stride)
	}
}

// weightRow returns row r of the weights with some outputs side by side. Col
// leads to the next tap and Next to the next input.
func (d *direct) weightRow(w *worker, r int, outputs span) micro.Grid {
	if d.transposed {
		row := 4 * d.Cols.Size * d.y.C
		return micro.Grid{At: d.weights.ptr(r*row + 4*outputs.from), Col: 4 * d.y.C, Next: d.Rows.Size * row}
	}
	row, turned := d.Cols.Size*d.x.C, w.strided(d.turned, 0, 4*d.panel)
	w.transpose(turned, micro.Strided{At: d.weights.ptr(4 * (outputs.from*d.Rows.Size + r) * row), Stride: 4 * d.Rows.Size * row}, outputs.len(), row)
	return micro.Grid{At: turned.At, Col: d.x.C * turned.Stride, Next: turned.Stride}
}

func (d *direct) run(w *worker, task int) {
	part, columns := task/d.panels.parts, d.panels.part(task%d.panels.parts)
	d.sums.reset(part, columns.within(span{0, d.y.C}))
	for bands := d.tasks.part(part); bands.from < bands.to; bands.from++ {
		n, band := bands.from/d.bands.parts, d.bands.part(bands.from%d.bands.parts)
		w.stage(micro.Grid{At: w.ptr(d.staged, 0), Row: d.rowBytes, Col: d.x.C * d.dtype.Size()}, d.dtype, d.x,
			patch{n, d.rows.inputs(band), d.inputs, span{0, d.x.C}})
		w.expect(0, d.x, d.rows.next(d.x, n, band), d.x.C)
		d.y.expect(w, span{d.y.pixel(n, d.rows.output(band.from, 0), 0), d.y.pixel(n, d.rows.output(band.to, 0), 0)}, columns.len()*d.y.C/d.columns)
		for panel := range columns.by(d.panel).each {
			d.multiply(w, band.len()*d.cols.count, panel)
			d.scatter(w, part, n, band, panel)
		}
	}
}

// multiply computes one panel, in pieces whose weights stay in the first cache.
func (d *direct) multiply(w *worker, cells int, panel span) {
	stride := 4 * d.panel
	depth := 32 << 10 / stride
	weights := d.packed.ptr(panel.from / d.panel * d.rows.taps * d.segment * stride)
	for taps := range (span{0, d.rows.taps}).by(max(depth/d.segment, 1)).each {
		for words := range (span{0, d.segment}).by(depth).each {
			w.gemm = micro.Gemm{
				A: w.ptr(d.staged, taps.from*d.rowBytes+4*words.from), Rows: &d.table[0], AStep: 4, ASegment: d.rowBytes,
				B: unsafe.Add(weights, (taps.from*d.segment+words.from)*stride), BStep: stride, BSegment: d.segment * stride,
				C: w.strided(d.product, 0, stride), Accumulate: taps.from+words.from > 0,
				Depth: words.len(), Segments: taps.len(), Batch: 1, BBatch: taps.len() * words.len() * stride,
			}
			w.multiply(d.dtype, cells, panel.len())
		}
	}
}

// scatter sends one panel of a band's product to the output.
func (d *direct) scatter(w *worker, part, n int, band, panel span) {
	stride := 4 * d.panel
	for phase := panel.from / d.y.C; phase*d.y.C < panel.to; phase++ {
		down, across, outputs := phase/d.cols.phases, phase%d.cols.phases, panel.share(phase, d.y.C)
		rows, cols := band.within(d.rows.having(down, d.y.H)), d.cols.having(across, d.y.W)
		together := 1
		if d.rows.phases == 1 && d.cols.count*d.cols.phases == d.y.W && cols.len() == d.cols.count {
			together = rows.len() // one row's run goes on into the next
		}
		for row := rows.from; row < rows.to && cols.len() > 0; row += together {
			cell := (row-band.from)*d.cols.count + cols.from
			to := run{d.y.pixel(n, d.rows.output(row, down), d.cols.output(cols.from, across)), together * cols.len(), outputs}
			d.finish(w, part, to, d.cols.phases, w.strided(d.product, cell*stride+4*(phase*d.y.C+outputs.from-panel.from), stride))
		}
	}
}
