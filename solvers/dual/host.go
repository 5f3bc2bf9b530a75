package dual

import (
	"github.com/quell/quell/kernels"
	"github.com/quell/quell/kernels/cpu"
)

// hostMatrix is the kernel between a level's variables, a row at a time.
type hostMatrix struct {
	level   *level
	kernel  *Kernel
	indices []int32 // each variable's row of the kernel
	whole   bool    // those are all the rows, in order
	cache   rowCache
	turned  []float32 // the variables' points, a feature at a time; empty until needed
	product []float64
}

func (m *hostMatrix) open(l *level, k *Kernel) {
	m.level, m.kernel, m.whole, m.turned = l, k, len(l.vars) == k.size, m.turned[:0]
	m.indices, m.product = padded(m.indices, len(l.vars)), padded(m.product, len(l.vars))
	for i := range l.vars {
		m.indices[i] = l.vars[i].row
		m.whole = m.whole && int(m.indices[i]) == i
	}
	depth := l.depth
	if k.fill != nil {
		depth++ // the kernel's own rows have the first share
	}
	m.cache.reset(len(l.vars), l.hostBytes(depth), m.fill)
}

// row returns a padded row, which lasts until leastSlots others have been asked for.
func (m *hostMatrix) row(i int) []float32 {
	if k := m.kernel; m.whole && k.points == nil && k.f.Kind != kernels.RBF {
		if row := m.source(i); cap(row) >= cpu.Padded(len(row)) {
			return row
		}
	}
	return m.cache.row(i)
}

// source returns a full row of a kernel that does not come from features.
func (m *hostMatrix) source(row int) []float32 {
	if m.kernel.fill != nil {
		return m.level.lazy.row(row)
	}
	return m.kernel.stored.Row(row)[:m.kernel.size]
}

func (m *hostMatrix) fill(i int, row []float32) {
	k, loops := m.kernel, m.level.loops
	if k.points != nil {
		if len(m.turned) == 0 {
			m.turn()
		}
		loops.Pairs(row, &k.f, k.points.Row(int(m.indices[i])), m.turned)
		return
	}
	if source := m.source(int(m.indices[i])); m.whole {
		copy(row, source)
	} else {
		for j, at := range m.indices[:len(row)] {
			row[j] = source[at]
		}
	}
	loops.Finish(row, &k.f)
}

func (m *hostMatrix) turn() {
	points, width := m.kernel.points, cpu.Padded(len(m.indices))
	m.turned = padded(m.turned, points.Cols*width)
	for j, at := range m.indices {
		for f, v := range points.Row(int(at)) {
			m.turned[f*width+j] = v
		}
	}
}

// update adds Σ moves·row to the level's outputs.
func (m *hostMatrix) update(moved []int32, moves []float64) {
	var rows [leastSlots / 2][]float32
	clear(m.product)
	for at := 0; at < len(moved); at += len(rows) {
		group := moved[at:min(at+len(rows), len(moved))]
		for r, i := range group {
			rows[r] = m.row(int(i))
		}
		m.level.loops.Combine(m.product, rows[:len(group)], moves[at:])
	}
	m.level.add(m.product)
}
