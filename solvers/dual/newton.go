package dual

import (
	"math"

	"gonum.org/v1/gonum/floats"

	"github.com/quell/quell/kernels/cpu"
)

// SMO crawls along the flat valleys that a large C or a kernel of low rank
// leaves among the free variables. A Newton step on those variables crosses such
// a valley at once. It is taken whenever SMO has had as much time as one costs,
// so it can never slow a solve down by much.

const (
	// stepOverhead is the fixed time of a step of SMO, in variables.
	stepOverhead = 256
	// A Newton step on f variables is due after f²·(cubic·f + square) of SMO's effort.
	cubic  = 0.15
	square = 40.0
	// mostFree bounds its memory to 38 MB.
	mostFree = 1536
	// The ridge is ridgeShare·√f of the mean diagonal, which outweighs what
	// rounding to float32 does to the eigenvalues. It shortens the step, so that
	// is repeated.
	ridgeShare = 2.0e-7
	repeats    = 3
	// block is the columns that a triangular solve takes at a time.
	block = 32
)

// newton is the memory of a Newton step. With A the kernel between the free
// variables plus a ridge, and H its inverse, each constraint c on the step takes
// v·vᵀ from H, where v = Hc / sqrt(cᵀHc).
type newton struct {
	loops  *cpu.Loops
	free   []int32
	memory []float64
	factor [][]float64 // U above the diagonal and Uᵀ below, with A = UᵀU; on it, reciprocals
	taken  [][]float64 // each v
	spare  [][]float64

	gradient, direction, weights, start []float64
}

// newtonIsDue lists the free variables, and reports whether it is their turn.
func (l *level) newtonIsDue() bool {
	n := &l.newton
	if l.effort == 0 {
		return false
	}
	n.free = n.free[:0]
	for i := range l.vars {
		if l.vars[i].free() {
			n.free = append(n.free, int32(i))
		}
	}
	f := float64(len(n.free))
	return f > 1 && len(n.free) <= mostFree && l.effort > f*f*(cubic*f+square)
}

// newtonStep heads for the minimum over the free variables. One that meets a
// bound or its kink stays there, and the others go on.
func (l *level) newtonStep() {
	n, f := &l.newton, len(l.newton.free)
	l.effort, n.loops = 0, l.loops
	n.reset(f)
	var ridge, shared float64
	if l.balanced {
		shared = l.commonSlope()
	}
	for a, i := range n.free {
		v, row := &l.vars[i], l.host.row(int(i))
		n.gradient[a], n.start[a], ridge = v.output+v.up-shared, v.value, ridge+float64(v.diagonal)
		for b, j := range n.free[a:] {
			n.factor[a][a+b] = float64(row[j])
		}
	}
	if ridge *= ridgeShare / math.Sqrt(float64(f)); !n.decompose(ridge) {
		return
	}
	if l.balanced {
		floats.AddConst(1, n.constraint())
		n.impose(floats.Sum)
	}
	for range repeats {
		floats.ScaleTo(n.direction, -1, n.gradient)
		n.solve(n.direction, func(v []float64) float64 { return -floats.Dot(v, n.gradient) })
		if !l.follow(ridge) {
			break
		}
	}
	for a, i := range n.free {
		l.note(int(i), l.vars[i].value-n.start[a])
	}
	l.steps++
}

