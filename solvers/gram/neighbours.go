package gram

import (
	"cmp"
	"context"
	"fmt"
	"math"
	"slices"

	"gonum.org/v1/gonum/mat"

	"github.com/quell/quell/kernels"
	"github.com/quell/quell/solvers/internal/session"
)

// Neighbours lists K points for each of some points, nearest first, and the
// lower index first among equals.
type Neighbours struct {
	K        int
	Index    []int32   // [points × K]
	Distance []float32 // squared
}

// Nearest returns the k rows of z nearest to each row of x, by exact search.
func Nearest(ctx context.Context, device kernels.Device, x, z mat.Matrix, k int) (*Neighbours, error) {
	if n, _ := z.Dims(); k < 1 || k > n {
		return nil, fmt.Errorf("gram: cannot find %d neighbours among %d points", k, n)
	}
	b, err := newBlocks(device, x, z, kernels.SquaredDistance, 2*k)
	if err != nil {
		return nil, err
	}
	defer b.Close()
	op := &kernels.Nearest{X: b.x, Z: b.z, Index: b.Matrix(kernels.I32, b.x.N, k), Distance: b.Matrix(kernels.F32, b.x.N, k)}
	found := &Neighbours{K: k, Index: make([]int32, b.rows*k), Distance: make([]float32, b.rows*k)}
	err = b.each(ctx, op, func(first, count int) error {
		return cmp.Or(
			session.Read(b.Session, found.Index[first*k:][:count*k], op.Index),
			session.Read(b.Session, found.Distance[first*k:][:count*k], op.Distance))
	})
	if err != nil {
		return nil, err
	}
	return found, nil
}

// NeighbourGraph returns the k other rows of x nearest to each row.
func NeighbourGraph(ctx context.Context, device kernels.Device, x mat.Matrix, k int) (*Neighbours, error) {
	n, _ := x.Dims()
	if k < 1 || k >= n {
		return nil, fmt.Errorf("gram: cannot give each of %d points %d neighbours", n, k)
	}
	all, err := Nearest(ctx, device, x, x, k+1)
	if err != nil {
		return nil, err
	}
	// Among many duplicates a point may be missing from its own list.
	graph := &Neighbours{K: k, Index: all.Index[:0], Distance: all.Distance[:0]}
	for at, j := range all.Index {
		if i := at / (k + 1); int(j) != i && len(graph.Index) < (i+1)*k {
			graph.Index, graph.Distance = append(graph.Index, j), append(graph.Distance, all.Distance[at])
		}
	}
	return graph, nil
}

// Laplacian returns D - W for a graph from [NeighbourGraph], or I - D^-½·W·D^-½
// if normalized. Two points are joined if either lists the other. W holds the
// weight of each such squared distance, and D the sums of W's rows. A point
// whose weights are all zero has a row of zeros.
func (g *Neighbours) Laplacian(weight func(squaredDistance float64) float64, normalized bool) *Sparse {
	type entry struct {
		column int32
		value  float64
	}
	rows := make([][]entry, len(g.Index)/g.K)
	for at, j := range g.Index {
		i, w := int32(at/g.K), weight(float64(g.Distance[at]))
		rows[i], rows[j] = append(rows[i], entry{j, -w}), append(rows[j], entry{i, -w})
	}
	l, scales := &Sparse{Starts: []int32{0}}, make([]float64, len(rows))
	for i, row := range rows {
		row = append(row, entry{column: int32(i)})
		slices.SortStableFunc(row, func(a, b entry) int { return cmp.Compare(a.column, b.column) })
		var degree float64
		var diagonal int
		for _, e := range slices.CompactFunc(row, func(a, b entry) bool { return a.column == b.column }) {
			if degree -= e.value; int(e.column) == i {
				diagonal = len(l.Values)
			}
			l.Columns, l.Values = append(l.Columns, e.column), append(l.Values, e.value)
		}
		l.Starts = append(l.Starts, int32(len(l.Values)))
		if l.Values[diagonal] = degree; degree > 0 {
			scales[i] = 1 / math.Sqrt(degree)
		}
	}
	for i := 0; normalized && i < len(rows); i++ {
		for e := l.Starts[i]; e < l.Starts[i+1]; e++ {
			a, b := scales[i], scales[l.Columns[e]]
			l.Values[e] = l.Values[e] * max(a, b) * min(a, b) // symmetric to the bit, and a·b may overflow
		}
	}
	return l
}
