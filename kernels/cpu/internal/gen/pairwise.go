package main

import (
	"math"
	"slices"

	"github.com/quell/quell/kernels"
	"github.com/quell/quell/kernels/cpu/internal/micro"
)

func (t *target) pairwise() {
	define := func(name string, args any, body func()) {
		t.set(t.kernel("pair"+name, args, body), "Pairwise.%s", name)
	}
	define("Distances", micro.PairTile{}, func() { t.pairSums(true) })
	define("Dots", micro.PairTile{}, func() { t.pairSums(false) })
	define("Complete", micro.PairTile{}, t.pairComplete)
	define("Below", micro.PairTile{}, func() {
		t.pairMasks(func(y, _ Mem, limit Vec) Op { return t.compare(limit, greater, y) })
	})
	define("Exp", micro.PairTile{}, t.pairExp)
	define("Power", micro.PairTile{}, t.pairPower)
	define("Combine32", micro.Combination{}, func() { t.combineRows(4) })
	define("Combine64", micro.Combination{}, func() { t.combineRows(8) })
	define("StepPair", micro.Descent{}, t.stepPair)
	define("Partner", micro.Descent{}, t.partner)
	define("StepOne", micro.Descent{}, t.stepOne)
}

// pairRows visits a PairTile row by row, and each row width columns at a time.
func (t *target) pairRows(width int, startRow func(), body func(y Mem, column GP)) {
	y, cols := integer(t.arg("Y.At")), integer(t.arg("Cols"))
	t.repeat(integer(t.arg("Rows")), func() {
		startRow()
		column := integer(U32(0))
		t.while(column, cols, func() {
			body(element(y, column, 4), column)
			asm.ADDQ(U8(width), column)
		})
		asm.ADDQ(t.arg("Y.Stride"), y)
	})
}

// pairSums takes several rows at once where there are the registers for it, to share the loads of Z.
func (t *target) pairSums(differences bool) {
	y, offsets, done := integer(t.arg("Y.At")), integer(t.arg("Offsets")), integer(U32(0))
	heights := []int{1}
	if t.wide {
		heights = []int{4, 1}
	}
	for _, height := range heights {
		limit := integer(t.arg("Rows"))
		asm.SUBQ(U8(height-1), limit)
		t.while(done, local(limit), func() {
			points := make([]GP, height)
			for i := range points {
				points[i] = integer(element(offsets, done, 8).Offset(8 * i))
			}
			column := integer(U32(0))
			t.while(column, t.arg("Cols"), func() {
				out := integer(y)
				for sums := range slices.Chunk(t.pairBlock(points, column, differences), micro.PairColumns/t.lanes) {
					for v, sum := range sums {
						asm.VMOVUPS(sum, element(out, column, 4).Offset(v*t.bytes()))
					}
					asm.ADDQ(t.arg("Y.Stride"), out)
				}
				asm.ADDQ(U8(micro.PairColumns), column)
			})
			for range height {
				asm.ADDQ(t.arg("Y.Stride"), y)
			}
			asm.ADDQ(U8(height), done)
		})
	}
}

// pairBlock returns the sums for the points at some offsets, row by row.
func (t *target) pairBlock(points []GP, column GP, differences bool) []Vec {
	across := micro.PairColumns / t.lanes
	sums := make([]Vec, len(points)*across)
	for i := range sums {
		sums[i] = t.zero()
	}
	x, z := integer(t.arg("X")), integer(t.arg("Z.At"))
	asm.LEAQ(element(z, column, 4), z)
	t.repeat(integer(t.arg("Depth")), func() {
		var features []Vec
		for _, point := range points {
			features = append(features, t.broadcast(element(x, point, 1)))
		}
		for v := range across {
			others := t.copy(Mem{Base: z, Disp: v * t.bytes()})
			for i, feature := range features {
				if differences {
					difference := t.sub(feature, others)
					asm.VFMADD231PS(difference, difference, sums[i*across+v])
				} else {
					asm.VFMADD231PS(others, feature, sums[i*across+v])
				}
			}
		}
		asm.ADDQ(U8(4), x)
		asm.ADDQ(t.arg("Z.Stride"), z)
	})
	return sums
}

// laneBits returns a mask as a bit for each lane.
func (t *target) laneBits(mask Op) GP {
	bits := asm.GP64()
	if t.wide {
		asm.KMOVW(mask, bits.As32())
	} else {
		asm.VMOVMSKPS(mask, bits.As32())
	}
	return bits
}

