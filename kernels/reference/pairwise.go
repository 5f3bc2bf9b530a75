package reference

import (
	"cmp"
	"errors"
	"math"
	"slices"

	"github.com/quell/quell/kernels"
)

// runPairwise runs the ops of the kernel methods.
func runPairwise(op kernels.Op) error {
	switch op := op.(type) {
	case *kernels.Pairwise:
		pairwise(op)
	case *kernels.KernelProduct:
		kernelProduct(op)
	case *kernels.Nearest:
		nearest(op)
	case *kernels.SparseProduct:
		sparseProduct(op)
	case *kernels.Gather:
		gather(op)
	default:
		return errors.ErrUnsupported
	}
	return nil
}

func pair(f kernels.PairFunc, x, z []float64) float64 {
	var distance float64
	for i := range x {
		distance += (x[i] - z[i]) * (x[i] - z[i])
	}
	switch f.Kind {
	case kernels.RBF:
		return math.Exp(-float64(f.Gamma) * distance)
	case kernels.Linear:
		return dot(x, z)
	case kernels.Polynomial:
		return math.Pow(float64(f.Gamma)*dot(x, z)+float64(f.Coef0), float64(f.Degree))
	}
	return distance
}

// pairRow returns f between x and each row of z.
func pairRow(f kernels.PairFunc, x []float64, z array) []float64 {
	row := make([]float64, z.N)
	for j := range row {
		row[j] = pair(f, x, z.sample(j))
	}
	return row
}

// indices returns the elements of t, or 0 to n-1 if it is left out.
func indices(t kernels.Tensor, n int) []int {
	list := make([]int, n)
	for i := range list {
		list[i] = i
	}
	for i, v := range load(t).values {
		list[i] = int(v)
	}
	return list
}

func picked(p kernels.Picks, x kernels.Tensor) []int {
	rows := indices(p.Rows, p.Most(x))
	if p.Count.Present() {
		return rows[:indices(p.Count, 1)[0]]
	}
	return rows
}

func pairwise(op *kernels.Pairwise) {
	x, z, rows, slots := load(op.X), load(op.Z), picked(op.Picks, op.X), indices(op.Slots, op.Most(op.X))
	parallel(len(rows), func(i int) {
		row := kernels.Dense(op.Y.Buffer, op.Y.Offset+4*slots[i]*z.N, kernels.F32, kernels.Vector(z.N))
		store(row, pairRow(op.PairFunc, x.sample(rows[i]), z))
	})
}

func kernelProduct(op *kernels.KernelProduct) {
	x, z, weights, y := load(op.X), load(op.Z), load(op.Weights), zeros(op.Y.Shape)
	for i, row := range picked(op.Picks, op.X) {
		values := pairRow(op.PairFunc, x.sample(row), z)
		for t := range y.N {
			addScaled(y.sample(t), weights.sample(t)[i], values)
		}
	}
	store(op.Y, y.values)
}

func nearest(op *kernels.Nearest) {
	x, z, index, distance := load(op.X), load(op.Z), zeros(op.Index.Shape), zeros(op.Distance.Shape)
	parallel(x.N, func(i int) {
		row := pairRow(kernels.PairFunc{Kind: kernels.SquaredDistance}, x.sample(i), z)
		order := indices(kernels.Tensor{}, z.N)
		slices.SortStableFunc(order, func(a, b int) int { return cmp.Compare(row[a], row[b]) })
		for rank, j := range order[:index.C] {
			index.sample(i)[rank], distance.sample(i)[rank] = float64(j), row[j]
		}
	})
	store(op.Index, index.values)
	store(op.Distance, distance.values)
}

func sparseProduct(op *kernels.SparseProduct) {
	x, values, y := load(op.X), load(op.Values).values, zeros(op.Y.Shape)
	starts, columns := indices(op.Starts, y.N+1), indices(op.Columns, len(values))
	for i := range y.N {
		for e := starts[i]; e < starts[i+1]; e++ {
			addScaled(y.sample(i), values[e], x.sample(columns[e]))
		}
	}
	store(op.Y, y.values)
}

func gather(op *kernels.Gather) {
	x, y, columns := load(op.X), zeros(op.Y.Shape), indices(op.Columns, op.Y.C)
	for i, row := range indices(op.Rows, y.N) {
		for j, column := range columns {
			y.sample(i)[j] = x.sample(row)[column]
		}
	}
	store(op.Y, y.values)
}
