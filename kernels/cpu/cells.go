package cpu

import "github.com/quell/quell/kernels"

// cells describes one axis of a direct convolution. A cell is a group of
// neighbouring outputs, its phases, which are computed together from one window
// of inputs. That turns a strided transposed convolution into a plain one, and
// lets a layer with few channels fill a vector.
type cells struct {
	kernels.Axis
	transposed   bool
	phases, taps int
	step, lead   int // cell i's window starts at input i·step - lead
	shift        int // its first output is i·phases - shift
	count        int
}

// newCells puts group strides of a transposed convolution into each cell, or
// else group outputs.
func newCells(a kernels.Axis, transposed bool, outputs, group int) cells {
	if !transposed {
		return cells{Axis: a, phases: group, taps: a.Size + (group-1)*a.Stride, step: group * a.Stride, lead: a.Pad, count: kernels.CeilDiv(outputs, group)}
	}
	var best cells
	for shift := range a.Stride { // one needs the fewest taps, and another may need fewer cells
		c := cells{Axis: a, transposed: true, phases: group * a.Stride, step: group, shift: shift}
		c.lead = floorDiv(a.Size-1-a.Pad+shift, a.Stride)
		c.taps, c.count = c.lead+floorDiv(c.phases-1+a.Pad-shift, a.Stride)+1, kernels.CeilDiv(outputs+shift, c.phases)
		if shift == 0 || c.taps*c.count < best.taps*best.count {
			best = c
		}
	}
	return best
}

func floorDiv(a, b int) int { return (a - (a%b+b)%b) / b }

// weight returns the tap of the layer's weights that joins a tap of the cell's
// window to a phase, if one does.
func (c *cells) weight(phase, tap int) (int, bool) {
	i := tap - phase*c.Stride
	if c.transposed {
		i = phase - c.shift + c.Pad + (c.lead-tap)*c.Stride
	}
	return i, i >= 0 && i < c.Size
}

// inputs returns the inputs that some cells read.
func (c *cells) inputs(of span) span {
	return span{of.from*c.step - c.lead, (of.to-1)*c.step - c.lead + c.taps}
}

// next returns the pixels of x, in image n, that the band after this one adds.
func (c *cells) next(x *view, n int, band span) span {
	from := c.inputs(band).to
	return span{x.pixel(n, from, 0), x.pixel(n, from+band.len()*c.step, 0)}
}

// reach returns the taps of a cell's window that some phases have weights for.
func (c *cells) reach(phases span) span {
	taps := span{c.taps, 0}
	for phase := phases.from; phase < phases.to; phase++ {
		for tap := range c.taps {
			if _, ok := c.weight(phase, tap); ok {
				taps = span{min(taps.from, tap), max(taps.to, tap+1)}
			}
		}
	}
	return taps.within(span{0, c.taps})
}

// single reports whether each cell reads one input, and none reads padding.
func (c *cells) single(inputs int) bool {
	return c.taps == 1 && c.lead == 0 && c.inputs(span{0, c.count}).to <= inputs
}

func (c *cells) output(cell, phase int) int { return cell*c.phases + phase - c.shift }

// having returns the cells in which a phase is one of the outputs.
func (c *cells) having(phase, outputs int) span {
	return span{(c.shift - phase + c.phases - 1) / c.phases, (outputs + c.shift - phase + c.phases - 1) / c.phases}
}
