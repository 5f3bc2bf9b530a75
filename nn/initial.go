package nn

import (
	"math"
	"sync"

	"github.com/quell/quell/kernels"
)

// Init is how a layer's weight and bias start. The fans are PyTorch's: the
// window's area times the weight's last axis (in) or its first (out).
type Init int

// The choices.
const (
	UniformInit     Init = iota // both uniform within ±1/sqrt(fan-in), as in PyTorch
	KaimingInit                 // normal with a variance of 2/fan-out, and no bias
	SmallNormalInit             // normal with a deviation of 0.01, and no bias
)

func (i Init) distributions(s kernels.Shape) (weight, bias distribution) {
	switch i {
	case KaimingInit:
		return distribution{deviation: float32(math.Sqrt(2 / float64(s.Pixels())))}, distribution{}
	case SmallNormalInit:
		return distribution{deviation: 0.01}, distribution{}
	default:
		uniform := distribution{bound: float32(1 / math.Sqrt(float64(s.H*s.W*s.C)))}
		return uniform, uniform
	}
}

// distribution is normal if it has a deviation, and else uniform within centre ± bound.
type distribution struct{ centre, bound, deviation float32 }

// quantileBits of a random word choose an interval of the normal quantiles.
const quantileBits = 12

// quantiles is a table because the inverse error function would take seconds
// over a large model. It ends at 3.7 deviations.
var quantiles = sync.OnceValue(func() *[1<<quantileBits + 1]float32 {
	var table [1<<quantileBits + 1]float32
	for i := range table {
		table[i] = float32(math.Sqrt2 * math.Erfinv(float64(2*i+1)/float64(len(table))-1))
	}
	return &table
})

// draw turns a random word into a value. The conversions forbid a fused
// multiply-add, so that all processors agree.
func (d *distribution) draw(word uint32) float32 {
	if d.deviation == 0 {
		return d.centre + float32(d.bound*(2*kernels.Unit(word)-1))
	}
	table, i := quantiles(), word>>(32-quantileBits)
	z := table[i] + float32(kernels.Unit(word<<quantileBits)*(table[i+1]-table[i]))
	return d.centre + float32(d.deviation*z)
}
