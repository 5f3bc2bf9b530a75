package main

import (
	"fmt"
	"strings"

	"github.com/quell/quell/kernels"
	"github.com/quell/quell/kernels/cpu/internal/micro"
)

func (t *target) gemms() {
	for _, dtype := range t.types {
		var names []string
		for v, rows := range t.tileRows {
			g := gemm{target: t, dtype: dtype, rows: rows, vectors: v + 1}
			names = append(names, t.kernel(fmt.Sprintf("gemm%dx%d%s", rows, v+1, typeName(dtype)), micro.Gemm{}, g.batch))
		}
		t.set("[]func(*micro.Gemm){"+strings.Join(names, ", ")+"}", "Gemm[%d]", int(dtype))
	}
}

// gemm is one shape of register tile.
type gemm struct {
	*target
	dtype         kernels.DType
	rows, vectors int
}

// stream is a pointer that prefetches the next product's operand as it advances.
type stream struct {
	at                  GP
	operand, next, step Mem
}

func (g gemm) widest() bool { return g.vectors == len(g.tileRows) }

func (g gemm) batch() {
	a, b, c := local(g.arg("A")), local(g.arg("B")), local(g.arg("C.At"))
	// Narrow tiles have neither registers nor loads to spare for prefetching.
	var streams []stream
	if g.vectors > 1 {
		streams = append(streams, stream{asm.GP64(), b, g.arg("BBatch"), g.arg("BAhead")})
	}
	if g.widest() {
		streams = append(streams, stream{asm.GP64(), a, g.arg("ABatch"), g.arg("AAhead")})
	}
	finisher := g.newFinisher()
	g.repeat(local(g.arg("Batch")), func() {
		for _, s := range streams {
			asm.MOVQ(s.operand, s.at)
			asm.ADDQ(s.next, s.at)
		}
		table, out := local(g.arg("Rows")), local(c)
		g.repeat(local(g.arg("Tiles")), func() {
			if g.widest() {
				g.eachOutput(integer(out), func(_ int, at Mem) { asm.PREFETCHT0(at) })
			}
			g.prefetchSoon()
			g.put(g.tile(a, b, table, streams), out, finisher)
			asm.ADDQ(U8(8*g.rows), table)
		})
		asm.ADDQ(integer(g.arg("ABatch")), a)
		asm.ADDQ(integer(g.arg("BBatch")), b)
		asm.ADDQ(integer(g.arg("CBatch")), c)
	})
	finisher.flush()
}

func (g gemm) prefetchSoon() {
	for i := range micro.Streams {
		soon := g.arg("Soon").Offset(16 * i)
		at, end := integer(soon), integer(soon.Offset(8))
		asm.ADDQ(at, end)
		asm.MOVQ(end, soon)
		g.while(at, end, func() {
			asm.PREFETCHT1(Mem{Base: at})
			asm.ADDQ(U8(64), at)
		})
	}
}

// tile returns the sums of one tile, row by row.
func (g gemm) tile(aStart, bStart, table Mem, streams []stream) []Vec {
	sums := g.zeros(g.rows * g.vectors)
	offsets, entries := make([]GP, g.rows), integer(table)
	for i := range offsets {
		offsets[i] = integer(Mem{Base: entries, Disp: 8 * i})
	}
	aSegment, bSegment := local(aStart), local(bStart)
	g.repeat(local(g.arg("Segments")), func() {
		a, b := integer(aSegment), integer(bSegment)
		g.repeat(integer(g.arg("Depth")), func() {
			g.step(sums, a, b, offsets)
			for _, s := range streams {
				asm.PREFETCHT1(Mem{Base: s.at})
				asm.ADDQ(s.step, s.at)
			}
			asm.ADDQ(g.arg("AStep"), a)
			asm.ADDQ(g.arg("BStep"), b)
		})
		asm.ADDQ(integer(g.arg("ASegment")), aSegment)
		asm.ADDQ(integer(g.arg("BSegment")), bSegment)
	})
	return sums
}

// step adds one outer product to sums.
func (g gemm) step(sums []Vec, a, b GP, offsets []GP) {
	columns := make([]Vec, g.vectors)
	for j := range columns {
		columns[j] = g.copy(Mem{Base: b, Disp: j * g.bytes()})
	}
	for i, offset := range offsets {
		if g.wide && g.vectors == 1 && g.dtype == kernels.F32 {
			asm.VFMADD231PS_BCST(element(a, offset, 1), columns[0], sums[i])
			continue
		}
		x := g.broadcast(element(a, offset, 1))
		for j, column := range columns {
			if g.dtype == kernels.BF16 {
				bf16("VDPBF16PS", sums[i*g.vectors+j], column, x)
			} else {
				asm.VFMADD231PS(column, x, sums[i*g.vectors+j])
			}
		}
	}
}

