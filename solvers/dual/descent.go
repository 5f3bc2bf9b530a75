package dual

import (
	"math"

	"github.com/quell/quell/kernels/cpu"
)

// descent is a level's slopes in float32. Each is the sum of a gradient, which
// starts as its distance from the slope that all will share, and an offset from
// the variable's base. Both are small wherever their precision matters.
type descent struct {
	slopes      cpu.Slopes
	base, start []float64
}

// padded returns n values, with the capacity that the loops need. It reuses values if it can.
func padded[T any](values []T, n int) []T {
	if cap(values) < cpu.Padded(n) {
		return make([]T, n, cpu.Padded(n))
	}
	return values[:n]
}

// descend takes steps of SMO on all the level's variables, which are on the host.
func (l *level) descend(tolerance float64) {
	l.load()
	// Float32 resolves only so much of the violation, and a margin keeps its
	// rounding from ending the round before the first step.
	target := float32(max(0.99*tolerance, 1e-5*l.gap))
	steps := min(sweeps*max(len(l.vars), leastShrunk), l.options.MaxSteps-l.steps)
	if l.balanced {
		steps = l.stepPairs(target, steps)
	} else {
		steps = l.stepSingles(target, steps)
	}
	l.steps, l.effort = l.steps+steps, l.effort+float64(steps)*float64(len(l.vars)+stepOverhead)
	for i := range l.vars {
		l.note(i, l.vars[i].value-l.start[i])
	}
}

func (l *level) load() {
	n, s := len(l.vars), &l.slopes
	s.Gradient, s.Up, s.Down, s.Curvature = padded(s.Gradient, n), padded(s.Up, n), padded(s.Down, n), padded(s.Curvature, n)
	l.base, l.start = padded(l.base, n), padded(l.start, n)
	shared := (l.least + l.most) / 2
	for i := range l.vars {
		v := &l.vars[i]
		if l.base[i] = v.below; v.output+(v.below+v.above)/2 < shared {
			l.base[i] = v.above
		}
		l.start[i], s.Gradient[i], s.Curvature[i] = v.value, float32(v.output+l.base[i]-shared), v.diagonal/2
		if !l.balanced {
			s.Curvature[i] = float32(1 / math.Sqrt(max(float64(v.diagonal), cpu.LeastCurvature)))
		}
		l.refresh(i)
	}
	for i, width := n, cpu.Padded(n); i < width; i++ {
		s.Gradient[:width][i], s.Curvature[:width][i] = 0, 1
		s.Up[:width][i], s.Down[:width][i] = float32(math.Inf(1)), float32(math.Inf(-1))
	}
	l.loops.Load(*s)
}

// refresh renews the offsets of a variable that has moved.
func (l *level) refresh(i int) {
	v := &l.vars[i]
	l.slopes.Up[i], l.slopes.Down[i] = float32(v.up-l.base[i]), float32(v.down-l.base[i])
}

// stepPairs raises one variable and lowers another by as much, so that their sum stays.
func (l *level) stepPairs(target float32, limit int) (steps int) {
	s := &l.slopes
	for i := l.loops.StepPair(0, s.Curvature, s.Curvature); steps < limit; steps++ {
		ki := l.host.row(i)
		j, gap := l.loops.Partner(ki, s.Curvature[i])
		if gap <= target {
			break
		}
		rising, falling := &l.vars[i], &l.vars[j]
		ceiling, floor := rising.ceiling(), falling.floor()
		excess := (s.Gradient[j] + s.Down[j]) - (s.Gradient[i] + s.Up[i])
		curvature := max(2*(s.Curvature[i]+s.Curvature[j]-ki[j]), cpu.LeastCurvature)
		step := min(float64(excess)/float64(curvature), ceiling-rising.value, falling.value-floor)
		if !(step > 0) {
			break
		}
		rising.toward(ceiling, step)
		falling.toward(floor, step)
		l.refresh(i)
		l.refresh(j)
		i = l.loops.StepPair(float32(step), ki, l.host.row(j))
	}
	return steps
}

// stepSingles moves one variable at a time.
func (l *level) stepSingles(target float32, limit int) (steps int) {
	s := &l.slopes
	for i, gap := l.loops.StepOne(0, s.Curvature); steps < limit && gap > target; steps++ {
		v := &l.vars[i]
		before, end, descent := v.value, v.floor(), s.Gradient[i]+s.Down[i]
		if slope := s.Gradient[i] + s.Up[i]; slope < 0 {
			end, descent = v.ceiling(), -slope
		}
		if !(descent > 0) {
			break
		}
		v.toward(end, float64(descent)/max(float64(v.diagonal), cpu.LeastCurvature))
		l.refresh(i)
		i, gap = l.loops.StepOne(float32(v.value-before), l.host.row(i))
	}
	return steps
}
