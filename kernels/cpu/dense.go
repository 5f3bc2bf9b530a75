package cpu

import (
	"github.com/quell/quell/kernels"
	"github.com/quell/quell/kernels/cpu/internal/micro"
)

// A dense layer uses each weight once a sample, so its time goes to reading
// them. The three passes therefore read and write the weights where they lie,
// and rearrange only the activations.

// flatten adds a stage that copies each sample of x into one float32 pixel.
func (p *planner) flatten(x *view) *view {
	area := x.H * x.W
	stride := padded(4 * area * x.C)
	flat := &view{kernels.Shape{N: x.N, H: 1, W: 1, C: area * x.C}, p.shared.take(x.N * stride), kernels.F32, 4, stride}
	p.each(byBytes(x.N, stride), func(w *worker, samples span) {
		for n := samples.from; n < samples.to; n++ {
			w.move(micro.Strided{At: flat.at(n, 0).At, Stride: 4 * x.C}, x.at(n*area, 0), kernels.F32, x.dtype, area, x.C)
		}
	})
	return flat
}

// dense computes Yᵀ = W·Xᵀ, with the samples along the vectors.
func (p *planner) dense(c *convolution) {
	x, panel := p.flatten(c.x), p.panel(c.x.N)
	stride := 4 * panel
	depth := 256 << 10 / stride // of the samples, which stay in the second cache
	panelBytes := p.vectors(x.C) * stride
	turned := p.shared.take(kernels.CeilDiv(x.N, panel) * panelBytes)
	p.each(into(x.C, p.set.Lanes, 4*x.Len()/grain), func(w *worker, inputs span) {
		for samples := range (span{0, x.N}).by(panel).each {
			dst := micro.Strided{At: turned.ptr(samples.from/panel*panelBytes + inputs.from*stride), Stride: stride}
			w.transpose(dst, x.at(samples.from, inputs.from), samples.len(), inputs.len())
		}
	})
	const block = 2 * tileRows
	table, product, results := evenRows(c.y.C, 4*x.C), p.slot(block*stride), p.slot(panel*4*block)
	c.sumIn(p, 1)
	p.each(atMost(c.y.C, block, block), func(w *worker, outputs span) {
		c.sums.reset(0, outputs)
		for samples := range (span{0, x.N}).by(panel).each {
			for inputs := range (span{0, x.C}).by(depth).each {
				w.gemm = micro.Gemm{
					A: c.weights.ptr(4 * inputs.from), Rows: &table[outputs.from], AStep: 4,
					B: turned.ptr(samples.from/panel*panelBytes + inputs.from*stride), BStep: stride,
					C: w.strided(product, 0, stride), Accumulate: inputs.from > 0, Depth: inputs.len(), Segments: 1, Batch: 1,
				}
				w.multiply(kernels.F32, outputs.len(), samples.len())
			}
			w.transpose(w.strided(results, 0, 4*block), w.strided(product, 0, stride), outputs.len(), samples.len())
			c.finish(w, 0, run{samples.from, samples.len(), outputs}, 1, w.strided(results, 0, 4*block))
		}
	})
}

// denseDots is dense for too few samples to fill a vector. Its vectors lie along
// the inputs.
func (p *planner) denseDots(c *convolution) {
	const block = 2 * tileRows
	x, lanes := p.flatten(c.x), p.set.Lanes
	lanewise, results := p.slot(micro.DotRows*micro.DotCols*4*lanes), p.slot(x.N*4*block)
	c.sumIn(p, 1)
	p.each(atMost(c.y.C, block, block), func(w *worker, outputs span) {
		c.sums.reset(0, outputs)
		d, y := &w.dot, w.strided(results, 0, 4*block)
		d.Sums, d.Depth, d.Ahead = w.ptr(lanewise, 0), x.C, micro.DotRows*4*x.C
		for n := range d.B {
			d.B[n] = x.at(min(n, x.N-1), 0).At
		}
		for rows := range outputs.by(micro.DotRows).each {
			for i := range d.A {
				d.A[i] = c.weights.ptr(4 * min(rows.from+i, rows.to-1) * x.C)
			}
			w.set.Dot(d)
			for i := range rows.len() {
				for n := range x.N {
					var sum float32
					for _, lane := range w.strided(lanewise, 0, 4*lanes).Floats(i*micro.DotCols+n, lanes) {
						sum += lane
					}
					y.Floats(n, block)[rows.from-outputs.from+i] = sum
				}
			}
		}
		c.finish(w, 0, run{0, x.N, outputs}, 1, y)
	})
}