// eachOutput visits the tile at c, and changes c.
func (g gemm) eachOutput(c GP, visit func(i int, at Mem)) {
	for i := range g.rows {
		for j := range g.vectors {
			visit(i*g.vectors+j, Mem{Base: c, Disp: j * g.bytes()})
		}
		asm.ADDQ(g.arg("C.Stride"), c)
	}
}

// put sends a tile to the finisher, while that wants more, and else to C.
func (g gemm) put(sums []Vec, out Mem, f finisher) {
	asm.CMPB(g.arg("Accumulate"), U8(0))
	g.unless(asm.JE, func() {
		g.eachOutput(integer(out), func(i int, at Mem) { asm.VADDPS(at, sums[i], sums[i]) })
	})
	end := g.label()
	asm.SUBQ(U8(g.rows), f.left)
	g.unless(asm.JL, func() {
		f.finish(sums)
		asm.JMP(end)
	})
	g.eachOutput(integer(out), func(i int, at Mem) { asm.VMOVUPS(sums[i], at) })
	asm.Label(string(end))
	step := asm.GP64()
	asm.IMUL3Q(U8(g.rows), g.arg("C.Stride"), step)
	asm.ADDQ(step, out)
}

func (t *target) dot() {
	t.set(t.kernel("dot", micro.Dot{}, func() {
		pointers := func(field string, n int) (rows []GP) {
			for i := range n {
				rows = append(rows, integer(t.arg(field).Offset(8*i)))
			}
			return rows
		}
		a, b, sums := pointers("A", micro.DotRows), pointers("B", micro.DotCols), t.zeros(micro.DotRows*micro.DotCols)
		at, ahead := integer(U32(0)), integer(t.arg("Ahead"))
		t.countDown(integer(t.arg("Depth")), t.lanes, func() {
			var rows []Vec
			for _, row := range a {
				rows = append(rows, t.copy(element(row, at, 1)))
				asm.PREFETCHT1(element(row, ahead, 1))
			}
			for j, col := range b {
				x := t.copy(element(col, at, 1))
				for i, row := range rows {
					asm.VFMADD231PS(row, x, sums[i*len(b)+j])
				}
			}
			asm.ADDQ(U8(t.bytes()), at)
			asm.ADDQ(U8(t.bytes()), ahead)
		})
		out := integer(t.arg("Sums"))
		for i, sum := range sums {
			asm.VMOVUPS(sum, Mem{Base: out, Disp: i * t.bytes()})
		}
	}), "Dot")
}

func (t *target) transpose() {
	t.set(t.kernel("transpose", micro.Transpose{}, func() {
		src, dst, done := integer(t.arg("Src.At")), integer(t.arg("Dst.At")), integer(U32(0))
		count, srcStride, dstStride := integer(t.arg("Rows")), integer(t.arg("Src.Stride")), integer(t.arg("Dst.Stride"))
		t.while(done, t.arg("Cols"), func() {
			rows, row := make([]Vec, t.lanes), integer(src)
			for i := range rows {
				rows[i] = t.copy(Mem{Base: row})
				asm.PREFETCHT0(Mem{Base: row, Disp: 256})
				// Rows that do not exist read the last one again.
				next := asm.GP64()
				asm.LEAQ(element(row, srcStride, 1), next)
				asm.CMPQ(count, U8(i+1))
				asm.CMOVQGT(next, row)
			}
			for _, column := range t.transposed(rows) {
				asm.VMOVUPS(column, Mem{Base: dst})
				asm.ADDQ(dstStride, dst)
			}
			asm.ADDQ(U8(t.bytes()), src)
			asm.ADDQ(U8(t.lanes), done)
		})
	}), "Transpose")
}

// transposed transposes 4x4 blocks within 128-bit lanes, and then the blocks.
func (t *target) transposed(v []Vec) []Vec {
	for i := 0; i < t.lanes; i += 4 {
		a, b := t.do(asm.VUNPCKLPS, v[i+1], v[i]), t.do(asm.VUNPCKHPS, v[i+1], v[i])
		c, d := t.do(asm.VUNPCKLPS, v[i+3], v[i+2]), t.do(asm.VUNPCKHPS, v[i+3], v[i+2])
		v[i], v[i+1] = t.do(asm.VUNPCKLPD, c, a), t.do(asm.VUNPCKHPD, c, a)
		v[i+2], v[i+3] = t.do(asm.VUNPCKLPD, d, b), t.do(asm.VUNPCKHPD, d, b)
	}
	shuffle, even, odd := asm.VSHUFF32X4, U8(0x88), U8(0xdd)
	if !t.wide {
		shuffle, even, odd = func(o ...Op) { asm.VPERM2F128(o[0], o[1], o[2], o[3]) }, 0x20, 0x31
	}
	for gap := 4; gap < t.lanes; gap *= 2 {
		for i := range v {
			if i&gap == 0 {
				v[i], v[i+gap] = t.do(shuffle, even, v[i+gap], v[i]), t.do(shuffle, odd, v[i+gap], v[i])
			}
		}
	}
	return v
}
