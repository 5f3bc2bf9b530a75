package cpu

import (
	"fmt"
	"math"
	"unsafe"

	"github.com/quell/quell/kernels"
	"github.com/quell/quell/kernels/cpu/internal/micro"
)

// pairwise plans the ops of the kernel methods.
func (p *planner) pairwise(op kernels.Op) {
	switch op := op.(type) {
	case *kernels.Pairwise:
		p.pairMatrix(op)
	case *kernels.KernelProduct:
		p.kernelProduct(op)
	case *kernels.Nearest:
		p.nearest(op)
	case *kernels.SparseProduct:
		p.sparseProduct(op)
	case *kernels.Gather:
		p.gather(op)
	default:
		panic(fmt.Sprintf("cpu: no kernel for %T", op)) // only package kernels can define an op
	}
}

func (p *planner) pairMatrix(op *kernels.Pairwise) {
	t := p.pairTiles(op.X, op.Z, op.Picks, op.PairFunc)
	y, slots := values[float32](op.Y), values[int32](op.Slots)
	blocks, groups := kernels.CeilDiv(op.Z.N, t.width), atMost(op.Most(op.X), tileRows, pairGroup)
	p.parallel(blocks*groups.parts, func(w *worker, task int) {
		columns := t.block(task % blocks)
		t.each(w, groups.part(task/blocks), columns, func(_ *pairScratch, picks span) {
			for i := picks.from; i < picks.to; i++ {
				copy(y[indexOr(slots, i)*op.Z.N+columns.from:], t.row(w, i-picks.from, columns.len()))
			}
		})
	})
}

func (p *planner) kernelProduct(op *kernels.KernelProduct) {
	t := p.pairTiles(op.X, op.Z, op.Picks, op.PairFunc)
	y, weights, most, outputs := values[float64](op.Y), values[float64](op.Weights), op.Most(op.X), op.Y.N
	totals := p.slot(8 * outputs * t.width)
	p.parallel(kernels.CeilDiv(op.Z.N, t.width), func(w *worker, task int) {
		columns, sums := t.block(task), micro.Slice[float64](w.ptr(totals, 0), outputs*t.width)
		clear(sums)
		t.each(w, span{0, most}, columns, func(s *pairScratch, picks span) {
			for i := range picks.len() {
				s.pointers[i] = s.tile.Y.Row(i)
			}
			for o := range outputs {
				s.combine(w.set.Pairwise.Combine32, sums[o*t.width:][:columns.len()], weights[o*most:][picks.from:picks.to])
			}
		})
		for o := range outputs {
			copy(y[o*op.Z.N:][columns.from:columns.to], sums[o*t.width:])
		}
	})
}

func (p *planner) nearest(op *kernels.Nearest) {
	t := p.pairTiles(op.X, op.Z, kernels.Picks{}, kernels.PairFunc{Kind: kernels.SquaredDistance})
	index, distance, k := values[int32](op.Index), values[float32](op.Distance), op.Index.C
	groups := into(op.X.N, tileRows, max(kernels.CeilDiv(op.X.N, pairGroup), p.threads))
	p.each(groups, func(w *worker, queries span) {
		for i := queries.from * k; i < queries.to*k; i++ {
			index[i], distance[i] = 0, float32(math.Inf(1))
		}
		for columns := range (span{0, op.Z.N}).by(t.width).each {
			t.each(w, queries, columns, func(s *pairScratch, rows span) {
				for i := range rows.len() {
					s.limits[i] = distance[(rows.from+i+1)*k-1]
				}
				s.tile.ByRow = unsafe.Pointer(&s.limits)
				w.set.Pairwise.Below(&s.tile)
				s.eachMask(columns.len(), func(i, first int, mask setBits) {
					row, at := t.row(w, i, columns.len()), (rows.from+i)*k
					for j := range mask.each {
						admitNeighbour(distance[at:at+k], index[at:at+k], row[first+j], columns.from+first+j)
					}
				})
			})
		}
	})
}

// admitNeighbour puts a point among the nearest so far, after any that are as near.
func admitNeighbour(distances []float32, indices []int32, distance float32, index int) {
	at := len(distances) - 1
	if distance >= distances[at] {
		return
	}
	for ; at > 0 && distances[at-1] > distance; at-- {
		distances[at], indices[at] = distances[at-1], indices[at-1]
	}
	distances[at], indices[at] = distance, int32(index)
}

func (p *planner) sparseProduct(op *kernels.SparseProduct) {
	const widest, streams = 2048, 8 // the sums stay in the first cache, and the prefetcher follows each row
	starts, columns, weights := values[int32](op.Starts), values[int32](op.Columns), values[float64](op.Values)
	x, y, n := viewOf(op.X), values[float64](op.Y), op.Y.C
	kernel := p.set.Pairwise.Combine32
	if x.dtype == kernels.F64 {
		kernel = p.set.Pairwise.Combine64
	}
	rows := byBytes(op.Y.N, x.size*min(n, widest)*kernels.CeilDiv(len(weights), op.Y.N))
	bands := into(n, micro.CombinedColumns, max(kernels.CeilDiv(n, widest), p.threads/rows.parts))
	if op.Y.N > 1 { // rows of X are read again, so a band of them should stay in cache
		bands = atMost(n, micro.CombinedColumns, widest/16)
	}
	scratch, totals := p.slot(int(unsafe.Sizeof(pairScratch{}))), p.slot(8*widest)
	p.parallel(bands.parts*rows.parts, func(w *worker, task int) {
		band, part, s := bands.part(task/rows.parts), rows.part(task%rows.parts), w.pairScratch(scratch)
		sums := micro.Slice[float64](w.ptr(totals, 0), band.len())
		for i := part.from; i < part.to; i++ {
			clear(sums)
			for entries := range (span{int(starts[i]), int(starts[i+1])}).by(streams).each {
				for e, column := range columns[entries.from:entries.to] {
					s.pointers[e] = x.at(int(column), band.from).At
				}
				s.combine(kernel, sums, weights[entries.from:entries.to])
			}
			copy(y[i*n+band.from:], sums)
		}
	})
}

func (p *planner) gather(op *kernels.Gather) {
	x, y, rows, columns := values[float32](op.X), values[float32](op.Y), values[int32](op.Rows), values[int32](op.Columns)
	p.each(byBytes(len(rows), 4*len(columns)), func(_ *worker, part span) {
		for i := part.from; i < part.to; i++ {
			from, to := x[int(rows[i])*op.X.C:][:op.X.C], y[i*len(columns):][:len(columns)]
			for j, column := range columns {
				to[j] = from[column]
			}
		}
	})
}
