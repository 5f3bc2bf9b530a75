package cases

import (
	"hash/fnv"
	"math"
	"math/rand/v2"

	"github.com/quell/quell/kernels"
	"github.com/quell/quell/kernels/reference"
)

const (
	guardBytes     = 512 // at least, before and after each tensor
	denseAlign     = 16
	packedChannels = 640
)

// block is the host's image of a device buffer.
type block struct{ bytes []byte }

func (b *block) Size() int { return len(b.bytes) }
func (*block) Free()       {}

// Maker makes a case's tensors on the host. A new tensor is NaN throughout, as
// are the gaps between its pixels and a guard at each end; inputs are then filled.
type Maker struct {
	Type kernels.DType // of activations
	Rand *rand.Rand    // seeded by the case's name

	align  int
	skewed bool // tensors get the least alignment allowed, not that of an allocation
	layout Options
	blocks []*block
	unused map[kernels.Shape]kernels.Tensor // the channels left in each Packed tensor
}

func newMaker(c Case, dtype kernels.DType, align int) *Maker {
	seed := fnv.New64a()
	seed.Write([]byte(c.Name))
	return &Maker{
		Type: dtype, Rand: rand.New(rand.NewPCG(seed.Sum64(), 0)),
		align: align, skewed: !c.Large, unused: map[kernels.Shape]kernels.Tensor{},
	}
}

// place gives t a block of its own.
func (m *Maker) place(t kernels.Tensor, align int) kernels.Tensor {
	t.Offset = kernels.RoundUp(guardBytes, align)
	if m.skewed {
		t.Offset += align
	}
	// Each block has its own signalling NaN, so that a write to a gap shows even
	// if the value is another block's gap, or was computed from this one's.
	nan := uint16(0x7f81 + len(m.blocks)%0x3f)
	if t.Type == kernels.F64 {
		nan = 0x7ff1
	}
	words := make([]uint16, kernels.RoundUp(t.Offset+t.Bytes()+guardBytes, 256)/2)
	for i := range words {
		words[i] = nan
	}
	b := &block{kernels.AsBytes(words)}
	m.blocks = append(m.blocks, b)
	t.Buffer = b
	return t
}

// Dense returns a new tensor that is not an activation.
func (m *Maker) Dense(t kernels.DType, s kernels.Shape) kernels.Tensor {
	return m.place(kernels.Dense(nil, 0, t, s), denseAlign)
}

// Activation returns a new activation.
func (m *Maker) Activation(s kernels.Shape) kernels.Tensor {
	align := max(m.align, m.Type.Size())
	if m.layout == Unaligned {
		align = m.Type.Size()
	}
	unit := align / m.Type.Size()
	wide := func(channels int) kernels.Tensor {
		return m.place(kernels.Activation(nil, 0, m.Type, shape(s.N, s.H, s.W, channels), align), align)
	}
	switch m.layout {
	case Sliced, Unaligned:
		before := unit * (1 + len(m.blocks)%3) // so that operands differ in stride
		return wide(before+s.C+2*unit).Channels(before, s.C)
	case Packed:
		image, taken := shape(s.N, s.H, s.W, 0), kernels.RoundUp(s.C, unit)
		rest := m.unused[image]
		if rest.C < taken {
			rest = wide(max(packedChannels, taken))
		}
		m.unused[image] = rest.Channels(taken, rest.C-taken)
		return rest.Channels(0, s.C)
	}
	return wide(s.C)
}

// Fill sets each element of t, in order, to value(i) rounded, and returns t.
func (m *Maker) Fill(t kernels.Tensor, value func(i int) float64) kernels.Tensor {
	values := make([]float64, t.Len())
	for i := range values {
		values[i] = value(i)
	}
	reference.Encode(t, t.Buffer.(*block).bytes, values)
	return t
}

// Normal fills t from a normal distribution, and returns it.
func (m *Maker) Normal(t kernels.Tensor, mean, deviation float64) kernels.Tensor {
	return m.Fill(t, func(int) float64 { return mean + deviation*m.Rand.NormFloat64() })
}

// Input returns a new activation from the standard normal distribution.
func (m *Maker) Input(s kernels.Shape) kernels.Tensor { return m.Normal(m.Activation(s), 0, 1) }

func (m *Maker) floats(n int) kernels.Tensor  { return m.Dense(kernels.F32, kernels.Vector(n)) }
func (m *Maker) doubles(n int) kernels.Tensor { return m.Dense(kernels.F64, kernels.Vector(n)) }

func (m *Maker) between(low, high float64) float64 { return low + (high-low)*m.Rand.Float64() }

func (m *Maker) uniform(t kernels.Tensor, low, high float64) kernels.Tensor {
	return m.Fill(t, func(int) float64 { return m.between(low, high) })
}

func (m *Maker) set(t kernels.Tensor, values ...float64) kernels.Tensor {
	return m.Fill(t, func(i int) float64 { return values[i] })
}

// sprinkleNaN turns about one element of t in twenty into NaN.
func (m *Maker) sprinkleNaN(t kernels.Tensor) {
	values := contents(t)
	for i := m.Rand.IntN(4); i < len(values); i += 1 + m.Rand.IntN(40) {
		values[i] = math.NaN()
	}
	m.set(t, values...)
}

// round returns v as an activation holds it.
func (m *Maker) round(v float64) float64 {
	if m.Type == kernels.BF16 {
		return float64(kernels.FromBF16(kernels.ToBF16(float32(v))))
	}
	return float64(float32(v))
}

// epilogue returns the epilogue that options ask for on the way to output.
func (m *Maker) epilogue(output kernels.Tensor, options Options) kernels.Epilogue {
	e := kernels.Epilogue{ReLU: options.has(ReLU), Ceiling: options.ceiling()}
	if options.has(AddInPlace) {
		e.Add = m.Normal(output, 0, 1)
	} else if options.has(Add) {
		e.Add = m.Input(output.Shape)
	}
	if options.has(Gate) {
		gates := []float64{0, math.Copysign(0, -1), -0.75, 1e-3, 0.5, 1, 3}
		e.Gate = m.Fill(m.Activation(output.Shape), func(int) float64 { return gates[m.Rand.IntN(len(gates))] })
	}
	return e
}

// structs returns a tensor that holds the bytes of values.
func structs[T any](m *Maker, values ...T) kernels.Tensor {
	bytes := kernels.AsBytes(values)
	return m.Fill(m.Dense(kernels.U8, kernels.Vector(len(bytes))), func(i int) float64 { return float64(bytes[i]) })
}

// contents returns the elements of a Maker's tensor.
func contents(t kernels.Tensor) []float64 { return reference.Decode(t, t.Buffer.(*block).bytes) }
