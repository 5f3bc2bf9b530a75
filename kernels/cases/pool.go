package cases

import (
	"fmt"
	"math"

	"github.com/quell/quell/kernels"
)

// pooler is a pooling layer, from which follow the cases of its two ops.
type pooler struct {
	input, output kernels.Shape
	kernels.Pooling
	options Options
}

func windowPool(input kernels.Shape, w kernels.Window, options Options) pooler {
	return pooler{input, slide(w, input, input.C), kernels.Pooling{Window: w}, options}
}

func adaptivePool(input kernels.Shape, rows, cols int, options Options) pooler {
	return pooler{input, shape(input.N, rows, cols, input.C), kernels.Pooling{Adaptive: true}, options}
}

func (p pooler) averaged() pooler {
	p.Average = true
	return p
}

func (p pooler) detail() string {
	windows := windowName(p.Window)
	if p.Adaptive {
		windows = fmt.Sprintf("to%dx%d", p.output.H, p.output.W)
	}
	return fmt.Sprintf("%v/%s/%s", p.input, windows, label(p.Average, "mean")+label(!p.Average, "max"))
}

func (p pooler) forward(index bool) Case {
	return newCase(p.detail()+label(index, "/index"), p.options&layouts, func(m *Maker) *kernels.Pool {
		// Values on a coarse grid tie often. Most are negative, so that a
		// maximum which starts from zero, or counts the padding, is wrong.
		x := m.Fill(m.Activation(p.input), func(int) float64 { return math.Floor(3*m.Rand.NormFloat64()-1) / 3 })
		op := &kernels.Pool{X: x, Y: m.Activation(p.output), Pooling: p.Pooling}
		if index {
			op.Index = m.Dense(kernels.U16, p.output)
		}
		return op
	})
}

func (p pooler) backward() Case {
	return newCase(p.detail(), p.options, func(m *Maker) *kernels.PoolGrad {
		op := &kernels.PoolGrad{DY: m.Input(p.output), DX: m.Activation(p.input), Pooling: p.Pooling}
		op.Epilogue = m.epilogue(op.DX, p.options)
		if !p.Average {
			op.Index = m.Fill(m.Dense(kernels.U16, p.output), func(i int) float64 {
				pixel := i / p.output.C
				top, bottom := p.Span(p.Rows, pixel/p.output.W%p.output.H, p.input.H, p.output.H)
				left, right := p.Span(p.Cols, pixel%p.output.W, p.input.W, p.output.W)
				return float64(m.Rand.IntN((bottom - top) * (right - left)))
			})
		}
		return op
	})
}

func poolCases() []Case {
	square := kernels.Square
	poolers := []pooler{
		windowPool(shape(3, 12, 16, 8), square(2, 2, 0), 0),
		windowPool(shape(1, 13, 9, 64), square(2, 2, 0), Add|Gate|Sliced),
		windowPool(shape(3, 7, 7, 5), square(2, 2, 0), AddInPlace),
		windowPool(shape(3, 13, 14, 48), square(3, 2, 0), Gate),
		windowPool(shape(8, 7, 6, 3), square(3, 2, 1), Add|ReLU),
		windowPool(shape(1, 6, 5, 33), square(3, 1, 2), Sliced),
		windowPool(shape(3, 11, 12, 16), square(2, 3, 0), AddInPlace|Gate),
		windowPool(shape(19, 6, 9, 1), window([3]int{2, 1, 1}, [3]int{5, 3, 2}), 0),
		windowPool(shape(3, 1, 1, 12), square(3, 1, 1), Add|Packed),
		adaptivePool(shape(3, 13, 10, 24), 6, 6, Gate),
		adaptivePool(shape(3, 2, 5, 72), 6, 6, Add|Sliced),
		adaptivePool(shape(1, 6, 6, 192), 6, 6, 0),
		adaptivePool(shape(40, 1, 1, 5), 3, 2, 0),
		adaptivePool(shape(8, 11, 11, 128), 1, 1, Gate),
		adaptivePool(shape(3, 7, 7, 40), 1, 1, Gate|Ceiling),
		adaptivePool(shape(3, 23, 29, 3), 1, 1, AddInPlace),
	}
	var list []Case
	for _, p := range poolers {
		list = append(list, p.forward(true), p.backward(), p.averaged().forward(false), p.averaged().backward())
	}
	halving, overlapping, global := poolers[0], poolers[3], adaptivePool(shape(3, 3, 4, 33), 1, 1, 0)
	return append(list, halving.forward(false), overlapping.forward(false), global.forward(false),
		withNaN(halving.forward(true), "X"), withNaN(overlapping.forward(true), "X"),
		withNaN(halving.forward(false), "X"), withNaN(global.forward(false), "X"))
}
