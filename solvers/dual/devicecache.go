package dual

import (
	"github.com/quell/quell/kernels"
	"github.com/quell/quell/solvers/gram"
	"github.com/quell/quell/solvers/internal/session"
)

// deviceStore is a solver's memory for kernel rows on the device. Its levels
// use it in turn, and it lasts from one solve to the next.
type deviceStore struct {
	memory kernels.Buffer // or nil
	user   *deviceCache   // or nil
}

func (s *deviceStore) floats() int {
	if s.memory == nil {
		return 0
	}
	return s.memory.Size() / 4
}

func (s *deviceStore) vacate() {
	if s.user != nil {
		s.user.programs.Close()
		s.user = nil
	}
}

func (s *deviceStore) release() {
	if s.vacate(); s.memory != nil {
		s.memory.Free()
		s.memory = nil
	}
}

// freshCost is about the features at which computing a kernel value takes as
// long as getting new memory for it from the system.
const freshCost = 64

// deviceCache holds a level's kernel rows in the store. It starts small, and
// grows toward its budget whenever computing rows again has cost as much as that would.
type deviceCache struct {
	matrix *deviceMatrix
	slots
	limit   int    // the rows that the budget allows
	seen    []bool // for each row, whether it was ever computed
	known   int    // how many were
	repeats int    // rows computed again since the cache grew

	places, missing, given []int32 // the slots of some rows; those that missed, and their slots

	programs                   *session.Session // while the cache has the store
	slotList, starts, gathered kernels.Tensor
	fill, gather, multiply     func()
	values                     *gram.Matrix // the host's copy of gathered
}

// newDeviceCache also lowers m's working set to what the cache can hold.
func newDeviceCache(m *deviceMatrix) *deviceCache {
	l, n := m.level, len(m.level.vars)
	bytes := (l.device.Memory().Free + 4*l.store.floats()) / 2
	if l.options.CacheBytes > 0 || l.device.Info().ID == "cpu" {
		bytes = min(bytes, l.options.HostCacheBytes())
	}
	c := &deviceCache{matrix: m, limit: min(max(bytes/4/n, leastSlots), n, session.MaxElements/n), seen: make([]bool, n)}
	m.workingSet = min(m.workingSet, c.limit)
	c.slotList, c.starts = m.Vector(kernels.I32, m.workingSet), m.Vector(kernels.I32, 2)
	c.gathered = m.Matrix(kernels.F32, m.workingSet, m.workingSet)
	return c
}

// occupy takes the store over, empty, with room for at least the given rows.
func (c *deviceCache) occupy(rows int) error {
	m, store, n := c.matrix, &c.matrix.level.store, len(c.seen)
	if store.vacate(); store.floats() < rows*n {
		store.release()
		memory, err := m.level.device.Alloc(4 * rows * n)
		if err != nil {
			return err
		}
		store.memory = memory
	}
	cache := kernels.Dense(store.memory, 0, kernels.F32, kernels.Matrix(min(store.floats()/n, n), n))
	c.reset(n, cache.N)
	store.user, c.programs = c, session.New(m.level.device)
	c.fill = c.programs.Compile(&kernels.Pairwise{X: m.points, Z: m.points, Slots: c.slotList, Y: cache, Picks: m.picks, PairFunc: m.kernel.f})
	c.gather = c.programs.Compile(&kernels.Gather{X: cache, Rows: c.slotList, Columns: m.picks.Rows, Y: c.gathered})
	c.multiply = c.programs.Compile(&kernels.SparseProduct{Starts: c.starts, Columns: c.slotList, Values: m.weights, X: cache, Y: m.product})
	return c.programs.Err()
}

// fetch brings at most a working set of rows into the cache, and lists their slots on the device.
func (c *deviceCache) fetch(rows []int32) error {
	m := c.matrix
	err := m.Err()
	switch wanted := min(max(c.known*3/2, 2*c.capacity), c.limit); {
	case err != nil:
	case !m.hasStore():
		err = c.occupy(min(2*m.workingSet, c.limit))
	case wanted > c.capacity && c.repeats*m.points.C > wanted*freshCost:
		clear(c.seen)
		c.known, c.repeats, err = 0, 0, c.occupy(wanted)
	}
	if err != nil {
		return err
	}
	for _, row := range rows {
		if c.of[row] > 0 {
			c.take(int(row)) // so that a miss does not take its slot
		}
	}
	c.places, c.missing, c.given = c.places[:0], c.missing[:0], c.given[:0]
	for _, row := range rows {
		slot, hit := c.take(int(row))
		if c.places = append(c.places, int32(slot)); !hit {
			c.missing, c.given = append(c.missing, row), append(c.given, int32(slot))
			c.repeats, c.known, c.seen[row] = c.repeats+one(c.seen[row]), c.known+one(!c.seen[row]), true
		}
	}
	if len(c.missing) > 0 {
		m.pick(c.missing)
		session.Write(m.Session, c.slotList, c.given)
		c.fill()
	}
	session.Write(m.Session, c.slotList, c.places)
	return m.Err()
}
