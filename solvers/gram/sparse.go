package gram

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"gonum.org/v1/gonum/mat"

	"github.com/quell/quell/kernels"
	"github.com/quell/quell/solvers/internal/session"
)

// Sparse is a square matrix in compressed sparse rows: row i has the entries
// from Starts[i] up to Starts[i+1]. It is a [mat.Matrix].
type Sparse struct {
	Starts, Columns []int32
	Values          []float64
}

// Dims returns the numbers of rows and columns.
func (s *Sparse) Dims() (rows, cols int) { return len(s.Starts) - 1, len(s.Starts) - 1 }

// At returns an element.
func (s *Sparse) At(i, j int) (sum float64) {
	for e := s.Starts[i]; e < s.Starts[i+1]; e++ {
		if int(s.Columns[e]) == j {
			sum += s.Values[e]
		}
	}
	return sum
}

// T returns a transposed view.
func (s *Sparse) T() mat.Matrix { return mat.Transpose{Matrix: s} }

// valid reports whether a device can follow the indices, which it does not check.
func (s *Sparse) valid() bool {
	n, _ := s.Dims()
	return n > 0 && s.Starts[0] == 0 && slices.IsSorted(s.Starts) && int(s.Starts[n]) == len(s.Columns) &&
		len(s.Values) == len(s.Columns) && !slices.ContainsFunc(s.Columns, func(j int32) bool { return j < 0 || int(j) >= n })
}

// Product returns s^power·x, in float64.
func (s *Sparse) Product(ctx context.Context, device kernels.Device, x mat.Matrix, power int) (*mat.Dense, error) {
	n, cols := x.Dims()
	if !s.valid() {
		return nil, errors.New("gram: the sparse matrix's starts, columns and values do not agree")
	}
	if size, _ := s.Dims(); n != size || cols == 0 || power < 1 {
		return nil, fmt.Errorf("gram: cannot multiply a %dx%d matrix by power %d of a sparse one of size %d", n, cols, power, size)
	}
	result := mat.NewDense(n, cols, nil)
	if len(s.Values) == 0 {
		return result, nil
	}
	work := session.New(device)
	defer work.Close()
	width := blockRows(cols, 2*n, blockElements)
	op := kernels.SparseProduct{
		Starts: session.Upload(work, kernels.I32, 1, s.Starts), Columns: session.Upload(work, kernels.I32, 1, s.Columns),
		Values: session.Upload(work, kernels.F64, 1, s.Values),
		X:      work.Matrix(kernels.F64, n, width), Y: work.Matrix(kernels.F64, n, width),
	}
	input, ops := op.X, make([]kernels.Op, power)
	for i := range ops {
		ops[i] = kernels.Clone(&op)
		op.X, op.Y = op.Y, op.X
	}
	for i := range n {
		readRow(result.RawRowView(i), x, i)
	}
	run, block := work.Compile(ops...), mat.NewDense(n, width, nil)
	for first := 0; first < cols; first += width {
		if err := ctx.Err(); err != nil {
			return nil, err
		}
		band := result.Slice(0, n, first, min(first+width, cols)).(*mat.Dense)
		block.Copy(band)
		session.Write(work, input, block.RawMatrix().Data)
		run()
		if err := session.Read(work, block.RawMatrix().Data, op.X); err != nil {
			return nil, fmt.Errorf("gram: %w", err)
		}
		band.Copy(block)
	}
	return result, nil
}
