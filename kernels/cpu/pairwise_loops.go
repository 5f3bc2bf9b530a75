package cpu

import (
	"unsafe"

	"github.com/quell/quell/kernels"
	"github.com/quell/quell/kernels/cpu/internal/micro"
)

// LeastCurvature stands in for a curvature that is not positive.
const LeastCurvature = micro.LeastCurvature

// Padded returns the capacity that [Loops] needs in a slice of n values.
func Padded(n int) int { return kernels.RoundUp(n, micro.PairColumns) }

// Loops is the vector code of the dual solver's sequential part, which runs on
// the host whatever the device: a step takes less time than a GPU's barrier.
// Its methods work in whole vectors, so they read and write each slice up to a
// [Padded] length, and panic if it lacks the capacity. It serves one goroutine.
type Loops struct {
	set         *micro.Set
	tile        micro.PairTile
	combination micro.Combination
	descent     micro.Descent
	pointers    []unsafe.Pointer
	offset      int // of the only point of a tile
}

// NewLoops uses the instruction set of device if that is a CPU, and otherwise
// the one that [New] would choose.
func NewLoops(device kernels.Device) (*Loops, error) {
	if own, ok := device.(*Device); ok {
		return &Loops{set: own.set}, nil
	}
	own, err := New(Options{})
	if err != nil {
		return nil, err
	}
	return NewLoops(own)
}

// Run calls work in the kernels' floating-point mode, in which denormal numbers are zero.
func (*Loops) Run(work func()) {
	defer leave(enter())
	work()
}

// whole returns the start of values, which must have room for n of them, padded.
func whole[T any](values []T, n int) unsafe.Pointer { return unsafe.Pointer(&values[:Padded(n)][0]) }

// Pairs sets row[j] to f of x and point j of z, which holds a row of
// Padded(len(row)) values for each feature.
func (l *Loops) Pairs(row []float32, f *kernels.PairFunc, x, z []float32) {
	t, width := &l.tile, Padded(len(row))
	t.Y.At, t.Rows, t.Cols = whole(row, width), 1, width
	t.X, t.Offsets, t.Depth = unsafe.Pointer(&x[0]), &l.offset, len(x)
	t.Z = micro.Strided{At: whole(z, len(x)*width), Stride: 4 * width}
	if f.Kind.Radial() {
		l.set.Pairwise.Distances(t)
	} else {
		l.set.Pairwise.Dots(t)
	}
	finishPairs(l.set, t, f)
}

// Finish turns a row of squared distances, or of dot products, into f.
func (l *Loops) Finish(row []float32, f *kernels.PairFunc) {
	t := &l.tile
	t.Y.At, t.Rows, t.Cols = whole(row, len(row)), 1, Padded(len(row))
	finishPairs(l.set, t, f)
}

// Combine adds Σ weights[i]·rows[i] to sum, in float64.
func (l *Loops) Combine(sum []float64, rows [][]float32, weights []float64) {
	combineRows(l, l.set.Pairwise.Combine32, sum, rows, 0, weights)
}

// Combine64 adds Σ weights[i]·rows[i][from:] to sum.
func (l *Loops) Combine64(sum []float64, rows [][]float64, from int, weights []float64) {
	combineRows(l, l.set.Pairwise.Combine64, sum, rows, from, weights)
}

func combineRows[T any](l *Loops, kernel func(*micro.Combination), sum []float64, rows [][]T, from int, weights []float64) {
	if len(rows) == 0 {
		return
	}
	l.pointers = l.pointers[:0]
	for _, row := range rows {
		l.pointers = append(l.pointers, whole(row[from:], len(sum)))
	}
	c := &l.combination
	c.Sum, c.Weights, c.Rows = (*float64)(whole(sum, len(sum))), &weights[:len(rows)][0], &l.pointers[0]
	c.Count, c.Cols = len(rows), kernels.RoundUp(len(sum), micro.CombinedColumns)
	kernel(c)
}

// Slopes is a dual problem as the loops see it. The objective's slope is
// Gradient+Up as a variable rises, and Gradient+Down as it falls. Up is +Inf
// and Down -Inf where it cannot, which includes the padding.
type Slopes struct {
	Gradient, Up, Down []float32
	// Curvature is half the kernel's diagonal for [Loops.Partner], and the
	// diagonal's reciprocal root for [Loops.StepOne].
	Curvature []float32
}

// Load makes s the problem of the next three methods.
func (l *Loops) Load(s Slopes) {
	n := len(s.Gradient)
	l.descent = micro.Descent{
		Gradient: whole(s.Gradient, n), Up: whole(s.Up, n), Down: whole(s.Down, n), Curvature: whole(s.Curvature, n),
		Count: kernels.RoundUp(n, micro.DescentLanes),
	}
}

// StepPair adds step·(ki-kj) to the gradient, and returns the variable with the
// least rising slope.
func (l *Loops) StepPair(step float32, ki, kj []float32) (i int) {
	d := &l.descent
	d.Step, d.I, d.J = step, whole(ki, d.Count), whole(kj, d.Count)
	l.set.Pairwise.StepPair(d)
	return int(d.Index)
}

// Partner takes the kernel row and the Curvature of the variable that StepPair
// returned. It returns the variable whose fall gains the most against that
// one's rise, and the greatest difference of slopes between any two, or 0.
func (l *Loops) Partner(ki []float32, curvature float32) (j int, gap float32) {
	d := &l.descent
	d.I, d.Own = whole(ki, d.Count), curvature
	l.set.Pairwise.Partner(d)
	return int(d.Index), d.Gap
}

// StepOne adds step·ki to the gradient. It returns the variable that gains the
// most by moving alone, and the steepest descent of any, or 0.
func (l *Loops) StepOne(step float32, ki []float32) (i int, gap float32) {
	d := &l.descent
	d.Step, d.I = step, whole(ki, d.Count)
	l.set.Pairwise.StepOne(d)
	return int(d.Index), d.Gap
}
