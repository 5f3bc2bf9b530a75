package dual

import (
	"context"
	"errors"
	"math"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"gonum.org/v1/gonum/floats"
	"gonum.org/v1/gonum/mat"

	"github.com/quell/quell/kernels"
	"github.com/quell/quell/kernels/cpu"
	"github.com/quell/quell/solvers/gram"
)

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func open(t *testing.T, options cpu.Options) kernels.Device {
	device := must(cpu.New(options))
	t.Cleanup(func() {
		if used := device.Memory().Used; used != 0 {
			t.Errorf("%d bytes are still allocated", used)
		}
	})
	return device
}

func solveOnce(t *testing.T, device kernels.Device, options Options, p Problem) (*Solution, error) {
	s := NewSolver(device, options)
	defer s.Close()
	return s.Solve(t.Context(), p)
}

func randomPoints(r *rand.Rand, rows, cols int) *mat.Dense {
	x := mat.NewDense(rows, cols, nil)
	x.Apply(func(_, _ int, _ float64) float64 { return r.NormFloat64() }, x)
	return x
}

// regression is epsilon-SVR on a noisy function of the first and last features.
func regression(r *rand.Rand, x *mat.Dense, k *Kernel, c float64) Problem {
	p := Problem{Kernel: k, Balanced: true}
	for i := range x.RawMatrix().Rows {
		y := math.Sin(x.At(i, 0)) + x.At(i, x.RawMatrix().Cols-1)/2 + 0.1*r.NormFloat64()
		p.Rows, p.Linear = append(p.Rows, i, i), append(p.Linear, 0.1-y, -0.1-y)
		p.Lower, p.Upper = append(p.Lower, 0, -c), append(p.Upper, c, 0)
	}
	return p
}

// checkOptimal tests the conditions for an optimum afresh, in float64, on the
// matrix k. Slack allows for the solver's kernel values differing from k's.
func checkOptimal(t *testing.T, p Problem, k *gram.Matrix, s *Solution, slack float64) {
	t.Helper()
	byRow := make([]float64, k.Rows)
	for i, beta := range s.Beta {
		if byRow[p.row(i)] += beta; !(beta >= p.Lower[i]-1e-9 && beta <= p.Upper[i]+1e-9) {
			t.Fatalf("variable %d is %g, outside [%g, %g]", i, beta, p.Lower[i], p.Upper[i])
		}
	}
	if sum := floats.Sum(s.Beta); p.Balanced && !(math.Abs(sum-p.Sum) <= 1e-10*(1+floats.Norm(s.Beta, 1))) {
		t.Errorf("the sum is %g, want %g", sum, p.Sum)
	}
	var objective float64
	for i, beta := range s.Beta {
		var output float64
		for j, v := range k.Row(p.row(i)) {
			output += float64(v) * byRow[j]
		}
		objective += beta * (output/2 + p.Linear[i])
		slope, limit := output+p.Linear[i]+s.Bias, DefaultTolerance+slack
		if !(math.Abs(output-s.Outputs[i]) <= slack) || beta < p.Upper[i]-1e-9 && slope < -limit || beta > p.Lower[i]+1e-9 && slope > limit {
			t.Fatalf("variable %d is %g in [%g, %g] with slope %g; its output is %g, want %g", i, beta, p.Lower[i], p.Upper[i], slope, s.Outputs[i], output)
		}
	}
	if !(math.Abs(objective-s.Objective) <= slack*(1+floats.Norm(s.Beta, 1))) || s.Stop != Converged || !(s.Violation <= DefaultTolerance) {
		t.Errorf("%+v; want convergence at objective %g", s.Fit, objective)
	}
}

// randomProblem has variables that share rows, and bounds of every kind.
func randomProblem(r *rand.Rand, rows int) Problem {
	p := Problem{Balanced: r.IntN(2) == 0}
	shared, scale := r.IntN(2) == 0, math.Pow(10, float64(r.IntN(3)-1))
	for i := range rows + rows*one(shared) {
		lower, width := -scale*float64(r.IntN(3)), scale*float64(r.IntN(4))*r.Float64()
		p.Lower, p.Upper, p.Linear = append(p.Lower, lower), append(p.Upper, lower+width), append(p.Linear, r.NormFloat64())
		p.Sum, p.Start = p.Sum+lower+width*r.Float64(), append(p.Start, scale*r.NormFloat64())
		if p.Rows = append(p.Rows, i); shared {
			p.Rows[i] = r.IntN(rows)
		}
	}
	if r.IntN(2) == 0 {
		p.Start = nil
	}
	return p
}

