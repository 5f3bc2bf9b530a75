package main

import (
	"math"

	"github.com/quell/quell/kernels/cpu/internal/micro"
)

func (t *target) augment() {
	t.set(t.kernel("warp", micro.Warp{}, t.warp), "Warp")
	t.noise("Gaussian", func(u [4]Vec, change func(func(Vec) Vec)) {
		for c := 0; c < len(u); c += 2 {
			radius := t.mul(t.do(asm.VSQRTPS, t.mul(t.log(u[c]), t.number(-2))), t.scalar("Level"))
			change(func(v Vec) Vec { return t.fma(t.cosine(u[c+1]), radius, v) })
			change(func(v Vec) Vec { return t.fma(t.cosine(t.sub(u[c+1], t.number(0.25))), radius, v) })
		}
	})
	t.noise("Uniform", func(u [4]Vec, change func(func(Vec) Vec)) {
		for _, x := range u {
			change(func(v Vec) Vec { return t.fma(t.fma(x, t.number(2), t.number(-1)), t.scalar("Level"), v) })
		}
	})
	t.noise("Pepper", func(u [4]Vec, change func(func(Vec) Vec)) {
		hit, colour := t.compare(u[0], less, t.scalar("Level")), t.number(1)
		t.keep(colour, t.compare(u[1], less, t.number(0.5)))
		for range u {
			change(func(v Vec) Vec {
				t.replace(v, hit, colour)
				return v
			})
		}
	})
}

// eachPixel runs body for each vector of pixels, with their indices and a
// pointer to them in the first plane.
func (t *target) eachPixel(body func(indices Vec, plane GP)) {
	i := integer(U32(0))
	t.while(i, t.arg("Pixels"), func() {
		plane := integer(t.arg("Planes.At"))
		asm.LEAQ(element(plane, i, 4), plane)
		body(t.do(asm.VPADDD, t.iota(), t.spread(i)), plane)
		asm.ADDQ(U8(t.lanes), i)
	})
}

// limit moves x into [0, most], and NaN to 0.
func (t *target) limit(x, most Vec) Vec { return t.min(t.max(x, t.zero()), most) }

func (t *target) lerp(a, b, share Vec) Vec { return t.fma(t.sub(b, a), share, a) }

// and is a bitwise operation, for which the forms on floats serve both targets.
func (t *target) and(a Vec, bits uint32) Vec { return t.do(asm.VANDPS, t.word(bits), a) }

func (t *target) warp() {
	image := integer(t.arg("Image.At"))
	t.eachPixel(func(indices Vec, plane GP) {
		position := t.do(asm.VCVTDQ2PS, indices)
		// neighbours returns the byte offsets on both sides of the position.
		neighbours := func(axis, stride string) (offsets [2]Vec, share Vec) {
			x := t.limit(t.fma(position, t.scalar("D"+axis), t.scalar(axis)), t.scalar("Max"+axis))
			before := t.do(asm.VCVTDQ2PS, t.do(asm.VCVTTPS2DQ, x))
			for i, side := range []Vec{before, t.min(t.add(before, t.number(1)), t.scalar("Max"+axis))} {
				offsets[i] = t.do(asm.VPMULLD, t.scalar(stride), t.do(asm.VCVTTPS2DQ, side))
			}
			return offsets, t.sub(x, before)
		}
		cols, across := neighbours("X", "Image.Col")
		rows, down := neighbours("Y", "Image.Row")
		var corners [4]Vec // a word holds all channels of a pixel
		for i := range corners {
			corners[i] = t.gather(image, t.do(asm.VPADDD, rows[i/2], cols[i%2]))
		}
		t.repeat(integer(t.arg("Image.Col")), func() {
			var v [4]Vec
			for i, corner := range corners {
				v[i] = t.do(asm.VCVTDQ2PS, t.and(corner, 0xff))
				asm.VPSRLD(U8(8), corner, corner)
			}
			value := t.lerp(t.lerp(v[0], v[1], across), t.lerp(v[2], v[3], across), down)
			asm.VMOVUPS(t.limit(t.fma(value, t.scalar("Gain"), t.scalar("Shift")), t.number(1)), Mem{Base: plane})
			asm.ADDQ(t.arg("Planes.Stride"), plane)
		})
	})
}

func (t *target) gather(base GP, offsets Vec) Vec {
	v, all, at := t.zero(), t.maskOf(asm.VPCMPEQD, offsets, offsets), Mem{Base: base, Index: offsets, Scale: 1}
	if t.wide {
		asm.VPGATHERDD(at, all, v)
	} else {
		asm.VPGATHERDD(all, at, v)
	}
	return v
}

