package cases

import (
	"fmt"
	"unsafe"

	"github.com/quell/quell/kernels"
)

// twin stands for a second rank whose value i is i. The tests of package
// collective sum among real ones.
type twin struct{}

func (twin) Sum(t kernels.DType, values []byte) {
	if t == kernels.F64 {
		addIndices[float64](values)
	} else {
		addIndices[float32](values)
	}
}

func (r twin) Begin(t kernels.DType, values []byte) { r.Sum(t, values) }
func (twin) End()                                   {}

func addIndices[T float32 | float64](bytes []byte) {
	values := unsafe.Slice((*T)(unsafe.Pointer(&bytes[0])), len(bytes)/int(unsafe.Sizeof(T(0))))
	for i := range values {
		values[i] += T(i)
	}
}

func reduceCases() (list []Case) {
	for _, t := range []kernels.DType{kernels.F32, kernels.F64} {
		list = append(list, newCase(fmt.Sprint(t), 0, func(m *Maker) *kernels.AllReduce {
			return &kernels.AllReduce{X: m.Normal(m.Dense(t, kernels.Vector(37)), 0, 1), Ranks: twin{}}
		}))
	}
	return list
}
