package semisup

import (
	"context"
	"fmt"
	"math"
	"slices"

	"gonum.org/v1/gonum/floats"

	"github.com/quell/quell/solvers/dual"
)

// ramp is the margin below which a copy of an unlabelled point costs no more.
const ramp = -0.3

// stages are the parts of their full cost that the unlabelled points get in turn.
// Raising it slowly lets the kernel weights settle before the labels freeze.
var stages = []float64{0, 0.001, 0.01, 0.1, 0.3, 1}

const (
	supervisedRounds = 3    // in the first stage
	stageRounds      = 4    // at most, in each stage but the last
	maxRounds        = 200  // in the last
	restingGain      = 1e-3 // a relative fall of the objective that counts as none
	leastWeight      = 1e-4 // of a kernel, below which it is dropped
	tolerance        = 1e-2 // of the dual solver, where the margin is 1
)

// task is the transductive SVM of one class against the rest. It minimises
//
//	½ Σ |fₖ|²/weights[k] + c Σ H₁(y·g) + cStar Σ [H₁(y·g) - H_ramp(y·g)],   g = Σ fₖ + bias
//
// where Hₛ(z) = max(0, s - z). The first loss is over the labelled points, and the
// second over two copies of each unlabelled point, with y = +1 and y = -1. The
// kernels are centred, so fixing the bias is the balance constraint.
type task struct {
	bank     *bank
	labelled int
	c, cStar float64
	bias     float64

	// The dual variables: the labelled points, then the copies.
	rows    []int
	signs   []float64
	beta    []float64
	clipped []bool // copies whose concave part is active

	weights   []float64
	alpha     []float32   // beta, added up for each point
	parts     [][]float32 // each kernel's matrix·alpha
	scores    []float64   // g at each point
	objective float64
}

// newTask sets class against the rest, with the given share of the pool.
func newTask(b *bank, labels []int, class int, share float64, o Options) *task {
	n, labelled := b.kernels[0].matrix.Rows, len(labels)
	unlabelled := n - labelled
	t := &task{
		bank: b, labelled: labelled, bias: 2*share - 1,
		c: o.C, cStar: o.C * o.UnlabelledWeight * float64(labelled) / float64(max(unlabelled, labelled)),
		rows:    slices.Concat(sequence(0, n), sequence(labelled, n)),
		signs:   slices.Concat(signs(labels, class), slices.Repeat([]float64{1}, unlabelled), slices.Repeat([]float64{-1}, unlabelled)),
		beta:    make([]float64, n+unlabelled),
		clipped: make([]bool, n+unlabelled),
		weights: b.evenWeights(), alpha: make([]float32, n), scores: make([]float64, n),
	}
	for range b.kernels {
		t.parts = append(t.parts, make([]float32, n))
	}
	t.score()
	return t
}

// signs returns +1 for the labels that are class, and -1 for the others.
func signs(labels []int, class int) []float64 {
	y := slices.Repeat([]float64{-1}, len(labels))
	for i, label := range labels {
		if label == class {
			y[i] = 1
		}
	}
	return y
}

// fit runs the concave-convex procedure. A round fixes which copies are clipped,
// reweighs the kernels and solves the dual; none of the three raises the objective.
func (t *task) fit(ctx context.Context, solver *dual.Solver, step func()) error {
	for index, stage := range stages {
		last := index == len(stages)-1
		for round := 0; ; round++ {
			if round == maxRounds {
				return fmt.Errorf("the unlabelled rows' classes did not settle in %d rounds: lower their weight", maxRounds)
			}
			before := t.objective
			if index+round > 0 {
				t.reweigh()
			}
			if err := t.solve(ctx, solver, stage*t.cStar); err != nil {
				return err
			}
			resting := !t.clip()
			if index == 0 {
				resting = round+1 == supervisedRounds
			} else if last {
				resting = resting || round > 0 && before-t.objective < restingGain*before
			}
			if resting || !last && round+1 == stageRounds {
				break
			}
		}
		step()
	}
	return nil
}

// clip marks the copies that lie past the ramp, and reports whether any changed.
func (t *task) clip() (changed bool) {
	for v := t.labelled; v < len(t.rows); v++ {
		past := t.signs[v]*t.scores[t.rows[v]] < ramp
		changed = changed || past != t.clipped[v]
		t.clipped[v] = past
	}
	return changed
}

// reweigh gives each kernel a weight in proportion to |fₖ|, which is the best for
// the present functions.
func (t *task) reweigh() {
	norms := make([]float64, len(t.weights))
	for k, weight := range t.weights {
		norms[k] = weight * math.Sqrt(max(dot(t.alpha, t.parts[k]), 0))
	}
	total := floats.Sum(norms)
	if total == 0 {
		return
	}
	for k, norm := range norms {
		if norm < leastWeight*total {
			norms[k] = 0
		}
	}
	t.weights = shares(norms)
	t.score()
}

func (t *task) score() {
	for i := range t.scores {
		t.scores[i] = t.bias
		for k, weight := range t.weights {
			t.scores[i] += weight * float64(t.parts[k][i])
		}
	}
}

// solve minimises the convex problem in which each copy costs cStar. It solves for
// the change in beta, so that only the kernel rows of points that move are read.
func (t *task) solve(ctx context.Context, solver *dual.Solver, cStar float64) error {
	count := len(t.rows)
	if cStar == 0 {
		count = t.labelled
	}
	diagonal := make([]float32, len(t.alpha))
	for k, weight := range t.weights {
		for i := range diagonal {
			diagonal[i] += float32(weight) * t.bank.kernels[k].matrix.Row(i)[i]
		}
	}
	p := dual.Problem{
		Kernel: dual.Lazy(diagonal, func(i int, row []float32) { t.bank.mixRow(t.weights, i, row) }),
		Rows:   t.rows[:count], Linear: make([]float64, count), Lower: make([]float64, count), Upper: make([]float64, count),
	}
	for v, row := range p.Rows {
		// y·beta lies in [0, cost], or in [-cost, 0] for a clipped copy.
		bound := t.signs[v] * cStar
		if v < t.labelled {
			bound = t.signs[v] * t.c
		} else if t.clipped[v] {
			bound = -bound
		}
		p.Linear[v] = t.scores[row] - t.signs[v]
		p.Lower[v], p.Upper[v] = min(bound, 0)-t.beta[v], max(bound, 0)-t.beta[v]
	}
	solution, err := solver.Solve(ctx, p)
	if err != nil {
		return err
	}

	change := make([]float64, len(t.alpha))
	for v, delta := range solution.Beta {
		t.beta[v] += delta
		change[t.rows[v]] += delta
	}
	for i, delta := range change {
		if delta == 0 {
			continue
		}
		t.alpha[i] += float32(delta)
		for k, weight := range t.weights {
			if weight > 0 {
				axpy(float32(delta), t.bank.kernels[k].matrix.Row(i), t.parts[k])
			}
		}
	}
	t.score()
	t.objective = t.cost(cStar)
	return nil
}

// cost returns the objective, less the constant that the copies always pay.
func (t *task) cost(cStar float64) (sum float64) {
	for i, g := range t.scores {
		sum += float64(t.alpha[i]) * (g - t.bias) / 2
		if i < t.labelled {
			sum += t.c * max(0, 1-t.signs[i]*g)
		} else {
			sum += cStar * max(0, min(1-math.Abs(g), 1+ramp))
		}
	}
	return sum
}
