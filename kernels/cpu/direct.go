package cpu

import (
	"unsafe"

	"github.com/quell/quell/kernels"
	"github.com/quell/quell/kernels/cpu/internal/micro"
)

// bandPixels is about how many rows a direct convolution gives one product.
const bandPixels = 192

// direct computes any convolution as a matrix product. Its rows are the cells
// of a band of one image, read where they lie in a staged copy or in x itself;
// its columns are the outputs of each phase of a cell.
type direct struct {
	*convolution
	rows, cols     cells
	dtype          kernels.DType // of the products
	columns, panel int
	windows        []window // of each panel
	bands          split
	tasks, panels  split   // of the bands of all images, and of the columns
	tables         [][]int // by the length of a band
	inPlace        bool
	inputs         span // the columns of x that are staged
	pixel          int  // bytes from one input to the next, staged or in place
	rowBytes       int
	packed         place // [panel][tap row][word][column]

	staged, product, turned, unpaired slot
}

// window is the part of a cell's window that a panel has weights for. A strided
// transposed convolution leaves much of it out, and sometimes all.
type window struct {
	rows, cols span
	segment    int // the words in one of its rows
	offset     int // of its packed weights
}

func (p *planner) direct(c *convolution) {
	wide, narrow := c.x, c.y.view
	if c.transposed {
		wide, narrow = narrow, wide
	}
	stack(c.Window, wide, narrow)
	d := &direct{convolution: c, dtype: c.x.dtype, rows: newCells(c.Rows, c.transposed, c.y.H, 1)}
	d.cols = p.groupCells(c, d.rows.phases)
	d.columns = d.rows.phases * d.cols.phases * c.y.C
	d.panel = p.panel(d.columns)
	d.arrange(p)
	d.tasks = into(c.x.N*d.bands.parts, 1, maxTasks)
	d.panels = into(d.columns, d.panel, kernels.CeilDiv(4*p.threads, d.tasks.parts))
	d.tables = make([][]int, d.bands.largest()+1)
	for i := range d.bands.parts {
		if rows := d.bands.part(i).len(); d.tables[rows] == nil {
			d.tables[rows] = rowTable(rows*d.cols.count, func(i int) int {
				return i/d.cols.count*d.rows.step*d.rowBytes + i%d.cols.count*d.cols.step*d.pixel
			})
		}
	}
	d.product = p.slot((d.bands.largest()*d.cols.count + spareRows) * 4 * d.panel)
	d.packWeights(p)
	c.sumIn(p, d.tasks.parts)
	p.parallel(d.tasks.parts*d.panels.parts, d.run)
}

// stack makes one tall image of a batch whose windows cannot reach from one image
// into the next, so that small images still make long products. A 1x1 window
// makes one column of it.
func stack(w kernels.Window, wide, narrow *view) {
	if w.Rows.Pad > 0 || w.Rows.Size > w.Rows.Stride || wide.H != narrow.H*w.Rows.Stride {
		return
	}
	for _, v := range []*view{wide, narrow} {
		v.N, v.H = 1, v.N*v.H
		if w == kernels.Square(1, 1, 0) {
			v.H, v.W = v.H*v.W, 1
		}
	}
}

// arrange chooses the bands, and where their inputs are read.
func (d *direct) arrange(p *planner) {
	const bandBytes = 160 << 10 // this band and the next share the second cache with the weights
	d.pixel = d.x.C * d.x.size
	if d.inPlace = d.rows.single(d.x.H) && d.cols.single(d.x.W) && d.pixel%4 == 0; d.inPlace {
		cells := min(max(bandBytes/(d.pixel+d.columns*d.y.traffic()), 2*tileRows), bandPixels)
		unit := 1
		if d.cols.count == 1 {
			unit = p.set.TileRows[d.panel/p.set.Lanes-1]
		}
		d.bands = into(d.rows.count, unit, even(d.rows.count*d.cols.count/cells))
		d.pixel, d.rowBytes = d.x.stride, d.x.W*d.x.stride
		return
	}
	d.bands = atMost(d.rows.count, 1, kernels.CeilDiv(bandPixels, d.cols.count))
	d.inputs = d.cols.inputs(span{0, d.cols.count})
	if d.pixel%4 != 0 {
		d.inputs.to++ // the last word of a window may be half outside it
	}
	d.rowBytes = d.inputs.len() * d.pixel
	d.staged = p.slot(d.rows.inputs(span{0, d.bands.largest()}).len() * d.rowBytes)
}

