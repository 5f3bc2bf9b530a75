package semisup

import (
	"context"
	"errors"

	"gonum.org/v1/gonum/blas/blas32"
	"gonum.org/v1/gonum/mat"

	"github.com/quell/quell/kernels"
	"github.com/quell/quell/solvers/gram"
)

var errIndefinite = errors.New("a kernel matrix is not positive definite in float32")

// inverter inverts symmetric positive definite matrices through their Cholesky
// factors, with nearly all the arithmetic in the device's matrix product. After
// an error its methods return zeros of the right shape.
type inverter struct {
	ctx    context.Context
	device kernels.Device
	err    error
}

// invert returns (a + ridge·I)⁻¹, which is positive semidefinite whatever the
// rounding. It raises a ridge that rounding has swamped.
func invert(ctx context.Context, device kernels.Device, a *gram.Matrix, ridge float32) (*gram.Matrix, error) {
	for range 4 {
		v := inverter{ctx: ctx, device: device}
		root := v.root(a, ridge)
		if !errors.Is(v.err, errIndefinite) {
			return v.product(root, root), v.err
		}
		ridge *= 4
	}
	return nil, errIndefinite
}

// product returns a·bᵀ.
func (v *inverter) product(a, b *gram.Matrix) (c *gram.Matrix) {
	if v.err == nil {
		c, v.err = gram.Kernel{Kind: gram.Linear}.Matrix(v.ctx, v.device, a, b)
	}
	if v.err != nil {
		return gram.NewMatrix(a.Rows, b.Rows)
	}
	return c
}

// root returns the upper triangular U with U·Uᵀ = (a + ridge·I)⁻¹. By halves:
//
//	U₁ = root(A₁₁)    L = A₂₁·U₁    U₂ = root(A₂₂ - L·Lᵀ)    U₁₂ = -U₁·Lᵀ·U₂
func (v *inverter) root(a *gram.Matrix, ridge float32) *gram.Matrix {
	const leaf = 96
	n, half := a.Rows, a.Rows/2
	if n <= leaf {
		return v.smallRoot(a, ridge)
	}
	first := v.root(block(a, 0, half, 0, half), ridge)
	lower := v.product(block(a, half, n, 0, half), transposed(first))
	rest := block(a, half, n, half, n)
	axpy(-1, v.product(lower, lower).Data, rest.Data)
	second := v.root(rest, ridge)
	corner := v.product(v.product(first, lower), transposed(second))

	u := gram.NewMatrix(n, n)
	for i := range half {
		copy(u.Row(i), first.Row(i))
		axpy(-1, corner.Row(i), u.Row(i)[half:])
	}
	for i := half; i < n; i++ {
		copy(u.Row(i)[half:], second.Row(i-half))
	}
	return u
}

// smallRoot is root in float64, on the host.
func (v *inverter) smallRoot(a *gram.Matrix, ridge float32) *gram.Matrix {
	n := a.Rows
	u := gram.NewMatrix(n, n)
	if v.err != nil {
		return u
	}
	ridged := mat.NewSymDense(n, mat.DenseCopyOf(a).RawMatrix().Data)
	for i := range n {
		ridged.SetSym(i, i, ridged.At(i, i)+float64(ridge))
	}
	var factor mat.Cholesky
	var inverse mat.TriDense
	if !factor.Factorize(ridged) || inverse.InverseTri(factor.RawU()) != nil {
		v.err = errIndefinite
		return u
	}
	for i := range n {
		for j := i; j < n; j++ {
			u.Row(i)[j] = flushed(inverse.At(i, j))
		}
	}
	return u
}

// flushed rounds x to float32, and to zero where it is so small that it cannot
// matter, since products of such numbers are subnormal, and slow.
func flushed(x float64) float32 {
	if x > -1e-12 && x < 1e-12 {
		return 0
	}
	return float32(x)
}

// block returns a copy of rows [top, bottom) and columns [left, right).
func block(a *gram.Matrix, top, bottom, left, right int) *gram.Matrix {
	b := gram.NewMatrix(bottom-top, right-left)
	for i := range b.Rows {
		copy(b.Row(i), a.Row(top + i)[left:right])
	}
	return b
}

func transposed(a *gram.Matrix) *gram.Matrix {
	const band = 16 // rows read together, so that writes fill cache lines
	t := gram.NewMatrix(a.Cols, a.Rows)
	for top := 0; top < a.Rows; top += band {
		for j := range a.Cols {
			for i := top; i < min(top+band, a.Rows); i++ {
				t.Data[j*a.Rows+i] = a.Data[i*a.Cols+j]
			}
		}
	}
	return t
}

// axpy adds alpha·x to y.
func axpy(alpha float32, x, y []float32) { blas32.Implementation().Saxpy(len(x), alpha, x, 1, y, 1) }

// dot returns x·y, added up in float64.
func dot(x, y []float32) float64 { return blas32.Implementation().Dsdot(len(x), x, 1, y, 1) }
