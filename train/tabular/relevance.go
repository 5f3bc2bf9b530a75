package tabular

import (
	"context"
	"math"
	"math/rand/v2"
	"slices"

	"golang.org/x/sync/errgroup"
	"gonum.org/v1/gonum/floats"
	"gonum.org/v1/gonum/mat"

	"github.com/quell/quell/kernels"
	"github.com/quell/quell/solvers/gram"
)

const (
	// A table with fewer rows or more columns has no pilot.
	leastPilotRows, mostPilotColumns = 20, 100
	// A pilot sees at most pilotRows rows, in blocks of at most blockRows.
	pilotRows, blockRows = 512, 128
	guidedRows           = 3 * blockRows
	pilotRounds          = 12

	// The deviations of the normal priors on a [process].
	factorSpread, gammaSpread = 1.0, 4.0
)

// pilot is what a Gaussian process, fitted by its evidence, tells of a
// regression. The evidence is far less noisy than a small table's
// cross-validated error, so it can afford a parameter for each input.
type pilot struct {
	relevance []float64    // multiplies each standardised column; the mean square is 1
	starts    []Parameters // for each target, the SVR most like its process
}

// pilots reports whether a tuning on rows begins with a pilot. A given C or gamma
// is meant for plain standardised inputs, and the evidence knows nothing of groups.
func (f *fitter) pilots(rows []int) bool {
	return f.Method == SVR && f.kernel() == gram.RBF && f.C == nil && f.Gamma == nil && f.Group == "" &&
		f.countGroups(rows) >= leastPilotRows && width(f.inputs) <= mostPilotColumns
}

// guided reports whether rows are so few that a pilot's choice is better than
// cross-validation's, and a short search around it will do.
func (f *fitter) guided(rows []int) bool { return len(rows) <= guidedRows && f.pilots(rows) }

// process is a Gaussian process's parameters, as logarithms: a factor on gamma
// for each column, then each target's gamma, then each target's ratio of the
// noise's variance to the signal's.
type process []float64

func (p process) parts(targets int) (factors, gammas, ratios []float64) {
	columns := len(p) - 2*targets
	return p[:columns], p[columns : columns+targets], p[columns+targets:]
}

// newPilot maximises the evidence by resilient steps, which need only the slopes' signs.
func (f *fitter) newPilot(ctx context.Context, rows []int, random *rand.Rand) (pilot, error) {
	blocks, targets := f.pilotBlocks(rows, random), len(f.targets)
	usual := math.Log(f.ranges()[1].Start)
	at, err := opening(ctx, blocks, usual)
	if err != nil {
		return pilot{}, err
	}
	factors, gammas, _ := at.parts(targets)
	steps, last := slices.Repeat([]float64{0.5}, len(at)), make(process, len(at))
	for round := 1; ; round++ {
		if err := measureAll(ctx, blocks, at); err != nil {
			return pilot{}, err
		}
		if round == pilotRounds {
			return pilotAt(at, blocks), nil
		}
		slope := make(process, len(at))
		alongFactors, alongGammas, _ := slope.parts(targets)
		floats.ScaleTo(alongFactors, 1/(factorSpread*factorSpread), factors)
		for target, gamma := range gammas {
			alongGammas[target] = (gamma - usual) / (gammaSpread * gammaSpread)
		}
		for _, b := range blocks {
			floats.Add(slope, b.slope)
		}
		for j := range at {
			if turn := slope[j] * last[j]; turn < 0 {
				steps[j] /= 2
			} else if turn > 0 {
				steps[j] = min(1, 1.2*steps[j])
			}
			// The floor keeps a kernel matrix well clear of singular.
			at[j] = max(-12, at[j]-math.Copysign(steps[j], slope[j]))
		}
		last = slope
	}
}

// opening starts each target at the likeliest of a few processes, from smooth to
// rough. From a smooth start, a wavy target would pass for noise.
func opening(ctx context.Context, blocks []*evidence, usual float64) (process, error) {
	_, columns := blocks[0].x.Dims()
	_, targets := blocks[0].y.Dims()
	best, least := make(process, columns+2*targets), slices.Repeat([]float64{math.Inf(1)}, targets)
	_, gammas, ratios := best.parts(targets)
	for _, start := range [][2]float64{{usual, -3}, {usual + 1.5, -1.5}, {usual + 3.5, -1.5}} {
		at := slices.Concat(make([]float64, columns), slices.Repeat(start[:1], targets), slices.Repeat(start[1:], targets))
		if err := measureAll(ctx, blocks, at); err != nil {
			return nil, err
		}
		for target := range targets {
			cost := 0.0
			for _, b := range blocks {
				cost += b.costs[target]
			}
			if cost < least[target] {
				least[target], gammas[target], ratios[target] = cost, start[0], start[1]
			}
		}
	}
	return best, nil
}

func measureAll(ctx context.Context, blocks []*evidence, at process) error {
	var group errgroup.Group
	for _, b := range blocks {
		group.Go(func() error { return b.measure(ctx, at) })
	}
	return group.Wait()
}

