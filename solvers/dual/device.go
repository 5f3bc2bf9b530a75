package dual

import (
	"slices"

	"github.com/quell/quell/kernels"
	"github.com/quell/quell/kernels/cpu"
	"github.com/quell/quell/solvers/gram"
	"github.com/quell/quell/solvers/internal/session"
)

// deviceStore is a solver's memory for kernel rows on the device. Its levels
// use it in turn, and it lasts from one solve to the next.
type deviceStore struct {
	*session.Session
	memory kernels.Tensor
}

func (d *deviceStore) release() {
	if d.Session != nil {
		d.Close()
	}
	*d = deviceStore{}
}

// cacheFor returns room for as many of the rows of l's kernel as the budget allows.
func (s *Solver) cacheFor(l *level) (kernels.Tensor, error) {
	n, store := len(l.vars), &s.store
	if l.depth == 0 && store.memory.Len() < n*n {
		bytes := (s.device.Memory().Free + 4*store.memory.Len()) / 2
		if s.options.CacheBytes > 0 {
			bytes = min(bytes, s.options.CacheBytes)
		} else if s.device.Info().ID == "cpu" {
			bytes = min(bytes, DefaultCacheBytes)
		}
		if rows := min(max(bytes/4/n, leastSlots), n, session.MaxElements/n); rows*n > store.memory.Len() {
			store.release()
			store.Session = session.New(s.device)
			store.memory = store.Vector(kernels.F32, rows*n)
		}
	}
	if err := store.Err(); err != nil {
		store.release()
		return kernels.Tensor{}, err
	}
	return kernels.Dense(store.memory.Buffer, 0, kernels.F32, kernels.Matrix(min(store.memory.Len()/n, n), n)), nil
}

// deviceMatrix is the kernel between a level's variables, from their points on
// the device. With few features a kernel value takes less time to compute than
// to fetch from memory, so only rows of many features are cached.
type deviceMatrix struct {
	*session.Session
	level      *level
	kernel     *Kernel
	workingSet int
	err        error

	picks            kernels.Picks
	weights, product kernels.Tensor
	multiply         func()

	cached               bool
	slots                slots
	places, fresh, taken []int32 // the slots of some rows; the rows that missed, and their slots
	slotList, starts     kernels.Tensor
	gathered             kernels.Tensor
	fill, gather         func()
	values               *gram.Matrix // the host's copy of gathered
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
	x := session.Upload(m.Session, kernels.F32, n, points)
	var cache kernels.Tensor
	if m.cached = x.C > cpu.FewFeatures; m.cached {
		if cache, m.err = l.cacheFor(l); m.err != nil {
			return m
		}
		m.workingSet = min(m.workingSet, cache.N)
	}
	q := m.workingSet
	m.picks = kernels.Picks{Rows: m.Vector(kernels.I32, q), Count: m.Vector(kernels.I32, 1)}
	m.weights, m.product = m.Vector(kernels.F64, q), m.Vector(kernels.F64, n)
	if !m.cached {
		m.multiply = m.Compile(&kernels.KernelProduct{X: x, Z: x, Weights: m.weights, Y: m.product, Picks: m.picks, PairFunc: k.f})
		return m
	}
	m.slots.reset(n, cache.N)
	m.slotList, m.starts, m.gathered = m.Vector(kernels.I32, q), m.Vector(kernels.I32, 2), m.Matrix(kernels.F32, q, q)
	m.fill = m.Compile(&kernels.Pairwise{X: x, Z: x, Slots: m.slotList, Y: cache, Picks: m.picks, PairFunc: k.f})
	m.gather = m.Compile(&kernels.Gather{X: cache, Rows: m.slotList, Columns: m.picks.Rows, Y: m.gathered})
	m.multiply = m.Compile(&kernels.SparseProduct{Starts: m.starts, Columns: m.slotList, Values: m.weights, X: cache, Y: m.product})
	return m
}

// holdsAll reports whether each row is computed at most once.
func (m *deviceMatrix) holdsAll() bool { return m.cached && m.slots.capacity == len(m.level.vars) }

// forget empties the cache, whose memory another level has used.
func (m *deviceMatrix) forget() { m.slots.reset(len(m.slots.of), m.slots.capacity) }

func (m *deviceMatrix) pick(rows []int32) {
	session.Write(m.Session, m.picks.Rows, rows)
	session.Write(m.Session, m.picks.Count, []int32{int32(len(rows))})
}

// fetch brings at most a working set of rows into the cache, and lists their slots on the device.
func (m *deviceMatrix) fetch(rows []int32) {
	m.places, m.fresh, m.taken = m.places[:0], m.fresh[:0], m.taken[:0]
	for _, row := range rows {
		if m.slots.of[row] > 0 {
			m.slots.take(int(row)) // so that a miss does not take its slot
		}
	}
	for _, row := range rows {
		slot, hit := m.slots.take(int(row))
		if m.places = append(m.places, int32(slot)); !hit {
			m.fresh, m.taken = append(m.fresh, row), append(m.taken, int32(slot))
		}
	}
	if len(m.fresh) > 0 {
		m.pick(m.fresh)
		session.Write(m.Session, m.slotList, m.taken)
		m.fill()
	}
	session.Write(m.Session, m.slotList, m.places)
}

// block returns a kernel for a working set: the level's own, or one with a row
// for each of the set's variables. It may reorder the set.
func (m *deviceMatrix) block(set []int32) (*Kernel, error) {
	if !m.cached || m.err != nil {
		return m.kernel, m.err
	}
	slices.Sort(set)
	m.fetch(set)
	session.Write(m.Session, m.picks.Rows, set) // past the set, both lists hold indices of earlier rounds
	m.gather()
	if m.values == nil {
		m.values = gram.NewMatrix(m.workingSet, m.workingSet)
	}
	return &Kernel{size: len(set), stored: m.values}, session.Read(m.Session, m.values.Data[:len(set)*m.workingSet], m.gathered)
}

// update adds Σ moves·row to the level's outputs.
func (m *deviceMatrix) update(moved []int32, moves []float64) error {
	if m.err != nil {
		return m.err
	}
	product := m.level.host.product
	for rows := range slices.Chunk(moved, m.workingSet) {
		if m.cached {
			m.fetch(rows)
			session.Write(m.Session, m.starts, []int32{0, int32(len(rows))})
		} else {
			m.pick(rows)
		}
		session.Write(m.Session, m.weights, moves[:len(rows)])
		m.multiply()
		if err := session.Read(m.Session, product, m.product); err != nil {
			return err
		}
		m.level.add(product)
		moves = moves[len(rows):]
	}
	return m.Err()
}
