package cases

import (
	"fmt"
	"math"

	"github.com/quell/quell/kernels"
)

// pairs is two sets of points and a function of them.
type pairs struct {
	m, n, features int // n is 0 where Z is X
	kind           kernels.PairKind
	picks, count   int  // Rows has this many picks, if any, and then Count is given
	far            bool // two clusters, each thousands of its widths from the origin
	grid           bool // small whole numbers, whose distances are exact and often equal
}

func (p pairs) String() string {
	return fmt.Sprintf("%dx%dx%d/%v", p.m, p.columns(), p.features, p.kind) + label(p.n == 0, "/self") +
		label(p.picks > 0, fmt.Sprintf("/%dof%d", p.count, p.picks)) + label(p.far, "/far")
}

func (p pairs) columns() int {
	if p.n == 0 {
		return p.m
	}
	return p.n
}

func (p pairs) points(m *Maker) (x, z kernels.Tensor) {
	value := func(i int) float64 {
		v := m.Rand.NormFloat64()
		if p.grid {
			v = math.Round(2 * v)
		}
		if p.far {
			v += float64(3000 + 2000*(i/p.features%2))
		}
		return v
	}
	x = m.Fill(m.Dense(kernels.F32, kernels.Matrix(p.m, p.features)), value)
	if p.n == 0 {
		return x, x
	}
	return x, m.Fill(m.Dense(kernels.F32, kernels.Matrix(p.n, p.features)), value)
}

func (p pairs) function() kernels.PairFunc {
	return kernels.PairFunc{Kind: p.kind, Gamma: 0.75 / float32(p.features), Coef0: 0.5, Degree: 3}
}

func (p pairs) pick(m *Maker) kernels.Picks {
	if p.picks == 0 {
		return kernels.Picks{}
	}
	return kernels.Picks{Rows: m.below(p.picks, p.m), Count: m.set(m.integers(1), float64(p.count))}
}

func (m *Maker) integers(n int) kernels.Tensor { return m.Dense(kernels.I32, kernels.Vector(n)) }

// below returns n random indices below limit.
func (m *Maker) below(n, limit int) kernels.Tensor {
	return m.uniform(m.integers(n), 0, float64(limit))
}

func (p pairs) matrix() Case {
	return newCase(p.String(), 0, func(m *Maker) *kernels.Pairwise {
		op := &kernels.Pairwise{Picks: p.pick(m), PairFunc: p.function()}
		op.X, op.Z = p.points(m)
		rows := p.m
		if p.picks > 0 {
			rows = p.picks + 5
			slots := m.Rand.Perm(rows)
			op.Slots = m.Fill(m.integers(p.picks), func(i int) float64 { return float64(slots[i]) })
		}
		op.Y = m.Dense(kernels.F32, kernels.Matrix(rows, op.Z.N))
		return op
	})
}

func (p pairs) product(outputs int) Case {
	return newCase(fmt.Sprintf("%v/%d", p, outputs), 0, func(m *Maker) *kernels.KernelProduct {
		op := &kernels.KernelProduct{Picks: p.pick(m), PairFunc: p.function()}
		op.X, op.Z = p.points(m)
		op.Weights = m.Normal(m.Dense(kernels.F64, kernels.Matrix(outputs, op.Most(op.X))), 0, 10)
		op.Y = m.Dense(kernels.F64, kernels.Matrix(outputs, op.Z.N))
		return op
	})
}

// cancelling is a product whose weights on one point cancel, all but a part
// that float32 would lose.
func cancelling(features int) Case {
	return newCase(fmt.Sprintf("%d/cancelling", features), 0, func(m *Maker) *kernels.KernelProduct {
		p := pairs{m: 1, n: 70, features: features, kind: kernels.RBF}
		op := &kernels.KernelProduct{Picks: kernels.Picks{Rows: m.below(3, 1)}, PairFunc: p.function()}
		op.X, op.Z = p.points(m)
		op.Weights, op.Y = m.set(m.doubles(3), 1e7, 0.3, -1e7), m.doubles(p.n)
		return op
	})
}

func (p pairs) nearest(k int) Case {
	p.grid = true
	return newCase(fmt.Sprintf("%v/k%d", p, k), 0, func(m *Maker) *kernels.Nearest {
		s := kernels.Matrix(p.m, k)
		op := &kernels.Nearest{Index: m.Dense(kernels.I32, s), Distance: m.Dense(kernels.F32, s)}
		op.X, op.Z = p.points(m)
		return op
	})
}

