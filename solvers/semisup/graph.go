package semisup

import (
	"context"
	"math"

	"github.com/quell/quell/kernels"
	"github.com/quell/quell/solvers/gram"
)

// graph is each point's nearest neighbours, nearest first.
type graph struct{ *gram.Neighbours }

// reach returns the squared distance from point i to its kth neighbour.
func (g graph) reach(i, k int) float64 { return float64(g.Distance[i*g.K+k-1]) }

func (g graph) points() int { return len(g.Index) / g.K }

// meanReach returns the mean of reach over the points.
func (g graph) meanReach(k int) (mean float64) {
	for i := range g.points() {
		mean += g.reach(i, k) / float64(g.points())
	}
	return mean
}

// laplacian returns the symmetric normalised Laplacian of the k nearest
// neighbours. An edge's length is measured against the density at its two ends
// (Zelnik-Manor and Perona, 2004), so that a sparse class is as well connected
// as a dense one.
func (g graph) laplacian(k int) *gram.Sparse {
	const densityNeighbour, longest = 7, 3 // the cap keeps an outlier attached
	local := min(k, densityNeighbour)
	floor := 1e-4*g.meanReach(local) + 1e-12 // duplicates have no reach
	near := &gram.Neighbours{K: k}
	for i := range g.points() {
		for e := i * g.K; e < i*g.K+k; e++ {
			scale := math.Sqrt(max(g.reach(i, local), floor) * max(g.reach(int(g.Index[e]), local), floor))
			near.Index = append(near.Index, g.Index[e])
			near.Distance = append(near.Distance, float32(min(float64(g.Distance[e])/scale, longest)))
		}
	}
	return near.Laplacian(func(squared float64) float64 { return math.Exp(-2 * squared) }, true)
}

// level turns a normalised Laplacian into D - W for weights W that are rescaled
// until the degrees D are near 1. A function that is constant on each piece of the
// graph then costs nothing. Before, only one that follows the square root of the
// degree does, which is too rough for a Gaussian kernel in few dimensions.
func level(l *gram.Sparse) *gram.Sparse {
	n, _ := l.Dims()
	each := func(f func(i, j int, value *float64)) {
		for i := range n {
			for e := l.Starts[i]; e < l.Starts[i+1]; e++ {
				f(i, int(l.Columns[e]), &l.Values[e])
			}
		}
	}
	degrees := func() []float64 {
		d := make([]float64, n)
		each(func(i, j int, value *float64) {
			if i != j {
				d[i] -= *value
			}
		})
		return d
	}
	for range 2 {
		d := degrees()
		each(func(i, j int, value *float64) { *value /= math.Sqrt(d[i] * d[j]) })
	}
	d := degrees()
	each(func(i, j int, value *float64) {
		if i == j {
			*value = d[i]
		}
	})
	return l
}

// penalty is the matrix weight·Lᵖ + linear·L, whose quadratic form is large for
// functions that change quickly along the graph.
type penalty struct {
	laplacian      *gram.Sparse
	power          int
	weight, linear float64
}

func (p *penalty) dense(ctx context.Context, device kernels.Device) (*gram.Matrix, error) {
	const width = 512 // columns at a time, which bounds the float64 copies
	laplacian := p.laplacian
	n, _ := laplacian.Dims()
	dense := gram.NewMatrix(n, n)
	for left := 0; left < n; left += width {
		part := gram.NewMatrix(n, min(width, n-left))
		for j := range part.Cols {
			for e := laplacian.Starts[left+j]; e < laplacian.Starts[left+j+1]; e++ {
				part.Row(int(laplacian.Columns[e]))[j] = float32(laplacian.Values[e])
			}
		}
		product, err := laplacian.Product(ctx, device, part, p.power-1)
		if err != nil {
			return nil, err
		}
		for i := range n {
			row := dense.Row(i)[left:]
			for j, value := range product.RawRowView(i) {
				row[j] = flushed(p.weight*value + p.linear*float64(part.Row(i)[j]))
			}
		}
	}
	return dense, nil
}

// pieces counts the connected components of a Laplacian's graph, and the points
// in those that hold none of the first labelled points.
func pieces(laplacian *gram.Sparse, labelled int) (components, stranded int) {
	n, _ := laplacian.Dims()
	seen := make([]bool, n)
	for start := range n {
		if seen[start] {
			continue
		}
		seen[start] = true
		members := []int32{int32(start)}
		for next := 0; next < len(members); next++ {
			i := members[next]
			for _, j := range laplacian.Columns[laplacian.Starts[i]:laplacian.Starts[i+1]] {
				if !seen[j] {
					seen[j], members = true, append(members, j)
				}
			}
		}
		components++
		if start >= labelled {
			stranded += len(members)
		}
	}
	return components, stranded
}
