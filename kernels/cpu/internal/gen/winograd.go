package main

import (
	"math"
	"slices"

	"github.com/quell/quell/kernels"
	"github.com/quell/quell/kernels/cpu/internal/micro"
)

// transform is a kernel that computes left·X·rightᵀ.
type transform struct {
	*target
	left, right micro.Matrix
	from, to    kernels.DType
	image       bool            // X is pixels, which are prefetched
	paired      bool            // interleave two results as BF16
	constants   map[float64]Vec // held in registers, where there are enough
	stack       *Mem            // the next free vector of an aligned area
}

func (t *target) winograds() {
	f4, f2 := micro.F4(), micro.F2()
	write := func(name string, f transform) string {
		f.target, f.image = t, len(f.left) > micro.TileHeight && len(f.left[0]) >= micro.TileHeight
		return t.kernel(name, micro.Transform{}, f.write)
	}
	square := func(name string, m micro.Matrix, from kernels.DType) string {
		return write(name+"4x4"+typeName(from), transform{left: m, right: m, from: from})
	}
	filter, output := square("filter", f4.Filter, kernels.F32), square("output", f4.Output, kernels.F32)
	gradFilter := square("gradFilter", f4.Filter.T(), kernels.F32)
	for _, dtype := range t.types {
		input := square("input", f4.Input, dtype)
		t.set(winogradLiteral("4", input, filter, output, input, square("gradOutput", f4.Output.T(), dtype), gradFilter), "Winograd[%d]", int(dtype))
	}
	one := micro.Matrix{{1}}
	for _, dtype := range t.types {
		t.set(write("gather"+typeName(dtype), transform{left: one, right: one, from: dtype, paired: dtype == kernels.BF16}), "Gather[%d]", int(dtype))
	}
	if !t.wide {
		return
	}
	t.set(winogradLiteral("2",
		write("input4x2", transform{left: f4.Input, right: f2.Input, from: kernels.BF16, to: kernels.BF16}),
		write("filter4x2", transform{left: f4.Filter, right: f2.Filter, paired: true}),
		write("output4x2", transform{left: f4.Output, right: f2.Output}),
		write("gradInput4x2", transform{left: f4.Input, right: f2.Input, from: kernels.BF16, paired: true}),
		write("gradOutput4x2", transform{left: f4.Output.T(), right: f2.Output.T(), from: kernels.BF16, paired: true}),
		write("gradFilter4x2", transform{left: f4.Filter.T(), right: f2.Filter.T()}),
	), "WinogradBF16")
	t.set(write("pair", transform{left: one, right: one, paired: true}), "Pair")
}

func winogradLiteral(values ...string) string {
	literal := "micro.Winograd{\n"
	for i, field := range []string{"TileWidth", "Input", "Filter", "Output", "GradInput", "GradOutput", "GradFilter"} {
		literal += field + ": " + values[i] + ",\n"
	}
	return literal + "}"
}

func (f transform) write() {
	f.constants = map[float64]Vec{}
	for _, x := range slices.Concat(slices.Concat(f.left...), slices.Concat(f.right...)) {
		if x = math.Abs(x); f.registers > 16 && x != 0 && x != 1 && f.constants[x] == nil {
			f.constants[x] = f.number(x)
		}
	}
	var interleave Vec
	if f.paired {
		interleave = f.lanewise(func(i uint32) uint32 { return i | (i+16)<<16 })
	}
	f.stack = &Mem{Base: f.alignedArea(48)}
	srcTile, dstTile := integer(f.arg("Src.At")), integer(f.arg("Dst.At"))
	f.repeat(local(f.arg("Count")), func() {
		src, dst, group := integer(srcTile), integer(dstTile), integer(f.arg("Group"))
		f.repeat(integer(f.arg("Vectors")), func() {
			halves := [][][]Op{f.columns(integer(src))}
			if f.paired {
				partner := integer(src)
				asm.ADDQ(f.arg("Partner"), partner)
				halves = append(halves, f.columns(partner))
			}
			f.rows(halves, integer(dst), interleave)
			asm.ADDQ(U8(f.lanes*f.from.Size()), src)
			asm.ADDQ(U8(f.lanes*f.to.Size()), dst)
			asm.DECQ(group)
			f.unless(asm.JNZ, func() {
				asm.MOVQ(f.arg("Group"), group)
				asm.ADDQ(f.arg("Jump"), dst)
			})
		})
		asm.ADDQ(f.arg("Src.Next"), srcTile)
		asm.ADDQ(f.arg("Dst.Next"), dstTile)
	})
}

// spill moves v to the stack.
func (f transform) spill(v Vec) Mem {
	at := *f.stack
	asm.VMOVUPS(v, at)
	*f.stack = at.Offset(f.bytes())
	return at
}

