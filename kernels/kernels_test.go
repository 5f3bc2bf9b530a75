package kernels

import (
	"math"
	"slices"
	"testing"
	"unsafe"
)

type fakeBuffer struct{}

func (fakeBuffer) Size() int { return 0 }
func (fakeBuffer) Free()     {}

func f32(n, h, w, c int) Tensor { return Dense(fakeBuffer{}, 0, F32, Shape{n, h, w, c}) }

// The vectors are those published with Random123.
func TestPhiloxKnownAnswers(t *testing.T) {
	const ones = 0xffffffff
	for _, test := range []struct {
		key           [2]uint32
		counter, want [4]uint32
	}{
		{want: [4]uint32{0x6627e8d5, 0xe169c58d, 0xbc57ac4c, 0x9b00dbd8}},
		{[2]uint32{ones, ones}, [4]uint32{ones, ones, ones, ones}, [4]uint32{0x408f276d, 0x41c83b0e, 0xa20bc7c6, 0x6d5451fd}},
		{
			[2]uint32{0xa4093822, 0x299f31d0}, [4]uint32{0x243f6a88, 0x85a308d3, 0x13198a2e, 0x03707344},
			[4]uint32{0xd16cfe09, 0x94fdcceb, 0x5001e420, 0x24126ea1},
		},
	} {
		if got := Philox(test.key, test.counter); got != test.want {
			t.Errorf("Philox(%x, %x) = %x, want %x", test.key, test.counter, got, test.want)
		}
	}
}

func TestUnitIsOpenAndSymmetric(t *testing.T) {
	if low, high := Unit(0), Unit(math.MaxUint32); low != 0x1p-24 || high != 1-0x1p-24 {
		t.Errorf("Unit spans [%v, %v]", low, high)
	}
}

func TestToBF16(t *testing.T) {
	for bits, want := range map[uint32]uint16{
		0x3f807fff: 0x3f80, 0x3f808001: 0x3f81, // nearest
		0x3f808000: 0x3f80, 0x3f818000: 0x3f82, 0xbf818000: 0xbf82, // ties to even
		0x7f7fffff: 0x7f80, 0xff800000: 0xff80, 0x80000000: 0x8000,
	} {
		if got := ToBF16(math.Float32frombits(bits)); got != want {
			t.Errorf("ToBF16(%#x) = %#x, want %#x", bits, got, want)
		}
	}
	for _, bits := range []uint32{0x7f800001, 0x7fffffff, 0xffffffff} {
		if got := FromBF16(ToBF16(math.Float32frombits(bits))); !math.IsNaN(float64(got)) {
			t.Errorf("the NaN %#x became %v", bits, got)
		}
	}
}

func TestOutputsCountsTheWindowsThatFit(t *testing.T) {
	for i := range 5 * 4 * 4 * 12 {
		axis, inputs := Axis{Size: 1 + i%5, Stride: 1 + i/5%4, Pad: i / 20 % 4}, 1+i/80
		want := 0
		for want*axis.Stride-axis.Pad+axis.Size <= inputs+axis.Pad {
			want++
		}
		if got := axis.Outputs(inputs); got != want {
			t.Errorf("%+v.Outputs(%d) = %d, want %d", axis, inputs, got, want)
		}
	}
}

func TestCovers(t *testing.T) {
	image := Shape{N: 2, H: 3, W: 3, C: 4}
	for window, want := range map[Window]bool{
		Square(3, 1, 0): true, Square(3, 1, 1): false, Square(2, 1, 0): false,
		{Rows: Axis{3, 1, 0}, Cols: Axis{1, 1, 0}}: false,
	} {
		if got := window.Covers(image); got != want {
			t.Errorf("%+v.Covers(%v) = %v", window, image, got)
		}
	}
}

func TestSpan(t *testing.T) {
	for _, test := range []struct {
		pooling Pooling
		inputs  int
		want    [][2]int
	}{
		{Pooling{Window: Square(3, 2, 1)}, 5, [][2]int{{0, 2}, {1, 4}, {3, 5}}},
		{Pooling{Adaptive: true}, 5, [][2]int{{0, 2}, {1, 4}, {3, 5}}},
		{Pooling{Adaptive: true}, 2, [][2]int{{0, 1}, {0, 2}, {1, 2}}},
	} {
		for o, want := range test.want {
			if from, to := test.pooling.Span(test.pooling.Rows, o, test.inputs, len(test.want)); [2]int{from, to} != want {
				t.Errorf("%+v: output %d of %d inputs spans [%d, %d), want %v", test.pooling, o, test.inputs, from, to, want)
			}
		}
	}
}

func TestOperandsOfAClonePointIntoIt(t *testing.T) {
	x := f32(1, 1, 1, 1)
	op := &BatchNorm{X: x, Y: x, RunningMean: x, Norm: Norm{Gamma: x}}
	clone := Clone(op).(*BatchNorm)
	want := []Operand{
		{"X", &clone.X, true, false}, {"Y", &clone.Y, false, true},
		{"RunningMean", &clone.RunningMean, true, true}, {"Gamma", &clone.Gamma, true, false},
	}
	if got := Operands(clone); clone == op || !slices.Equal(got, want) {
		t.Errorf("got %+v, want %+v", got, want)
	}
}

func TestWorkOf(t *testing.T) {
	x, w, y := f32(2, 4, 4, 3), f32(5, 2, 2, 3), f32(2, 2, 2, 5)
	conv := Work{FLOP: 2 * 8 * 60, Bytes: 4 * (96 + 60 + 40)}
	for op, want := range map[Op]Work{
		&Conv{X: x, W: w, Y: y}:             conv,
		&ConvTranspose{X: y, W: w, Y: x}:    conv,
		&ConvWeightGrad{X: x, DY: y, DW: w}: conv,
		&Update{Params: w, Grads: w}:        {Bytes: 3 * 4 * 60},
	} {
		if got := WorkOf(op); got != want {
			t.Errorf("WorkOf(%s) = %+v, want %+v", Name(op), got, want)
		}
	}
}

// Kernels in other languages declare these structs field for field.
func TestStructsHaveNoPadding(t *testing.T) {
	if step, sample := unsafe.Sizeof(Step{}), len(AsBytes([]Sample{{}})); step != 32 || sample != 52 {
		t.Errorf("Step takes %d bytes and Sample %d, want 32 and 52", step, sample)
	}
}
