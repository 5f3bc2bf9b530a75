package cpu

import (
	"github.com/quell/quell/kernels"
	"github.com/quell/quell/kernels/cpu/internal/micro"
)

// convolution is a Conv or a ConvTranspose. Either way a channel of x is called
// an input and a channel of y an output.
type convolution struct {
	kernels.Window
	x          *view
	y          *output
	weights    place
	transposed bool
	depthwise  bool
	wantsSums  bool
	sums       *partials
}

func (p *planner) convolution(x, weights kernels.Tensor, window kernels.Window, y *output) *convolution {
	return &convolution{Window: window, x: viewOf(x), y: y, weights: placeOf(weights)}
}

// convolve chooses the algorithm for c.
func (p *planner) convolve(c *convolution, sums kernels.Tensor) {
	c.wantsSums = sums.Present()
	switch {
	case c.depthwise:
		p.depthwise(c)
	case c.transposed && c.Covers(c.y.Shape):
		p.denseTransposed(c)
	case !c.transposed && c.Covers(c.x.Shape) && c.x.N <= micro.DotCols && c.x.Len()/c.x.N%p.set.Lanes == 0:
		p.denseDots(c)
	case !c.transposed && c.Covers(c.x.Shape):
		p.dense(c)
	case p.suitsPlanar(c):
		p.planar(c)
	case suitsWinograd(c.Window, c.x.C, c.y.C):
		p.winograd(c)
	default:
		p.direct(c)
	}
	if c.wantsSums {
		p.storeSums(c.sums, sums)
	}
}

func isThreeByThree(w kernels.Window) bool {
	return w.Rows.Size == 3 && w.Cols.Size == 3 && w.Rows.Stride == 1 && w.Cols.Stride == 1
}

// suitsWinograd reports whether a layer has Winograd's window, and channels
// enough for the saved products to pay for the transforms.
func suitsWinograd(w kernels.Window, inputs, outputs int) bool {
	return isThreeByThree(w) && min(inputs, outputs) >= 6
}

// suitsPlanar reports whether a thin layer's outputs would leave over a quarter
// of the lanes empty, and its rows have tiles enough to fill them.
func (p *planner) suitsPlanar(c *convolution) bool {
	return isThreeByThree(c.Window) && c.x.C >= 4 && c.x.C <= 2*p.set.Lanes && 4*c.y.C < 3*p.set.Lanes && c.y.W >= 32
}

// sumIn makes room for the moments of the output, if they are wanted.
func (c *convolution) sumIn(p *planner, parts int) {
	if c.wantsSums {
		c.sums = p.partials(parts, c.y.C)
	}
}

// finish writes float32 results to y, and adds their moments to a part.
func (c *convolution) finish(w *worker, part int, to run, step int, src micro.Strided) {
	c.y.write(w, to, step, src, kernels.F32)
	c.sums.add(w, part, c.y.view, to, step)
}

// gradient is a ConvWeightGrad. Its sum over pixels is divided into parts: the
// first goes straight to DW, and the others are added to it in order.
type gradient struct {
	kernels.Window
	x, dy     *view
	dw, extra place
	size      int // of DW
	parts     int
	// A task takes a block of DW, and a share of the sum.
	inputs, outputs, shares split
	wantsBias               bool
	bias                    *partials
}

func (p *planner) weightGrad(op *kernels.ConvWeightGrad) {
	g := &gradient{
		Window: op.Window, x: viewOf(op.X), dy: viewOf(op.DY),
		dw: placeOf(op.DW), size: op.DW.Bytes(), wantsBias: op.DBias.Present(),
	}
	switch {
	case op.Depthwise:
		p.depthwiseGrad(g)
	case g.Covers(g.x.Shape):
		p.denseGrad(g)
	case g.Rows.Size*g.Cols.Size == 1 && g.Rows.Pad+g.Cols.Pad == 0:
		if g.x.Pixels() > g.dy.Pixels() {
			g.x = p.subsample(g.x, g.Window)
		}
		p.pointwiseGrad(g)
	case suitsWinograd(g.Window, g.x.C, g.dy.C):
		p.winogradGrad(g)
	default:
		p.directGrad(g)
	}
	if g.parts > 1 {
		p.each(into(g.size/4, cacheLine, even(g.parts*g.size/grain)), g.addParts)
	}
	if g.wantsBias {
		p.storeFirstSums(g.bias, op.DBias)
	}
}

// divide splits the units of g's sum into enough parts to occupy many threads,
// given the blocks into which DW is split, but no part so short that adding it
// costs much.
func (g *gradient) divide(p *planner, units, blocks int) split {
	const tasks, leastPixels = 32, 1024
	parts := min(kernels.CeilDiv(tasks, blocks), g.dy.Pixels()/leastPixels)
	if blocks%2 == 1 && g.dy.Pixels() >= leastPixels/4 {
		parts = even(max(parts, 2))
	}
	s := into(units, 1, parts)
	g.parts, g.extra = s.parts, p.shared.take((s.parts-1)*g.size)
	if g.wantsBias {
		g.bias = p.partials(s.parts, g.dy.C)
	}
	return s
}

// eachBlock adds a stage with a task for each part of each block.
func (g *gradient) eachBlock(p *planner, task func(w *worker, part int, outputs, inputs span)) {
	blocks := g.outputs.parts * g.inputs.parts
	p.parallel(g.shares.parts*blocks, func(w *worker, i int) {
		task(w, i/blocks, g.outputs.part(i%blocks/g.inputs.parts), g.inputs.part(i%g.inputs.parts))
	})
}

// at returns the taps of one part's weights, from the given ones on.
func (g *gradient) at(part, output, tap, input int) micro.Strided {
	offset := 4 * ((output*g.Rows.Size*g.Cols.Size+tap)*g.x.C + input)
	if part == 0 {
		return micro.Strided{At: g.dw.ptr(offset), Stride: 4 * g.x.C}
	}
	return micro.Strided{At: g.extra.ptr((part-1)*g.size + offset), Stride: 4 * g.x.C}
}

// biasFor returns where a task adds up DY: only the first block of inputs does.
func (g *gradient) biasFor(inputs span) *partials {
	if inputs.from > 0 {
		return nil
	}
	return g.bias
}

func (g *gradient) addParts(w *worker, weights span) {
	total := g.at(0, 0, 0, weights.from)
	for part := 1; part < g.parts; part++ {
		w.rows = micro.Rows{Pixels: 1, Channels: weights.len(), X: total, Y: total, P: g.at(part, 0, 0, weights.from), Flags: micro.WithAdd}
		w.set.Move[kernels.F32][kernels.F32](&w.rows)
	}
}