func pilotAt(at process, blocks []*evidence) (p pilot) {
	factors, gammas, ratios := at.parts(len(blocks[0].signals))
	mean := floats.LogSumExp(factors) - math.Log(float64(len(factors)))
	for _, factor := range factors {
		p.relevance = append(p.relevance, math.Exp((factor-mean)/2))
	}
	for target, ratio := range ratios {
		signal := 0.0
		for _, b := range blocks {
			signal += b.signals[target] / float64(len(blocks))
		}
		// C plays the part of the signal's variance over the noise's deviation.
		c, noise := math.Sqrt(signal/math.Exp(ratio)), math.Sqrt(signal*math.Exp(ratio))
		p.starts = append(p.starts, Parameters{0.7 * c, math.Exp(gammas[target] + mean), noise / 2})
	}
	return p
}

// evidence is a block of rows. Blocks count as independent, which keeps the cost linear in the rows.
type evidence struct {
	x, y    *mat.Dense // standardised
	costs   []float64  // minus each target's log-evidence, up to a constant
	signals []float64  // each target's likeliest variance of the signal
	slope   process    // of the sum of costs

	scaled                           *mat.Dense
	distances, pull, kernel, inverse *mat.SymDense
	factor                           mat.Cholesky
}

// pilotBlocks deals out a sample of rows, without copies: those would pass for a lack of noise.
func (f *fitter) pilotBlocks(rows []int, random *rand.Rand) (blocks []*evidence) {
	inputs, targets := f.inputScaling(rows), newScaling(f.y, rows)
	sample, seen := []int{}, map[int]bool{}
	for _, i := range random.Perm(len(rows)) {
		if key := f.groups[rows[i]]; !seen[key] && len(sample) < pilotRows {
			sample, seen[key] = append(sample, rows[i]), true
		}
	}
	count := kernels.CeilDiv(len(sample), blockRows)
	for i := range count {
		own := sample[i*len(sample)/count : (i+1)*len(sample)/count]
		n := len(own)
		blocks = append(blocks, &evidence{
			x: inputs.apply(f.x, own), y: targets.apply(f.y, own), scaled: mat.NewDense(n, len(inputs.Std), nil),
			costs: make([]float64, len(f.targets)), signals: make([]float64, len(f.targets)),
			distances: mat.NewSymDense(n, nil), pull: mat.NewSymDense(n, nil), kernel: mat.NewSymDense(n, nil), inverse: mat.NewSymDense(n, nil),
		})
	}
	return blocks
}

// measure sets costs, signals and slope. With A = K + ratio·I and α = A⁻¹y, the
// signal is y·α/n, and the slope along θ is half the sum of (A⁻¹ - ααᵀ/signal) ∘ dA/dθ.
func (e *evidence) measure(ctx context.Context, at process) error {
	n, columns := e.x.Dims()
	e.slope = make(process, len(at))
	factors, gammas, ratios := at.parts(len(e.costs))
	alongFactors, alongGammas, alongRatios := e.slope.parts(len(e.costs))
	roots := make([]float64, columns)
	for j, factor := range factors {
		roots[j] = math.Exp(factor / 2)
	}
	for i := range n {
		row := floats.MulTo(e.scaled.RawRowView(i), e.x.RawRowView(i), roots)
		for k := range i {
			distance := 0.0
			for j, other := range e.scaled.RawRowView(k) {
				distance += (row[j] - other) * (row[j] - other)
			}
			e.distances.SetSym(k, i, distance)
		}
	}

	// Each is an upper triangle. Pull is the slope along each distance.
	distances, pull, kernel, inverse := e.distances.RawSymmetric().Data, e.pull.RawSymmetric().Data, e.kernel.RawSymmetric().Data, e.inverse.RawSymmetric().Data
	clear(pull)
	var alpha mat.VecDense
	for target := range e.costs {
		if err := ctx.Err(); err != nil {
			return err
		}
		gamma, ratio, y := math.Exp(gammas[target]), math.Exp(ratios[target]), e.y.ColView(target)
		for i := range n {
			kernel[i*n+i] = 1 + ratio
			for k := i*n + i + 1; k < (i+1)*n; k++ {
				kernel[k] = math.Exp(-gamma * distances[k])
			}
		}
		if !e.factor.Factorize(e.kernel) || e.factor.InverseTo(e.inverse) != nil {
			continue
		}
		alpha.MulVec(e.inverse, y)
		if e.signals[target] = mat.Dot(&alpha, y) / float64(n); e.signals[target] == 0 {
			continue // a constant target
		}
		e.costs[target] = (float64(n)*math.Log(e.signals[target]) + e.factor.LogDet()) / 2
		e.inverse.SymRankOne(e.inverse, -1/e.signals[target], &alpha)
		alongRatios[target] = ratio * e.inverse.Trace() / 2
		for i := range n {
			for k := i*n + i + 1; k < (i+1)*n; k++ {
				own := -gamma * inverse[k] * kernel[k]
				pull[k] += own
				alongGammas[target] += own * distances[k]
			}
		}
	}
	for i := range n {
		row := e.scaled.RawRowView(i)
		for k := i + 1; k < n; k++ {
			for j, other := range e.scaled.RawRowView(k) {
				alongFactors[j] += pull[i*n+k] * (row[j] - other) * (row[j] - other)
			}
		}
	}
	return nil
}
