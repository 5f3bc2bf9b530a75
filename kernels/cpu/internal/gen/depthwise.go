package main

import "github.com/quell/quell/kernels/cpu/internal/micro"

func (t *target) depthwiseKernels() {
	t.set(t.kernel("depthwise", micro.Depthwise{}, t.depthwise), "Depthwise")
	t.set(t.kernel("depthwiseGrad", micro.Depthwise{}, t.depthwiseGrad), "DepthwiseGrad")
}

// eachVector runs body for each vector of a pixel. The body gets the address of
// that vector in a row from at.
func (t *target) eachVector(body func(at func(row Op) GP)) {
	offset, left := local(U32(0)), local(t.arg("Channels"))
	t.countDown(left, t.lanes, func() {
		body(func(row Op) GP {
			address := integer(row)
			asm.ADDQ(offset, address)
			return address
		})
		asm.ADDQ(U8(t.bytes()), offset)
	})
}

func (t *target) depthwise() {
	pixels := []GP{integer(U32(0))}
	for i := 1; i < micro.DepthwisePixels; i++ {
		pixels = append(pixels, integer(pixels[i-1]))
		asm.ADDQ(t.arg("X.Stride"), pixels[i])
	}
	x, y := local(t.arg("X.At")), local(t.arg("Y.At"))
	t.countDown(local(t.arg("Pixels")), len(pixels), func() {
		t.eachVector(func(at func(Op) GP) {
			sums := t.zeros(len(pixels))
			first, w, offsets := at(x), at(t.arg("W.At")), integer(t.arg("Offsets"))
			t.repeat(integer(t.arg("Taps")), func() {
				tap, weight := integer(first), t.copy(Mem{Base: w})
				asm.ADDQ(Mem{Base: offsets}, tap)
				for i, sum := range sums {
					asm.VFMADD231PS(element(tap, pixels[i], 1), weight, sum)
				}
				asm.ADDQ(t.arg("W.Stride"), w)
				asm.ADDQ(U8(8), offsets)
			})
			out := at(y)
			for _, sum := range sums {
				asm.VMOVUPS(sum, Mem{Base: out})
				asm.ADDQ(t.arg("Y.Stride"), out)
			}
		})
		for _, operand := range []struct{ at, stride Mem }{{x, t.arg("X.Stride")}, {y, t.arg("Y.Stride")}} {
			step := asm.GP64()
			asm.IMUL3Q(U8(len(pixels)), operand.stride, step)
			asm.ADDQ(step, operand.at)
		}
	})
}

func (t *target) depthwiseGrad() {
	taps, offsets := make([]GP, micro.DepthwiseTaps), integer(t.arg("Offsets"))
	for i := range taps {
		taps[i] = integer(Mem{Base: offsets, Disp: 8 * i})
	}
	t.eachVector(func(at func(Op) GP) {
		sums, x, y := t.zeros(len(taps)), at(t.arg("X.At")), at(t.arg("Y.At"))
		t.repeat(integer(t.arg("Pixels")), func() {
			dy := t.copy(Mem{Base: y})
			for i, sum := range sums {
				asm.VFMADD231PS(element(x, taps[i], 1), dy, sum)
			}
			asm.ADDQ(t.arg("X.Stride"), x)
			asm.ADDQ(t.arg("Y.Stride"), y)
		})
		w := at(t.arg("W.At"))
		for _, sum := range sums {
			asm.VMOVUPS(t.add(sum, Mem{Base: w}), Mem{Base: w})
			asm.ADDQ(t.arg("W.Stride"), w)
		}
	})
}
