package reference

import "github.com/quell/quell/kernels"

// allReduce finishes each sum at once, so an EndSum has nothing to wait for.
func allReduce(op *kernels.AllReduce) {
	if op.Phase != kernels.EndSum {
		values := load(op.X).values
		op.Ranks.Sum(kernels.F64, kernels.AsBytes(values))
		store(op.X, values)
	}
}
