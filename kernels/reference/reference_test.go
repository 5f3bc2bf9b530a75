package reference

import (
	"errors"
	"math"
	"slices"
	"strings"
	"testing"

	"github.com/quell/quell/kernels"
)

func TestConvByHand(t *testing.T) {
	r := newRig(t)
	op := &kernels.Conv{
		X: r.tensor(shape(1, 2, 3, 1), 1, 2, 3, 4, 5, 6), W: r.tensor(shape(1, 2, 2, 1), 1, 10, 100, 1000),
		Bias: r.vector(0.5), Y: r.tensor(shape(1, 2, 2, 1)), Sums: r.vector(0, 0), Window: kernels.Square(2, 2, 1),
	}
	r.run(op)
	r.expect("Y", op.Y, 1000.5, 3200.5, 40.5, 65.5)
	r.expect("Sums", op.Sums, 4307, 1000.5*1000.5+3200.5*3200.5+40.5*40.5+65.5*65.5)
}

func TestEpilogueOrder(t *testing.T) {
	r, nan := newRig(t), math.NaN()
	y := r.vector(3, -3, 1, 1, 1, 1)
	r.run(&kernels.Copy{X: r.vector(-1, 1, 1, 1, nan, nan), Y: y, Epilogue: kernels.Epilogue{Add: y, ReLU: true, Gate: r.vector(1, 1, 0, -1, 1, 0)}})
	r.expect("Y", y, 2, 0, 0, 0, nan, 0)
}

func TestPoolByHand(t *testing.T) {
	r, out := newRig(t), shape(1, 2, 2, 1)
	x, y, index := r.tensor(shape(1, 2, 3, 1), -1, -3, -2, -4, -5, -5), r.tensor(out), r.typed(kernels.U16, out)
	pooling := kernels.Pooling{Window: kernels.Square(2, 2, 1)}
	r.run(&kernels.Pool{X: x, Y: y, Index: index, Pooling: pooling})
	r.expect("maximum", y, -1, -2, -4, -5)
	r.expect("Index", index, 0, 1, 0, 0)
	pooling.Average = true
	r.run(&kernels.Pool{X: x, Y: y, Pooling: pooling})
	r.expect("mean", y, -1, -2.5, -4, -5)
}

func TestBatchNormByHand(t *testing.T) {
	r, s := newRig(t), shape(2, 1, 1, 1)
	op := &kernels.BatchNorm{
		X: r.tensor(s, 1, 7), Y: r.tensor(s), RunningMean: r.vector(0), RunningVar: r.vector(2), Momentum: 0.25,
		Norm: kernels.Norm{Sums: r.vector(0, 0), Gamma: r.vector(2), Beta: r.vector(1), Count: 2, Epsilon: 7},
	}
	r.run(&kernels.Moments{X: op.X, Sums: op.Sums}, op) // mean 4, variance 9, unbiased 18
	r.expect("Y", op.Y, -0.5, 2.5)
	op.Sums, op.Epsilon = kernels.Tensor{}, 3
	r.run(op)
	r.expect("RunningMean", op.RunningMean, 1)
	r.expect("RunningVar", op.RunningVar, 6)
	r.expect("Y by the running statistics", op.Y, 1, 5)
}

func TestFoldedConvEqualsConvThenNorm(t *testing.T) {
	r, window := newRig(t), kernels.Square(3, 1, 1)
	conv := &kernels.Conv{X: r.random(image), W: r.random(shape(2, 3, 3, 2)), Bias: r.vector(1, -2), Y: r.tensor(image), Window: window}
	norm := &kernels.BatchNorm{
		X: conv.Y, Y: r.tensor(image), RunningMean: r.vector(0.3, -1), RunningVar: r.vector(2, 0.5),
		Norm: kernels.Norm{Gamma: r.vector(-1.5, 0.5), Beta: r.vector(0.1, 0.7), Epsilon: 0.1},
	}
	folded := &kernels.Conv{X: conv.X, W: r.tensor(conv.W.Shape), Bias: r.vector(0, 0), Y: r.tensor(image), Window: window}
	r.run(conv, norm, &kernels.FoldNorm{
		W: conv.W, Bias: conv.Bias, Gamma: norm.Gamma, Beta: norm.Beta, RunningMean: norm.RunningMean, RunningVar: norm.RunningVar,
		FoldedW: folded.W, FoldedBias: folded.Bias, Epsilon: norm.Epsilon,
	}, folded)
	r.expect("Y", folded.Y, load(norm.Y).values...)
}

