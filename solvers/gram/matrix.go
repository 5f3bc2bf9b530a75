package gram

import (
	"errors"
	"fmt"
	"math"
	"slices"

	"gonum.org/v1/gonum/mat"
	"gorgonia.org/tensor"

	"github.com/quell/quell/internal/hostmem"
	"github.com/quell/quell/kernels"
)

// Matrix is float32 values on the host, row after row. It is a [mat.Matrix].
type Matrix struct {
	Rows, Cols int
	Data       []float32
}

// NewMatrix returns a matrix of zeros.
func NewMatrix(rows, cols int) *Matrix {
	const huge = 1 << 20 // elements
	m := &Matrix{rows, cols, make([]float32, rows*cols)}
	if len(m.Data) >= huge {
		hostmem.PreferHugePages(kernels.AsBytes(m.Data)) // or filling it costs less than its page faults
	}
	return m
}

// Row returns row i itself, not a copy.
func (m *Matrix) Row(i int) []float32 { return m.Data[i*m.Cols:][:m.Cols] }

// Dims returns the numbers of rows and columns.
func (m *Matrix) Dims() (rows, cols int) { return m.Rows, m.Cols }

// At returns an element.
func (m *Matrix) At(i, j int) float64 { return float64(m.Row(i)[j]) }

// T returns a transposed view.
func (m *Matrix) T() mat.Matrix { return mat.Transpose{Matrix: m} }

// Tensor returns a tensor that shares m's memory.
func (m *Matrix) Tensor() *tensor.Dense {
	return tensor.New(tensor.WithShape(m.Rows, m.Cols), tensor.WithBacking(m.Data))
}

// FromTensor returns a two-dimensional tensor of float32 or float64 as a matrix.
// They share memory if the tensor is contiguous, row after row.
func FromTensor(t *tensor.Dense) (mat.Matrix, error) {
	if t.Dims() != 2 || t.Size() == 0 || t.Dtype() != tensor.Float32 && t.Dtype() != tensor.Float64 {
		return nil, fmt.Errorf("gram: the tensor is %v of shape %v: give a float32 or float64 matrix", t.Dtype(), t.Shape())
	}
	rows, cols := t.Shape()[0], t.Shape()[1]
	if !t.RequiresIterator() && t.DataOrder().IsRowMajor() {
		if t.Dtype() == tensor.Float32 {
			return &Matrix{rows, cols, t.Float32s()[:rows*cols]}, nil
		}
		return mat.NewDense(rows, cols, t.Float64s()[:rows*cols]), nil
	}
	dense := mat.NewDense(rows, cols, nil)
	for i := range rows * cols {
		element, err := t.At(i/cols, i%cols)
		if err != nil {
			return nil, fmt.Errorf("gram: %w", err)
		}
		switch v := element.(type) {
		case float32:
			dense.Set(i/cols, i%cols, float64(v))
		case float64:
			dense.Set(i/cols, i%cols, v)
		}
	}
	return dense, nil
}

// readRow fills row from row i of x.
func readRow(row []float64, x mat.Matrix, i int) {
	m, ok := x.(*Matrix)
	if !ok {
		mat.Row(row, i, x)
		return
	}
	for j, v := range m.Row(i) {
		row[j] = float64(v)
	}
}

// Centre returns a point amid the rows of x: the median of each column over a
// sample of the rows, which an outlier does not drag away from the rest.
func Centre(x mat.Matrix) []float64 {
	const sample = 31
	rows, cols := x.Dims()
	centre, column := make([]float64, cols), make([]float64, min(rows, sample))
	for j := range centre {
		for i := range column {
			column[i] = x.At(i*rows/len(column), j)
		}
		column := slices.DeleteFunc(column, func(v float64) bool { return !finite(v) }) // left for Points to name
		if slices.Sort(column); len(column) > 0 {
			centre[j] = column[len(column)/2]
		}
	}
	return centre
}

func finite(v float64) bool { return math.Abs(v) <= math.MaxFloat64 }

// MaxCoordinate bounds a point's coordinates, so that its distances fit in float32.
const MaxCoordinate = 1e15

// Points returns the rows of x less centre, which may be nil, in float32. It
// refuses an empty matrix, and names any value that is not finite or is too large.
func Points(x mat.Matrix, centre []float64) (*Matrix, error) {
	rows, cols := x.Dims()
	if rows == 0 || cols == 0 {
		return nil, errEmpty
	}
	points := NewMatrix(rows, cols)
	return points, points.fill(x, 0, centre)
}

var errEmpty = errors.New("gram: a matrix has no rows or no columns")

// fill sets m to the rows of x from first on, less centre.
func (m *Matrix) fill(x mat.Matrix, first int, centre []float64) error {
	if centre == nil {
		centre = make([]float64, m.Cols)
	}
	row := make([]float64, m.Cols)
	for i := range m.Rows {
		readRow(row, x, first+i)
		point := m.Row(i)
		for j, v := range row {
			if point[j] = float32(v - centre[j]); !(math.Abs(v-centre[j]) <= MaxCoordinate) {
				return fmt.Errorf("gram: element [%d, %d] is %g: values must be finite, and rescaled if they span more than %g", first+i, j, v, MaxCoordinate)
			}
		}
	}
	return nil
}

// blockRows returns the rows in each of the equal blocks that hold about the
// given elements at the given width, and at least enough rows to be worth a run.
func blockRows(rows, width, elements int) int {
	const least = 240
	return kernels.CeilDiv(rows, kernels.CeilDiv(rows, max(elements/width, least)))
}
