package cpu

import (
	"unsafe"

	"github.com/quell/quell/kernels"
	"github.com/quell/quell/kernels/cpu/internal/micro"
)

// worker is one thread's state. It holds the arguments of the kernels, which
// would escape to the heap if they were local variables.
type worker struct {
	seat
	set    *micro.Set
	memory unsafe.Pointer

	soon  [micro.Streams]micro.Strided // see expect
	later int                          // products after the next that share those prefetches

	rows      micro.Rows
	gemm      micro.Gemm
	transform micro.Transform
	depthwise micro.Depthwise
	dot       micro.Dot
	turn      micro.Transpose
	pool      micro.Pool
	update    micro.Update
	warp      micro.Warp
	noise     micro.Noise
}

func (w *worker) ptr(s slot, offset int) unsafe.Pointer { return unsafe.Add(w.memory, int(s)+offset) }

func (w *worker) strided(s slot, offset, stride int) micro.Strided {
	return micro.Strided{At: w.ptr(s, offset), Stride: stride}
}

func zero(at unsafe.Pointer, bytes int) { clear(micro.Slice[byte](at, bytes)) }

// move copies pixels, converting them from one type to the other.
func (w *worker) move(dst, src micro.Strided, to, from kernels.DType, pixels, channels int) {
	if dst.Stride == channels*to.Size() && src.Stride == channels*from.Size() {
		pixels, channels = 1, pixels*channels
	}
	r := &w.rows
	r.X, r.Y, r.Pixels, r.Channels, r.Flags = src, dst, pixels, channels, 0
	w.set.Move[from][to](r)
}

// transpose writes the columns of a float32 matrix as rows, in whole vectors.
// It starts with the last, partial vectors, so dst's rows need no gaps between them.
func (w *worker) transpose(dst, src micro.Strided, rows, cols int) {
	lanes := w.set.Lanes
	for block := (span{(rows - 1) &^ (lanes - 1), rows}); block.from >= 0; block = (span{block.from - lanes, block.from}) {
		t := &w.turn
		t.Src.At, t.Src.Stride, t.Rows = src.Row(block.from), src.Stride, block.len()
		t.Dst.At, t.Dst.Stride, t.Cols = unsafe.Add(dst.At, 4*block.from), dst.Stride, cols
		w.set.Transpose(t)
	}
}

// pair interleaves float32 rows of the given bytes as BF16. Of each two that
// become one, the second starts partner bytes after the first.
func (w *worker) pair(dst, src unsafe.Pointer, pairs, bytes, partner int) {
	vectors := kernels.CeilDiv(bytes, 4*w.set.Lanes)
	w.transform = micro.Transform{
		Src: micro.Grid{At: src, Next: 2 * partner}, Dst: micro.Grid{At: dst, Next: bytes},
		Count: pairs, Vectors: vectors, Group: vectors, Partner: partner,
	}
	w.set.Pair(&w.transform)
}

// panels is the layout of an operand of a product: panels of some columns each,
// whose rows are words.
type panels struct {
	slot
	width      int // columns
	row, panel int // bytes
}

// gather copies a run of x into rows of dst. With BF16, pixel i shares its words
// with pixel rows+i, or with zeros, which takes a row of those.
func (w *worker) gather(dst *panels, x *view, of run, rows int, zeros slot) {
	t, src := &w.transform, x.at(of.pixel, of.channels.from)
	*t = micro.Transform{
		Src: micro.Grid{At: src.At, Next: src.Stride}, Dst: micro.Grid{At: w.ptr(dst.slot, 0), Next: dst.row},
		Count: of.count, Vectors: kernels.CeilDiv(of.channels.len(), w.set.Lanes), Partner: rows * src.Stride,
		Group: dst.width / w.set.Lanes, Jump: dst.panel - 4*dst.width,
	}
	if x.dtype == kernels.BF16 {
		t.Count -= rows
	}
	if t.Count > 0 {
		w.set.Gather[x.dtype](t)
	}
	for row := t.Count; row < rows; row++ {
		zero(w.ptr(zeros, 0), of.channels.len()*x.size)
		t.Src.At, t.Dst.At, t.Count = src.Row(row), w.ptr(dst.slot, row*dst.row), 1
		t.Partner = int(uintptr(w.ptr(zeros, 0)) - uintptr(t.Src.At))
		w.set.Gather[x.dtype](t)
	}
}