// denseTransposed computes Y = X·W, streaming a few rows of W at a time.
func (p *planner) denseTransposed(c *convolution) {
	const depth, block = 32, 4 * tileRows
	x, area := p.flatten(c.x), c.y.H*c.y.W
	total := area * c.y.C
	panel := p.panel(total)
	columns := into(total, panel, max(kernels.CeilDiv(total, 4096), 2*p.threads))
	stride := padded(4 * kernels.RoundUp(columns.largest(), panel))
	table, product := evenRows(x.N, x.stride), p.slot((min(x.N, block)+spareRows)*stride)
	p.each(columns, func(w *worker, columns span) {
		for samples := range (span{0, x.N}).by(block).each {
			for inputs := range (span{0, x.C}).by(depth).each {
				w.gemm = micro.Gemm{
					A: x.ptr(4 * inputs.from), Rows: &table[samples.from], AStep: 4,
					B: c.weights.ptr(4 * (inputs.from*total + columns.from)), BStep: 4 * total,
					C: w.strided(product, 0, stride), Accumulate: inputs.from > 0, Depth: inputs.len(), Segments: 1,
					Batch: kernels.CeilDiv(columns.len(), panel), BBatch: 4 * panel, CBatch: 4 * panel,
				}
				w.multiply(kernels.F32, samples.len(), panel)
			}
			for pixel := columns.from / c.y.C; pixel*c.y.C < columns.to; pixel++ {
				first, outputs := pixel*c.y.C-columns.from, columns.share(pixel, c.y.C)
				c.finish(w, 0, run{samples.from*area + pixel, samples.len(), outputs}, area, w.strided(product, 4*(first+outputs.from), stride))
			}
		}
	})
}

// denseGrad is the gradient of a 1x1 convolution with a pixel for each sample.
// With few samples the cost is in writing DW, so then the products go straight
// there, along its rows. Tiles that would pass an edge are moved back from it.
func (p *planner) denseGrad(g *gradient) {
	g.x, g.Window = p.flatten(g.x), kernels.Square(1, 1, 0)
	g.dy = p.flatten(g.dy)
	x, dy, panel := g.x, g.dy, p.panel(g.x.C)
	height := p.set.TileRows[panel/p.set.Lanes-1]
	if x.N > 32 || x.C < panel || dy.C < 2*tileRows {
		p.pointwiseGrad(g)
		return
	}
	if g.wantsBias {
		g.bias = p.moments(dy)
	}
	table := evenRows(height, 4)
	p.each(into(dy.C, 1, min(dy.C/tileRows, maxTasks)), func(w *worker, outputs span) {
		for rows := range outputs.by(height).each {
			first := rows.to - height
			if rows.to < outputs.to {
				w.soon[0] = micro.Strided{At: g.at(0, rows.to, 0, 0).At, Stride: height * 4 * x.C}
			}
			for inputs := range (span{0, x.C}).by(x.C / panel * panel).each {
				from := min(inputs.from, x.C-panel)
				w.gemm = micro.Gemm{
					A: dy.ptr(4 * first), Rows: &table[0], AStep: dy.stride, B: x.ptr(4 * from), BStep: x.stride,
					C: g.at(0, first, 0, from), Depth: x.N, Segments: 1,
					Batch: kernels.CeilDiv(inputs.len(), panel), BBatch: 4 * panel, CBatch: 4 * panel,
				}
				w.multiply(kernels.F32, height, panel)
			}
		}
	})
}
