package dual

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"math"

	"github.com/quell/quell/internal/hostmem"
	"github.com/quell/quell/kernels"
	"github.com/quell/quell/kernels/cpu"
)

// The defaults of [Options].
const (
	DefaultTolerance = 1e-3
	DefaultMaxSteps  = 200_000_000
)

// Options configures a solver. A zero field takes its default.
type Options struct {
	// Tolerance is the [Solution].Violation at which to stop, as in LIBSVM.
	Tolerance float64
	// MaxSteps limits the steps of one solve, each of which moves one or two variables.
	MaxSteps int
	// CacheBytes limits the memory for kernel rows. They never take more than half
	// of what the device has free, and on a GPU that is the default. For the
	// host's, see [Options.HostCacheBytes].
	CacheBytes int
	// Progress, which may be nil, is called between the rounds of a solve.
	Progress func(Progress)
}

// HostCacheBytes returns CacheBytes, or by default 1 GiB, and at most a quarter
// of the memory of the machine or container.
func (o Options) HostCacheBytes() int { return cmp.Or(o.CacheBytes, min(1<<30, hostmem.Limit()/4)) }

// Progress is how far a solve has come.
type Progress struct {
	Done      float64 // from 0 to 1: the violation's way to the tolerance, on a log scale
	Violation float64
	Steps     int
}

// Stop is why a solve ended.
type Stop string

// The reasons to stop.
const (
	Converged Stop = "converged"
	StepLimit Stop = "step limit"
	Stalled   Stop = "stalled"    // the violation is down to rounding errors
	NotFinite Stop = "not finite" // the kernel or the gradient overflowed, or holds NaN
	Imprecise Stop = "imprecise"  // the coefficients are so large that the kernel's rounding decides the outputs
	Cancelled Stop = "cancelled"  // by the context
)

var remedies = map[Stop]string{
	StepLimit: "lower C, scale the inputs, or allow more steps",
	Stalled:   "the tolerance is finer than the arithmetic at this scale; raise it, or scale the data",
	Imprecise: "the coefficients are so large that rounding errors would decide the predictions; lower C, or scale the inputs",
	NotFinite: "the kernel overflows or holds NaN; scale the inputs, or lower gamma or the degree",
}

// ErrUnconverged is wrapped by the error that comes with any solution that did not converge.
var ErrUnconverged = errors.New("the solver did not converge")

// Solution is where a solve ended.
type Solution struct {
	Beta    []float64
	Outputs []float64 // Kβ, for each variable; the gradient is Outputs + Linear
	Bias    float64   // the multiplier of the balance constraint, or 0 without one
	Fit
}

// Fit says how a solve went.
type Fit struct {
	Objective float64 `json:"objective"`
	// Violation is the objective's steepest descent along one variable, or along
	// a pair of them if the problem is balanced. It is 0 at the optimum.
	Violation float64 `json:"violation"`
	Steps     int     `json:"steps"`
	Stop      Stop    `json:"stop"`
}

// Solver solves problems one after another, reusing its memory. It serves one
// goroutine at a time; solvers may share a device and a kernel.
type Solver struct {
	device  kernels.Device
	options Options
	loops   *cpu.Loops
	levels  []*level // by depth
	lazy    rowCache
	store   deviceStore
	order   []uint64
	origins []origin
	newton  newton

	// Of the solve in progress.
	balanced bool
	steps    int
	effort   float64 // steps times variables since the last Newton step
	progress Progress
	first    float64 // violation
}

// NewSolver returns a solver. It uses device only for problems that are not [Kernel.OnHost].
func NewSolver(device kernels.Device, options Options) *Solver {
	options.Tolerance, options.MaxSteps = cmp.Or(options.Tolerance, DefaultTolerance), cmp.Or(options.MaxSteps, DefaultMaxSteps)
	return &Solver{device: device, options: options}
}

// Close releases the solver's memory on the device.
func (s *Solver) Close() { s.store.release() }