func TestRandomProblemsFromEverySource(t *testing.T) {
	for _, isa := range cpu.ISAs() {
		device, r := open(t, cpu.Options{ISA: isa, Threads: 1}), rand.New(rand.NewPCG(1, 2))
		solvers := []*Solver{NewSolver(device, Options{}), NewSolver(device, Options{CacheBytes: 1})}
		for trial := range 36 {
			rows := []int{1, 2, 17, 64, 150, 260}[r.IntN(6)]
			x, p := randomPoints(r, rows, 1+r.IntN(6)), randomProblem(r, rows)
			function := gram.Kernel{Kind: []gram.Kind{gram.RBF, gram.Linear, gram.Polynomial}[trial%3], Gamma: 0.3, Coef0: 1, Degree: 2}
			k := must(function.Matrix(t.Context(), device, x, x))
			diagonal := make([]float32, rows)
			for i := range diagonal {
				diagonal[i] = k.Row(i)[i]
			}
			sources := []*Kernel{Given(k), Lazy(diagonal, func(i int, row []float32) { copy(row, k.Row(i)) }), must(Features(x, function))}
			if function.Kind == gram.RBF {
				sources = append(sources, Distances(must(gram.SquaredDistances(t.Context(), device, x, x)), function.Gamma))
			}
			for _, p.Kernel = range sources {
				checkOptimal(t, p, k, must(solvers[trial%2].Solve(t.Context(), p)), 1e-3)
			}
		}
	}
}

func TestLargeProblemsOnTheDevice(t *testing.T) {
	const rows = hostRows + 300
	for _, test := range []struct {
		features, cacheRows int
		balanced            bool
	}{{3, 0, true}, {5, 0, false}, {40, 0, true}, {40, 200, true}, {33, 1100, false}} {
		r, function := rand.New(rand.NewPCG(3, 4)), gram.Kernel{Kind: gram.RBF, Gamma: 1 / float64(test.features)}
		x := randomPoints(r, rows, test.features)
		p := regression(r, x, must(Features(x, function)), 3)
		p.Balanced = test.balanced
		options, single := Options{CacheBytes: 4 * rows * test.cacheRows}, open(t, cpu.Options{Threads: 1})
		solution := must(solveOnce(t, single, options, p))
		if peak, most := single.Memory().Peak, options.CacheBytes*3/2+2<<20; peak == 0 || test.cacheRows > 0 && peak > most {
			t.Errorf("%+v: the device held %d bytes", test, peak)
		}
		checkOptimal(t, p, must(function.Matrix(t.Context(), single, x, x)), solution, 2e-5)
		if test.cacheRows > 0 {
			continue
		}
		if other := must(solveOnce(t, open(t, cpu.Options{Threads: 3}), options, p)); !slices.Equal(other.Beta, solution.Beta) {
			t.Errorf("%+v: the solution depends on the number of threads", test)
		}
	}
}

// tight is a device with little memory to spare.
type tight struct {
	kernels.Device
	capacity int
}

func (d tight) Memory() kernels.Memory {
	m := d.Device.Memory()
	m.Free = d.capacity - m.Used
	return m
}

func TestCacheLeavesTheDeviceRoom(t *testing.T) {
	r, device := rand.New(rand.NewPCG(5, 6)), tight{open(t, cpu.Options{Threads: 1}), 8 << 20}
	x := randomPoints(r, 1500, 200)
	must(solveOnce(t, device, Options{}, regression(r, x, must(Features(x, gram.Kernel{Kind: gram.RBF, Gamma: 0.005})), 1)))
	if peak := device.Memory().Peak; peak > device.capacity || peak < device.capacity/3 {
		t.Errorf("the solver used %d of %d bytes", peak, device.capacity)
	}
}

// At this C a float32 gradient would drift by far more than the tolerance, and
// SMO alone would take tens of millions of steps.
func TestLargeCost(t *testing.T) {
	r, device := rand.New(rand.NewPCG(7, 8)), open(t, cpu.Options{Threads: 1})
	x := randomPoints(r, 400, 3)
	for _, function := range []gram.Kernel{{Kind: gram.RBF, Gamma: 0.2}, {Kind: gram.Linear}} {
		k := must(function.Matrix(t.Context(), device, x, x))
		p := regression(r, x, Given(k), 1e4)
		solution := must(solveOnce(t, device, Options{MaxSteps: 2e6}, p))
		checkOptimal(t, p, k, solution, 1e-7)
	}
}

func TestUnboundedVariablesSolveTheLinearSystem(t *testing.T) {
	k := &gram.Matrix{Rows: 2, Cols: 2, Data: []float32{2, 1, 1, 3}}
	inf := math.Inf(1)
	p := Problem{Kernel: Given(k), Linear: []float64{-3, 1}, Lower: []float64{-inf, -inf}, Upper: []float64{inf, inf}}
	if got := must(solveOnce(t, nil, Options{Tolerance: 1e-10}, p)).Beta; !floats.EqualApprox(got, []float64{2, -1}, 1e-9) {
		t.Errorf("got %v", got)
	}
}

func smallRegression(c float64) Problem {
	r := rand.New(rand.NewPCG(9, 10))
	x := randomPoints(r, 300, 4)
	return regression(r, x, must(Features(x, gram.Kernel{Kind: gram.RBF, Gamma: 0.5})), c)
}

func TestWarmStart(t *testing.T) {
	p := smallRegression(2)
	cold := must(solveOnce(t, nil, Options{}, p))
	p.Start = cold.Beta
	if again := must(solveOnce(t, nil, Options{}, p)); again.Steps != 0 {
		t.Errorf("%d steps from the solution", again.Steps)
	}
	p.Linear[0] += 0.01
	p.Linear[1] += 0.01
	if near := must(solveOnce(t, nil, Options{}, p)); near.Steps > cold.Steps/4 {
		t.Errorf("%d steps from a near solution, and %d from nothing", near.Steps, cold.Steps)
	}
}

