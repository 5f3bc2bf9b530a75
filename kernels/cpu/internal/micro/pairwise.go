package micro

import (
	"math"
	"unsafe"

	"github.com/quell/quell/kernels"
)

// Pairwise is the inner loops of the kernel methods.
type Pairwise struct {
	Distances, Dots, Complete, Exp, Power, Below func(*PairTile)
	Combine32, Combine64                         func(*Combination) // by the type of the rows
	StepPair, Partner, StepOne                   func(*Descent)
}

func genericPairwise() Pairwise {
	return Pairwise{
		Distances: pairDistances, Dots: pairDots, Complete: pairComplete, Exp: pairExp, Power: pairPower, Below: pairBelow,
		Combine32: combineRows[float32], Combine64: combineRows[float64],
		StepPair: stepPair, Partner: partner, StepOne: stepOne,
	}
}

// PairColumns divides the columns of a [PairTile]; it is the bits of a mask.
const PairColumns = 64

// PairTile is float32 values Y[i][j] for some points i of X and j of Z.
type PairTile struct {
	Y          Strided
	Rows, Cols int
	X          unsafe.Pointer
	Offsets    *int    // of each point of X
	Z          Strided // a row for each feature
	Depth      int
	// One float32 for each row and for each column.
	ByRow, ByColumn unsafe.Pointer
	Masks           *uint64 // a bit for each value of Y, row by row
	Scale, Shift    float32
	Degree          int
}

func (t *PairTile) point(i int) []float32 {
	return Slice[float32](unsafe.Add(t.X, unsafe.Slice(t.Offsets, t.Rows)[i]), t.Depth)
}

// pairDistances sets Y to sums of squared differences.
func pairDistances(t *PairTile) {
	for i := range t.Rows {
		y := t.Y.Floats(i, t.Cols)
		clear(y)
		for f, x := range t.point(i) {
			for j, z := range t.Z.Floats(f, len(y)) {
				y[j] += (x - z) * (x - z)
			}
		}
	}
}

// pairDots sets Y to dot products.
func pairDots(t *PairTile) {
	for i := range t.Rows {
		y := t.Y.Floats(i, t.Cols)
		clear(y)
		for f, x := range t.point(i) {
			for j, z := range t.Z.Floats(f, len(y)) {
				y[j] += x * z
			}
		}
	}
}

// mark sets each mask bit to what test says of its value.
func (t *PairTile) mark(test func(y *float32, i, j int) bool) {
	masks := unsafe.Slice(t.Masks, t.Rows*t.Cols/PairColumns)
	clear(masks)
	for i := range t.Rows {
		y := t.Y.Floats(i, t.Cols)
		for j := range y {
			if test(&y[j], i, j) {
				masks[(i*t.Cols+j)/PairColumns] |= 1 << (j % PairColumns)
			}
		}
	}
}

// pairComplete turns dot products into squared distances, given the squared
// norms in ByRow and ByColumn. It marks those that cancelled too far.
func pairComplete(t *PairTile) {
	t.mark(func(y *float32, i, j int) bool {
		norms := *float(t.ByRow, 4*i) + *float(t.ByColumn, 4*j)
		*y = norms - 2**y
		return *y < kernels.Cancellation*norms
	})
}

// pairBelow marks the values that are less than their row's ByRow.
func pairBelow(t *PairTile) {
	t.mark(func(y *float32, i, _ int) bool { return *y < *float(t.ByRow, 4*i) })
}

// pairExp sets Y to 2^(Scale·Y), where that is at most 1.
func pairExp(t *PairTile) {
	for i := range t.Rows {
		y := t.Y.Floats(i, t.Cols)
		for j, v := range y {
			y[j] = float32(math.Exp(math.Ln2 * float64(t.Scale*v)))
		}
	}
}

// pairPower sets Y to (Scale·Y + Shift)^Degree.
func pairPower(t *PairTile) {
	for i := range t.Rows {
		y := t.Y.Floats(i, t.Cols)
		for j, v := range y {
			y[j] = 1
			for range t.Degree {
				y[j] *= t.Scale*v + t.Shift
			}
		}
	}
}

// CombinedColumns divides the columns of a [Combination].
const CombinedColumns = 32

// Combination adds Σ Weights[i]·Rows[i][j], over i < Count, to Sum[j], in float64.
type Combination struct {
	Sum, Weights *float64
	Rows         *unsafe.Pointer
	Count, Cols  int
}

func combineRows[T float32 | float64](c *Combination) {
	sum, rows := unsafe.Slice(c.Sum, c.Cols), unsafe.Slice(c.Rows, c.Count)
	for i, weight := range unsafe.Slice(c.Weights, c.Count) {
		for j, v := range Slice[T](rows[i], len(sum)) {
			sum[j] += weight * float64(v)
		}
	}
}

// DescentLanes divides the variables of a [Descent].
const DescentLanes = 16

// LeastCurvature stands in for a curvature that is not positive.
const LeastCurvature = 1e-12

// Descent is a pass over the float32 arrays of a dual problem. The objective's
// slope is Gradient+Up as a variable rises, and Gradient+Down as it falls; a
// variable that cannot has an infinite Up or Down. NaN is never chosen.
type Descent struct {
	Gradient, Up, Down unsafe.Pointer
	Curvature          unsafe.Pointer // see each kernel
	I, J               unsafe.Pointer // rows of the kernel matrix
	Count              int
	Step               float32
	Own                float32 // the Curvature of I's variable
	// Results.
	Index int32
	Least float32
	Gap   float32
}

func (d *Descent) floats(at unsafe.Pointer) []float32 { return Slice[float32](at, d.Count) }

// stepPair adds Step·(I-J) to Gradient, and finds the Least rising slope.
func stepPair(d *Descent) {
	g, up, ki, kj := d.floats(d.Gradient), d.floats(d.Up), d.floats(d.I), d.floats(d.J)
	index, least := 0, float32(math.Inf(1))
	for v := range g {
		g[v] += d.Step * (ki[v] - kj[v])
		if slope := g[v] + up[v]; slope < least {
			index, least = v, slope
		}
	}
	d.Index, d.Least = int32(index), least
}

// partner finds the variable whose fall, against the rise of I's, gains the
// most, to a few digits. Gap is the most by which a falling slope exceeds
// Least, or 0. Curvature is half the kernel's diagonal.
func partner(d *Descent) {
	g, down, half, ki := d.floats(d.Gradient), d.floats(d.Down), d.floats(d.Curvature), d.floats(d.I)
	var best float32
	d.Index, d.Gap = 0, 0
	for v := range g {
		if excess := g[v] + down[v] - d.Least; excess > 0 {
			d.Gap = max(d.Gap, excess)
			if gain := excess * excess / max(d.Own+half[v]-ki[v], LeastCurvature); gain > best {
				d.Index, best = int32(v), gain
			}
		}
	}
}

// stepOne adds Step·I to Gradient, and finds the variable that gains the most
// by moving alone. Gap is the steepest descent, or 0. Curvature is the
// reciprocal root of the kernel's diagonal.
func stepOne(d *Descent) {
	g, up, down, scale, ki := d.floats(d.Gradient), d.floats(d.Up), d.floats(d.Down), d.floats(d.Curvature), d.floats(d.I)
	var best float32
	d.Index, d.Gap = 0, 0
	for v := range g {
		g[v] += d.Step * ki[v]
		if descent := max(g[v]+down[v], -(g[v] + up[v])); descent > 0 {
			d.Gap = max(d.Gap, descent)
			if gain := descent * scale[v]; gain > best {
				d.Index, best = int32(v), gain
			}
		}
	}
}