// Solve minimizes p. If it stops short of the tolerance, it returns both the
// feasible point that it reached and an error that wraps [ErrUnconverged], and
// the context's error if that is the cause. A cancellation amid a long update of
// the gradient leaves no solution, only the context's error.
func (s *Solver) Solve(ctx context.Context, p Problem) (*Solution, error) {
	if o := s.options; !(o.Tolerance > 0 && finite(o.Tolerance)) || o.MaxSteps < 0 || o.CacheBytes < 0 {
		return nil, fmt.Errorf("dual: the tolerance (%g), step limit (%d) and cache size (%d) must be positive", o.Tolerance, o.MaxSteps, o.CacheBytes)
	}
	err := p.check()
	if err == nil && s.loops == nil {
		s.loops, err = cpu.NewLoops(s.device)
	}
	var solution *Solution
	if err == nil {
		s.loops.Run(func() { solution, err = s.solve(ctx, &p) })
	}
	switch {
	case err != nil:
		return nil, fmt.Errorf("dual: %w", err)
	case solution.Stop == Converged:
		return solution, nil
	case solution.Stop == Cancelled:
		return solution, fmt.Errorf("%w: %w", ErrUnconverged, ctx.Err())
	}
	return solution, fmt.Errorf("%w (%s after %d steps, at a violation of %.3g for a tolerance of %g): %s",
		ErrUnconverged, solution.Stop, solution.Steps, solution.Violation, s.options.Tolerance, remedies[solution.Stop])
}

func (s *Solver) solve(ctx context.Context, p *Problem) (*Solution, error) {
	s.balanced, s.steps, s.effort, s.progress, s.first = p.Balanced, 0, 0, Progress{}, 0
	root := s.level(0)
	s.merge(p, root)
	if p.Balanced {
		if err := balance(root.vars, p.Sum); err != nil {
			return nil, err
		}
	}
	if p.Kernel.fill != nil {
		s.lazy.reset(p.Kernel.size, s.hostBytes(0), p.Kernel.fill)
	}
	root.open(p.Kernel)
	defer root.close()
	for i := range root.vars {
		root.note(i, root.vars[i].value)
	}
	if err := root.update(ctx); err != nil {
		return nil, err
	}
	stop, err := root.minimize(ctx, s.options.Tolerance)
	if err != nil {
		return nil, err
	}
	if stop == Converged && drowned(p.Kernel, root.vars, s.options.Tolerance) {
		stop = Imprecise
	}
	solution := &Solution{Fit: Fit{Violation: root.gap, Steps: s.steps, Stop: stop}}
	if p.Balanced {
		solution.Bias = -root.commonSlope()
	}
	s.split(p, root.vars, solution)
	return solution, nil
}

// drowned reports whether the error that float32 kernel values put into a typical
// output is a good part of what the outputs mean. The solution is then the
// optimum of the rounding errors, however small its violation.
func drowned(k *Kernel, vars []variable, tolerance float64) bool {
	share, unit := 0.2, 0x1p-25 // one rounding; a dot product has several
	if k.f.Kind == kernels.Linear {
		share = 0.03 // its rank is low, so in most directions the errors are all that there is to fit
	}
	if !k.f.Kind.Radial() {
		unit *= 4
	}
	var weighted, diagonal, outputs float64
	least, most := math.Inf(1), math.Inf(-1)
	for i := range vars {
		v := &vars[i]
		weighted, diagonal, outputs = weighted+v.value*v.value*float64(v.diagonal), diagonal+float64(v.diagonal), outputs+math.Abs(v.output)
		least, most = min(least, v.below), max(most, v.above)
	}
	n := float64(len(vars))
	scale := cmp.Or((most-least)/2, outputs/n) // of the targets, if the linear term has any
	return unit*math.Sqrt(weighted*diagonal/n) > max(share*scale, tolerance)
}

func (s *Solver) level(depth int) *level {
	if depth == len(s.levels) {
		s.levels = append(s.levels, &level{Solver: s, depth: depth})
	}
	return s.levels[depth]
}

// hostBytes is the part of the cache for a level on the host. The parts add up to the whole.
func (s *Solver) hostBytes(depth int) int {
	return s.options.HostCacheBytes() >> (depth + 1)
}

// report passes on the whole problem's violation.
func (s *Solver) report(violation float64) {
	if s.options.Progress == nil {
		return
	}
	s.first = cmp.Or(s.first, violation)
	done := 1.0
	if violation > s.options.Tolerance {
		done = math.Log(s.first/violation) / math.Log(s.first/s.options.Tolerance)
	}
	s.progress = Progress{Done: max(done, s.progress.Done), Violation: violation, Steps: s.steps}
	s.options.Progress(s.progress)
}
