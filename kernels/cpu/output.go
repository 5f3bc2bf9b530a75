package cpu

import (
	"math"

	"github.com/quell/quell/kernels"
	"github.com/quell/quell/kernels/cpu/internal/micro"
)

// output is an op's result, with the work that is fused onto it.
type output struct {
	*view
	bias, add, gate *view
	flags           int
	ceiling         float32
}

func (p *planner) output(y, bias kernels.Tensor, e kernels.Epilogue) *output {
	return &output{
		view: viewOf(y), bias: viewOf(bias), add: viewOf(e.Add), gate: viewOf(e.Gate), ceiling: ceilingOf(e.Ceiling),
		flags: flag(micro.WithBias, bias.Present()) | flag(micro.WithAdd, e.Add.Present()) |
			flag(micro.WithReLU, e.ReLU) | flag(micro.WithGate, e.Gate.Present()),
	}
}

// ceilingOf returns a ReLU's ceiling as the kernels take it.
func ceilingOf(ceiling float32) float32 {
	if ceiling > 0 {
		return ceiling
	}
	return float32(math.NaN())
}

func flag(bit int, set bool) int {
	if set {
		return bit
	}
	return 0
}

// run is some channels of a series of pixels. Like the other values that are
// passed around for each row, it is kept to four words: Go copies larger ones
// through memory, and then waits for the kernels' stores to drain.
type run struct {
	pixel, count int
	channels     span
}

// write sends src through the epilogue to a run of pixels that lie step apart.
func (o *output) write(w *worker, to run, step int, src micro.Strided, from kernels.DType) {
	if o.flags == 0 {
		w.move(o.every(step, to.pixel, to.channels.from), src, o.dtype, from, to.count, to.channels.len())
		return
	}
	w.rows.X = src
	w.set.Move[from][o.dtype](o.aim(w, to, step))
}

// aim prepares w.rows for such a write, but for its source.
func (o *output) aim(w *worker, to run, step int) *micro.Rows {
	r, c := &w.rows, to.channels.from
	r.Y, r.Params = o.every(step, to.pixel, c), o.bias.at(0, c)
	r.P, r.Q = o.add.every(step, to.pixel, c), o.gate.every(step, to.pixel, c)
	r.Pixels, r.Channels, r.Flags, r.Ceiling = to.count, to.channels.len(), o.flags, o.ceiling
	return r
}

// expect announces some pixels of the output and of the epilogue's operands.
func (o *output) expect(w *worker, pixels span, channels int) {
	w.expect(1, o.view, pixels, channels)
	w.expect(2, o.gate, pixels, channels)
	w.expect(3, o.add, pixels, channels)
}

// traffic returns the bytes that a write touches for each element.
func (o *output) traffic() int { return o.size + o.add.size + o.gate.size }
