package cpu

import (
	"unsafe"

	"github.com/quell/quell/kernels"
	"github.com/quell/quell/kernels/cpu/internal/micro"
)

// tiling numbers the Winograd tiles that cover a batch of outputs, row by row.
type tiling struct {
	width               int // of a tile
	down, across, total int
}

func newTiling(outputs kernels.Shape, width int) tiling {
	down, across := kernels.CeilDiv(outputs.H, micro.TileHeight), kernels.CeilDiv(outputs.W, width)
	return tiling{width, down, across, outputs.N * down * across}
}

// strip is neighbouring tiles in one row, and the first one's first output.
type strip struct{ count, n, h, w int }

// first returns the first strip of at most size among some tiles.
func (t *tiling) first(tiles span, size int) strip {
	row, col := tiles.from/t.across, tiles.from%t.across
	count := min(tiles.len(), t.across-col, size)
	return strip{count, row / t.down, row % t.down * micro.TileHeight, col * t.width}
}

// covered returns how many rows of y a strip covers, and its pixels in the first.
func (t *tiling) covered(s strip, y *view, channels span) (rows int, first run) {
	return min(micro.TileHeight, y.H-s.h), run{y.pixel(s.n, s.h, s.w), min(s.count*t.width, y.W-s.w), channels}
}

// ahead returns the pixels of v to prefetch during some tiles. Over a row of
// tiles they add up to the rows of pixels that start lead rows below it.
func (t *tiling) ahead(v *view, tiles span, lead int) span {
	position := func(tile int) int {
		s := t.first(span{tile, tile + 1}, 1)
		return v.pixel(s.n, lead, 0) + min(s.h*v.W+s.w*micro.TileHeight, v.H*v.W)
	}
	return span{position(tiles.from), position(tiles.to)}
}

// expect announces the inputs of the tiles that follow these.
func (r *tileReader) expect(w *worker, stream int, tiles span, channels int) {
	rows := kernels.CeilDiv(tiles.len(), r.across) * micro.TileHeight
	w.expect(stream, r.x, r.ahead(r.x, tiles, rows+r.halo-r.top), channels)
}

// tileReader transforms the tiles of an activation.
type tileReader struct {
	tiling
	x         *view
	kernel    func(*micro.Transform)
	top, left int // padding
	halo      int // inputs beyond a tile's outputs, along each axis
	staged    slot
}

// stagedTiles is the most tiles that are staged at once.
const stagedTiles = 4

func (p *planner) tileReader(r tileReader, channels int) *tileReader {
	r.staged = p.slot((micro.TileHeight + r.halo) * (stagedTiles*r.width + r.halo) * p.vectors(channels) * r.x.size)
	return &r
}

// read transforms some channels of some tiles. The caller sets Dst, Group and
// Jump in w.transform. Tiles that reach over an edge are staged first.
func (r *tileReader) read(w *worker, tiles, channels span) {
	t := &w.transform
	t.Vectors = kernels.CeilDiv(channels.len(), w.set.Lanes)
	for tiles.len() > 0 {
		s := r.first(tiles, tiles.len())
		top, left := s.h-r.top, s.w-r.left
		rows := span{top, top + micro.TileHeight + r.halo}
		inside := (r.x.W - r.halo - left) / r.width
		switch {
		case rows.from < 0 || rows.to > r.x.H || r.across <= stagedTiles:
			inside, t.Count = 0, min(s.count, stagedTiles)
		case left < 0 || inside <= 0:
			inside, t.Count = 0, 1
		}
		if inside > 0 {
			t.Count = min(inside, s.count)
			t.Src = micro.Grid{At: r.x.at(r.x.pixel(s.n, top, left), channels.from).At, Row: r.x.W * r.x.stride, Col: r.x.stride}
		} else {
			cols, stride := span{left, left + t.Count*r.width + r.halo}, channels.len()*r.x.size
			t.Src = micro.Grid{At: w.ptr(r.staged, 0), Row: cols.len() * stride, Col: stride}
			w.stage(t.Src, r.x.dtype, r.x, patch{s.n, rows, cols, channels})
		}
		t.Src.Next, t.Partner = r.width*t.Src.Col, r.width/2*t.Src.Col
		r.kernel(t)
		t.Dst.At = unsafe.Add(t.Dst.At, t.Count*t.Dst.Next)
		tiles.from += t.Count
	}
}

// domain is a matrix for each point of Winograd's transformed domain.
type domain struct {
	across int // points in a row of a tile
	row    int // bytes in a row of a matrix
	point  int // bytes from one matrix to the next
	size   int
}

func newDomain(a *micro.Winograd, rows, rowBytes int) domain {
	d := domain{across: a.TileWidth + 2, row: rowBytes, point: kernels.RoundUp(rows*rowBytes, 2*cacheLine) + cacheLine}
	d.size = d.points() * d.point
	return d
}

func (d *domain) points() int { return (micro.TileHeight + 2) * d.across }

// grid addresses the domain at base, one row of each matrix to a tile.
func (d *domain) grid(base unsafe.Pointer) micro.Grid {
	return micro.Grid{At: base, Row: d.across * d.point, Col: d.point, Next: d.row}
}

// writeTo aims w.transform at a series of domains, whose rows take the given
// number of channels each.
func (d *domain) writeTo(w *worker, base unsafe.Pointer, channels int) {
	t := &w.transform
	t.Dst, t.Group, t.Jump = d.grid(base), kernels.CeilDiv(channels, w.set.Lanes), d.size-4*channels
}

// algorithm returns the transforms for a layer, and the type of its products.
// BF16 takes the inputs in pairs, and its smaller tiles cost more to transform.
func (p *planner) algorithm(x *view, outputs int) (*micro.Winograd, kernels.DType) {
	if x.dtype == kernels.BF16 && x.C%2 == 0 && min(x.C, outputs) >= 32 {
		return &p.set.WinogradBF16, kernels.BF16
	}
	return &p.set.Winograd[x.dtype], kernels.F32
}
