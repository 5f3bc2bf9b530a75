package reference

import (
	"encoding/binary"
	"math"
	"runtime"
	"sync"

	"github.com/quell/quell/kernels"
)

// Decode returns the elements of t in order, with no gaps. Memory is a copy of
// t's buffer, from its start.
func Decode(t kernels.Tensor, memory []byte) []float64 {
	values := make([]float64, t.Len())
	eachElement(t, memory, func(i int, b []byte) {
		switch t.Type {
		case kernels.F32:
			values[i] = float64(math.Float32frombits(binary.NativeEndian.Uint32(b)))
		case kernels.BF16:
			values[i] = float64(kernels.FromBF16(binary.NativeEndian.Uint16(b)))
		case kernels.F64:
			values[i] = math.Float64frombits(binary.NativeEndian.Uint64(b))
		case kernels.U8:
			values[i] = float64(b[0])
		case kernels.U16:
			values[i] = float64(binary.NativeEndian.Uint16(b))
		case kernels.I32:
			values[i] = float64(int32(binary.NativeEndian.Uint32(b)))
		}
	})
	return values
}

// Encode is the inverse of [Decode]. It rounds values to t's type, and leaves
// the rest of memory alone.
func Encode(t kernels.Tensor, memory []byte, values []float64) {
	eachElement(t, memory, func(i int, b []byte) {
		switch v := values[i]; t.Type {
		case kernels.F32:
			binary.NativeEndian.PutUint32(b, math.Float32bits(float32(v)))
		case kernels.BF16:
			binary.NativeEndian.PutUint16(b, kernels.ToBF16(float32(v)))
		case kernels.F64:
			binary.NativeEndian.PutUint64(b, math.Float64bits(v))
		case kernels.U8:
			b[0] = uint8(v)
		case kernels.U16:
			binary.NativeEndian.PutUint16(b, uint16(v))
		case kernels.I32:
			binary.NativeEndian.PutUint32(b, uint32(int32(v)))
		}
	})
}

// eachElement visits the memory that starts at each element of t.
func eachElement(t kernels.Tensor, memory []byte, visit func(i int, b []byte)) {
	size := t.Type.Size()
	for pixel := range t.Pixels() {
		for c := range t.C {
			visit(pixel*t.C+c, memory[t.Offset+(pixel*t.Stride+c)*size:])
		}
	}
}

// array is a dense tensor of float64.
type array struct {
	kernels.Shape
	values []float64
}

func zeros(s kernels.Shape) array { return array{s, make([]float64, s.Len())} }

// pixel returns the channels at (n, h, w).
func (a *array) pixel(n, h, w int) []float64 { return a.values[((n*a.H+h)*a.W+w)*a.C:][:a.C] }

// sample returns all of sample n.
func (a *array) sample(n int) []float64 {
	size := a.H * a.W * a.C
	return a.values[n*size:][:size]
}

// load reads t. An operand that was left out gives no values.
func load(t kernels.Tensor) array {
	if !t.Present() {
		return array{}
	}
	return array{t.Shape, Decode(t, t.Buffer.(*buffer).bytes)}
}

// store writes t, unless it was left out.
func store(t kernels.Tensor, values []float64) {
	if t.Present() {
		Encode(t, t.Buffer.(*buffer).bytes, values)
	}
}

// loadStructs reads n values of type T from the bytes of t.
func loadStructs[T any](t kernels.Tensor, n int) []T {
	values := make([]T, n)
	bytes := kernels.AsBytes(values)
	copy(bytes, t.Buffer.(*buffer).bytes[t.Offset:][:len(bytes)])
	return values
}

// eachPixel visits the pixels of s in order.
func eachPixel(s kernels.Shape, visit func(n, h, w int)) {
	for n := range s.N {
		for h := range s.H {
			for w := range s.W {
				visit(n, h, w)
			}
		}
	}
}

// parallel calls f for each i in [0, n), on all cores.
func parallel(n int, f func(i int)) {
	var group sync.WaitGroup
	workers := min(n, runtime.GOMAXPROCS(0))
	for worker := range workers {
		group.Go(func() {
			for i := worker * n / workers; i < (worker+1)*n/workers; i++ {
				f(i)
			}
		})
	}
	group.Wait()
}

func sum(x []float64) (total float64) {
	for _, v := range x {
		total += v
	}
	return total
}

func dot(x, y []float64) (total float64) {
	y = y[:len(x)]
	for i, v := range x {
		total += v * y[i]
	}
	return total
}

// addScaled adds scale·x to y.
func addScaled(y []float64, scale float64, x []float64) {
	y = y[:len(x)]
	for i, v := range x {
		y[i] += scale * v
	}
}
