package micro

import "unsafe"

// Streams is how many runs of memory a [Gemm] can prefetch for its caller.
const Streams = 4

// Gemm is a batch of matrix products, each a few vectors wide:
//
//	C[i][j] = Σ A[Rows[i] + s·ASegment + d·AStep] · B[s·BSegment + d·BStep][j]
//
// over s < Segments and d < Depth. The table of rows and the segments let A be
// the windows of an image, with no copy. An element of A or B is four bytes:
// a float32, or two BF16 values whose products are both added.
type Gemm struct {
	A, B               unsafe.Pointer
	C                  Strided // float32, with room for whole tiles
	Rows               *int    // an offset for each row of each tile
	Tiles              int
	Depth, Segments    int
	AStep, BStep       int
	ASegment, BSegment int
	Accumulate         bool // add to C
	// Finish, unless it is nil, takes the results of the first Finish.Pixels rows
	// in place of C, which is a whole number of tiles of a single product. They go
	// to Y as by Move, and their moments to any Sums. Y has the operands' type,
	// and Channels are the whole width. A kernel may change the fields.
	Finish *Rows
	// The operands of each product lie this far after those of the one before.
	Batch                  int
	ABatch, BBatch, CBatch int
	// With each step in depth a kernel may prefetch this many more
	// bytes of the next product's operands.
	AAhead, BAhead int
	// With each tile it may prefetch Stride bytes of each of these, and advance it.
	Soon [Streams]Strided
}

func gemm(g *Gemm) {
	rows := unsafe.Slice(g.Rows, 2*g.Tiles)
	for n := range g.Batch {
		for i := 0; i < len(rows); i += 2 {
			var c0, c1, c2, c3, d0, d1, d2, d3 float32
			for s := range g.Segments {
				a, b := n*g.ABatch+s*g.ASegment, n*g.BBatch+s*g.BSegment
				upper, lower := unsafe.Add(g.A, rows[i]), unsafe.Add(g.A, rows[i+1])
				for range g.Depth {
					x, y, v := *float(upper, a), *float(lower, a), (*[genericLanes]float32)(unsafe.Add(g.B, b))
					c0, c1, c2, c3 = c0+x*v[0], c1+x*v[1], c2+x*v[2], c3+x*v[3]
					d0, d1, d2, d3 = d0+y*v[0], d1+y*v[1], d2+y*v[2], d3+y*v[3]
					a, b = a+g.AStep, b+g.BStep
				}
			}
			for r, sums := range [2][genericLanes]float32{{c0, c1, c2, c3}, {d0, d1, d2, d3}} {
				c := (*[genericLanes]float32)(unsafe.Add(g.C.Row(i+r), n*g.CBatch))
				if g.Accumulate {
					sums = [...]float32{sums[0] + c[0], sums[1] + c[1], sums[2] + c[2], sums[3] + c[3]}
				}
				*c = sums
			}
		}
	}
	if r := g.Finish; r != nil {
		r.X = g.C
		move(r)
		if r.X = r.Y; r.Sums.At != nil {
			moments(r)
		}
	}
}

// The tile of a [Dot].
const (
	DotRows = 3
	DotCols = 4
)

// Dot multiplies float32 rows of A with rows of B, along their length. It leaves
// the lanes of each sum for the caller to add up.
type Dot struct {
	A     [DotRows]unsafe.Pointer
	B     [DotCols]unsafe.Pointer
	Sums  unsafe.Pointer // [DotRows][DotCols] vectors
	Depth int            // whole vectors of elements
	Ahead int            // from each element of A to one that a kernel may prefetch
}

func dot(d *Dot) {
	sums := (*[DotRows][DotCols][genericLanes]float32)(d.Sums)
	for i, a := range d.A {
		for j, b := range d.B {
			var s0, s1, s2, s3 float32
			for at := 0; at < 4*d.Depth; at += 4 * genericLanes {
				x, y := (*[genericLanes]float32)(unsafe.Add(a, at)), (*[genericLanes]float32)(unsafe.Add(b, at))
				s0, s1, s2, s3 = s0+x[0]*y[0], s1+x[1]*y[1], s2+x[2]*y[2], s3+x[3]*y[3]
			}
			sums[i][j] = [...]float32{s0, s1, s2, s3}
		}
	}
}

// Transpose turns at most one vector's worth of float32 rows into columns. It
// may fill Dst up to whole vectors in both directions.
type Transpose struct {
	Src, Dst   Strided
	Rows, Cols int // of Src
}

func transpose(t *Transpose) {
	for i := range t.Rows {
		for j, v := range t.Src.Floats(i, t.Cols) {
			*float(t.Dst.Row(j), 4*i) = v
		}
	}
}
