package dual

import (
	"slices"

	"github.com/quell/quell/kernels/cpu"
)

// leastSlots is the fewest rows that a cache holds, whatever its budget.
const leastSlots = 16

// slots says which row is in which slot of a cache, and gives up the least recently used.
type slots struct {
	of       []int32 // for each row: its slot plus one, or 0
	ring     []link  // for each slot, after the head
	capacity int
}

type link struct{ row, older, newer int32 }

func (c *slots) reset(rows, capacity int) {
	c.of = slices.Grow(c.of[:0], rows)[:rows]
	clear(c.of)
	c.ring, c.capacity = append(c.ring[:0], link{}), capacity
}

// take returns the row's slot, and whether the row was there already.
func (c *slots) take(row int) (slot int, hit bool) {
	at := c.of[row]
	switch hit = at > 0; {
	case hit && c.capacity >= len(c.of): // nothing is ever given up
		return int(at - 1), true
	case !hit && len(c.ring) <= c.capacity:
		at = int32(len(c.ring))
		c.ring = append(c.ring, link{older: at, newer: at})
	case !hit:
		at = c.ring[0].newer
		c.of[c.ring[at].row] = 0
	}
	old := c.ring[at]
	c.ring[old.older].newer, c.ring[old.newer].older = old.newer, old.older
	newest := c.ring[0].older
	c.ring[at] = link{row: int32(row), older: newest}
	c.ring[newest].newer, c.ring[0].older, c.of[row] = at, at, at
	return int(at - 1), hit
}

// rowCache holds rows of a square matrix on the host. Its memory grows as rows are asked for.
type rowCache struct {
	slots
	fill            func(i int, row []float32)
	width, perChunk int
	rows            [][]float32 // by slot
	chunks          [][]float32
}

// chunkFloats is the memory that a rowCache takes at a time, unless a row needs more.
const chunkFloats = 32 << 10

func (c *rowCache) reset(n, bytes int, fill func(i int, row []float32)) {
	c.fill, c.width, c.rows = fill, cpu.Padded(n), c.rows[:0]
	if len(c.chunks) > 0 && len(c.chunks[0]) != max(chunkFloats, c.width) {
		c.chunks = nil
	}
	c.perChunk = max(chunkFloats/c.width, 1)
	c.slots.reset(n, max(bytes/(4*max(chunkFloats, c.width))*c.perChunk, leastSlots))
}

func (c *rowCache) row(i int) []float32 {
	slot, hit := c.take(i)
	if hit {
		return c.rows[slot]
	}
	if slot == len(c.rows) {
		if slot/c.perChunk == len(c.chunks) {
			c.chunks = append(c.chunks, make([]float32, max(chunkFloats, c.width)))
		}
		c.rows = append(c.rows, c.chunks[slot/c.perChunk][slot%c.perChunk*c.width:][:len(c.of):c.width])
	}
	c.fill(i, c.rows[slot])
	return c.rows[slot]
}