// pairMasks stores the mask that test gives for each vector of a PairTile.
func (t *target) pairMasks(test func(y, byColumn Mem, byRow Vec) Op) {
	rows, columns, masks, byRow := integer(t.arg("ByRow")), integer(t.arg("ByColumn")), integer(t.arg("Masks")), t.vec()
	width := max(t.lanes, 8) // whole bytes of mask
	t.pairRows(width, func() {
		asm.VBROADCASTSS(Mem{Base: rows}, byRow)
		asm.ADDQ(U8(4), rows)
	}, func(y Mem, column GP) {
		mask := func(vector int) Op {
			return test(y.Offset(vector*t.bytes()), element(columns, column, 4).Offset(vector*t.bytes()), byRow)
		}
		if t.wide {
			asm.KMOVW(mask(0), Mem{Base: masks})
		} else {
			bits := t.laneBits(mask(0))
			if t.lanes < width {
				upper := t.laneBits(mask(1))
				asm.IMUL3Q(U8(1<<t.lanes), upper, upper)
				asm.ADDQ(upper, bits)
			}
			asm.MOVB(bits.As8(), Mem{Base: masks})
		}
		asm.ADDQ(U8(width/8), masks)
	})
}

func (t *target) pairComplete() {
	minusTwo, share := t.number(-2), t.number(kernels.Cancellation)
	t.pairMasks(func(y, byColumn Mem, byRow Vec) Op {
		norms := t.add(byRow, byColumn)
		distance := t.fma(minusTwo, y, norms)
		asm.VMOVUPS(distance, y)
		return t.compare(distance, less, t.mul(norms, share))
	})
}

// exp2Series returns a polynomial within 1e-8 of 2^r for |r| ≤ ½: Taylor's of
// degree 7, with its last term traded for lower ones by Chebyshev's T₇.
func exp2Series() []float64 {
	c := []float64{1}
	for n := 1; n <= 7; n++ {
		c = append(c, c[n-1]*math.Ln2/float64(n))
	}
	c[5], c[3], c[1] = c[5]+c[7]*7/16, c[3]-c[7]*7/128, c[1]+c[7]*7/4096
	return c[:7]
}

func (t *target) pairExp() {
	const bias, nearest = 127, 8
	scale, least := t.scalar("Scale"), t.number(-bias)
	var series []Vec
	for _, c := range exp2Series() {
		series = append(series, t.number(c))
	}
	t.pairRows(2*t.lanes, func() {}, func(y Mem, _ GP) {
		for _, at := range []Mem{y, y.Offset(t.bytes())} {
			x, whole := t.max(least, t.mul(scale, at)), t.vec()
			if t.wide {
				asm.VRNDSCALEPS(U8(nearest), x, whole)
			} else {
				asm.VROUNDPS(U8(nearest), x, whole)
			}
			rest, power := t.sub(x, whole), t.copy(series[len(series)-1])
			for n := len(series) - 2; n >= 0; n-- {
				asm.VFMADD213PS(series[n], rest, power)
			}
			if t.wide {
				power = t.do(asm.VSCALEFPS, whole, power)
			} else {
				power = t.mul(power, t.do(asm.VPSLLD, U8(23), t.do(asm.VCVTPS2DQ, t.sub(whole, least))))
			}
			asm.VMOVUPS(power, at)
		}
	})
}

func (t *target) pairPower() {
	scale, shift, one := t.scalar("Scale"), t.scalar("Shift"), t.number(1)
	t.pairRows(t.lanes, func() {}, func(y Mem, _ GP) {
		base, power := t.fma(scale, y, shift), t.copy(one)
		t.repeat(integer(t.arg("Degree")), func() { asm.VMULPS(base, power, power) })
		asm.VMOVUPS(power, y)
	})
}

// combineRows is for rows whose elements have the given size.
func (t *target) combineRows(size int) {
	doubles := t.lanes / 2
	sum, weights, rows := integer(t.arg("Sum")), integer(t.arg("Weights")), integer(t.arg("Rows"))
	column, count := integer(U32(0)), integer(t.arg("Count"))
	t.while(column, t.arg("Cols"), func() {
		sums := make([]Vec, micro.CombinedColumns/doubles)
		for v := range sums {
			sums[v] = t.copy(element(sum, column, 8).Offset(v * t.bytes()))
		}
		i := integer(U32(0))
		t.while(i, count, func() {
			weight, row := t.broadcastDouble(element(weights, i, 8)), integer(element(rows, i, 8))
			for v := range sums {
				var value Op = element(row, column, size).Offset(v * doubles * size)
				if size == 4 {
					value = t.do(asm.VCVTPS2PD, value)
				}
				asm.VFMADD231PD(value, weight, sums[v])
			}
			asm.INCQ(i)
		})
		for v := range sums {
			asm.VMOVUPD(sums[v], element(sum, column, 8).Offset(v*t.bytes()))
		}
		asm.ADDQ(U8(micro.CombinedColumns), column)
	})
}
