package micro

import (
	"math"
	"unsafe"
)

// Update is an optimizer's step on Count float32 parameters.
type Update struct {
	Params, Grads, M, V unsafe.Pointer
	Count               int
	// The gradient is Clip·Grads + Decay·p, and p shrinks by Shrink·p.
	Clip, Decay, Shrink float32
	Beta1, Rest1        float32 // M = Beta1·M + Rest1·g
	Beta2, Rest2        float32 // V = Beta2·V + Rest2·g²
	Rate                float32
	Unbias, Epsilon     float32 // Adam divides by sqrt(Unbias·V) + Epsilon
}

// momentum shrinks parameter i and moves its M. It returns the gradient and M.
func (u *Update) momentum(i int) (g, m float32) {
	p := float(u.Params, 4*i)
	g = u.Clip**float(u.Grads, 4*i) + u.Decay**p
	*p -= u.Shrink * *p
	m = u.Beta1**float(u.M, 4*i) + u.Rest1*g
	*float(u.M, 4*i) = m
	return g, m
}

func sgd(u *Update) {
	for i := range u.Count {
		_, m := u.momentum(i)
		*float(u.Params, 4*i) -= u.Rate * m
	}
}

func adam(u *Update) {
	for i := range u.Count {
		g, m := u.momentum(i)
		v := float(u.V, 4*i)
		*v = u.Beta2**v + u.Rest2*g*g
		*float(u.Params, 4*i) -= u.Rate * (m / (float32(math.Sqrt(float64(u.Unbias**v))) + u.Epsilon))
	}
}
