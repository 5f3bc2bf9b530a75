package cpu

import (
	"math"
	"math/bits"
	"unsafe"

	"github.com/quell/quell/kernels"
	"github.com/quell/quell/kernels/cpu/internal/micro"
)

const (
	// FewFeatures is the most features at which distances are sums of squared
	// differences, which then cost no more than a matrix product and its epilogue.
	FewFeatures = 32
	// pairGroup is about how many points of X share one transposition of Z.
	pairGroup = 40 * tileRows
	// pairWidth is the most columns of a tile.
	pairWidth = 4 * micro.PairColumns
)

// pairScratch is a thread's arguments for the kernels of the kernel methods. It
// lies outside Go's heap, and points only to memory that does.
type pairScratch struct {
	tile, mend  micro.PairTile
	combination micro.Combination
	offsets     [tileRows + spareRows]int
	pointers    [tileRows]unsafe.Pointer
	masks       [tileRows * pairWidth / micro.PairColumns]uint64
	limits      [tileRows]float32
	zNorms      [pairWidth]float32
	mended      [micro.PairColumns]float32
}

// pairScratch clears the slot first, since the collector looks at a pointer that
// is overwritten, and must not take another op's bytes for one.
func (w *worker) pairScratch(at slot) *pairScratch {
	zero(w.ptr(at, 0), int(unsafe.Sizeof(pairScratch{})))
	return (*pairScratch)(w.ptr(at, 0))
}

// combine adds the weighted rows in s.pointers to sums, which has room for a
// whole number of the kernel's columns.
func (s *pairScratch) combine(kernel func(*micro.Combination), sums, weights []float64) {
	c := &s.combination
	c.Sum, c.Weights, c.Rows = &sums[0], &weights[0], &s.pointers[0]
	c.Count, c.Cols = len(weights), kernels.RoundUp(len(sums), micro.CombinedColumns)
	kernel(c)
}

// setBits is a mask, for ranging over the positions of its ones.
type setBits uint64

func (b setBits) each(yield func(int) bool) {
	for ; b != 0 && yield(bits.TrailingZeros64(uint64(b))); b &= b - 1 {
	}
}

// eachMask visits the masks that mark any of the tile's first columns.
func (s *pairScratch) eachMask(columns int, visit func(row, first int, mask setBits)) {
	across := s.tile.Cols / micro.PairColumns
	for at, mask := range s.masks[:s.tile.Rows*across] {
		if mask == 0 {
			continue
		}
		first := at % across * micro.PairColumns
		if mask &= 1<<(columns-first) - 1; mask != 0 {
			visit(at/across, first, setBits(mask))
		}
	}
}

// finishPairs turns a tile of squared distances or dot products into f.
func finishPairs(set *micro.Set, tile *micro.PairTile, f *kernels.PairFunc) {
	switch f.Kind {
	case kernels.RBF:
		tile.Scale = float32(-math.Log2E * float64(f.Gamma))
		set.Pairwise.Exp(tile)
	case kernels.Polynomial:
		tile.Scale, tile.Shift, tile.Degree = f.Gamma, f.Coef0, max(f.Degree, 1)
		set.Pairwise.Power(tile)
	}
}

// pairTiles computes a function of pairs a tile at a time, in the first cache.
// Each value depends on its two points alone.
type pairTiles struct {
	kernels.PairFunc
	x, z          *view
	rows, count   []int32 // the picks
	height, width int
	stride, panel int
	byProduct     bool  // distances come from the matrix product
	xNorms        place // of each pick, if so

	scratch, turned, values, origin slot
}

func (p *planner) pairTiles(x, z kernels.Tensor, picks kernels.Picks, f kernels.PairFunc) *pairTiles {
	t := &pairTiles{PairFunc: f, x: viewOf(x), z: viewOf(z), rows: values[int32](picks.Rows), count: values[int32](picks.Count)}
	t.byProduct, t.panel = f.Kind.Radial() && x.C > FewFeatures, p.panel(pairWidth)
	turnedFloats := 64 << 10 // in the second cache
	if t.height = tileRows; t.direct() {
		t.height, turnedFloats = 16, 4<<10
	}
	t.width = min(max(turnedFloats/x.C/micro.PairColumns, 1)*micro.PairColumns, pairWidth)
	if t.stride = 4 * t.width; t.width > micro.PairColumns {
		t.stride = padded(t.stride)
	}
	t.scratch, t.turned = p.slot(int(unsafe.Sizeof(pairScratch{}))), p.slot(p.vectors(x.C)*t.stride)
	t.values = p.slot((t.height + spareRows) * t.stride)
	if t.byProduct {
		t.origin, t.xNorms = p.slot(4*x.C), p.shared.take(4*picks.Most(x))
		p.each(byBytes(picks.Most(x), 4*x.C), func(_ *worker, part span) {
			for i := part.from; i < t.picked(part).to; i++ {
				*(*float32)(t.xNorms.ptr(4 * i)) = squaredLength(t.x.at(indexOr(t.rows, i), 0).Floats(0, x.C))
			}
		})
	}
	return t
}

