package main

import (
	"fmt"

	"github.com/mmcloughlin/avo/operand"
)

func (t *target) label() operand.LabelRef {
	t.labels++
	return operand.LabelRef(fmt.Sprint("l", t.labels))
}

// integer returns a new register that holds src.
func integer(src Op) GP {
	r := asm.GP64()
	asm.MOVQ(src, r)
	return r
}

// local returns a new stack slot that holds src, for loops short of registers.
func local(src Op) Mem {
	slot := asm.AllocLocal(8)
	asm.MOVQ(integer(src), slot)
	return slot
}

// repeat runs body, at least once, while counting counter down to zero.
func (t *target) repeat(counter Op, body func()) {
	top := t.label()
	asm.Label(string(top))
	body()
	asm.DECQ(counter)
	asm.JNZ(top)
}

// countDown runs body, at least once, while taking step from counter leaves some.
func (t *target) countDown(counter Op, step int, body func()) {
	top := t.label()
	asm.Label(string(top))
	body()
	asm.SUBQ(U8(step), counter)
	asm.JG(top)
}

// while runs body as long as i < limit.
func (t *target) while(i GP, limit Op, body func()) {
	asm.CMPQ(i, limit)
	t.unless(asm.JGE, func() {
		top := t.label()
		asm.Label(string(top))
		body()
		asm.CMPQ(i, limit)
		asm.JL(top)
	})
}

// unless runs body if the conditional jump is not taken.
func (t *target) unless(jump func(Op), body func()) {
	end := t.label()
	jump(end)
	body()
	asm.Label(string(end))
}

// when runs body if flags has the bit set.
func (t *target) when(flags Op, bit int, body func()) {
	asm.TESTQ(U32(bit), flags)
	t.unless(asm.JZ, body)
}

// channels is a walk along a row, a vector at a time.
type channels struct {
	*target
	count, whole GP // all channels, and those in whole vectors
	tail         Op // the lanes of the last, partial vector
}

func (t *target) channels(count Op) channels {
	c := channels{target: t, count: integer(count), whole: integer(count)}
	asm.ANDQ(I32(-t.lanes), c.whole)
	rest := integer(count)
	asm.SUBQ(c.whole, rest)
	c.tail = t.maskOf(asm.VPCMPGTD, t.iota(), t.spread(rest))
	return c
}

// each runs body for each vector, with its first channel and the mask that its
// stores need, which is nil for a whole vector.
func (c channels) each(body func(channel GP, mask Op)) {
	channel := integer(U32(0))
	c.while(channel, c.whole, func() {
		body(channel, nil)
		asm.ADDQ(U8(c.lanes), channel)
	})
	asm.CMPQ(channel, c.count)
	c.unless(asm.JGE, func() { body(channel, c.tail) })
}

// element returns the address of element i of a row of the given element size.
func element(row, i GP, size int) Mem { return Mem{Base: row, Index: i, Scale: uint8(size)} }
