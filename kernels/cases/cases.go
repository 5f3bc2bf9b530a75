// Package cases is the one list of operations by which any [kernels.Device] is
// checked against package reference, and timed.
//
// Ordinary cases are small and awkward, and together hold about 2 GFLOP of
// convolution, so that they suit an emulator. Large cases have the shapes of
// real layers. A case's operands depend on its name and the activation type
// alone: a device's alignment decides only where they lie.
package cases

import (
	"fmt"
	"slices"
	"strings"

	"github.com/quell/quell/kernels"
)

// Case is one op with its operands.
type Case struct {
	// Name is unique in [All], has no spaces, and starts with the name of the
	// op and a slash: "Conv/3x13x13x5-8/k3s1p1/bias+relu".
	Name  string
	Large bool
	// Build makes the op, taking every operand from the Maker.
	Build func(*Maker) kernels.Op
}

// All returns the ordinary cases, then the large ones.
func All() []Case {
	return slices.Concat(convCases(), copyCases(), dropoutCases(), poolCases(), normCases(),
		lossCases(), updateCases(), reduceCases(), augmentCases(), pairwiseCases(), largeCases(), largePairwiseCases())
}

// Options is a set of optional operands and layouts. A case ignores those that
// its op does not have.
type Options uint

// The options. Without one of the last three, each activation has a buffer of
// its own and the least stride that the device allows.
const (
	Bias       Options = 1 << iota // Bias, or DBias
	Add                            // the epilogue's Add, or a batch norm's
	AddInPlace                     // the epilogue's Add, which is the output itself
	ReLU                           // the epilogue's ReLU, or a norm's Rectify
	Gate                           // the epilogue's Gate
	Ceiling                        // a Ceiling on the ReLU and the Gate
	Sums                           // Conv's Sums
	Depthwise                      // a convolution of each channel alone
	Sliced                         // each activation is a channel range of a wider tensor
	Packed                         // activations of one size are channel ranges of the same tensor
	Unaligned                      // like Sliced, at any element; for Copy only

	epilogues = Add | AddInPlace | ReLU | Gate | Ceiling
	layouts   = Sliced | Packed | Unaligned
)

// String joins the options' names with plus signs.
func (o Options) String() string {
	var names []string
	for i, name := range []string{"bias", "add", "inplace", "relu", "gate", "ceiling", "sums", "depthwise", "sliced", "packed", "unaligned"} {
		if o.has(1 << i) {
			names = append(names, name)
		}
	}
	return strings.Join(names, "+")
}

func (o Options) has(option Options) bool { return o&option != 0 }

// ceiling is low enough for many of a case's values to reach it.
func (o Options) ceiling() float32 {
	if o.has(Ceiling) {
		return 1
	}
	return 0
}

// newCase names a case after its op, and has its activations laid out as the
// options say.
func newCase[Op kernels.Op](detail string, options Options, build func(*Maker) Op) Case {
	var op Op
	return Case{
		Name: strings.TrimSuffix(fmt.Sprintf("%s/%s/%v", kernels.Name(op), detail, options), "/"),
		Build: func(m *Maker) kernels.Op {
			m.layout = options & layouts
			return build(m)
		},
	}
}

func shape(n, h, w, c int) kernels.Shape { return kernels.Shape{N: n, H: h, W: w, C: c} }

// window returns a window whose axes differ; each is {size, stride, pad}.
func window(rows, cols [3]int) kernels.Window {
	axis := func(a [3]int) kernels.Axis { return kernels.Axis{Size: a[0], Stride: a[1], Pad: a[2]} }
	return kernels.Window{Rows: axis(rows), Cols: axis(cols)}
}

func windowName(w kernels.Window) string {
	axis := func(a kernels.Axis) string { return fmt.Sprintf("k%ds%dp%d", a.Size, a.Stride, a.Pad) }
	if w.Rows == w.Cols {
		return axis(w.Rows)
	}
	return axis(w.Rows) + "," + axis(w.Cols)
}

// slide returns the shape that w gives over input, with the given channels.
func slide(w kernels.Window, input kernels.Shape, channels int) kernels.Shape {
	return shape(input.N, w.Rows.Outputs(input.H), w.Cols.Outputs(input.W), channels)
}

// withNaN returns c with some NaNs in the named operand.
func withNaN(c Case, name string) Case {
	return Case{Name: c.Name + "/nan", Build: func(m *Maker) kernels.Op {
		op := c.Build(m)
		for _, operand := range kernels.Operands(op) {
			if operand.Name == name {
				m.sprinkleNaN(*operand.Tensor)
			}
		}
		return op
	}}
}

// label returns text if it applies, as a part of a name.
func label(applies bool, text string) string {
	if applies {
		return text
	}
	return ""
}