// patch is a rectangle of one image, which may reach over its edges.
type patch struct {
	n                    int
	rows, cols, channels span
}

// stage copies a patch of x to dst, with zeros outside the image.
func (w *worker) stage(dst micro.Grid, to kernels.DType, x *view, p patch) {
	inside := p.cols.within(span{0, x.W})
	before := (inside.from - p.cols.from) * dst.Col
	after := before + inside.len()*dst.Col
	for h := p.rows.from; h < p.rows.to; h++ {
		row := unsafe.Add(dst.At, (h-p.rows.from)*dst.Row)
		if h < 0 || h >= x.H || inside.len() == 0 {
			zero(row, p.cols.len()*dst.Col)
			continue
		}
		zero(row, before)
		w.move(micro.Strided{At: unsafe.Add(row, before), Stride: dst.Col}, x.at(x.pixel(p.n, h, inside.from), p.channels.from),
			to, x.dtype, inside.len(), p.channels.len())
		zero(unsafe.Add(row, after), p.cols.len()*dst.Col-after)
	}
}

// expect has the next product prefetch some pixels of v, as its stream i, so
// that their way from memory overlaps with arithmetic. It does nothing unless
// the channels in use take up most of those cache lines.
func (w *worker) expect(i int, v *view, pixels span, channels int) {
	pixels = pixels.within(span{0, v.Pixels()})
	if pixels.len() > 0 && v.stride < channels*v.size+cacheLine {
		w.soon[i].At, w.soon[i].Stride = v.ptr(pixels.from*v.stride), pixels.len()*v.stride
	}
}

// spread shares the expected pixels among so many products, since a burst of
// prefetches would stall the first.
func (w *worker) spread(products int) { w.later = products - 1 }

// multiply runs w.gemm on one panel with the given rows and columns.
func (w *worker) multiply(dtype kernels.DType, rows, cols int) {
	g, v := &w.gemm, kernels.CeilDiv(cols, w.set.Lanes)-1
	g.Tiles = kernels.CeilDiv(rows, w.set.TileRows[v])
	steps := g.Tiles * g.Depth * g.Segments
	g.AAhead, g.BAhead = min(kernels.CeilDiv(g.ABatch, steps), cacheLine), min(kernels.CeilDiv(g.BBatch, steps), cacheLine)
	for i := range w.soon {
		if soon := &w.soon[i]; soon.Stride > 0 {
			share := soon.Stride / (w.later + 1)
			g.Soon[i].At, g.Soon[i].Stride = soon.At, share/(g.Tiles*g.Batch)
			soon.At, soon.Stride = unsafe.Add(soon.At, share), soon.Stride-share
		}
	}
	w.later = max(w.later-1, 0)
	w.set.Gemm[dtype][v](g)
}

// tileRows is a multiple of the height of every register tile.
const tileRows = 24

// spareRows is the most rows by which whole register tiles exceed a matrix.
const spareRows = 7

// panel returns the width of a full panel of a matrix with the given columns.
func (p *planner) panel(cols int) int { return min(p.set.Lanes*len(p.set.TileRows), p.vectors(cols)) }

// width returns the columns that a product costs as much as. One that is a
// single vector wide is limited by its loads.
func (p *planner) width(cols int) int { return max(p.vectors(cols), p.set.Lanes*3/2) }

// wholeTiles returns the rows that register tiles of any shape write for a matrix.
func (p *planner) wholeTiles(rows int) (most int) {
	for _, height := range p.set.TileRows {
		most = max(most, kernels.RoundUp(rows, height))
	}
	return most
}

// rowTable returns the offsets of a matrix's rows for [micro.Gemm]. The spare
// rows of the last tile repeat the last row.
func rowTable(rows int, offset func(row int) int) []int {
	table := make([]int, rows+spareRows)
	for i := range table {
		table[i] = offset(min(i, rows-1))
	}
	return table
}

func evenRows(rows, stride int) []int { return rowTable(rows, func(i int) int { return i * stride }) }
