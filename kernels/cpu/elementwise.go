package cpu

import (
	"math"

	"github.com/quell/quell/kernels"
	"github.com/quell/quell/kernels/cpu/internal/micro"
)

func (p *planner) copy(op *kernels.Copy) {
	x, y := viewOf(op.X), p.output(op.Y, kernels.Tensor{}, op.Epilogue)
	all := span{0, y.C}
	if x.Shape == y.Shape {
		p.each(byBytes(y.Pixels(), y.C*y.size), func(w *worker, pixels span) {
			y.write(w, run{pixels.from, pixels.len(), all}, 1, x.at(pixels.from, 0), x.dtype)
		})
		return
	}
	zeros := p.slot(4 * y.C)
	p.each(byBytes(y.N*y.H, y.W*y.C*y.size), func(w *worker, rows span) {
		zero(w.ptr(zeros, 0), 4*y.C)
		for row := rows.from; row < rows.to; row++ {
			common := 0
			if h := row % y.H; h < x.H {
				common = min(x.W, y.W)
				y.write(w, run{row * y.W, common, all}, 1, x.at(x.pixel(row/y.H, h, 0), 0), x.dtype)
			}
			if common < y.W {
				y.write(w, run{row*y.W + common, y.W - common, all}, 1, w.strided(zeros, 0, 0), kernels.F32)
			}
		}
	})
}

func (p *planner) dropout(op *kernels.Dropout) {
	x, y, step := viewOf(op.X), p.output(op.Y, kernels.Tensor{}, op.Epilogue), &values[kernels.Step](op.Step)[0]
	area, threshold, scale := x.H*x.W, op.Threshold(), 1/(1-op.P)
	scratch := p.slot(4 * x.C)
	const cost = 32 // drawing a random number takes as long as moving this many bytes
	p.each(byBytes(x.Pixels(), cost*x.C), func(w *worker, pixels span) {
		row := w.strided(scratch, 0, 0)
		for pixel := pixels.from; pixel < pixels.to; pixel++ {
			w.move(row, x.at(pixel, 0), kernels.F32, x.dtype, 1, x.C)
			var words [4]uint32
			kept := micro.Slice[float32](row.At, x.C)
			for c := range kept {
				e := pixel%area*x.C + c
				if c == 0 || e%4 == 0 {
					words = kernels.Philox(step.Key, [4]uint32{uint32(e / 4), step.FirstSample + uint32(pixel/area), step.Index, op.Purpose})
				}
				kept[c] = zeroUnless(words[e%4] >= threshold, kept[c]*scale)
			}
			y.write(w, run{pixel, 1, span{0, x.C}}, 1, row, kernels.F32)
		}
	})
}

// zeroUnless selects among bits, since a branch on a random mask is mispredicted.
func zeroUnless(keep bool, x float32) float32 {
	bits := math.Float32bits(x)
	if !keep {
		bits = 0
	}
	return math.Float32frombits(bits)
}
