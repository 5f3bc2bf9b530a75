package reference

import (
	"fmt"
	"testing"

	"github.com/quell/quell/kernels"
)

var windows = []kernels.Window{
	kernels.Square(3, 1, 1),
	kernels.Square(2, 2, 0),
	kernels.Square(2, 3, 1),
	kernels.Square(3, 2, 2),
	{Rows: kernels.Axis{Size: 2, Stride: 1}, Cols: kernels.Axis{Size: 4, Stride: 3, Pad: 1}},
	{Rows: kernels.Axis{Size: 5, Stride: 1}, Cols: kernels.Axis{Size: 6, Stride: 1}},
}

var image = shape(2, 5, 6, 2)

func slide(w kernels.Window, channels int) kernels.Shape {
	return shape(image.N, w.Rows.Outputs(image.H), w.Cols.Outputs(image.W), channels)
}

func TestConvGradients(t *testing.T) {
	for _, window := range windows {
		t.Run(fmt.Sprint(window), func(t *testing.T) {
			r, out := newRig(t), slide(window, 11)
			x, w, bias := r.random(image), r.random(shape(out.C, window.Rows.Size, window.Cols.Size, image.C)), r.random(kernels.Vector(out.C))
			y, dy, gated := r.tensor(out), r.random(out), r.tensor(out)
			dx, dw, dBias := r.tensor(image), r.tensor(w.Shape), r.tensor(bias.Shape)
			forward := &kernels.Conv{X: x, W: w, Bias: bias, Y: y, Window: window, Epilogue: kernels.Epilogue{ReLU: true}}
			r.run(forward,
				&kernels.Copy{X: dy, Y: gated, Epilogue: kernels.Epilogue{Gate: y}},
				&kernels.ConvTranspose{X: gated, W: w, Y: dx, Window: window},
				&kernels.ConvWeightGrad{X: x, DY: gated, DW: dw, DBias: dBias, Window: window})
			r.expect("dx", dx, r.slopes(x, y, dy, forward)...)
			r.expect("dw", dw, r.slopes(w, y, dy, forward)...)
			r.expect("dBias", dBias, r.slopes(bias, y, dy, forward)...)
		})
	}
}

func TestDepthwiseGradients(t *testing.T) {
	for _, window := range windows {
		t.Run(fmt.Sprint(window), func(t *testing.T) {
			r, out := newRig(t), slide(window, image.C)
			x, w, bias := r.random(image), r.random(shape(out.C, window.Rows.Size, window.Cols.Size, 1)), r.vector(4, 2)
			y, dy, gated, dx, dw := r.tensor(out), r.random(out), r.tensor(out), r.tensor(image), r.tensor(w.Shape)
			forward := &kernels.Conv{X: x, W: w, Bias: bias, Y: y, Window: window, Depthwise: true, Epilogue: kernels.Epilogue{ReLU: true, Ceiling: 6}}
			r.run(forward,
				&kernels.Copy{X: dy, Y: gated, Epilogue: kernels.Epilogue{Gate: y, Ceiling: 6}},
				&kernels.ConvTranspose{X: gated, W: w, Y: dx, Window: window, Depthwise: true},
				&kernels.ConvWeightGrad{X: x, DY: gated, DW: dw, Window: window, Depthwise: true})
			r.expect("dx", dx, r.slopes(x, y, dy, forward)...)
			r.expect("dw", dw, r.slopes(w, y, dy, forward)...)
		})
	}
}

func TestConvTransposeGradients(t *testing.T) {
	for _, window := range windows {
		t.Run(fmt.Sprint(window), func(t *testing.T) {
			r, in := newRig(t), slide(window, 3)
			x, w, bias := r.random(in), r.random(shape(in.C, window.Rows.Size, window.Cols.Size, image.C)), r.random(kernels.Vector(image.C))
			y, dy := r.tensor(image), r.random(image)
			dx, dw, dBias := r.tensor(in), r.tensor(w.Shape), r.tensor(bias.Shape)
			forward := &kernels.ConvTranspose{X: x, W: w, Bias: bias, Y: y, Window: window}
			r.run(&kernels.Conv{X: dy, W: w, Y: dx, Window: window},
				&kernels.ConvWeightGrad{X: dy, DY: x, DW: dw, Window: window},
				&kernels.ChannelSum{X: dy, Sum: dBias})
			r.expect("dx", dx, r.slopes(x, y, dy, forward)...)
			r.expect("dw", dw, r.slopes(w, y, dy, forward)...)
			r.expect("dBias", dBias, r.slopes(bias, y, dy, forward)...)
		})
	}
}

