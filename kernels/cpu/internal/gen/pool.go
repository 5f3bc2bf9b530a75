package main

import "github.com/quell/quell/kernels"

// pool runs body for each vector of each output of a micro.Pool. The body walks
// over the window by calling scan.
func (t *target) pool(dtype kernels.DType, body func(scan func(visit func(Vec)), index Mem) Vec) {
	row := t.channels(t.arg("Channels"))
	window, y, index := integer(t.arg("X.At")), integer(t.arg("Y.At")), integer(t.arg("Index.At"))
	t.repeat(integer(t.arg("Outputs")), func() {
		row.each(func(channel GP, mask Op) {
			scan := func(visit func(Vec)) {
				first := integer(window)
				t.repeat(integer(t.arg("Rows")), func() {
					pixel := integer(first)
					t.repeat(integer(t.arg("Cols")), func() {
						prefetch(element(pixel, channel, dtype.Size()))
						visit(t.load(element(pixel, channel, dtype.Size()), dtype))
						asm.ADDQ(t.arg("X.Col"), pixel)
					})
					asm.ADDQ(t.arg("X.Row"), first)
				})
			}
			t.store(body(scan, element(index, channel, 2)), element(y, channel, dtype.Size()), dtype, mask)
		})
		asm.ADDQ(t.arg("X.Next"), window)
		asm.ADDQ(t.arg("Y.Stride"), y)
		asm.ADDQ(t.arg("Index.Stride"), index)
	})
}

func (t *target) maxPool(dtype kernels.DType) {
	const minusInfinity = 0xff800000
	one, least := t.word(1), t.word(minusInfinity)
	t.pool(dtype, func(scan func(func(Vec)), index Mem) Vec {
		best, position, tap := t.copy(least), t.zero(), t.zero()
		scan(func(v Vec) {
			t.replace(position, t.compare(v, greater, best), tap)
			asm.VMAXPS(best, v, best)
			t.replace(best, t.compare(v, unordered, v), v)
			asm.VPADDD(one, tap, tap)
		})
		switch packed := asm.XMM(); {
		case t.wide:
			asm.VPMOVDW(position, index)
		case t.lanes == 8:
			asm.VPACKUSDW(t.upperHalf(position), position.AsX(), packed)
			asm.VMOVDQU(packed, index)
		default:
			asm.VPACKUSDW(position, position, packed)
			asm.VMOVQ(packed, index)
		}
		return best
	})
}

func (t *target) averagePool(dtype kernels.DType) {
	scale := t.scalar("Scale")
	t.pool(dtype, func(scan func(func(Vec)), _ Mem) Vec {
		sum := t.zero()
		scan(func(v Vec) { asm.VADDPS(v, sum, sum) })
		return t.mul(sum, scale)
	})
}