func TestLossesByHand(t *testing.T) {
	r, s := newRig(t), shape(2, 1, 1, 2)
	loss, total := r.vector(0, 0), r.vector(10)
	r.run(&kernels.MSE{X: r.tensor(s, 1, 2, 3, 4), Target: r.tensor(s, 0, 5, 3, 2), Loss: loss}, &kernels.Tally{X: loss, Total: total})
	r.expect("MSE", loss, 5, 2)
	r.expect("Total", total, 17)
	r.run(&kernels.CrossEntropy{X: r.tensor(s, 0, math.Log(3), 1000, -1000), Labels: r.typed(kernels.I32, loss.Shape, 0, 1), Loss: loss})
	r.expect("CrossEntropy", loss, math.Log(4), 2000)
}

func TestUpdateByHand(t *testing.T) {
	r := newRig(t)
	step := structs(r, kernels.Step{Index: 6, LearningRate: 0.5, Beta1: 0.5, Correction1: 0.5, Correction2: 0.25})
	update := func(change func(*kernels.Update), grads ...float64) *kernels.Update {
		op := &kernels.Update{
			Params: r.vector(2, 2), Grads: r.vector(grads...), M: r.vector(0, 0), SquaredNorm: r.vector(0),
			Step: step, Halted: r.typed(kernels.I32, kernels.Vector(1)), Beta2: 0.75, WeightDecay: 0.25, Decayed: 1,
		}
		change(op)
		r.run(&kernels.SquaredNorm{X: op.Grads, Sum: op.SquaredNorm}, op)
		return op
	}
	sgd := update(func(op *kernels.Update) { op.M, op.MaxNorm = r.vector(2, 4), 2.5 }, 3, -4)
	r.expect("SGD's M", sgd.M, 1+1.5+0.5, 0)
	r.expect("SGD's Params", sgd.Params, 0.5, 2)

	adam := update(func(op *kernels.Update) { op.V, op.Decoupled, op.Epsilon = r.vector(0, 0), true, 1 }, 3, -4)
	r.expect("Adam's V", adam.V, 2.25, 4)
	r.expect("Adam's Params", adam.Params, 1.75-0.5*3/4, 2+0.5*4/5)

	diverged := update(func(*kernels.Update) {}, 1, math.NaN())
	r.expect("Params after a NaN", diverged.Params, 2, 2)
	r.expect("Halted after a NaN", diverged.Halted, 7)

	halted := update(func(op *kernels.Update) { store(op.Halted, []float64{3}) }, 1, 1)
	r.expect("Params once halted", halted.Params, 2, 2)
	r.expect("Halted once halted", halted.Halted, 3)
}

func TestDropoutFollowsTheGlobalBatch(t *testing.T) {
	r, s := newRig(t), shape(2, 20, 20, 5)
	ones := r.tensor(s, slices.Repeat([]float64{1}, s.Len())...)
	mask := func(first uint32) array {
		y := r.tensor(s)
		r.run(&kernels.Dropout{X: ones, Step: structs(r, kernels.Step{FirstSample: first}), Y: y, P: 0.25})
		return load(y)
	}
	a, b := mask(0), mask(1)
	if mean := sum(a.values) / float64(s.Len()); math.Abs(mean-1) > 0.03 {
		t.Errorf("the mean went from 1 to %v", mean)
	}
	if !slices.Equal(a.sample(1), b.sample(0)) || slices.Equal(a.sample(0), b.sample(0)) {
		t.Error("a mask must depend on the sample's place in the global batch")
	}
}

