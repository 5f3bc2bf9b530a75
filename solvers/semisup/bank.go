package semisup

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/quell/quell/kernels"
	"github.com/quell/quell/solvers/gram"
)

// A deformed kernel (Sindhwani, Niyogi and Belkin, 2005) is (K⁻¹ + M)⁻¹ on the
// points, for a Gaussian K and a [penalty] M. Two small ridges keep
// both inverses within float32's reach, and let K be singular, as it is with
// duplicate rows or few columns.
const (
	kernelRidge  = 0.01 // added to K, for up to ridgePoints points
	penaltyRidge = 0.02 // added to M
	ridgePoints  = 1500 // past which K's ridge grows as its norm does
)

// kernel is one member of the mix, over all the points.
type kernel struct {
	KernelSummary
	// matrix is scale·(k(i,j) - mean[i] - mean[j] + grand): centred on the pool, so
	// that the bias alone sets the mean score there, and with a mean diagonal of
	// 1, so that the kernels compete on equal terms.
	matrix *gram.Matrix
	scale  float64
	offset []float32 // scale·(mean[i] - grand)
	// inverse is K⁻¹ if the kernel is deformed. It turns a function's values at
	// the points into the coefficients of K that extend it to any row.
	inverse *gram.Matrix
}

// bank is the kernels of a fit.
type bank struct {
	kernels []*kernel
	fine    *gram.Sparse // the fine graph's Laplacian
	pool    int          // the balance constraint covers the points from this one on
}

// bankSteps is how many times newBank calls step.
const bankSteps = 4

// newBank builds two plain and two deformed kernels.
func newBank(ctx context.Context, device kernels.Device, points *gram.Matrix, pool, neighbours int, step func()) (*bank, error) {
	typical, err := medianDistance(ctx, device, points)
	if err != nil {
		return nil, err
	}
	// A neighbourhood that spans much of a small table says nothing of its shape.
	most := max(min(2, points.Rows-1), points.Rows/5)
	fine, coarse := min(neighbours, most), min(5*neighbours, most)
	nearest, err := gram.NeighbourGraph(ctx, device, points, coarse)
	if err != nil {
		return nil, err
	}
	g := graph{nearest}
	b := &bank{fine: level(g.laplacian(fine)), pool: pool}
	// In few dimensions, a kernel of the typical width cannot follow a thin manifold.
	gamma := 1 / typical
	narrow := 0.1 / max(g.meanReach(fine), 1e-4*typical)
	if narrow < 2*gamma {
		narrow = gamma
	}

	for _, recipe := range []struct {
		name    string
		gamma   float64
		penalty *penalty
	}{
		{name: "Gaussian", gamma: gamma},
		{name: "wide Gaussian", gamma: gamma / 4},
		// The linear term tells a gap from a long gentle slope, which L² barely does.
		{fmt.Sprintf("graph of %d neighbours", fine), narrow, &penalty{laplacian: b.fine, power: 2, weight: 1e4, linear: 100}},
		{fmt.Sprintf("smoother graph of %d neighbours", coarse), gamma, &penalty{laplacian: g.laplacian(coarse), power: 5, weight: 100}},
	} {
		k := &kernel{KernelSummary: KernelSummary{Name: recipe.name, Gamma: recipe.gamma, Manifold: recipe.penalty != nil}}
		if k.Manifold {
			err = b.deform(ctx, device, k, points, recipe.penalty)
		} else {
			k.matrix, err = gaussian(k.Gamma).Matrix(ctx, device, points, points)
		}
		if err != nil {
			return nil, fmt.Errorf("the kernel %q: %w", k.Name, err)
		}
		k.centre(pool)
		b.kernels = append(b.kernels, k)
		step()
	}
	return b, nil
}

// deform sets k's matrix and inverse.
func (b *bank) deform(ctx context.Context, device kernels.Device, k *kernel, points *gram.Matrix, p *penalty) error {
	for _, other := range b.kernels {
		if other.Gamma == k.Gamma && other.Manifold {
			k.inverse = other.inverse
		}
	}
	if k.inverse == nil {
		plain, err := gaussian(k.Gamma).Matrix(ctx, device, points, points)
		if err != nil {
			return err
		}
		if k.inverse, err = invert(ctx, device, plain, kernelRidge*max(1, float32(points.Rows)/ridgePoints)); err != nil {
			return err
		}
	}
	sum, err := p.dense(ctx, device)
	if err != nil {
		return err
	}
	axpy(1, k.inverse.Data, sum.Data)
	k.matrix, err = invert(ctx, device, sum, penaltyRidge)
	return err
}

