package cpu

import (
	"github.com/quell/quell/kernels"
	"github.com/quell/quell/kernels/cpu/internal/micro"
)

// banded is the input of a depthwise convolution, which is staged in float32 a
// band of one image at a time.
type banded struct {
	source          *view
	rows, cols      cells
	bands           split // of one image's rows of cells
	pixel, rowBytes int   // as staged
	staged          slot
}

func (p *planner) banded(x *view, rows, cols cells) *banded {
	const bandBytes = 192 << 10
	b := &banded{source: x, rows: rows, cols: cols, pixel: padded(4 * p.vectors(x.C))}
	b.rowBytes = cols.inputs(span{0, cols.count}).len() * b.pixel
	b.bands = atMost(rows.count, 1, max(bandBytes/(rows.step*b.rowBytes), 2))
	b.staged = p.slot(rows.inputs(span{0, b.bands.largest()}).len()*b.rowBytes + micro.DepthwisePixels*cols.step*b.pixel)
	return b
}

// each stages some of the bands of all images, and yields each of their rows of
// cells with w.depthwise aimed at its inputs.
func (b *banded) each(w *worker, bands span, yield func(n, row int)) {
	k, x := &w.depthwise, b.source
	k.Pixels, k.Channels = b.cols.count, kernels.RoundUp(x.C, w.set.Lanes)
	for i := bands.from; i < bands.to; i++ {
		n, band := i/b.bands.parts, b.bands.part(i%b.bands.parts)
		w.stage(micro.Grid{At: w.ptr(b.staged, 0), Row: b.rowBytes, Col: b.pixel}, kernels.F32, x,
			patch{n, b.rows.inputs(band), b.cols.inputs(span{0, b.cols.count}), span{0, x.C}})
		for row := band.from; row < band.to; row++ {
			k.X = w.strided(b.staged, (row-band.from)*b.rows.step*b.rowBytes, b.cols.step*b.pixel)
			yield(n, row)
		}
	}
}

// depthwise computes each phase of a row of cells from the taps that reach it.
type depthwise struct {
	*convolution
	*banded
	phases  []span // of the two lists below
	offsets []int  // of each tap in a staged window
	taps    []int  // its place in a channel's weights, or -1 for a weight of zero
	tasks   split
	packed  place // [tap][channel]
	results slot  // one row of outputs
}

func (p *planner) depthwise(c *convolution) {
	d := &depthwise{convolution: c, banded: p.banded(c.x, newCells(c.Rows, c.transposed, c.y.H, 1), newCells(c.Cols, c.transposed, c.y.W, 1))}
	for phase := range d.rows.phases * d.cols.phases {
		first := len(d.taps)
		for tap := range d.rows.taps * d.cols.taps {
			down, across := tap/d.cols.taps, tap%d.cols.taps
			r, inRows := d.rows.weight(phase/d.cols.phases, down)
			if s, inCols := d.cols.weight(phase%d.cols.phases, across); inRows && inCols {
				d.taps, d.offsets = append(d.taps, r*c.Cols.Size+s), append(d.offsets, down*d.rowBytes+across*d.pixel)
			}
		}
		if len(d.taps) == first { // the stride is longer than the window
			d.taps, d.offsets = append(d.taps, -1), append(d.offsets, 0)
		}
		d.phases = append(d.phases, span{first, len(d.taps)})
	}
	d.results = p.slot(kernels.RoundUp(d.cols.count, micro.DepthwisePixels) * d.cols.phases * d.pixel)
	d.packed = p.pack(len(d.taps)*d.pixel, 1, d.pack)
	d.tasks = into(c.x.N*d.bands.parts, 1, maxTasks/4)
	c.sumIn(p, d.tasks.parts)
	p.parallel(d.tasks.parts, d.run)
}

func (d *depthwise) pack(*worker, int) {
	area := d.Rows.Size * d.Cols.Size
	weights := micro.Slice[float32](d.weights.ptr(0), d.y.C*area)
	zero(d.packed.ptr(0), len(d.taps)*d.pixel)
	for i, tap := range d.taps {
		row := micro.Slice[float32](d.packed.ptr(i*d.pixel), d.y.C)
		for c := 0; c < len(row) && tap >= 0; c++ {
			row[c] = weights[c*area+tap]
		}
	}
}

func (d *depthwise) run(w *worker, part int) {
	k, all := &w.depthwise, span{0, d.y.C}
	d.sums.reset(part, all)
	d.each(w, d.tasks.part(part), func(n, row int) {
		for down := range d.rows.phases {
			h := d.rows.output(row, down)
			if h < 0 || h >= d.y.H {
				continue
			}
			for across, taps := range d.phases[down*d.cols.phases:][:d.cols.phases] {
				k.Offsets, k.Taps = &d.offsets[taps.from], taps.len()
				k.W, k.Y = micro.Strided{At: d.packed.ptr(taps.from * d.pixel), Stride: d.pixel}, w.strided(d.results, across*d.pixel, d.cols.phases*d.pixel)
				w.set.Depthwise(k)
			}
			d.finish(w, part, run{d.y.pixel(n, h, 0), d.y.W, all}, 1, w.strided(d.results, d.cols.shift*d.pixel, d.pixel))
		}
	})
}

func (p *planner) depthwiseGrad(g *gradient) {
	b := p.banded(g.x, newCells(g.Rows, false, g.dy.H, 1), newCells(g.Cols, false, g.dy.W, 1))
	area, all := g.Rows.Size*g.Cols.Size, span{0, g.dy.C}
	offsets := make([]int, kernels.RoundUp(area, micro.DepthwiseTaps))
	for tap := range area {
		offsets[tap] = tap/g.Cols.Size*b.rowBytes + tap%g.Cols.Size*b.pixel
	}
	shares := g.divide(p, g.dy.N*b.bands.parts, 1)
	sums, widened := p.slot(len(offsets)*b.pixel), p.slot(g.dy.W*b.pixel)
	p.parallel(shares.parts, func(w *worker, part int) {
		k := &w.depthwise
		zero(w.ptr(sums, 0), len(offsets)*b.pixel)
		g.bias.reset(part, all)
		k.Y = w.strided(widened, 0, b.pixel)
		b.each(w, shares.part(part), func(n, row int) {
			first := g.dy.pixel(n, row, 0)
			w.move(k.Y, g.dy.at(first, 0), kernels.F32, g.dy.dtype, g.dy.W, g.dy.C)
			g.bias.add(w, part, g.dy, run{first, g.dy.W, all}, 1)
			for tap := 0; tap < area; tap += micro.DepthwiseTaps {
				k.Offsets, k.W = &offsets[tap], w.strided(sums, tap*b.pixel, b.pixel)
				w.set.DepthwiseGrad(k)
			}
		})
		dw := micro.Slice[float32](g.at(part, 0, 0, 0).At, area*g.dy.C)
		for tap := range area {
			for c, sum := range micro.Slice[float32](w.ptr(sums, tap*b.pixel), g.dy.C) {
				dw[c*area+tap] = sum
			}
		}
	})
}
