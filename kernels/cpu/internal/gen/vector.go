package main

import (
	"fmt"
	"math"

	"github.com/mmcloughlin/avo/attr"
	"github.com/mmcloughlin/avo/ir"

	"github.com/quell/quell/kernels"
)

// Predicates of VCMPPS. Those named "not" hold for NaN.
const (
	equal      = 0
	less       = 0x11
	unordered  = 0x03
	notAtMost  = 0x16
	notAtLeast = 0x19
	greater    = 0x1e
)

// Orders of VPERMILPS, within each four lanes.
const swapHalves, swapNeighbours = 0x4e, 0xb1

func register(lanes int) Vec {
	switch lanes {
	case 16:
		return asm.ZMM()
	case 8:
		return asm.YMM()
	}
	return asm.XMM()
}

func (t *target) vec() Vec { return register(t.lanes) }

// half returns a register for half a vector.
func (t *target) half() Vec { return register(t.lanes / 2) }

func (t *target) bytes() int { return 4 * t.lanes }

// do returns the result of an instruction, whose sources are in Go's order.
func (t *target) do(instruction func(...Op), sources ...Op) Vec {
	v := t.vec()
	instruction(append(sources, v)...)
	return v
}

func (t *target) add(a Vec, b Op) Vec { return t.do(asm.VADDPS, b, a) }
func (t *target) sub(a Vec, b Op) Vec { return t.do(asm.VSUBPS, b, a) }
func (t *target) mul(a Vec, b Op) Vec { return t.do(asm.VMULPS, b, a) }
func (t *target) copy(a Op) Vec       { return t.do(asm.VMOVUPS, a) }

// max and min return b where either is NaN.
func (t *target) max(a Vec, b Op) Vec { return t.do(asm.VMAXPS, b, a) }
func (t *target) min(a Vec, b Op) Vec { return t.do(asm.VMINPS, b, a) }

// fma returns a·b + c.
func (t *target) fma(a Vec, b, c Op) Vec {
	sum := t.copy(c)
	asm.VFMADD231PS(b, a, sum)
	return sum
}

func (t *target) zero() Vec {
	v := t.vec()
	asm.VXORPS(v, v, v)
	return v
}

func (t *target) zeros(n int) []Vec {
	vectors := make([]Vec, n)
	for i := range vectors {
		vectors[i] = t.zero()
	}
	return vectors
}

// table returns the address of constant words.
func (t *target) table(words ...uint32) Mem {
	key := fmt.Sprint(words)
	if _, ok := t.tables[key]; !ok {
		t.tables[key] = asm.StaticGlobal(fmt.Sprint("table", len(t.tables)))
		asm.DataAttributes(attr.RODATA | attr.NOPTR)
		for _, word := range words {
			asm.AppendDatum(U32(word))
		}
	}
	return t.tables[key]
}

// lanewise returns the vector whose lane i is word(i).
func (t *target) lanewise(word func(i uint32) uint32) Vec {
	words := make([]uint32, t.lanes)
	for i := range words {
		words[i] = word(uint32(i))
	}
	return t.copy(t.table(words...))
}

func (t *target) iota() Vec { return t.lanewise(func(i uint32) uint32 { return i }) }

func (t *target) broadcast(at Mem) Vec   { return t.do(asm.VBROADCASTSS, at) }
func (t *target) word(bits uint32) Vec   { return t.broadcast(t.table(bits)) }
func (t *target) number(x float64) Vec   { return t.word(math.Float32bits(float32(x))) }
func (t *target) scalar(path string) Vec { return t.broadcast(t.arg(path)) }

func (t *target) broadcastDouble(at Mem) Vec {
	if t.lanes == 4 {
		return t.do(asm.VMOVDDUP, at)
	}
	return t.do(asm.VBROADCASTSD, at)
}

