package main

import (
	"reflect"

	"github.com/quell/quell/kernels"
	"github.com/quell/quell/kernels/cpu/internal/micro"
)

// finisher is the part of a product that serves Gemm.Finish, on a tile that is
// still in its registers.
type finisher struct {
	gemm
	left    Mem // rows
	moments Mem // the address of two vectors for each vector of a row
}

// ifPresent runs body if Finish is, with the means to address its fields.
func (f finisher) ifPresent(body func(arg func(string) Mem)) {
	asm.CMPQ(f.arg("Finish"), U8(0))
	f.unless(asm.JE, func() { body(f.fields()) })
}

func (f finisher) fields() func(path string) Mem {
	base := integer(f.arg("Finish"))
	return func(path string) Mem { return field(base, reflect.TypeFor[micro.Rows](), path) }
}

func (f finisher) moment(area GP, power, vector int) Mem {
	return Mem{Base: area, Disp: (power*f.vectors + vector) * f.bytes()}
}

func (g gemm) newFinisher() finisher {
	f := finisher{gemm: g, left: local(U32(0)), moments: local(g.alignedArea(2 * g.vectors))}
	f.ifPresent(func(arg func(string) Mem) {
		asm.MOVQ(integer(arg("Pixels")), f.left)
		area, zero := integer(f.moments), f.zero()
		for i := range 2 * f.vectors {
			asm.VMOVUPS(zero, f.moment(area, 0, i))
		}
	})
	return f
}

func (f finisher) finish(sums []Vec) {
	arg := f.fields()
	flags := integer(arg("Flags"))
	// eachRow visits the tile's rows in an operand, and advances that past them.
	eachRow := func(operand string, visit func(row []Vec, at func(vector int) Mem)) {
		pixel := integer(arg(operand + ".At"))
		for i := range f.rows {
			visit(sums[i*f.vectors:][:f.vectors], func(j int) Mem { return Mem{Base: pixel, Disp: j * f.lanes * f.dtype.Size()} })
			asm.ADDQ(arg(operand+".Stride"), pixel)
		}
		asm.MOVQ(pixel, arg(operand+".At"))
	}
	combine := func(operand string, with func(sum, other Vec)) {
		eachRow(operand, func(row []Vec, at func(int) Mem) {
			for j, sum := range row {
				with(sum, f.load(at(j), f.dtype))
			}
		})
	}
	relu := func() rectifier { return rectifier{f.target, f.zero(), f.broadcast(arg("Ceiling"))} }
	f.when(flags, micro.WithBias, func() {
		bias := integer(arg("Params.At"))
		for i, sum := range sums {
			asm.VADDPS(Mem{Base: bias, Disp: i % f.vectors * f.bytes()}, sum, sum)
		}
	})
	f.when(flags, micro.WithAdd, func() { combine("P", func(sum, term Vec) { asm.VADDPS(term, sum, sum) }) })
	f.when(flags, micro.WithReLU, func() {
		r := relu()
		for _, sum := range sums {
			r.apply(sum)
		}
	})
	f.when(flags, micro.WithGate, func() { combine("Q", relu().gate) })
	eachRow("Y", func(row []Vec, at func(int) Mem) {
		for j := 0; j < len(row); j++ {
			if f.dtype == kernels.F32 || j+1 == len(row) {
				f.store(row[j], at(j), f.dtype, nil)
				continue
			}
			both := f.vec()
			bf16("VCVTNE2PS2BF16", both, row[j], row[j+1])
			asm.VMOVUPS(both, at(j))
			j++
		}
	})
	asm.CMPQ(arg("Sums.At"), U8(0))
	f.unless(asm.JE, func() {
		area := integer(f.moments)
		for j := range f.vectors {
			first, second := f.copy(f.moment(area, 0, j)), f.copy(f.moment(area, 1, j))
			for i := j; i < len(sums); i += f.vectors {
				asm.VADDPS(sums[i], first, first)
				asm.VFMADD231PS(sums[i], sums[i], second)
			}
			asm.VMOVUPS(first, f.moment(area, 0, j))
			asm.VMOVUPS(second, f.moment(area, 1, j))
		}
	})
}

// flush adds the moments of all tiles to Sums.
func (f finisher) flush() {
	f.ifPresent(func(arg func(string) Mem) {
		row, area := integer(arg("Sums.At")), integer(f.moments)
		asm.TESTQ(row, row)
		f.unless(asm.JZ, func() {
			for power := range 2 {
				for j := range f.vectors {
					f.addDoubles(f.copy(f.moment(area, power, j)), Mem{Base: row, Disp: 2 * j * f.bytes()})
				}
				asm.ADDQ(arg("Sums.Stride"), row)
			}
		})
	})
}
