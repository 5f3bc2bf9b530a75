package ops

import (
	"slices"

	"gorgonia.org/gorgonia"
	"gorgonia.org/tensor"

	"github.com/quell/quell/kernels"
)

// Engine is gorgonia's standard tensor engine with float32 matrix products on
// Quell's CPU kernels. Pass it to tensor.WithEngine or gorgonia.WithEngine.
type Engine struct{ gorgonia.StandardEngine }

// MatMul stores a·b in product. It leaves other types, sliced or column-major
// matrices, and the product of two transposes to the standard engine.
func (e Engine) MatMul(a, b, product tensor.Tensor) error {
	left, okA := matrixOf(a)
	right, okB := matrixOf(b)
	out, okProduct := matrixOf(product)
	if !okA || !okB || !okProduct || out.transposed || left.transposed && right.transposed ||
		left.cols != right.rows || out.rows != left.rows || out.cols != right.cols {
		return e.StandardEngine.MatMul(a, b, product)
	}
	c, err := newHostCall()
	if err != nil {
		return err
	}
	defer c.workspace.Close()

	// With rows as pixels, the three products are the three kernels of a 1x1
	// convolution, so no operand is transposed in memory.
	window := kernels.Square(1, 1, 0)
	in := []value{c.activation(left.pixels(), left.data), {}}
	var lower lowerFunc
	if left.transposed {
		in[0], in[1] = c.activation(right.pixels(), right.data), in[0]
		lower = lowerWeightGrad(sliding(window, false), out.weights())
	} else {
		in[1] = c.dense(kernels.F32, right.weights(), kernels.AsBytes(right.data))
		lower = lowerConv(sliding(window, false), out.pixels(), !right.transposed)
	}
	result, err := lower(&c.Lowering, in)
	if err != nil {
		return err
	}
	return c.run(out.data, result.Tensor)
}

// matrix is rows by cols values, stored by rows or, if transposed, by columns.
type matrix struct {
	rows, cols int
	transposed bool
	data       []float32
}

func matrixOf(t tensor.Tensor) (matrix, bool) {
	d, ok := t.(*tensor.Dense)
	if !ok || d.Dtype() != tensor.Float32 || d.Dims() != 2 || d.IsView() || d.DataOrder().IsColMajor() || d.Size() == 0 {
		return matrix{}, false
	}
	m := matrix{rows: d.Shape()[0], cols: d.Shape()[1], data: d.Float32s()}
	m.transposed = !slices.Equal(d.Strides(), []int{m.cols, 1})
	return m, len(m.data) == m.rows*m.cols && (!m.transposed || slices.Equal(d.Strides(), []int{1, m.rows}))
}

// weights returns the stored matrix's shape as that of 1x1 weights.
func (m matrix) weights() kernels.Shape {
	if m.transposed {
		return kernels.Shape{N: m.cols, H: 1, W: 1, C: m.rows}
	}
	return kernels.Shape{N: m.rows, H: 1, W: 1, C: m.cols}
}

// pixels returns the stored matrix's shape as that of one row of pixels.
func (m matrix) pixels() kernels.Shape {
	s := m.weights()
	return kernels.Shape{N: 1, H: 1, W: s.N, C: s.C}
}
