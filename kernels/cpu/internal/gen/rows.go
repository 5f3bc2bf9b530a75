package main

import (
	"strings"

	"github.com/quell/quell/kernels"
	"github.com/quell/quell/kernels/cpu/internal/micro"
)

// cursor is one vector of channels of one pixel in a kernel on [micro.Rows].
type cursor struct {
	*target
	dtype   kernels.DType
	pixels  map[string]GP // by the operand's name
	ahead   map[string]GP // likewise: pixels to prefetch, if not those that follow in memory
	channel GP
	mask    Op
}

func (c cursor) at(name string, dtype kernels.DType) Mem {
	return element(c.pixels[name], c.channel, dtype.Size())
}
func (c cursor) get(name string) Vec { return c.read(name, c.dtype) }

func (c cursor) read(name string, dtype kernels.DType) Vec {
	if ahead := c.ahead[name]; ahead != nil {
		asm.PREFETCHT1(element(ahead, c.channel, dtype.Size()))
	} else {
		prefetch(c.at(name, dtype))
	}
	return c.load(c.at(name, dtype), dtype)
}

// prefetch asks for memory further along a row than the processor would on its own.
func prefetch(at Mem) { asm.PREFETCHT0(at.Offset(2048)) }

func (c cursor) put(v Vec) {
	prefetch(c.at("Y", c.dtype))
	c.store(v, c.at("Y", c.dtype), c.dtype, c.mask)
}

// start returns a cursor at the first pixel of the operands, whose names are letters.
func (t *target) start(dtype kernels.DType, operands string) (c cursor, advance func()) {
	c = cursor{target: t, dtype: dtype, pixels: map[string]GP{}, ahead: map[string]GP{}}
	for _, name := range operands {
		c.pixels[string(name)] = integer(t.arg(string(name) + ".At"))
	}
	return c, func() {
		for _, name := range operands {
			asm.ADDQ(t.arg(string(name)+".Stride"), c.pixels[string(name)])
			if ahead := c.ahead[string(name)]; ahead != nil {
				asm.ADDQ(t.arg(string(name)+".Stride"), ahead)
			}
		}
	}
}

// elementwise visits the operands in the order of memory. Pixels of at most one
// vector have a loop of their own, with no branch but the last.
func (t *target) elementwise(dtype kernels.DType, operands string, body func(cursor)) {
	c, advance := t.start(dtype, operands)
	pixels := func(pixel func()) {
		t.repeat(integer(t.arg("Pixels")), func() {
			pixel()
			advance()
		})
		t.leave()
	}
	single := func(mask Op) {
		c.channel, c.mask = integer(U32(0)), mask
		pixels(func() { body(c) })
	}
	asm.CMPQ(t.arg("Channels"), U8(t.lanes))
	t.unless(asm.JNE, func() { single(nil) })
	row := t.channels(t.arg("Channels"))
	if t.halved {
		single(row.tail)
		return
	}
	asm.CMPQ(row.whole, U8(0))
	t.unless(asm.JNE, func() { single(row.tail) })
	pixels(func() {
		row.each(func(channel GP, mask Op) {
			c.channel, c.mask = channel, mask
			body(c)
		})
	})
}

// reduce adds Σa and Σa·b to Sums, a vector of channels at a time. Alternate
// pixels have their own sums, which halves the chains of dependent additions.
// That order hides the next addresses from the processor, so each call
// prefetches the pixels of the one after it.
func (t *target) reduce(dtype kernels.DType, operands string, terms func(cursor) (a, b Vec)) {
	t.channels(t.arg("Channels")).each(func(channel GP, mask Op) {
		c, advance := t.start(dtype, operands)
		c.channel, c.mask = channel, mask
		for _, name := range strings.Split(strings.ReplaceAll(operands, "Y", ""), "") {
			c.ahead[name] = integer(t.arg("Pixels"))
			asm.IMULQ(t.arg(name+".Stride"), c.ahead[name])
			asm.ADDQ(c.pixels[name], c.ahead[name])
		}
		sums := [2][2]Vec{{t.zero(), t.zero()}, {t.zero(), t.zero()}}
		pixel := func(sum [2]Vec) {
			a, b := terms(c)
			asm.VADDPS(a, sum[0], sum[0])
			asm.VFMADD231PS(a, b, sum[1])
			advance()
		}
		done := integer(U32(1))
		t.while(done, t.arg("Pixels"), func() {
			pixel(sums[0])
			pixel(sums[1])
			asm.ADDQ(U8(2), done)
		})
		t.when(t.arg("Pixels"), 1, func() { pixel(sums[0]) })
		row := integer(t.arg("Sums.At"))
		for i := range 2 {
			t.addDoubles(t.add(sums[0][i], sums[1][i]), element(row, channel, 8))
			asm.ADDQ(t.arg("Sums.Stride"), row)
		}
	})
}

// eitherWidth makes an AVX-512 kernel use half vectors for pixels that fit in
// one, since whole ones would straddle cache lines and overlap earlier stores.
func (t *target) eitherWidth(body func()) func() {
	return func() {
		if t.wide {
			t.lanes, t.halved = t.lanes/2, true
			asm.CMPQ(t.arg("Channels"), U8(t.lanes))
			t.unless(asm.JG, func() {
				body()
				t.leave()
			})
			t.lanes, t.halved = t.lanes*2, false
		}
		body()
	}
}

