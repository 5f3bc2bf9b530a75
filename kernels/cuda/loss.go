package cuda

import "github.com/quell/quell/kernels"

// reductionBlocks is about how many blocks share a sum. It fills an H100, and is
// the same on every card because it decides the order of the terms.
const reductionBlocks = 528

type partials struct{ Tickets, Values pointer }

// reduction returns the variant for a grid whose blocks each leave some floats
// for the last block of their row.
func reduction(across, rows, floats int, build func(partials) launch) variant {
	return variant{
		scratch: 4 * rows * (1 + across*floats),
		launches: func(at placement) ([]launch, error) {
			return []launch{build(partials{Tickets: at.scratch, Values: at.scratch + pointer(4*rows)})}, nil
		},
	}
}

type mseParams struct {
	X, Target, DX view
	Loss          pointer
	Partials      partials
	Chunks        divisor
	Scale         float32
}

func lowerMSE(op *kernels.MSE) variant {
	x := op.X
	across := min(kernels.CeilDiv(x.H*x.W*chunksOf(x), blockThreads), kernels.CeilDiv(2*reductionBlocks, x.N))
	return reduction(across, x.N, 1, func(sums partials) launch {
		p := mseParams{viewOf(x), viewOf(op.Target), viewOf(op.DX), address(op.Loss), sums, by(chunksOf(x)), op.Scale}
		return onGrid(typed("loss/mse", x), across, x.N, blockThreads, p)
	})
}

type crossEntropyParams struct {
	X, DX                 view
	Labels, Weights, Loss pointer
	Scale                 float32
}

func lowerCrossEntropy(op *kernels.CrossEntropy) launch {
	p := crossEntropyParams{viewOf(op.X), viewOf(op.DX), address(op.Labels), address(op.Weights), address(op.Loss), op.Scale}
	return onGrid(typed("loss/cross_entropy", op.X), op.X.N, 1, 32, p)
}

type sumParams struct {
	X, Sum   pointer
	Partials partials
	Count    int32
}

func lowerTally(op *kernels.Tally) launch {
	return onGrid("loss/tally", 1, 1, 64, sumParams{X: address(op.X), Sum: address(op.Total), Count: int32(op.X.Len())})
}

func lowerSquaredNorm(op *kernels.SquaredNorm) variant {
	across := min(kernels.CeilDiv(op.X.Len(), 16*blockThreads), 2*reductionBlocks)
	return reduction(across, 1, 1, func(sums partials) launch {
		return onGrid("loss/squared_norm", across, 1, blockThreads, sumParams{address(op.X), address(op.Sum), sums, int32(op.X.Len())})
	})
}