// sparseCase has rows of about degree entries, of which every seventh is empty.
func sparseCase(rows, degree int, x kernels.Shape, t kernels.DType) Case {
	detail := fmt.Sprintf("%dx%dx%d/degree%d/%v", rows, x.N, x.C, degree, t)
	return newCase(detail, 0, func(m *Maker) *kernels.SparseProduct {
		var entries int
		starts := m.Fill(m.integers(rows+1), func(i int) float64 {
			if i%7 != 0 {
				entries += degree + m.Rand.IntN(3)
			}
			return float64(entries)
		})
		return &kernels.SparseProduct{
			Starts: starts, Columns: m.below(entries+2, x.N), Values: m.Normal(m.doubles(entries+2), 0, 1),
			X: m.Normal(m.Dense(t, x), 0, 1), Y: m.Dense(kernels.F64, kernels.Matrix(rows, x.C)),
		}
	})
}

func gatherCase(x, y kernels.Shape) Case {
	return newCase(fmt.Sprintf("%dx%d-%dx%d", x.N, x.C, y.N, y.C), 0, func(m *Maker) *kernels.Gather {
		return &kernels.Gather{
			X: m.Normal(m.Dense(kernels.F32, x), 0, 1), Y: m.Dense(kernels.F32, y),
			Rows: m.below(y.N, x.N), Columns: m.below(y.C, x.C),
		}
	})
}

func pairwiseCases() []Case {
	const distance, rbf, linear, polynomial = kernels.SquaredDistance, kernels.RBF, kernels.Linear, kernels.Polynomial
	matrix := kernels.Matrix
	var list []Case
	for _, p := range []pairs{
		{m: 1, n: 1, features: 1, kind: distance},
		{m: 37, features: 7, kind: distance},
		{m: 29, n: 131, features: 70, kind: distance},
		{m: 133, n: 67, features: 8, kind: rbf},
		{m: 45, features: 241, kind: rbf},
		{m: 23, n: 70, features: 5, kind: rbf, far: true},
		{m: 26, n: 35, features: 50, kind: rbf, far: true},
		{m: 19, n: 17, features: 3, kind: linear},
		{m: 9, n: 83, features: 530, kind: linear},
		{m: 50, n: 33, features: 36, kind: polynomial},
		{m: 75, features: 13, kind: rbf, picks: 64, count: 41},
		{m: 150, features: 65, kind: rbf, picks: 140, count: 139},
		{m: 20, n: 9, features: 40, kind: polynomial, picks: 8, count: 0},
	} {
		list = append(list, p.matrix(), p.product(1))
	}
	return append(list,
		pairs{m: 77, n: 90, features: 16, kind: rbf}.product(25),
		pairs{m: 31, n: 66, features: 48, kind: linear, picks: 20, count: 17}.product(3),
		cancelling(4), cancelling(64),
		pairs{m: 1, n: 1, features: 2}.nearest(1),
		pairs{m: 90, features: 3}.nearest(6),
		pairs{m: 17, n: 600, features: 50}.nearest(51),
		pairs{m: 30, n: 70, features: 9}.nearest(70),
		pairs{m: 41, features: 40, far: true}.nearest(5),
		sparseCase(50, 6, matrix(50, 1), kernels.F64), sparseCase(33, 10, matrix(40, 75), kernels.F64),
		sparseCase(1, 90, matrix(120, 1301), kernels.F32), sparseCase(9, 2, matrix(5, 7), kernels.F32),
		gatherCase(matrix(1, 1), matrix(1, 1)), gatherCase(matrix(40, 301), matrix(37, 70)),
	)
}

func largePairwiseCases() []Case {
	matrix := kernels.Matrix
	list := []Case{
		pairs{m: 2048, features: 256, kind: kernels.RBF}.matrix(),
		pairs{m: 4096, features: 16, kind: kernels.SquaredDistance}.matrix(),
		pairs{m: 8192, features: 784, kind: kernels.RBF, picks: 256, count: 256}.matrix(),
		pairs{m: 65536, features: 8, kind: kernels.RBF, picks: 1024, count: 1000}.product(1),
		pairs{m: 2048, n: 4096, features: 128, kind: kernels.RBF}.product(9),
		pairs{m: 4096, features: 64}.nearest(11),
		sparseCase(2048, 14, matrix(2048, 2048), kernels.F64), sparseCase(1, 512, matrix(1024, 16384), kernels.F32),
		gatherCase(matrix(1024, 8192), matrix(512, 512)),
	}
	for i := range list {
		list[i].Large = true
	}
	return list
}