// follow goes along the direction, turning wherever a variable stops, and
// reports whether it reached the end.
func (l *level) follow(ridge float64) bool {
	n := &l.newton
	limit := func(a int) float64 {
		if n.direction[a] < 0 {
			return l.vars[n.free[a]].floor()
		}
		return l.vars[n.free[a]].ceiling()
	}
	for len(n.spare) > 0 {
		// Rounding must neither move a stopped variable nor change the sum.
		var sum, count float64
		for a, i := range n.free {
			if l.vars[i].free() {
				sum, count = sum+n.direction[a], count+1
			}
		}
		share, first := 1.0, -1
		for a, i := range n.free {
			if !l.vars[i].free() {
				n.direction[a] = 0
				continue
			}
			if l.balanced {
				n.direction[a] -= sum / count
			}
			if room := math.Abs(limit(a) - l.vars[i].value); room < share*math.Abs(n.direction[a]) {
				share, first = room/math.Abs(n.direction[a]), a
			}
		}
		if slope := floats.Dot(n.gradient, n.direction); !(slope < 0 && finite(slope)) {
			return false
		}
		for a, d := range n.direction {
			if v := &l.vars[n.free[a]]; a == first {
				v.set(limit(a))
			} else if d != 0 {
				v.toward(limit(a), share*math.Abs(d))
			}
			n.gradient[a] -= share * (n.gradient[a] + ridge*d)
		}
		if first < 0 {
			return true
		}
		n.constraint()[first] = 1
		v := n.impose(func(column []float64) float64 { return column[first] })
		floats.Scale(1-share, n.direction)
		floats.AddScaled(n.direction, -n.direction[first]/v[first], v)
	}
	return false
}

func (n *newton) reset(f int) {
	width := cpu.Padded(f) + block // room to pad the last block, which also spreads the rows over the cache
	n.memory, n.factor, n.taken, n.spare = padded(n.memory, 2*f*width), n.factor[:0], n.taken[:0], n.spare[:0]
	for a := range f {
		n.factor, n.spare = append(n.factor, n.memory[a*width:][:f:width]), append(n.spare, n.memory[(f+a)*width:][:f:width])
	}
	clear(n.memory[:f*width])
	for _, vector := range []*[]float64{&n.gradient, &n.direction, &n.weights, &n.start} {
		*vector = padded(*vector, width)[:f]
	}
}

// decompose factors the upper triangle of the kernel, or fails if the kernel is indefinite.
func (n *newton) decompose(ridge float64) bool {
	const streams = 16 // rows that the prefetcher can follow
	for a, row := range n.factor {
		from := a / block * block
		for b, above := range n.factor[:a] {
			n.weights[b] = -above[a]
		}
		for b := 0; b < a; b += streams {
			n.loops.Combine64(row[from:], n.factor[b:min(b+streams, a)], from, n.weights[b:])
		}
		if row[a] += ridge; !(row[a] > ridge/8) {
			return false
		}
		floats.Scale(1/math.Sqrt(row[a]), row[a:])
		floats.ScaleTo(row[:a], -1, n.weights[:a])
		row[a] = 1 / row[a]
	}
	return true
}

// solve multiplies x by H, given its product with a vector.
func (n *newton) solve(x []float64, times func([]float64) float64) {
	minus := n.weights // of the elements of x that are known
	for from := 0; from < len(x); from += block {
		to := min(from+block, len(x))
		n.loops.Combine64(x[from:to], n.factor[:from], from, minus)
		for a := from; a < to; a++ {
			x[a] *= n.factor[a][a]
			minus[a] = -x[a]
			floats.AddScaled(x[a+1:to], minus[a], n.factor[a][a+1:to])
		}
	}
	for from := (len(x) - 1) / block * block; from >= 0; from -= block {
		to := min(from+block, len(x))
		n.loops.Combine64(x[from:to], n.factor[to:], from, minus[to:])
		for a := to - 1; a >= from; a-- {
			x[a] *= n.factor[a][a]
			minus[a] = -x[a]
			floats.AddScaled(x[from:a], minus[a], n.factor[a][from:a])
		}
	}
	for k, v := range n.taken {
		minus[k] = -times(v)
	}
	n.loops.Combine64(x, n.taken, 0, minus)
}

// constraint returns zeros, in which to write the next constraint.
func (n *newton) constraint() []float64 {
	clear(n.spare[0][:cap(n.spare[0])])
	return n.spare[0]
}

// impose adds the constraint that was just written, given its product with a vector, and returns its v.
func (n *newton) impose(times func([]float64) float64) []float64 {
	v := n.spare[0]
	n.solve(v, times)
	floats.Scale(1/math.Sqrt(times(v)), v)
	n.taken, n.spare = append(n.taken, v), n.spare[1:]
	return v
}
