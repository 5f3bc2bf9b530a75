// Package sparse factors a sparse positive definite matrix of symmetric 2×2 or
// 3×3 blocks, and finds the blocks of its inverse that lie in its pattern.
//
// The factor is supernodal: neighbouring columns with the same rows are one
// dense panel, so that most of the work is matrix products.
package sparse

import (
	"context"
	"errors"
	"slices"

	"github.com/quell/quell/internal/hostmem"
	"github.com/quell/quell/solvers/locate/geom"
)

// ErrTooLarge says that factoring would take more than the limit on work, or a third of the memory.
var ErrTooLarge = errors.New("the sparse factor is too large")

// maxWidth bounds a panel's columns, in blocks.
const maxWidth = 32

// panel is the block columns [first, first+width). Its values are row-major.
type panel struct {
	first, width int32
	rows         []int32 // ascending: its own columns, then those below
	offset       int     // in Matrix.values
}

// Matrix holds in turn a matrix, its Cholesky factor, and part of its inverse.
type Matrix struct {
	dim    int
	place  []int32 // a block's position in the order of elimination
	owner  []int32 // a position's panel
	panels []panel
	values []float64
	work   []float64 // a vector in the order of elimination
}

// Analyze returns a zero matrix of n×n blocks, with room on the diagonal and at
// pairs, which may repeat. limit bounds the multiplications of one factoring.
func Analyze(ctx context.Context, n, dim int, pairs [][2]int32, limit float64) (*Matrix, error) {
	adjacent := make([][]int32, n)
	for _, p := range pairs {
		adjacent[p[0]], adjacent[p[1]] = append(adjacent[p[0]], p[1]), append(adjacent[p[1]], p[0])
	}
	for v, list := range adjacent {
		slices.Sort(list)
		adjacent[v] = slices.Compact(list)
	}
	sequence, err := order(ctx, adjacent, 2*limit/float64(dim*dim*dim))
	if err != nil {
		return nil, err
	}
	m := &Matrix{dim: dim, place: make([]int32, n), owner: make([]int32, n), work: make([]float64, n*dim)}
	sequence = postorder(sequence, m.tree(adjacent, sequence))
	size := m.cut(adjacent, sequence, m.tree(adjacent, sequence))
	// A small factor need not ask the system.
	if bytes := 8 * size; bytes > 1<<24 && bytes > hostmem.Limit()/3 {
		return nil, ErrTooLarge
	}
	m.values = make([]float64, size)
	return m, nil
}

// tree sets the order of elimination, and returns each position's parent: the
// first row below its diagonal, or n.
func (m *Matrix) tree(adjacent [][]int32, sequence []int32) []int32 {
	n := int32(len(sequence))
	for j, v := range sequence {
		m.place[v] = int32(j)
	}
	parent, ancestor := slices.Repeat([]int32{n}, int(n)), slices.Repeat([]int32{n}, int(n))
	for j := range n {
		for _, v := range adjacent[sequence[j]] {
			for i := m.place[v]; i < j; {
				next := ancestor[i]
				if ancestor[i] = j; next == n {
					parent[i] = j
				}
				i = next
			}
		}
	}
	return parent
}

// postorder makes each subtree consecutive, which changes no fill.
func postorder(sequence, parent []int32) []int32 {
	n := len(sequence)
	size := make([]int32, n+1)
	for j, p := range parent {
		size[j]++
		size[p] += size[j]
	}
	end, result := make([]int32, n+1), make([]int32, n) // end[j] bounds the room left for j's children
	end[n] = int32(n)
	for j := n - 1; j >= 0; j-- {
		end[j] = end[parent[j]] - 1
		end[parent[j]] -= size[j]
		result[end[j]] = sequence[j]
	}
	return result
}

// cut groups the columns into panels, allowing a few explicit zeros, and finds their
// rows. It returns the number of values.
func (m *Matrix) cut(adjacent [][]int32, sequence, parent []int32) (size int) {
	n := int32(len(sequence))
	below, mark := make([]int32, n), slices.Repeat([]int32{-1}, int(n))
	for row := range n {
		for _, v := range adjacent[sequence[row]] {
			for j := m.place[v]; j < row && mark[j] != row; j = parent[j] {
				mark[j] = row
				below[j]++
			}
		}
	}
	var zeros int32
	for j := range n {
		if j > 0 && parent[j-1] == j {
			p := &m.panels[len(m.panels)-1]
			zeros += p.width * (below[j] + 1 - below[j-1])
			if p.width < maxWidth && zeros <= 4+p.width*below[j]/8 {
				p.width++
				m.owner[j] = m.owner[j-1]
				continue
			}
		}
		m.owner[j], zeros = int32(len(m.panels)), 0
		m.panels = append(m.panels, panel{first: j, width: 1})
	}
	children := make([][]int32, len(m.panels))
	for s := range m.panels {
		p := &m.panels[s]
		last := p.first + p.width - 1
		p.rows = make([]int32, 0, p.width+below[last])
		add := func(row int32) {
			if row >= p.first && mark[row] != n+int32(s) {
				mark[row], p.rows = n+int32(s), append(p.rows, row)
			}
		}
		for j := p.first; j <= last; j++ {
			add(j)
			for _, v := range adjacent[sequence[j]] {
				add(m.place[v])
			}
		}
		for _, child := range children[s] {
			for _, row := range m.panels[child].rows {
				add(row)
			}
		}
		slices.Sort(p.rows)
		if parent[last] < n {
			children[m.owner[parent[last]]] = append(children[m.owner[parent[last]]], int32(s))
		}
		p.offset = size
		size += len(p.rows) * int(p.width) * m.dim * m.dim
	}
	return size
}

// Slot is where a block is stored.
type Slot struct{ offset, stride int }

// Slot finds block (i, j), which must be on the diagonal or one of the pairs.
func (m *Matrix) Slot(i, j int32) Slot {
	row, column := max(m.place[i], m.place[j]), min(m.place[i], m.place[j])
	p := &m.panels[m.owner[column]]
	k, _ := slices.BinarySearch(p.rows, row)
	stride := int(p.width) * m.dim
	return Slot{p.offset + (k*stride+int(column-p.first))*m.dim, stride}
}

// Clear makes the matrix zero.
func (m *Matrix) Clear() { clear(m.values) }

// Add adds to a block.
func (m *Matrix) Add(s Slot, b geom.Sym) {
	x, y := m.values[s.offset:], m.values[s.offset+s.stride:]
	x[0], x[1], y[0], y[1] = x[0]+b.XX, x[1]+b.XY, y[0]+b.XY, y[1]+b.YY
	if m.dim == 3 {
		z := m.values[s.offset+2*s.stride:]
		x[2], y[2], z[0], z[1], z[2] = x[2]+b.XZ, y[2]+b.YZ, z[0]+b.XZ, z[1]+b.YZ, z[2]+b.ZZ
	}
}

// At returns the symmetric part of a block.
func (m *Matrix) At(s Slot) geom.Sym {
	x, y := m.values[s.offset:], m.values[s.offset+s.stride:]
	b := geom.Sym{XX: x[0], XY: (x[1] + y[0]) / 2, YY: y[1]}
	if m.dim == 3 {
		z := m.values[s.offset+2*s.stride:]
		b.XZ, b.YZ, b.ZZ = (x[2]+z[0])/2, (y[2]+z[1])/2, z[2]
	}
	return b
}