func TestEachStopHasAName(t *testing.T) {
	cancelled, cancel := context.WithCancel(t.Context())
	cancel()
	overflowing := smallRegression(1)
	overflowing.Kernel = must(Features(randomPoints(rand.New(rand.NewPCG(1, 1)), 300, 4), gram.Kernel{Kind: gram.Polynomial, Gamma: 1e6, Degree: 9}))
	flat := smallRegression(1e8)
	flat.Kernel = must(Features(randomPoints(rand.New(rand.NewPCG(1, 1)), 300, 4), gram.Kernel{Kind: gram.Linear}))
	for want, test := range map[Stop]struct {
		ctx     context.Context
		options Options
		p       Problem
	}{
		StepLimit: {t.Context(), Options{MaxSteps: 50}, smallRegression(1)},
		Cancelled: {cancelled, Options{}, smallRegression(1)},
		NotFinite: {t.Context(), Options{}, overflowing},
		Imprecise: {t.Context(), Options{}, flat},
		Stalled:   {t.Context(), Options{Tolerance: 1e-30, MaxSteps: 1e6}, smallRegression(1)},
	} {
		solution, err := NewSolver(nil, test.options).Solve(test.ctx, test.p)
		if !errors.Is(err, ErrUnconverged) || solution.Stop != want || errors.Is(err, context.Canceled) != (want == Cancelled) {
			t.Errorf("want %s, got %+v and %v", want, solution.Fit, err)
		}
	}
}

func TestLinearFitsAreRefusedOnceRoundingMatters(t *testing.T) {
	for c, want := range map[float64]Stop{100: Converged, 2e4: Imprecise} {
		p := smallRegression(c)
		p.Kernel = must(Features(randomPoints(rand.New(rand.NewPCG(1, 1)), 300, 4), gram.Kernel{Kind: gram.Linear}))
		if solution, _ := solveOnce(t, nil, Options{}, p); solution.Stop != want {
			t.Errorf("C %g: want %s, got %+v", c, want, solution.Fit)
		}
	}
}

func TestProgressRisesToOne(t *testing.T) {
	var done []float64
	must(solveOnce(t, nil, Options{Progress: func(p Progress) { done = append(done, p.Done) }}, smallRegression(10)))
	if len(done) < 3 || done[0] != 0 || done[len(done)-1] != 1 || !slices.IsSorted(done) {
		t.Errorf("progress was %v", done)
	}
}

func TestBadProblems(t *testing.T) {
	for want, spoil := range map[string]func(*Problem){
		"no kernel":         func(p *Problem) { p.Kernel = nil },
		"full square":       func(p *Problem) { p.Kernel = Given(gram.NewMatrix(300, 2)) },
		"gamma is -1":       func(p *Problem) { p.Kernel = Distances(gram.NewMatrix(300, 300), -1) },
		"599 lower":         func(p *Problem) { p.Lower = p.Lower[1:] },
		"row 300":           func(p *Problem) { p.Rows[5] = 300 },
		"no value from 2":   func(p *Problem) { p.Lower[0] = 2 },
		"not finite":        func(p *Problem) { p.Linear[7] = math.NaN() },
		"add up to 301: th": func(p *Problem) { p.Sum = 301 },
	} {
		p := smallRegression(1)
		spoil(&p)
		if solution, err := solveOnce(t, nil, Options{}, p); solution != nil || err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("want an error with %q, got %v", want, err)
		}
	}
}

func TestSlotsGiveUpTheLeastRecentlyUsed(t *testing.T) {
	var cache slots
	var recent []int
	cache.reset(20, 7)
	holder, r := map[int]int{}, rand.New(rand.NewPCG(1, 1))
	for range 500 {
		row := r.IntN(20)
		slot, hit := cache.take(row)
		if hit != slices.Contains(recent, row) || hit && holder[slot] != row || slot >= 7 {
			t.Fatalf("row %d got slot %d (hit: %v) after %v", row, slot, hit, recent)
		}
		recent = append(slices.DeleteFunc(recent, func(old int) bool { return old == row }), row)
		recent, holder[slot] = recent[max(len(recent)-7, 0):], row
	}
}

func TestLowestKeepsTheLowest(t *testing.T) {
	r := rand.New(rand.NewPCG(1, 1))
	for range 100 {
		var b lowest
		var all, got []float64
		b.reset(1 + r.IntN(20))
		for i := range r.IntN(200) {
			if all = append(all, float64(r.IntN(30))); all[i] < b.limit {
				b.add(all[i], int32(i))
			}
		}
		for _, c := range b.trim() {
			got = append(got, all[c.index])
		}
		slices.Sort(all)
		if slices.Sort(got); !slices.Equal(got, all[:min(b.k, len(all))]) {
			t.Fatalf("the lowest %d of %v are not %v", b.k, all, got)
		}
	}
}
