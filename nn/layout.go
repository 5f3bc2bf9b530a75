package nn

import (
	"github.com/quell/quell/kernels"
	"github.com/quell/quell/nn/plan"
)

// kind is how training treats a parameter. The kinds lie in this order.
type kind int

const (
	decayed   kind = iota // trained, with weight decay
	undecayed             // trained
	statistic             // kept by batch norm
)

// parameter is a named tensor of a model.
type parameter struct {
	name  string
	kind  kind
	shape kernels.Shape // channels-last
	rank  int           // of its graph node
	flat  bool          // a file holds it as a matrix
	index int           // in the order of declaration

	distribution     // of its first values
	offset       int // in elements, within a part
}

// part is one of the flat float32 arrays with an entry for each trained
// parameter. The first also has the statistics.
type part int

const (
	values part = iota
	firstMoment
	secondMoment
)

// layout places a model's parameters. On a device and in a snapshot the parts
// follow one another, so that one copy moves them all.
type layout struct {
	parameters []*parameter
	ends       [statistic + 1]int // of each kind, in elements
}

// parameterAlign is 16 bytes in elements. The gaps that it leaves stay zero.
const parameterAlign = 4

func newLayout(parameters []*parameter) *layout {
	l, end := &layout{parameters: parameters}, 0
	for k := range l.ends {
		for _, p := range parameters {
			if p.kind == kind(k) {
				p.offset = end
				end += kernels.RoundUp(p.shape.Len(), parameterAlign)
			}
		}
		l.ends[k] = end
	}
	return l
}

// trained returns the length of each part but the first.
func (l *layout) trained() int { return l.ends[undecayed] }

// start returns the elements before a part. Each begins on a 256-byte boundary.
func (l *layout) start(of part) int {
	if of == values {
		return 0
	}
	return kernels.RoundUp(l.ends[statistic], 64) + int(of-1)*kernels.RoundUp(l.trained(), 64)
}

// entries yields each parameter in each part up to last that has it.
func (l *layout) entries(last part) func(yield func(*parameter, part) bool) {
	return func(yield func(*parameter, part) bool) {
		for of := range last + 1 {
			for _, p := range l.parameters {
				if (of == values || p.kind != statistic) && !yield(p, of) {
					return
				}
			}
		}
	}
}

// tensor returns p's entry in a part of the device's state.
func (l *layout) tensor(p *parameter, of part) kernels.Tensor {
	return kernels.Dense(plan.State, 4*(l.start(of)+p.offset), kernels.F32, p.shape)
}

// whole returns the trained entries of a part of the device's state.
func (l *layout) whole(of part) kernels.Tensor {
	return kernels.Dense(plan.State, 4*l.start(of), kernels.F32, kernels.Vector(l.trained()))
}
