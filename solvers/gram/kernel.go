package gram

import (
	"context"
	"fmt"
	"math"

	"gonum.org/v1/gonum/mat"

	"github.com/quell/quell/kernels"
	"github.com/quell/quell/solvers/internal/session"
)

// Kind names a kernel's formula.
type Kind string

// The kernels.
const (
	RBF        Kind = "rbf"        // exp(-Gamma·|x-z|²)
	Linear     Kind = "linear"     // x·z
	Polynomial Kind = "polynomial" // (Gamma·x·z + Coef0)^Degree
)

// MaxDegree is the highest degree of a polynomial kernel.
const MaxDegree = 100

// Kernel is a function of two points. A kind ignores the fields that its formula lacks.
type Kernel struct {
	Kind   Kind    `json:"kind"`
	Gamma  float64 `json:"gamma,omitempty"`
	Coef0  float64 `json:"coef0,omitempty"`
	Degree int     `json:"degree,omitempty"`
}

// Func returns the kernel as the devices take it, or says what is wrong with it.
func (k Kernel) Func() (kernels.PairFunc, error) {
	const largest = math.MaxFloat32 / 2
	f := kernels.PairFunc{Kind: kernels.RBF, Gamma: float32(k.Gamma)}
	switch k.Kind {
	case Linear:
		return kernels.PairFunc{Kind: kernels.Linear}, nil
	case Polynomial:
		if k.Degree < 1 || k.Degree > MaxDegree || !(math.Abs(k.Coef0) < largest) {
			return f, fmt.Errorf("a polynomial kernel needs a degree from 1 to %d and a finite coef0, not %d and %g", MaxDegree, k.Degree, k.Coef0)
		}
		f.Kind, f.Coef0, f.Degree = kernels.Polynomial, float32(k.Coef0), k.Degree
	case RBF:
	default:
		return f, fmt.Errorf("unknown kernel %q: use %s, %s or %s", k.Kind, RBF, Linear, Polynomial)
	}
	if !(f.Gamma > 0 && f.Gamma < largest) {
		return f, fmt.Errorf("gamma is %g: it must be positive, and within float32's range", k.Gamma)
	}
	return f, nil
}

// Matrix returns the kernel between each row of x and each row of z.
func (k Kernel) Matrix(ctx context.Context, device kernels.Device, x, z mat.Matrix) (*Matrix, error) {
	f, err := k.Func()
	if err != nil {
		return nil, err
	}
	return pairwise(ctx, device, x, z, f)
}

// SquaredDistances returns the squared distance between each row of x and each row of z.
func SquaredDistances(ctx context.Context, device kernels.Device, x, z mat.Matrix) (*Matrix, error) {
	return pairwise(ctx, device, x, z, kernels.PairFunc{Kind: kernels.SquaredDistance})
}

func pairwise(ctx context.Context, device kernels.Device, x, z mat.Matrix, f kernels.PairFunc) (*Matrix, error) {
	n, _ := z.Dims()
	b, err := newBlocks(device, x, z, f.Kind, n)
	if err != nil {
		return nil, err
	}
	defer b.Close()
	result, y := NewMatrix(b.rows, n), b.Matrix(kernels.F32, b.x.N, n)
	err = b.each(ctx, &kernels.Pairwise{X: b.x, Z: b.z, Y: y, PairFunc: f}, func(first, count int) error {
		return session.Read(b.Session, result.Data[first*n:][:count*n], y)
	})
	if err != nil {
		return nil, err
	}
	return result, nil
}

// Product returns K·weights, where K is what [Kernel.Matrix] returns and weights
// has a row for each row of z. It never stores K, and sums in float64.
func (k Kernel) Product(ctx context.Context, device kernels.Device, x, z, weights mat.Matrix) (*mat.Dense, error) {
	f, err := k.Func()
	if err != nil {
		return nil, err
	}
	n, outputs := weights.Dims()
	if points, _ := z.Dims(); points != n || outputs == 0 {
		return nil, fmt.Errorf("gram: %dx%d weights do not fit %d points", n, outputs, points)
	}
	b, err := newBlocks(device, x, z, f.Kind, 2*outputs)
	if err != nil {
		return nil, err
	}
	defer b.Close()
	op := &kernels.KernelProduct{
		X: b.z, Z: b.x, PairFunc: f, Y: b.Matrix(kernels.F64, outputs, b.x.N),
		Weights: session.Upload(b.Session, kernels.F64, outputs, mat.DenseCopyOf(weights.T()).RawMatrix().Data),
	}
	result, block := mat.NewDense(b.rows, outputs, nil), mat.NewDense(outputs, b.x.N, nil)
	err = b.each(ctx, op, func(first, count int) error {
		err := session.Read(b.Session, block.RawMatrix().Data, op.Y)
		result.Slice(first, first+count, 0, outputs).(*mat.Dense).Copy(block.T())
		return err
	})
	if err != nil {
		return nil, err
	}
	return result, nil
}
