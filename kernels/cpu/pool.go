package cpu

import (
	"github.com/quell/quell/kernels"
	"github.com/quell/quell/kernels/cpu/internal/micro"
)

// windows is neighbouring outputs whose windows have one size and lie step apart.
type windows struct {
	outputs span
	first   span // the inputs of the first
	step    int
}

// windowsOf returns the inputs of each output along an axis.
func windowsOf(p kernels.Pooling, axis kernels.Axis, inputs, outputs int) []span {
	spans := make([]span, outputs)
	for o := range spans {
		spans[o].from, spans[o].to = p.Span(axis, o, inputs, outputs)
	}
	return spans
}

// regular groups windows so that one kernel call serves each group.
func regular(spans []span) []windows {
	var groups []windows
	for o, s := range spans {
		if o > 0 {
			last, step := &groups[len(groups)-1], s.from-spans[o-1].from
			if s.len() == last.first.len() && (last.outputs.len() == 1 || step == last.step) {
				last.outputs.to, last.step = o+1, step
				continue
			}
		}
		groups = append(groups, windows{outputs: span{o, o + 1}, first: s})
	}
	return groups
}

func (p *planner) pool(op *kernels.Pool) {
	x, y, index := viewOf(op.X), viewOf(op.Y), values[uint16](op.Index)
	rows, cols := windowsOf(op.Pooling, op.Rows, x.H, y.H), regular(windowsOf(op.Pooling, op.Cols, x.W, y.W))
	kernel := p.set.MaxPool[x.dtype]
	if op.Average {
		kernel = p.set.AveragePool[x.dtype]
	}
	positions := p.slot(2 * y.W * y.C)
	p.each(byBytes(y.N*y.H, rows[0].len()*x.W*x.C*x.size), func(w *worker, lines span) {
		for line := lines.from; line < lines.to; line++ {
			down := rows[line%y.H]
			for _, across := range cols {
				w.pool = micro.Pool{
					X: micro.Grid{At: x.at(x.pixel(line/y.H, down.from, across.first.from), 0).At, Row: x.W * x.stride, Col: x.stride, Next: across.step * x.stride},
					Y: y.at(line*y.W+across.outputs.from, 0), Index: w.strided(positions, 2*across.outputs.from*y.C, 2*y.C),
					Outputs: across.outputs.len(), Channels: y.C, Rows: down.len(), Cols: across.first.len(),
					Scale: 1 / float32(down.len()*across.first.len()),
				}
				kernel(&w.pool)
			}
			if index != nil {
				copy(index[line*y.W*y.C:], micro.Slice[uint16](w.ptr(positions, 0), y.W*y.C))
			}
		}
	})
}

// poolGrad gathers each row of DX from the windows that hold it.
func (p *planner) poolGrad(op *kernels.PoolGrad) {
	dy, index, dx := viewOf(op.DY), viewOf(op.Index), p.output(op.DX, kernels.Tensor{}, op.Epilogue)
	rows, cols := windowsOf(op.Pooling, op.Rows, dx.H, dy.H), regular(windowsOf(op.Pooling, op.Cols, dx.W, dy.W))
	holders := make([][]int, dx.H)
	for o, down := range rows {
		for h := down.from; h < down.to; h++ {
			holders[h] = append(holders[h], o)
		}
	}
	stride := 4 * p.vectors(dx.C)
	sums := p.slot(dx.W * stride)
	p.each(byBytes(dx.N*dx.H, dx.W*stride), func(w *worker, lines span) {
		for line := lines.from; line < lines.to; line++ {
			zero(w.ptr(sums, 0), dx.W*stride)
			for _, o := range holders[line%dx.H] {
				for _, across := range cols {
					r, first, width := &w.rows, dy.pixel(line/dx.H, o, across.outputs.from), across.first.len()
					*r = micro.Rows{Pixels: across.outputs.len(), Channels: dx.C, X: dy.at(first, 0), P: index.at(first, 0), Scale: 1, Flags: micro.WithIndex}
					if op.Average {
						r.Scale, r.Flags = 1/float32(rows[o].len()*width), 0
					}
					for col := range width {
						r.Y, r.Tap = w.strided(sums, (across.first.from+col)*stride, across.step*stride), int32((line%dx.H-rows[o].from)*width+col)
						w.set.Route[dy.dtype](r)
					}
				}
			}
			dx.write(w, run{line * dx.W, dx.W, span{0, dx.C}}, 1, w.strided(sums, 0, stride), kernels.F32)
		}
	})
}
