package dual

import (
	"context"
	"slices"

	"github.com/quell/quell/kernels"
	"github.com/quell/quell/kernels/cpu"
	"github.com/quell/quell/solvers/gram"
	"github.com/quell/quell/solvers/internal/session"
)

// deviceMatrix is the kernel between a level's variables, from their points on
// the device. With few features a kernel value takes less time to compute than
// to fetch from memory, so only rows of many features are cached.
type deviceMatrix struct {
	*session.Session
	level      *level
	kernel     *Kernel
	workingSet int

	points           kernels.Tensor
	picks            kernels.Picks
	weights, product kernels.Tensor
	multiply         func()       // without a cache
	cache            *deviceCache // or nil
}

func newDeviceMatrix(l *level, k *Kernel) *deviceMatrix {
	n, points := len(l.vars), k.points.Data
	if !l.host.whole {
		points = make([]float32, 0, n*k.points.Cols)
		for _, row := range l.host.indices {
			points = append(points, k.points.Row(int(row))...)
		}
	}
	m := &deviceMatrix{Session: session.New(l.device), level: l, kernel: k, workingSet: min(workingSet, n)}
	m.points = session.Upload(m.Session, kernels.F32, n, points)
	if k.points.Cols > cpu.FewFeatures {
		m.cache = newDeviceCache(m)
	}
	m.picks = kernels.Picks{Rows: m.Vector(kernels.I32, m.workingSet), Count: m.Vector(kernels.I32, 1)}
	m.weights, m.product = m.Vector(kernels.F64, m.workingSet), m.Vector(kernels.F64, n)
	m.multiply = m.Compile(&kernels.KernelProduct{X: m.points, Z: m.points, Weights: m.weights, Y: m.product, Picks: m.picks, PairFunc: k.f})
	return m
}

func (m *deviceMatrix) close() {
	if m.hasStore() {
		m.level.store.vacate()
	}
	m.Close()
}

func (m *deviceMatrix) hasStore() bool { return m.cache != nil && m.level.store.user == m.cache }

// cacheSuffices reports whether a cache may hold a fair share of the rows, and
// has so far spared the level from computing any twice.
func (m *deviceMatrix) cacheSuffices() bool {
	return m.cache != nil && m.cache.repeats == 0 && m.cache.limit >= m.points.N/fanOut
}

func (m *deviceMatrix) pick(rows []int32) {
	session.Write(m.Session, m.picks.Rows, rows)
	session.Write(m.Session, m.picks.Count, []int32{int32(len(rows))})
}

// block returns a kernel for a working set: the level's own, or one with a row
// for each of the set's variables. It may reorder the set.
func (m *deviceMatrix) block(set []int32) (*Kernel, error) {
	c := m.cache
	if c == nil {
		return m.kernel, nil
	}
	slices.Sort(set)
	if err := c.fetch(set); err != nil {
		return nil, err
	}
	session.Write(m.Session, m.picks.Rows, set) // past the set, both lists hold indices of earlier rounds
	c.gather()
	if c.values == nil {
		c.values = gram.NewMatrix(m.workingSet, m.workingSet)
	}
	return &Kernel{size: len(set), stored: c.values}, session.Read(c.programs, c.values.Data[:len(set)*m.workingSet], c.gathered)
}

// update adds Σ moves·row to the level's outputs.
func (m *deviceMatrix) update(ctx context.Context, moved []int32, moves []float64) error {
	product := m.level.host.product
	for rows := range slices.Chunk(moved, m.workingSet) {
		if len(moves) < len(moved) && ctx.Err() != nil { // a long update is abandoned halfway
			return ctx.Err()
		}
		session.Write(m.Session, m.weights, moves[:len(rows)])
		work := m.Session
		if c := m.cache; !m.hasStore() {
			m.pick(rows)
			m.multiply()
		} else {
			if err := c.fetch(rows); err != nil {
				return err
			}
			work = c.programs
			session.Write(work, c.starts, []int32{0, int32(len(rows))})
			c.multiply()
		}
		if err := session.Read(work, product, m.product); err != nil {
			return err
		}
		m.level.add(product)
		moves = moves[len(rows):]
	}
	return m.Err()
}
