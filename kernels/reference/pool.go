package reference

import (
	"math"

	"github.com/quell/quell/kernels"
)

// pooled returns the pixels of x that output (n, p, q) pools, row by row.
func pooled(pooling kernels.Pooling, x *array, output kernels.Shape, n, p, q int) [][]float64 {
	top, bottom := pooling.Span(pooling.Rows, p, x.H, output.H)
	left, right := pooling.Span(pooling.Cols, q, x.W, output.W)
	window := make([][]float64, 0, (bottom-top)*(right-left))
	for h := top; h < bottom; h++ {
		for w := left; w < right; w++ {
			window = append(window, x.pixel(n, h, w))
		}
	}
	return window
}

func pool(op *kernels.Pool) {
	x, y, index := load(op.X), zeros(op.Y.Shape), zeros(op.Y.Shape)
	eachPixel(y.Shape, func(n, p, q int) {
		window := pooled(op.Pooling, &x, y.Shape, n, p, q)
		out, at := y.pixel(n, p, q), index.pixel(n, p, q)
		for i, pixel := range window {
			for c, v := range pixel {
				if op.Average {
					out[c] += v / float64(len(window))
				} else if i == 0 || v > out[c] || math.IsNaN(v) {
					out[c], at[c] = v, float64(i)
				}
			}
		}
	})
	store(op.Y, y.values)
	store(op.Index, index.values)
}

func poolGrad(op *kernels.PoolGrad) {
	dy, index, dx := load(op.DY), load(op.Index), zeros(op.DX.Shape)
	eachPixel(dy.Shape, func(n, p, q int) {
		window, grad := pooled(op.Pooling, &dx, dy.Shape, n, p, q), dy.pixel(n, p, q)
		if op.Average {
			for _, pixel := range window {
				addScaled(pixel, 1/float64(len(window)), grad)
			}
			return
		}
		for c, i := range index.pixel(n, p, q) {
			window[int(i)][c] += grad[c]
		}
	})
	finish(op.DX, dx, op.Epilogue)
}