func (t *target) rowKernels() {
	for _, dtype := range t.types {
		for _, to := range t.types {
			t.set(t.kernel("move"+typeName(dtype)+"To"+typeName(to), micro.Rows{}, t.eitherWidth(func() { t.move(dtype, to) })), "Move[%d][%d]", int(dtype), int(to))
		}
		for _, k := range []struct {
			field string
			args  any
			write func(kernels.DType)
		}{
			{"Normalize", micro.Rows{}, t.normalize},
			{"NormGrad", micro.Rows{}, t.normGrad},
			{"Moments", micro.Rows{}, t.moments},
			{"NormGradSums", micro.Rows{}, t.normGradSums},
			{"Residual", micro.Rows{}, t.residual},
			{"Route", micro.Rows{}, t.route},
			{"MaxPool", micro.Pool{}, t.maxPool},
			{"AveragePool", micro.Pool{}, t.averagePool},
		} {
			t.set(t.kernel("rows"+k.field+typeName(dtype), k.args, t.eitherWidth(func() { k.write(dtype) })), "%s[%d]", k.field, int(dtype))
		}
	}
}

// rectifier is a ReLU. A limit that is NaN has no effect.
type rectifier struct {
	*target
	floor, ceiling Vec
}

func (r rectifier) apply(v Vec) {
	asm.VMAXPS(v, r.floor, v)
	asm.VMINPS(v, r.ceiling, v)
}

// gate zeroes g where y is at or past a limit.
func (r rectifier) gate(g, y Vec) {
	r.keep(g, r.compare(y, notAtMost, r.floor))
	r.keep(g, r.compare(y, notAtLeast, r.ceiling))
}

// move has a loop without branches for each of the commonest epilogues.
func (t *target) move(from, to kernels.DType) {
	flags, bias, relu := integer(t.arg("Flags")), integer(t.arg("Params.At")), rectifier{t, t.zero(), t.scalar("Ceiling")}
	loop := func(operands string, when func(flag int, step func())) {
		t.elementwise(to, operands, func(c cursor) {
			v := c.read("X", from)
			when(micro.WithBias, func() { asm.VADDPS(element(bias, c.channel, 4), v, v) })
			when(micro.WithAdd, func() { asm.VADDPS(c.get("P"), v, v) })
			when(micro.WithReLU, func() { relu.apply(v) })
			when(micro.WithGate, func() { relu.gate(v, c.get("Q")) })
			c.put(v)
		})
	}
	common := []int{0}
	if from == kernels.F32 {
		common = append(common, micro.WithBias|micro.WithReLU, micro.WithBias)
	}
	for _, known := range common {
		asm.CMPQ(flags, U8(known))
		t.unless(asm.JNE, func() {
			loop("XY", func(flag int, step func()) {
				if known&flag != 0 {
					step()
				}
			})
		})
	}
	loop("XYPQ", func(flag int, step func()) { t.when(flags, flag, step) })
}

// norm is the constants of a kernel of batch normalisation.
type norm struct {
	rows []GP
	relu rectifier
}

func (t *target) norm(rows int) norm {
	n := norm{relu: rectifier{t, t.scalar("Floor"), t.scalar("Ceiling")}, rows: []GP{integer(t.arg("Params.At"))}}
	for i := 1; i < rows; i++ {
		n.rows = append(n.rows, integer(n.rows[i-1]))
		asm.ADDQ(t.arg("Params.Stride"), n.rows[i])
	}
	return n
}

func (n norm) param(c cursor, row int) Mem { return element(n.rows[row], c.channel, 4) }

func (n norm) normalized(c cursor) (centred, y Vec) {
	centred = c.sub(c.get("X"), n.param(c, micro.Mean))
	return centred, c.fma(centred, n.param(c, micro.Gain), n.param(c, micro.Shift))
}

func (n norm) passed(c cursor) (g, centred Vec) {
	centred, y := n.normalized(c)
	g = c.get("P")
	n.relu.gate(g, y)
	return g, centred
}

func (t *target) normalize(dtype kernels.DType) {
	n := t.norm(micro.Shift + 1)
	loop := func(operands string) {
		t.elementwise(dtype, operands, func(c cursor) {
			_, y := n.normalized(c)
			if c.pixels["P"] != nil {
				y = t.add(y, c.get("P"))
			}
			n.relu.apply(y)
			c.put(y)
		})
	}
	t.when(t.arg("Flags"), micro.WithAdd, func() { loop("XYP") })
	loop("XY")
}

func (t *target) normGrad(dtype kernels.DType) {
	n := t.norm(micro.NormParams)
	t.elementwise(dtype, "XYP", func(c cursor) {
		g, centred := n.passed(c)
		c.put(t.fma(g, n.param(c, micro.Gain), t.fma(centred, n.param(c, micro.Slope), n.param(c, micro.Offset))))
	})
}

func (t *target) normGradSums(dtype kernels.DType) {
	t.reduce(dtype, "XP", t.norm(micro.Shift+1).passed)
}

func (t *target) moments(dtype kernels.DType) {
	t.reduce(dtype, "X", func(c cursor) (a, b Vec) {
		x := c.get("X")
		return x, x
	})
}

func (t *target) residual(dtype kernels.DType) {
	flags, scale := integer(t.arg("Flags")), t.scalar("Scale")
	t.reduce(dtype, "XYP", func(c cursor) (a, b Vec) {
		d := t.sub(c.get("X"), c.get("P"))
		t.when(flags, micro.WithStore, func() { c.put(t.mul(d, scale)) })
		return d, d
	})
}

func (t *target) route(dtype kernels.DType) {
	flags, scale, tap := integer(t.arg("Flags")), t.scalar("Scale"), t.scalar("Tap")
	t.elementwise(dtype, "XYP", func(c cursor) {
		v, y := c.get("X"), c.at("Y", kernels.F32)
		t.when(flags, micro.WithIndex, func() {
			t.keep(v, t.maskOf(asm.VPCMPEQD, tap, t.do(asm.VPMOVZXWD, c.at("P", kernels.U16))))
		})
		asm.VMOVUPS(t.fma(v, scale, y), y)
	})
}
