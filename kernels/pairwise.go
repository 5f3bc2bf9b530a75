package kernels

// Matrix returns the shape of a matrix. The ops of the kernel methods take
// dense matrices, never activations, and their points are F32 rows of finite
// values.
func Matrix(rows, cols int) Shape { return Shape{N: rows, H: 1, W: 1, C: cols} }

// PairKind is the formula of a [PairFunc].
type PairKind uint8

// The functions of two points.
const (
	SquaredDistance PairKind = iota // |x-z|²
	RBF                             // exp(-Gamma·|x-z|²)
	Linear                          // x·z
	Polynomial                      // (Gamma·x·z + Coef0)^Degree
)

// String returns the kind's name in lower case.
func (k PairKind) String() string {
	return [...]string{SquaredDistance: "distance", RBF: "rbf", Linear: "linear", Polynomial: "polynomial"}[k]
}

// Radial reports whether the function depends on the distance alone.
func (k PairKind) Radial() bool { return k == SquaredDistance || k == RBF }

// Cancellation is the share of |x|² + |z|² below which a squared distance may
// not come from a matrix product.
const Cancellation = 1.0 / 128

// PairFunc is a function f of two points, in float32 arithmetic.
//
// A device may take |x-z|² as |x|² + |z|² - 2x·z only where the result is at
// least [Cancellation]·(|x|² + |z|²), and otherwise sums squared differences.
// So a distance is accurate wherever the points lie, and zero between equal
// points. Points centred on the origin seldom need the slower way.
type PairFunc struct {
	Kind         PairKind
	Gamma, Coef0 float32
	Degree       int // at least 1
}

// Picks chooses rows of an op's X at run time, so that one program serves every
// working set. Pick i, for i < Count[0], is row Rows[i]. Without Rows it is row
// i, and without Count all of Rows, or all of X, are picked.
type Picks struct {
	Rows  Tensor `use:"in"` // optional, I32 [picks]; may repeat
	Count Tensor `use:"in"` // optional, I32 [1]: from 0 to picks
}

// Most returns how many rows of x can be picked.
func (p Picks) Most(x Tensor) int {
	if p.Rows.Present() {
		return p.Rows.Len()
	}
	return x.N
}

// Pairwise is a matrix of distances or kernel values. For each pick i,
//
//	Y[Slots[i], j] = f(X[pick i], Z[j])
//
// Without Slots, pick i goes to row i. The other rows of Y keep their values,
// so Y may be a cache of kernel rows.
type Pairwise struct {
	X     Tensor `use:"in"`  // F32 [m, features]
	Z     Tensor `use:"in"`  // F32 [n, features]; may be X
	Slots Tensor `use:"in"`  // optional, I32 [picks], distinct
	Y     Tensor `use:"out"` // F32 [any, n]
	Picks
	PairFunc
}

// KernelProduct multiplies by a kernel matrix that is never stored. It is the
// dual solver's gradient update, and prediction:
//
//	Y[t,j] = Σ Weights[t,i] · f(X[pick i], Z[j])   over the picks i
//
// The products and their sum are float64, since large weights cancel.
type KernelProduct struct {
	X       Tensor `use:"in"`  // F32 [m, features]
	Z       Tensor `use:"in"`  // F32 [n, features]; may be X
	Weights Tensor `use:"in"`  // F64 [outputs, picks]
	Y       Tensor `use:"out"` // F64 [outputs, n]
	Picks
	PairFunc
}

// Nearest finds, for each row of X, the k rows of Z at the least
// [SquaredDistance]: nearest first, and the lower index first among equals.
type Nearest struct {
	X        Tensor `use:"in"`  // F32 [m, features]
	Z        Tensor `use:"in"`  // F32 [n, features]; may be X
	Index    Tensor `use:"out"` // I32 [m, k], with k ≤ n
	Distance Tensor `use:"out"` // F32 [m, k], squared
}

// SparseProduct multiplies a matrix in compressed sparse rows by a dense one,
// in float64. It applies a graph's Laplacian, and with a single sparse row it
// is the solver's gradient update from cached kernel rows:
//
//	Y[i,j] = Σ Values[e] · X[Columns[e], j]   over Starts[i] ≤ e < Starts[i+1]
type SparseProduct struct {
	Starts  Tensor `use:"in"`  // I32 [m+1], never falling, and at most entries
	Columns Tensor `use:"in"`  // I32 [entries]
	Values  Tensor `use:"in"`  // F64 [entries]
	X       Tensor `use:"in"`  // F32 or F64 [any, n]
	Y       Tensor `use:"out"` // F64 [m, n]
}

// Gather copies a submatrix, such as a working set's part of the cached kernel
// rows: Y[i,j] = X[Rows[i], Columns[j]].
type Gather struct {
	X       Tensor `use:"in"`  // F32 matrix
	Rows    Tensor `use:"in"`  // I32 [m]
	Columns Tensor `use:"in"`  // I32 [n]
	Y       Tensor `use:"out"` // F32 [m, n]
}

func (*Pairwise) op()      {}
func (*KernelProduct) op() {}
func (*Nearest) op()       {}
func (*SparseProduct) op() {}
func (*Gather) op()        {}