// groupCells returns the cells along a row that take the least time.
func (p *planner) groupCells(c *convolution, rowPhases int) cells {
	cost := func(a cells) int {
		return a.count * a.taps * p.width(rowPhases*a.phases*c.y.C)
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

func (d *direct) run(w *worker, task int) {
	part, columns := task/d.panels.parts, d.panels.part(task%d.panels.parts)
	d.sums.reset(part, columns.within(span{0, d.y.C}))
	products := 0
	for panel := range columns.by(d.panel).each {
		window := &d.windows[panel.from/d.panel]
		taps, words := d.piece(window)
		products += kernels.CeilDiv(window.rows.len(), taps) * kernels.CeilDiv(window.segment, words)
	}
	for bands := d.tasks.part(part); bands.from < bands.to; bands.from++ {
		n, band := bands.from/d.bands.parts, d.bands.part(bands.from%d.bands.parts)
		inputs := w.ptr(d.staged, 0)
		if d.inPlace {
			inputs = d.x.at(d.x.pixel(n, band.from*d.rows.step, 0), 0).At
		} else {
			w.stage(micro.Grid{At: inputs, Row: d.rowBytes, Col: d.pixel}, d.dtype, d.x, patch{n, d.rows.inputs(band), d.inputs, span{0, d.x.C}})
		}
		w.expect(0, d.x, d.rows.next(d.x, n, band), d.x.C)
		next := span{d.y.pixel(n, d.rows.output(band.to, 0), 0), d.y.pixel(n, d.rows.output(band.to+band.len(), 0), 0)}
		d.y.expect(w, next, columns.len()*d.y.C/d.columns)
		w.spread(max(products, 1))
		for panel := range columns.by(d.panel).each {
			if d.columns == d.y.C && panel.len()%w.set.Lanes == 0 {
				d.deliver(w, inputs, part, run{d.y.pixel(n, band.from, 0), band.len() * d.y.W, panel})
				continue
			}
			d.multiply(w, inputs, band.len(), panel, nil)
			d.scatter(w, part, n, band, panel)
		}
	}
}

// deliver computes a panel of a band whose cells are single outputs. Its whole
// tiles go from the registers to the output.
func (d *direct) deliver(w *worker, inputs unsafe.Pointer, part int, to run) {
	whole, stride := to.count-to.count%w.set.TileRows[to.channels.len()/w.set.Lanes-1], 4*d.panel
	finish := d.y.aim(w, run{to.pixel, whole, to.channels}, 1)
	finish.Sums = micro.Strided{}
	if d.sums != nil {
		finish.Sums = d.sums.at(part, to.channels.from)
	}
	d.multiply(w, inputs, to.count/d.y.W, to.channels, finish)
	if whole < to.count {
		d.finish(w, part, run{to.pixel + whole, to.count - whole, to.channels}, 1, w.strided(d.product, whole*stride, stride))
	}
}

// piece returns the rows of taps, and the words of each, whose weights fit the
// first cache.
func (d *direct) piece(window *window) (taps, words int) {
	words = 32 << 10 / (4 * d.panel)
	return max(words/max(window.segment, 1), 1), words
}

// multiply computes one panel of a band.
func (d *direct) multiply(w *worker, inputs unsafe.Pointer, rows int, panel span, finish *micro.Rows) {
	stride, cells, window := 4*d.panel, rows*d.cols.count, &d.windows[panel.from/d.panel]
	if window.rows.len()*window.segment == 0 {
		zero(w.ptr(d.product, 0), cells*stride)
		return
	}
	inputs = unsafe.Add(inputs, window.rows.from*d.rowBytes+window.cols.from*d.pixel)
	height, depth := d.piece(window)
	for taps := range (span{0, window.rows.len()}).by(height).each {
		for words := range (span{0, window.segment}).by(depth).each {
			w.gemm = micro.Gemm{
				A: unsafe.Add(inputs, taps.from*d.rowBytes+4*words.from), Rows: &d.tables[rows][0], AStep: 4, ASegment: d.rowBytes,
				B: d.packed.ptr(window.offset + (taps.from*window.segment+words.from)*stride), BStep: stride, BSegment: window.segment * stride,
				C: w.strided(d.product, 0, stride), Accumulate: taps.from+words.from > 0,
				Depth: words.len(), Segments: taps.len(), Batch: 1, BBatch: taps.len() * words.len() * stride,
			}
			if taps.to == window.rows.len() && words.to == window.segment {
				w.gemm.Finish = finish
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
