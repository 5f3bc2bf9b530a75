package reference

import (
	"fmt"

	"github.com/quell/quell/kernels"
)

// eachTap visits the taps (r, s) of output pixel (p, q) that fall inside the
// image, with the input pixel (h, w) that each one reads.
func eachTap(window kernels.Window, image kernels.Shape, p, q int, visit func(r, s, h, w int)) {
	for r := range window.Rows.Size {
		h := p*window.Rows.Stride - window.Rows.Pad + r
		for s := range window.Cols.Size {
			w := q*window.Cols.Stride - window.Cols.Pad + s
			if 0 <= h && h < image.H && 0 <= w && w < image.W {
				visit(r, s, h, w)
			}
		}
	}
}

// joined returns the channels of an input pixel that output k is made from.
func joined(pixel []float64, k int, depthwise bool) []float64 {
	if depthwise {
		return pixel[k : k+1]
	}
	return pixel
}

// checkConv reports whether weights can convolve an input into an output.
func checkConv(window kernels.Window, depthwise bool, input, weights, output kernels.Shape) error {
	wantWeights := kernels.Shape{N: output.C, H: window.Rows.Size, W: window.Cols.Size, C: input.C}
	wantOutput := kernels.Shape{N: input.N, H: window.Rows.Outputs(input.H), W: window.Cols.Outputs(input.W), C: output.C}
	if depthwise {
		wantWeights.C, wantOutput.C = 1, input.C
	}
	if weights != wantWeights || output != wantOutput {
		return fmt.Errorf("window %v over %v needs weights %v and gives %v, not %v and %v",
			window, input, wantWeights, wantOutput, weights, output)
	}
	return nil
}

func conv(op *kernels.Conv) error {
	if err := checkConv(op.Window, op.Depthwise, op.X.Shape, op.W.Shape, op.Y.Shape); err != nil {
		return err
	}
	x, weights, bias, y := load(op.X), load(op.W), load(op.Bias), zeros(op.Y.Shape)
	parallel(y.Pixels(), func(i int) {
		n, p, q := i/(y.H*y.W), i/y.W%y.H, i%y.W
		out := y.pixel(n, p, q)
		copy(out, bias.values)
		eachTap(op.Window, x.Shape, p, q, func(r, s, h, w int) {
			in := x.pixel(n, h, w)
			for k := range out {
				out[k] += dot(joined(in, k, op.Depthwise), weights.pixel(k, r, s))
			}
		})
	})
	finish(op.Y, y, op.Epilogue)
	if op.Sums.Present() {
		store(op.Sums, moments(y))
	}
	return nil
}

func convTranspose(op *kernels.ConvTranspose) error {
	if err := checkConv(op.Window, op.Depthwise, op.Y.Shape, op.W.Shape, op.X.Shape); err != nil {
		return err
	}
	x, weights, bias, y := load(op.X), load(op.W), load(op.Bias), zeros(op.Y.Shape)
	parallel(y.N*y.H, func(i int) { // each call owns one row of Y
		n, row := i/y.H, i%y.H
		for w := range y.W {
			copy(y.pixel(n, row, w), bias.values)
		}
		for p := range x.H {
			if r := row + op.Rows.Pad - p*op.Rows.Stride; r < 0 || r >= op.Rows.Size {
				continue
			}
			for q := range x.W {
				eachTap(op.Window, y.Shape, p, q, func(r, s, h, w int) {
					if h != row {
						return
					}
					out := y.pixel(n, h, w)
					for k, v := range x.pixel(n, p, q) {
						addScaled(joined(out, k, op.Depthwise), v, weights.pixel(k, r, s))
					}
				})
			}
		}
	})
	finish(op.Y, y, op.Epilogue)
	return nil
}

func convWeightGrad(op *kernels.ConvWeightGrad) error {
	if err := checkConv(op.Window, op.Depthwise, op.X.Shape, op.DW.Shape, op.DY.Shape); err != nil {
		return err
	}
	x, dy, dw := load(op.X), load(op.DY), zeros(op.DW.Shape)
	const share = 8 // output channels for each call, which reads all of X
	parallel(kernels.CeilDiv(dy.C, share), func(i int) {
		eachPixel(dy.Shape, func(n, p, q int) {
			grad := dy.pixel(n, p, q)
			eachTap(op.Window, x.Shape, p, q, func(r, s, h, w int) {
				in := x.pixel(n, h, w)
				for k := i * share; k < min((i+1)*share, dy.C); k++ {
					addScaled(dw.pixel(k, r, s), grad[k], joined(in, k, op.Depthwise))
				}
			})
		})
	})
	store(op.DW, dw.values)
	store(op.DBias, channelSums(dy, 1))
	return nil
}