func TestPoolGradients(t *testing.T) {
	check := func(pooling kernels.Pooling, out kernels.Shape) {
		t.Run(fmt.Sprint(pooling, out), func(t *testing.T) {
			r := newRig(t)
			x, y, dy, dx := r.random(image), r.tensor(out), r.random(out), r.tensor(image)
			forward := &kernels.Pool{X: x, Y: y, Pooling: pooling}
			if !pooling.Average {
				forward.Index = r.typed(kernels.U16, out)
			}
			r.run(forward, &kernels.PoolGrad{DY: dy, Index: forward.Index, DX: dx, Pooling: pooling})
			r.expect("dx", dx, r.slopes(x, y, dy, forward)...)
		})
	}
	for _, average := range []bool{false, true} {
		for _, window := range windows {
			check(kernels.Pooling{Window: window, Average: average}, slide(window, image.C))
		}
		for _, size := range []int{1, 4, 8} {
			check(kernels.Pooling{Adaptive: true, Average: average}, shape(image.N, size, size, image.C))
		}
	}
}

func TestNormGradients(t *testing.T) {
	for _, norm := range []kernels.Norm{{}, {Rectify: true}, {Rectify: true, Ceiling: 1}} {
		r, channels := newRig(t), kernels.Vector(image.C)
		x, y, dy, dx := r.random(image), r.tensor(image), r.random(image), r.tensor(image)
		sums, gradSums := r.tensor(kernels.Vector(2*image.C)), r.tensor(kernels.Vector(2*image.C))
		dGamma, dBeta := r.tensor(channels), r.tensor(channels)
		norm.Sums, norm.Gamma, norm.Beta, norm.Count, norm.Epsilon = sums, r.vector(1.5, -0.7), r.vector(0.2, -0.3), image.Pixels(), 0.01
		forward := []kernels.Op{
			&kernels.Moments{X: x, Sums: sums},
			&kernels.BatchNorm{X: x, Y: y, RunningMean: r.tensor(channels), RunningVar: r.tensor(channels), Norm: norm},
		}
		r.run(forward...)
		r.run(&kernels.NormGradSums{X: x, DY: dy, GradSums: gradSums, DGamma: dGamma, DBeta: dBeta, Norm: norm},
			&kernels.NormGrad{X: x, DY: dy, GradSums: gradSums, DX: dx, Norm: norm})
		r.expect("dx", dx, r.slopes(x, y, dy, forward...)...)
		r.expect("dGamma", dGamma, r.slopes(norm.Gamma, y, dy, forward...)...)
		r.expect("dBeta", dBeta, r.slopes(norm.Beta, y, dy, forward...)...)
	}
}

func TestDropoutAndCopyGradients(t *testing.T) {
	r, out := newRig(t), shape(2, 4, 7, 2)
	x, dropped, y := r.random(image), r.tensor(image), r.tensor(out)
	dy, dDropped, dx := r.random(out), r.tensor(image), r.tensor(image)
	step := structs(r, kernels.Step{Key: [2]uint32{3, 4}, Index: 5})
	r.run(&kernels.Copy{X: dy, Y: dDropped}, &kernels.Dropout{X: dDropped, Step: step, Y: dx, P: 0.3})
	r.expect("dx", dx, r.slopes(x, y, dy, &kernels.Dropout{X: x, Step: step, Y: dropped, P: 0.3}, &kernels.Copy{X: dropped, Y: y})...)
}

func TestLossGradients(t *testing.T) {
	r := newRig(t)
	loss, scale := r.tensor(kernels.Vector(2)), r.vector(0.25, 0.25)

	mse := &kernels.MSE{X: r.random(image), Target: r.random(image), Loss: loss, DX: r.tensor(image), Scale: 0.25}
	r.expect("MSE's dx", mse.DX, r.slopes(mse.X, loss, scale, mse)...)

	logits := shape(2, 1, 1, 5)
	entropy := &kernels.CrossEntropy{
		X: r.random(logits), Labels: r.typed(kernels.I32, loss.Shape, 4, 0), Weights: r.vector(0.5, 3),
		Loss: loss, DX: r.tensor(logits), Scale: 0.25,
	}
	r.expect("CrossEntropy's dx", entropy.DX, r.slopes(entropy.X, loss, scale, entropy)...)
}