// centre turns the kernel's plain matrix into the one that its field describes.
func (k *kernel) centre(pool int) {
	n := k.matrix.Rows
	ones := slices.Repeat([]float32{1}, n-pool)
	mean := make([]float32, n)
	var trace float64
	for i := range n {
		mean[i] = float32(dot(k.matrix.Row(i)[pool:], ones) / float64(n-pool))
		trace += k.matrix.At(i, i) - 2*float64(mean[i])
	}
	grand := dot(mean[pool:], ones) / float64(n-pool)
	k.scale = 1 / (trace/float64(n) + grand)
	k.offset = make([]float32, n)
	scale := float32(k.scale)
	for i := range n {
		own := mean[i] - float32(grand)
		k.offset[i] = scale * own
		row := k.matrix.Row(i)
		for j, other := range mean {
			row[j] = scale * (row[j] - other - own)
		}
	}
}

// medianDistance returns the median squared distance between points that differ,
// from an even sample of them against all.
func medianDistance(ctx context.Context, device kernels.Device, points *gram.Matrix) (float64, error) {
	sample := gram.NewMatrix(min(points.Rows, 128), points.Cols)
	for i := range sample.Rows {
		copy(sample.Row(i), points.Row(i*points.Rows/sample.Rows))
	}
	distances, err := gram.SquaredDistances(ctx, device, sample, points)
	if err != nil {
		return 0, err
	}
	rounding := 1e-6 * slices.Max(distances.Data) / float32(points.Rows)
	apart := slices.DeleteFunc(distances.Data, func(d float32) bool { return d <= rounding })
	if len(apart) == 0 {
		return 0, errors.New("all the rows are the same: add rows that differ")
	}
	slices.Sort(apart)
	return float64(apart[len(apart)/2]), nil
}

// mixRow sets row to the first len(row) entries of row i of the weighted sum.
func (b *bank) mixRow(weights []float64, i int, row []float32) {
	clear(row)
	for k, weight := range weights {
		if weight > 0 {
			axpy(float32(weight), b.kernels[k].matrix.Row(i)[:len(row)], row)
		}
	}
}

// evenWeights returns the mix that favours no kernel.
func (b *bank) evenWeights() []float64 { return evenShares(len(b.kernels)) }

// fineWeights returns a mix that is nearly all the fine graph's kernel.
func (b *bank) fineWeights() []float64 {
	weights := b.evenWeights()
	weights[slices.IndexFunc(b.kernels, func(k *kernel) bool { return k.Manifold })] *= 300
	return shares(weights)
}

func evenShares(n int) []float64 { return slices.Repeat([]float64{1 / float64(n)}, n) }

// export writes the tasks' functions into the model, as sums of plain Gaussians.
func (b *bank) export(m *Model, tasks []*task) {
	n := len(tasks[0].alpha)
	m.Bias = make([]float64, len(tasks))
	for t, task := range tasks {
		m.Bias[t] = task.bias
	}
	for index, k := range b.kernels {
		if !slices.ContainsFunc(tasks, func(t *task) bool { return t.weights[index] > 0 }) {
			continue
		}
		if !slices.Contains(m.Gammas, k.Gamma) {
			m.Gammas = append(m.Gammas, k.Gamma)
			m.Coefficients = append(m.Coefficients, make([]float32, n*len(tasks))...)
		}
		coefficients := m.Coefficients[slices.Index(m.Gammas, k.Gamma)*n*len(tasks):]
		for t, task := range tasks {
			expansion, constant := k.expand(task.alpha, task.parts[index], b.pool)
			m.Bias[t] += task.weights[index] * constant
			for i, c := range expansion {
				coefficients[i*len(tasks)+t] += float32(task.weights[index] * c)
			}
		}
	}
}

// expand rewrites the function matrix·alpha, which has the given values at the
// points, as a constant plus coefficients of the plain Gaussian.
func (k *kernel) expand(alpha, values []float32, pool int) (coefficients []float64, constant float64) {
	n := len(alpha)
	coefficients, constant = make([]float64, n), -dot(alpha, k.offset)
	if k.Manifold {
		uncentred := slices.Repeat([]float32{float32(-constant)}, n)
		axpy(1, values, uncentred)
		for i := range n {
			coefficients[i] = dot(k.inverse.Row(i), uncentred)
		}
		return coefficients, constant
	}
	spread := dot(alpha, slices.Repeat([]float32{1}, n)) / float64(n-pool)
	for i, a := range alpha {
		coefficients[i] = k.scale * float64(a)
		if i >= pool {
			coefficients[i] -= k.scale * spread
		}
	}
	return coefficients, constant
}
