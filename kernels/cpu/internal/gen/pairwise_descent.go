package main

import (
	"math"

	"github.com/quell/quell/kernels/cpu/internal/micro"
)

// contest is what makes a score win: its comparison, and the instruction that
// keeps the winner.
type contest struct {
	predicate U8
	keep      func(...Op)
	start     float64
}

// choose scores each vector of a Descent, stores the winner's Index, and
// returns its score in every lane. The arrays are named for at.
func (t *target) choose(c contest, arrays []string, score func(at func(array string) Mem) Vec) Vec {
	bases := map[string]GP{}
	for _, name := range arrays {
		bases[name] = integer(t.arg(name))
	}
	best, winners, indices, stride := t.number(c.start), t.zero(), t.iota(), t.word(uint32(t.lanes))
	v := integer(U32(0))
	t.while(v, integer(t.arg("Count")), func() {
		s := score(func(array string) Mem { return element(bases[array], v, 4) })
		t.replace(winners, t.compare(s, c.predicate, best), indices)
		c.keep(best, s, best)
		asm.VPADDD(stride, indices, indices)
		asm.ADDQ(U8(t.lanes), v)
	})
	spilled, overall := asm.AllocLocal(t.bytes()), t.acrossLanes(c.keep, best)
	asm.VMOVUPS(winners, spilled)
	lane, address := t.laneBits(t.compare(best, equal, overall)), asm.GP64()
	asm.BSFL(lane.As32(), lane.As32())
	asm.LEAQ(spilled, address)
	asm.MOVL(element(address, lane, 4), lane.As32())
	asm.MOVL(lane.As32(), t.arg("Index"))
	return overall
}

// acrossLanes returns the minimum or maximum of v in every lane.
func (t *target) acrossLanes(keep func(...Op), v Vec) Vec {
	if t.wide {
		v = t.do(keep, t.do(asm.VSHUFF32X4, U8(swapHalves), v, v), v)
		v = t.do(keep, t.do(asm.VSHUFF32X4, U8(swapNeighbours), v, v), v)
	} else if t.lanes == 8 {
		swapped := t.vec()
		asm.VPERM2F128(U8(1), v, v, swapped)
		v = t.do(keep, swapped, v)
	}
	v = t.do(keep, t.do(asm.VPERMILPS, U8(swapHalves), v), v)
	return t.do(keep, t.do(asm.VPERMILPS, U8(swapNeighbours), v), v)
}

func (t *target) stepPair() {
	step := t.scalar("Step")
	least := t.choose(contest{less, asm.VMINPS, math.Inf(1)}, []string{"Gradient", "Up", "I", "J"}, func(at func(string) Mem) Vec {
		g := t.fma(step, t.sub(t.copy(at("I")), at("J")), at("Gradient"))
		asm.VMOVUPS(g, at("Gradient"))
		return t.add(g, at("Up"))
	})
	asm.VMOVSS(least.AsX(), t.arg("Least"))
}

// chooseByGain chooses the greatest descent·weight, and stores the greatest descent as Gap.
func (t *target) chooseByGain(arrays []string, terms func(at func(string) Mem) (descent Vec, weight Op)) {
	gap := t.zero()
	t.choose(contest{greater, asm.VMAXPS, 0}, arrays, func(at func(string) Mem) Vec {
		descent, weight := terms(at)
		asm.VMAXPS(gap, descent, gap)
		return t.mul(descent, weight)
	})
	asm.VMOVSS(t.acrossLanes(asm.VMAXPS, gap).AsX(), t.arg("Gap"))
}

func (t *target) partner() {
	least, own, floor := t.scalar("Least"), t.scalar("Own"), t.number(micro.LeastCurvature)
	t.chooseByGain([]string{"Gradient", "Down", "Curvature", "I"}, func(at func(string) Mem) (Vec, Op) {
		excess := t.sub(t.add(t.copy(at("Gradient")), at("Down")), least)
		curvature := t.max(t.sub(t.add(own, at("Curvature")), at("I")), floor)
		if t.wide {
			asm.VRSQRT14PS(curvature, curvature)
		} else {
			asm.VRSQRTPS(curvature, curvature)
		}
		return excess, curvature
	})
}

func (t *target) stepOne() {
	step, zero := t.scalar("Step"), t.zero()
	t.chooseByGain([]string{"Gradient", "Up", "Down", "Curvature", "I"}, func(at func(string) Mem) (Vec, Op) {
		g := t.fma(step, at("I"), at("Gradient"))
		asm.VMOVUPS(g, at("Gradient"))
		return t.max(t.add(g, at("Down")), t.sub(zero, t.add(g, at("Up")))), at("Curvature")
	})
}