func TestAugmentByHand(t *testing.T) {
	r, s := newRig(t), shape(1, 2, 2, 1)
	sample := kernels.Sample{Warp: [6]float32{1, 0, 0.5, 0, 1, -0.75}, Gain: 2, Shift: -0.1}
	op := &kernels.Augment{
		Images: r.typed(kernels.U8, s, 0, 51, 102, 255), Samples: structs(r, sample), Input: r.tensor(s), Target: r.tensor(s),
		Mean: [4]float32{0.5}, Std: [4]float32{0.25},
	}
	r.run(op) // v is 0.1, 0.2, 0.25 and 0.4
	r.expect("Target", op.Target, -1.6, -0.8, -0.4, 0.8)
	r.expect("Input", op.Input, -1.6, -0.8, -0.4, 0.8)
}

func TestNoiseHasItsSpread(t *testing.T) {
	r, s := newRig(t), shape(1, 64, 64, 4)
	for noise, want := range map[kernels.Noise]float64{
		kernels.Gaussian: 0.1, kernels.Uniform: 0.1 / math.Sqrt(3), kernels.SaltPepper: 0.5 * math.Sqrt(0.1),
	} {
		op := &kernels.Augment{
			Images: r.typed(kernels.U8, s), Samples: structs(r, kernels.Sample{Shift: 0.5, Noise: noise, Level: 0.1}), Input: r.tensor(s),
			Mean: [4]float32{0.5, 0.5, 0.5, 0.5}, Std: [4]float32{1, 1, 1, 1},
		}
		r.run(op)
		sums, count := moments(load(op.Input)), float64(s.Pixels())
		for c := range s.C {
			mean, spread := sums[c]/count, math.Sqrt(sums[s.C+c]/count)
			if near := math.Abs(mean) < 0.06*want && math.Abs(spread-want) < 0.06*want; !near {
				t.Errorf("noise %d, channel %d: mean %v and spread %v, want 0 and %v", noise, c, mean, spread, want)
			}
		}
	}
}

func TestBadOpsAreRefused(t *testing.T) {
	r := newRig(t)
	x, long := r.tensor(image), r.tensor(image)
	long.N++
	for want, op := range map[string]kernels.Op{
		"Copy.Y: bytes [0, 1440) lie outside": &kernels.Copy{X: x, Y: long},
		"another device":                      &kernels.Copy{X: x, Y: newRig(t).tensor(image)},
		"cannot have offset 2":                &kernels.Moments{X: r.typed(kernels.BF16, image).Channels(1, 1), Sums: r.vector(0, 0)},
		"gives 2x3x4x2":                       &kernels.Conv{X: x, W: r.tensor(shape(2, 3, 3, 2)), Y: r.tensor(image), Window: kernels.Square(3, 1, 0)},
		"label 2":                             &kernels.CrossEntropy{X: r.vector(0, 0), Labels: r.vector(2), Loss: r.vector(0)},
	} {
		program, err := r.device.Compile([]kernels.Op{op})
		if err == nil {
			err = program.Run(true)
		}
		if err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want an error with %q", err, want)
		}
	}
}

func TestMemory(t *testing.T) {
	r := newRig(t)
	r.vector(1)
	r.vector(1, 2).Buffer.Free()
	if got := r.device.Memory(); got.Used != 8 || got.Peak != 24 {
		t.Errorf("got %+v, want 8 bytes used and a peak of 24", got)
	}
	var full *kernels.OutOfMemoryError
	if _, err := r.device.Alloc(capacity); !errors.As(err, &full) {
		t.Errorf("got %v, want an OutOfMemoryError", err)
	}
}