// noise writes a kernel whose body calls change for each plane in turn.
func (t *target) noise(field string, body func(u [4]Vec, change func(func(Vec) Vec))) {
	t.set(t.kernel("noise"+field, micro.Noise{}, func() {
		t.eachPixel(func(indices Vec, plane GP) {
			squares := t.do(asm.VPSRLVD, t.scalar("Grain"), t.do(asm.VPADDD, t.scalar("Phase"), indices))
			u := t.philox(t.do(asm.VPADDD, t.scalar("First"), squares))
			for i, word := range u {
				u[i] = t.fma(t.do(asm.VCVTDQ2PS, t.do(asm.VPSRLD, U8(9), word)), t.number(1.0/(1<<23)), t.number(0.5/(1<<23)))
			}
			body(u, func(change func(Vec) Vec) {
				asm.VMOVUPS(t.limit(change(t.copy(Mem{Base: plane})), t.number(1)), Mem{Base: plane})
				asm.ADDQ(t.arg("Planes.Stride"), plane)
			})
		})
	}), "%s", field)
}

// philox is kernels.Philox of the counters {first, 0, 0, 0}.
func (t *target) philox(first Vec) [4]Vec {
	x := [4]Vec{first, t.zero(), t.zero(), t.zero()}
	keys := [2]Vec{t.scalar("Key"), t.broadcast(t.arg("Key").Offset(4))}
	oddLanes := t.maskOf(asm.VPCMPEQD, t.and(t.iota(), 1), t.word(1))
	multiply := func(a Vec, factor uint32) (high, low Vec) {
		m := t.word(factor)
		high = t.do(asm.VPSRLQ, U8(32), t.do(asm.VPMULUDQ, m, a))
		t.replace(high, oddLanes, t.do(asm.VPMULUDQ, m, t.do(asm.VPSRLQ, U8(32), a)))
		return high, t.do(asm.VPMULLD, m, a)
	}
	t.repeat(integer(U32(10)), func() {
		high0, low0 := multiply(x[0], 0xD2511F53)
		high1, low1 := multiply(x[2], 0xCD9E8D57)
		asm.VXORPS(keys[0], t.do(asm.VXORPS, high1, x[1]), x[0])
		asm.VXORPS(keys[1], t.do(asm.VXORPS, high0, x[3]), x[2])
		asm.VMOVUPS(low1, x[1])
		asm.VMOVUPS(low0, x[3])
		asm.VPADDD(t.word(0x9E3779B9), keys[0], keys[0])
		asm.VPADDD(t.word(0xBB67AE85), keys[1], keys[1])
	})
	return x
}

// oddSeries returns Σ coefficient(n)·xⁿ over the odd n up to degree.
func (t *target) oddSeries(x Vec, degree int, coefficient func(n int) float64) Vec {
	square, sum := t.mul(x, x), t.number(coefficient(degree))
	for n := degree - 2; n > 0; n -= 2 {
		sum = t.fma(sum, square, t.number(coefficient(n)))
	}
	return t.mul(sum, x)
}

// log writes x as m·2ᵉ with m within a factor √2 of 1, where
// ln m = 2·atanh((m-1)/(m+1)) converges quickly.
func (t *target) log(x Vec) Vec {
	exponent := t.do(asm.VPSRAD, U8(23), t.do(asm.VPSUBD, t.number(math.Sqrt2/2), x))
	m, one := t.do(asm.VPSUBD, t.do(asm.VPSLLD, U8(23), exponent), x), t.number(1)
	series := t.oddSeries(t.do(asm.VDIVPS, t.add(m, one), t.sub(m, one)), 9, func(n int) float64 { return 2 / float64(n) })
	return t.fma(t.do(asm.VCVTDQ2PS, exponent), t.number(math.Ln2), series)
}

// cosine returns cos 2πx as sin 2π(¼ - d), where d is the distance from x to
// the nearest integer.
func (t *target) cosine(x Vec) Vec {
	distance := t.and(t.sub(x, t.do(asm.VCVTDQ2PS, t.do(asm.VCVTPS2DQ, x))), math.MaxInt32)
	return t.oddSeries(t.mul(t.sub(t.number(0.25), distance), t.number(2*math.Pi)), 11, func(n int) float64 {
		return float64(2-n%4) / math.Gamma(float64(n+1))
	})
}
