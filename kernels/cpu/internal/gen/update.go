package main

import (
	"github.com/quell/quell/kernels"
	"github.com/quell/quell/kernels/cpu/internal/micro"
)

func (t *target) updates() {
	t.set(t.kernel("sgd", micro.Update{}, func() { t.update(false) }), "SGD")
	t.set(t.kernel("adam", micro.Update{}, func() { t.update(true) }), "Adam")
}

func (t *target) update(adam bool) {
	params, grads, first, second := integer(t.arg("Params")), integer(t.arg("Grads")), integer(t.arg("M")), integer(t.arg("V"))
	t.channels(t.arg("Count")).each(func(i GP, mask Op) {
		p := t.copy(element(params, i, 4))
		g := t.fma(t.scalar("Clip"), element(grads, i, 4), t.mul(t.scalar("Decay"), p))
		asm.VFNMADD231PS(t.scalar("Shrink"), p, p)
		step := t.fma(t.scalar("Beta1"), element(first, i, 4), t.mul(t.scalar("Rest1"), g))
		t.store(step, element(first, i, 4), kernels.F32, mask)
		if adam {
			v := t.fma(t.scalar("Beta2"), element(second, i, 4), t.mul(t.mul(t.scalar("Rest2"), g), g))
			t.store(v, element(second, i, 4), kernels.F32, mask)
			step = t.do(asm.VDIVPS, t.add(t.do(asm.VSQRTPS, t.mul(v, t.scalar("Unbias"))), t.scalar("Epsilon")), step)
		}
		asm.VFNMADD231PS(t.scalar("Rate"), step, p)
		t.store(p, element(params, i, 4), kernels.F32, mask)
	})
}