// columns returns left·X, in registers as far as they last and then on the stack.
func (f transform) columns(column GP) [][]Op {
	spare := 0
	if f.registers > 16 {
		spare = f.registers - 12 - len(f.constants)
		if f.paired {
			spare = (spare - 4) / 2
		}
	}
	half, stride := make([][]Op, len(f.left)), integer(f.arg("Src.Row"))
	for col := range f.right[0] {
		inputs, at := make([]Vec, len(f.left[0])), integer(column)
		for i := range inputs {
			inputs[i] = f.load(Mem{Base: at}, f.from)
			if f.image && col < len(f.right)-2 {
				asm.PREFETCHT1(Mem{Base: at, Disp: 1024})
			} else if len(f.left) == 1 { // a copy of short rows, which the processor does not see coming
				asm.PREFETCHT0(element(at, integer(f.arg("Src.Next")), 8))
			}
			asm.ADDQ(stride, at)
		}
		for i, v := range f.apply(f.left, inputs) {
			var place Op = v
			if (i+1)*len(f.right[0]) > spare {
				place = f.spill(v)
			}
			half[i] = append(half[i], place)
		}
		asm.ADDQ(f.arg("Src.Col"), column)
	}
	return half
}

// rows multiplies each row of the halves by rightᵀ and stores it.
func (f transform) rows(halves [][][]Op, row GP, interleave Vec) {
	stride := integer(f.arg("Dst.Col"))
	for i := range f.left {
		var results [][]Vec
		for _, half := range halves {
			var inputs []Vec
			for _, place := range half[i] {
				v, ok := place.(Vec)
				if !ok {
					v = f.copy(place)
				}
				inputs = append(inputs, v)
			}
			results = append(results, f.apply(f.right, inputs))
		}
		at := integer(row)
		for j, v := range results[0] {
			if f.paired {
				both := f.vec()
				bf16("VCVTNE2PS2BF16", both, v, results[1][j])
				v = f.do(asm.VPERMW, both, interleave)
			}
			f.store(v, Mem{Base: at}, f.to, nil)
			asm.ADDQ(stride, at)
		}
		asm.ADDQ(f.arg("Dst.Row"), row)
	}
}

// mirrored reports whether a and b differ only in signs, as the rows or columns
// of the interpolation points x and -x do.
func mirrored(a, b []float64) bool {
	return slices.EqualFunc(a, b, func(x, y float64) bool { return math.Abs(x) == math.Abs(y) })
}

// split returns the parts of mirrored a and b in which they agree and differ.
func split(a, b []float64) (even, odd []float64) {
	for i := range a {
		even, odd = append(even, (a[i]+b[i])/2), append(odd, (a[i]-b[i])/2)
	}
	return even, odd
}

// apply returns m·inputs, sharing the work of mirrored columns and rows.
func (f transform) apply(m micro.Matrix, inputs []Vec) []Vec {
	columns := m.T()
	for j := 0; j+1 < len(columns); j++ {
		if mirrored(columns[j], columns[j+1]) {
			columns[j], columns[j+1] = split(columns[j], columns[j+1])
			inputs[j], inputs[j+1] = f.add(inputs[j], inputs[j+1]), f.sub(inputs[j], inputs[j+1])
		}
	}
	m = columns.T()
	var outputs []Vec
	for i := 0; i < len(m); i++ {
		if i+1 < len(m) && mirrored(m[i], m[i+1]) {
			even, odd := split(m[i], m[i+1])
			a, b := f.combine(even, inputs), f.combine(odd, inputs)
			outputs = append(outputs, f.add(a, b), f.sub(a, b))
			i++
		} else {
			outputs = append(outputs, f.combine(m[i], inputs))
		}
	}
	return outputs
}

// combine returns Σ weights·inputs, starting from a term that needs no product.
func (f transform) combine(weights []float64, inputs []Vec) Vec {
	var sum Vec
	first := slices.Index(weights, 1)
	if first >= 0 {
		sum = inputs[first]
	}
	for i, weight := range weights {
		if weight == 0 || i == first {
			continue
		}
		constant := f.constants[math.Abs(weight)]
		if constant == nil && (math.Abs(weight) != 1 || sum == nil) {
			constant = f.number(math.Abs(weight))
		}
		switch {
		case sum == nil && weight > 0:
			sum = f.mul(inputs[i], constant)
			continue
		case sum == nil:
			sum = f.zero()
		}
		switch {
		case weight == 1:
			sum = f.add(sum, inputs[i])
		case weight == -1:
			sum = f.sub(sum, inputs[i])
		case weight > 0:
			sum = f.fma(inputs[i], constant, sum)
		default:
			sum = f.copy(sum)
			asm.VFNMADD231PS(constant, inputs[i], sum)
		}
	}
	return sum
}
