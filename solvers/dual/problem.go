package dual

import (
	"errors"
	"fmt"
	"math"
	"slices"
)

// Problem is a quadratic program; see the package comment. Its slices have an
// element for each variable.
type Problem struct {
	Kernel *Kernel
	// Rows is each variable's row of the kernel; nil gives variable i row i. Rows
	// may repeat, and two bounded variables on one row cost no more than one.
	Rows   []int
	Linear []float64
	// The bounds may be equal, or infinite.
	Lower, Upper []float64
	Balanced     bool
	Sum          float64
	// Start, which may be nil, is a guess at the solution. It need not be feasible.
	Start []float64
}

func finite(v float64) bool { return math.Abs(v) <= math.MaxFloat64 }

func (p *Problem) row(i int) int {
	if p.Rows == nil {
		return i
	}
	return p.Rows[i]
}

func (p *Problem) check() error {
	n := len(p.Linear)
	switch {
	case p.Kernel == nil:
		return errors.New("the problem has no kernel")
	case p.Kernel.err != nil:
		return p.Kernel.err
	case n == 0 || len(p.Lower) != n || len(p.Upper) != n || p.Rows != nil && len(p.Rows) != n || p.Start != nil && len(p.Start) != n:
		return fmt.Errorf("each variable needs one of each, but there are %d linear terms, %d lower and %d upper bounds, %d rows and %d starts",
			n, len(p.Lower), len(p.Upper), len(p.Rows), len(p.Start))
	case !finite(p.Sum):
		return fmt.Errorf("the sum is %g", p.Sum)
	}
	for i, linear := range p.Linear {
		switch row := p.row(i); {
		case row < 0 || row >= p.Kernel.size:
			return fmt.Errorf("variable %d is on row %d of a kernel with %d", i, row, p.Kernel.size)
		case !(p.Upper[i]-p.Lower[i] >= 0):
			return fmt.Errorf("variable %d has no value from %g to %g", i, p.Lower[i], p.Upper[i])
		case !finite(linear) || p.Start != nil && !finite(p.Start[i]):
			return fmt.Errorf("variable %d has a linear term or a start that is not finite", i)
		}
	}
	return nil
}

// variable is one of the problem's variables, or the sum of two on one row. The
// cheaper of two rises first, so the linear term of their sum has one kink.
type variable struct {
	output             float64 // its element of Kβ
	up, down           float64 // the linear term's slope each way; infinite at a bound
	value              float64
	lower, kink, upper float64
	below, above       float64 // the slopes on either side of the kink
	row                int32
	diagonal           float32
}

func (v *variable) set(value float64) {
	v.value, v.up, v.down = value, v.above, v.below
	if value >= v.upper {
		v.up = math.Inf(1)
	} else if value < v.kink {
		v.up = v.below
	}
	if value <= v.lower {
		v.down = math.Inf(-1)
	} else if value > v.kink {
		v.down = v.above
	}
}

// free reports whether the variable is at neither a bound nor its kink.
func (v *variable) free() bool { return v.up == v.down }

// ceiling and floor are how far the variable can go before its slope changes.
func (v *variable) ceiling() float64 {
	if v.value < v.kink {
		return v.kink
	}
	return v.upper
}

func (v *variable) floor() float64 {
	if v.value > v.kink {
		return v.kink
	}
	return v.lower
}

// toward moves by step in the direction of limit, and lands on it exactly if it gets there.
func (v *variable) toward(limit, step float64) {
	if room := limit - v.value; step < math.Abs(room) {
		limit = v.value + math.Copysign(step, room)
	}
	v.set(limit)
}

// origin is the problem's variables behind one variable. Second is -1 if there is only one.
type origin struct{ first, second int32 }

// roundoff is the relative error that is put down to float64 arithmetic.
const roundoff = 1e-12

// merge makes the root's variables, in order of their rows, at their starts.
func (s *Solver) merge(p *Problem, root *level) {
	s.order, s.origins, root.vars = s.order[:0], s.origins[:0], slices.Grow(root.vars[:0], min(len(p.Linear), p.Kernel.size))
	for i := range p.Linear {
		s.order = append(s.order, uint64(p.row(i))<<32|uint64(i))
	}
	slices.Sort(s.order)
	bounded := func(i int32) bool { return finite(p.Upper[i] - p.Lower[i]) }
	start := func(i int32) float64 {
		if p.Start == nil {
			return 0
		}
		return p.Start[i]
	}
	for rest := s.order; len(rest) > 0; rest = rest[1:] {
		a, b, row := int32(rest[0]), int32(-1), int32(rest[0]>>32)
		if len(rest) > 1 && int32(rest[1]>>32) == row && bounded(a) && bounded(int32(rest[1])) {
			if b, rest = int32(rest[1]), rest[1:]; p.Linear[b] < p.Linear[a] {
				a, b = b, a
			}
		}
		v := variable{
			value: start(a), lower: p.Lower[a], kink: p.Upper[a], upper: p.Upper[a],
			below: p.Linear[a], above: p.Linear[a], row: row, diagonal: p.Kernel.own(int(row)),
		}
		if b >= 0 {
			v.value, v.above = v.value+start(b), p.Linear[b]
			v.lower, v.kink, v.upper = v.lower+p.Lower[b], v.kink+p.Lower[b], v.upper+p.Upper[b]
		}
		// A start that was rescaled to new bounds misses them by a rounding error.
		if slack := roundoff * math.Abs(v.value); v.value-slack <= v.lower {
			v.value = v.lower
		} else if v.value+slack >= v.upper {
			v.value = v.upper
		}
		v.set(v.value)
		root.vars, s.origins = append(root.vars, v), append(s.origins, origin{a, b})
	}
}

// balance moves variables until they add up to sum. It takes those that are
// free first, so that the others stay where a warm start had settled them.
func balance(vars []variable, sum float64) error {
	missing, scale := sum, math.Abs(sum)
	for i := range vars {
		missing, scale = missing-vars[i].value, scale+math.Abs(vars[i].value)
	}
	for pass := range 3 {
		for i := 0; i < len(vars) && math.Abs(missing) > roundoff*scale; i++ {
			if v, before := &vars[i], vars[i].value; pass > 0 || v.free() {
				limit := v.ceiling()
				if missing < 0 {
					limit = v.floor()
				}
				v.toward(limit, math.Abs(missing))
				missing -= v.value - before
			}
		}
	}
	if math.Abs(missing) > roundoff*scale {
		return fmt.Errorf("within their bounds the variables cannot add up to %g: the nearest is %g", sum, sum-missing)
	}
	return nil
}

// split fills in a solution's variables and objective from the root's.
func (s *Solver) split(p *Problem, vars []variable, solution *Solution) {
	beta, outputs := make([]float64, len(p.Linear)), make([]float64, len(p.Linear))
	for i, o := range s.origins {
		v, a, b := &vars[i], o.first, o.second
		if beta[a], outputs[a] = v.value, v.output; b < 0 {
			continue
		}
		switch outputs[b] = v.output; {
		case v.value == v.upper:
			beta[a], beta[b] = p.Upper[a], p.Upper[b]
		case v.value == v.lower:
			beta[a], beta[b] = p.Lower[a], p.Lower[b]
		case v.value < v.kink:
			beta[a], beta[b] = v.value-p.Lower[b], p.Lower[b]
		default:
			beta[a], beta[b] = p.Upper[a], p.Lower[b]+(v.value-v.kink)
		}
	}
	for i, b := range beta {
		solution.Objective += b * (outputs[i]/2 + p.Linear[i])
	}
	solution.Beta, solution.Outputs = beta, outputs
}