// spread returns the low half of r in every lane.
func (t *target) spread(r GP) Vec {
	x := asm.XMM()
	asm.VMOVQ(r, x)
	return t.do(asm.VPBROADCASTD, x)
}

// maskOf returns the result of a comparison: a mask register or a vector.
func (t *target) maskOf(compare func(...Op), sources ...Op) Op {
	if !t.wide {
		return t.do(compare, sources...)
	}
	k := asm.K()
	compare(append(sources, k)...)
	return k
}

func (t *target) compare(a Vec, predicate U8, b Op) Op { return t.maskOf(asm.VCMPPS, predicate, b, a) }

// replace sets dst to src where mask holds.
func (t *target) replace(dst Vec, mask Op, src Vec) {
	if t.wide {
		asm.VMOVAPS(src, mask, dst)
	} else {
		asm.VBLENDVPS(mask, src, dst, dst)
	}
}

// keep zeroes v where mask does not hold.
func (t *target) keep(v Vec, mask Op) {
	if t.wide {
		asm.VMOVAPS_Z(v, mask, v)
	} else {
		asm.VANDPS(mask, v, v)
	}
}

func (t *target) load(at Mem, dtype kernels.DType) Vec {
	if dtype == kernels.BF16 {
		return t.do(asm.VPSLLD, U8(16), t.do(asm.VPMOVZXWD, at))
	}
	return t.copy(at)
}

// store writes the lanes of v that mask selects, or all of them if it is nil.
func (t *target) store(v Vec, at Mem, dtype kernels.DType, mask Op) {
	operands := []Op{v, at}
	if mask != nil {
		operands = []Op{v, mask, at}
	}
	switch {
	case dtype == kernels.BF16:
		operands[0] = t.half()
		bf16("VCVTNEPS2BF16", operands[0], v)
		asm.VMOVDQU16(operands...)
	case t.wide || mask == nil:
		asm.VMOVUPS(operands...)
	default:
		asm.VMASKMOVPS(v, mask, at)
	}
}

// bf16 emits one of bf16Opcodes on registers.
func bf16(opcode string, dst Op, sources ...Op) {
	inputs := append([]Op{}, sources...)
	if opcode == "VDPBF16PS" {
		inputs = append(inputs, dst)
	}
	asm.Instruction(&ir.Instruction{Opcode: opcode, Operands: append(sources, dst), Inputs: inputs, Outputs: []Op{dst}})
}

// alignedArea returns the address of new stack memory for so many vectors.
func (t *target) alignedArea(vectors int) GP {
	area := asm.GP64()
	asm.LEAQ(asm.AllocLocal((vectors+1)*t.bytes()).Offset(t.bytes()-1), area)
	asm.ANDQ(I32(-t.bytes()), area)
	return area
}

// addDoubles adds the lanes of v to float64 values.
func (t *target) addDoubles(v Vec, at Mem) {
	for j, half := range []Op{t.lowerHalf(v), t.upperHalf(v)} {
		to := at.Offset(j * t.bytes())
		asm.VMOVUPD(t.do(asm.VADDPD, to, t.do(asm.VCVTPS2PD, half)), to)
	}
}

// upperHalf returns the upper lanes of v in a register half as wide.
func (t *target) upperHalf(v Vec) Op {
	half := t.half()
	switch {
	case t.lanes == 16:
		asm.VEXTRACTF64X4(U8(1), v, half)
	case t.wide:
		asm.VEXTRACTF32X4(U8(1), v, half)
	case t.lanes == 4:
		asm.VPERMILPS(U8(swapHalves), v, half)
	default:
		asm.VEXTRACTF128(U8(1), v, half)
	}
	return half
}

func (t *target) lowerHalf(v Vec) Op {
	if t.lanes == 16 {
		return v.AsY()
	}
	return v.AsX()
}

// typeName spells dtype for the name of a function.
func typeName(dtype kernels.DType) string { return [...]string{"F32", "BF16"}[dtype] }