func squaredLength(x []float32) float32 {
	var a, b, c, d float32
	for ; len(x) >= 4; x = x[4:] {
		a, b, c, d = a+x[0]*x[0], b+x[1]*x[1], c+x[2]*x[2], d+x[3]*x[3]
	}
	for _, v := range x {
		a += v * v
	}
	return a + b + c + d
}

// indexOr returns list[i], or i if the list is left out.
func indexOr(list []int32, i int) int {
	if list == nil {
		return i
	}
	return int(list[i])
}

func (t *pairTiles) direct() bool { return t.Kind.Radial() && !t.byProduct }

// picked returns the part of some picks that this run uses.
func (t *pairTiles) picked(picks span) span {
	if t.count == nil {
		return picks
	}
	return picks.within(span{0, int(t.count[0])})
}

// block returns the columns of the i-th tile across.
func (t *pairTiles) block(i int) span { return span{i * t.width, min((i+1)*t.width, t.z.N)} }

// row returns the start of row i of the tile.
func (t *pairTiles) row(w *worker, i, columns int) []float32 {
	return micro.Slice[float32](w.ptr(t.values, i*t.stride), columns)
}

// each computes and visits the tiles of some picks and one block of columns.
func (t *pairTiles) each(w *worker, picks, columns span, visit func(s *pairScratch, picks span)) {
	if picks = t.picked(picks); picks.len() == 0 {
		return
	}
	s := w.pairScratch(t.scratch)
	s.tile = micro.PairTile{
		Y: w.strided(t.values, 0, t.stride), Cols: kernels.RoundUp(columns.len(), micro.PairColumns),
		X: t.x.ptr(0), Offsets: &s.offsets[0], Z: w.strided(t.turned, 0, t.stride), Depth: t.x.C,
		ByColumn: unsafe.Pointer(&s.zNorms), Masks: &s.masks[0],
	}
	w.transpose(s.tile.Z, t.z.at(columns.from, 0), columns.len(), t.z.C)
	if t.byProduct {
		zero(w.ptr(t.origin, 0), 4*t.x.C)
		s.mend = s.tile
		s.mend.X, s.mend.Y.At, s.mend.Rows = w.ptr(t.origin, 0), s.tile.ByColumn, 1
		w.set.Pairwise.Distances(&s.mend)
	}
	for rows := range picks.by(t.height).each {
		s.tile.Rows = rows.len()
		for i := range rows.len() + spareRows {
			s.offsets[i] = indexOr(t.rows, min(rows.from+i, rows.to-1)) * t.x.stride
		}
		if t.direct() {
			w.set.Pairwise.Distances(&s.tile)
		} else {
			t.multiply(w, s, rows, columns.len())
		}
		finishPairs(w.set, &s.tile, &t.PairFunc)
		visit(s, rows)
	}
}

// multiply fills the tile with dot products, or with the distances that follow from them.
func (t *pairTiles) multiply(w *worker, s *pairScratch, rows span, columns int) {
	w.gemm = micro.Gemm{
		A: s.tile.X, Rows: s.tile.Offsets, AStep: 4, B: s.tile.Z.At, BStep: t.stride, C: s.tile.Y, Depth: t.x.C, Segments: 1,
		Batch: kernels.CeilDiv(columns, t.panel), BBatch: 4 * t.panel, CBatch: 4 * t.panel,
	}
	w.multiply(kernels.F32, rows.len(), t.panel)
	if !t.byProduct {
		return
	}
	s.tile.ByRow = t.xNorms.ptr(4 * rows.from)
	w.set.Pairwise.Complete(&s.tile)
	s.eachMask(columns, func(i, first int, mask setBits) {
		m := &s.mend
		m.X, m.Offsets, m.Z.At = s.tile.X, &s.offsets[i], unsafe.Add(s.tile.Z.At, 4*first)
		m.Y.At, m.Cols = unsafe.Pointer(&s.mended), micro.PairColumns
		w.set.Pairwise.Distances(m)
		row := t.row(w, i, columns)
		for j := range mask.each {
			row[first+j] = s.mended[j]
		}
	})
}
