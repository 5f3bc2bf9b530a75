package dual

import (
	"fmt"
	"math"

	"gonum.org/v1/gonum/mat"

	"github.com/quell/quell/kernels"
	"github.com/quell/quell/solvers/gram"
)

// Kernel is a symmetric, positive semi-definite matrix, or a way to compute one.
// Solvers only read it, and keep nothing of it from one solve to the next.
type Kernel struct {
	size     int
	f        kernels.PairFunc
	points   *gram.Matrix
	stored   *gram.Matrix // kernel values, or squared distances if f is an RBF
	fill     func(i int, row []float32)
	diagonal []float32 // with fill
	err      error
}

// Given is the matrix k itself, which is not copied.
func Given(k *gram.Matrix) *Kernel {
	kernel := &Kernel{size: k.Rows, stored: k}
	if k.Rows != k.Cols || len(k.Data) < k.Rows*k.Cols {
		kernel.err = fmt.Errorf("a %dx%d matrix of %d values is not a full square", k.Rows, k.Cols, len(k.Data))
	}
	return kernel
}

// Distances is the RBF kernel of a matrix of squared distances, which is not copied.
func Distances(squared *gram.Matrix, gamma float64) *Kernel {
	kernel := Given(squared)
	if kernel.err == nil {
		kernel.f, kernel.err = gram.Kernel{Kind: gram.RBF, Gamma: gamma}.Func()
	}
	return kernel
}

// Lazy is the matrix with the given diagonal whose rows fill writes. A solve asks
// for each row that it needs once, as long as they fit in its cache.
func Lazy(diagonal []float32, fill func(i int, row []float32)) *Kernel {
	return &Kernel{size: len(diagonal), diagonal: diagonal, fill: fill}
}

// Features is a kernel between the rows of x, of which it keeps a float32 copy.
func Features(x mat.Matrix, kernel gram.Kernel) (*Kernel, error) {
	f, err := kernel.Func()
	if err != nil {
		return nil, err
	}
	var centre []float64
	if f.Kind.Radial() {
		centre = gram.Centre(x)
	}
	points, err := gram.Points(x, centre)
	if err != nil {
		return nil, err
	}
	return &Kernel{size: points.Rows, f: f, points: points}, nil
}

// A problem on features stays on the host up to these sizes. Past the first, its
// rows outgrow the processor's caches, and past the second its points do.
const (
	hostRows   = 2048
	hostFloats = 256 << 10
)

// OnHost reports whether a problem on this many of the kernel's rows is solved
// on the calling goroutine alone, without the device.
func (k *Kernel) OnHost(rows int) bool {
	return k.points == nil || rows <= hostRows && (rows*k.points.Cols <= hostFloats || rows <= 64)
}

// own returns element (i, i).
func (k *Kernel) own(i int) float32 {
	switch {
	case k.f.Kind == kernels.RBF:
		return 1
	case k.fill != nil:
		return k.diagonal[i]
	case k.stored != nil:
		return k.stored.Row(i)[i]
	}
	var dot float64
	for _, v := range k.points.Row(i) {
		dot += float64(v) * float64(v)
	}
	if k.f.Kind == kernels.Polynomial {
		dot = math.Pow(float64(k.f.Gamma)*dot+float64(k.f.Coef0), float64(k.f.Degree))
	}
	return float32(dot)
}
