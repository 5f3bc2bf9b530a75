package cpu_test

import (
	"flag"
	"fmt"
	"math"
	"os"
	"testing"

	"pgregory.net/rapid"

	"github.com/quell/quell/kernels"
	"github.com/quell/quell/kernels/cases"
)

// TestMain seeds the property tests; -rapid.seed and -rapid.checks override it.
func TestMain(m *testing.M) {
	for name, value := range map[string]string{"rapid.seed": "1", "rapid.nofailfile": "true"} {
		if err := flag.Set(name, value); err != nil {
			panic(err)
		}
	}
	os.Exit(m.Run())
}

// anyOf draws evenly from [low, high], where rapid prefers small numbers.
func anyOf(t *rapid.T, low, high int, name string) int {
	return low + int(rapid.Uint64().Draw(t, name)*0x9E3779B97F4A7C15>>33)%(high-low+1)
}

func drawChannels(t *rapid.T) int {
	return anyOf(t, 1, rapid.SampledFrom([]int{40, 9, 150}).Draw(t, "most channels"), "channels")
}

// drawAxis returns a window along an axis, and an extent in which it fits.
func drawAxis(t *rapid.T, size, stride int) (kernels.Axis, int) {
	axis := kernels.Axis{Size: anyOf(t, 1, size, "size"), Stride: anyOf(t, 1, stride, "stride")}
	axis.Pad = anyOf(t, 0, axis.Size-1, "pad")
	return axis, max(anyOf(t, 1, 30, "extent"), axis.Size-2*axis.Pad)
}

func drawLayer(t *rapid.T) cases.Layer {
	l := cases.Layer{Input: kernels.Shape{N: anyOf(t, 1, 3, "batch"), C: drawChannels(t)}, Outputs: drawChannels(t)}
	l.Window.Rows, l.Input.H = drawAxis(t, 7, 4)
	l.Window.Cols, l.Input.W = drawAxis(t, 7, 4)
	switch anyOf(t, 0, 7, "kind") {
	case 0, 1:
		l.Window = kernels.Square(3, 1, anyOf(t, 0, 3, "pad"))
		l.Input.H, l.Input.W = max(l.Input.H, 3), anyOf(t, 3, 70, "width")
	case 2:
		l.Input.N, l.Input.H, l.Input.W = anyOf(t, 1, 70, "batch"), l.Window.Rows.Size, l.Window.Cols.Size
		l.Window.Rows.Pad, l.Window.Cols.Pad = 0, 0
	case 3:
		l.Window = kernels.Square(1, anyOf(t, 1, 2, "stride"), 0)
	case 4:
		l.Outputs, l.Options = l.Input.C, cases.Depthwise
	case 5: // a strided input gradient has one phase to a panel
		l.Input.N, l.Input.C, l.Outputs = 1, 64, anyOf(t, 1, 12, "outputs")
	}
	for _, option := range []cases.Options{cases.Bias, cases.AddInPlace, cases.Gate, cases.Sums, cases.Sliced} {
		if rapid.Bool().Draw(t, option.String()) {
			l.Options |= option
		}
	}
	return l
}

// sized reports whether a layer is quick to check, and has outputs enough that
// the largest is not small by chance.
func sized(l cases.Layer) bool {
	pixels := l.Input.N * l.Window.Rows.Outputs(l.Input.H) * l.Window.Cols.Outputs(l.Input.W)
	weights := l.Outputs * l.Window.Rows.Size * l.Window.Cols.Size * l.Input.C
	return pixels*weights < 5e6 && min(pixels*l.Outputs, weights, l.Input.Len()) >= 16
}

func (devices checker) require(t *rapid.T, list ...cases.Case) {
	for _, c := range list {
		if _, err := devices.check(c); err != nil {
			t.Fatal(err)
		}
	}
}

func TestRandomLayers(t *testing.T) {
	devices := newChecker(t)
	rapid.Check(t, func(t *rapid.T) {
		devices.require(t, rapid.Custom(drawLayer).Filter(sized).Draw(t, "layer").Cases()...)
	})
}

func TestRandomPools(t *testing.T) {
	devices := newChecker(t)
	rapid.Check(t, func(t *rapid.T) {
		p := kernels.Pooling{Adaptive: rapid.Bool().Draw(t, "adaptive"), Average: rapid.Bool().Draw(t, "average")}
		x := kernels.Shape{N: anyOf(t, 1, 2, "batch"), C: anyOf(t, 1, 35, "channels")}
		p.Rows, x.H = drawAxis(t, 4, 3)
		p.Cols, x.W = drawAxis(t, 4, 3)
		y := kernels.Shape{N: x.N, H: p.Rows.Outputs(x.H), W: p.Cols.Outputs(x.W), C: x.C}
		if p.Adaptive {
			y.H, y.W = anyOf(t, 1, 9, "rows"), anyOf(t, 1, 9, "cols")
		}
		forward := func(m *cases.Maker) kernels.Op {
			op := &kernels.Pool{X: m.Input(x), Y: m.Activation(y), Pooling: p}
			if !p.Average {
				op.Index = m.Dense(kernels.U16, y)
			}
			return op
		}
		backward := func(m *cases.Maker) kernels.Op {
			op := &kernels.PoolGrad{DY: m.Input(y), DX: m.Activation(x), Pooling: p, Epilogue: kernels.Epilogue{Add: m.Input(x)}}
			if !p.Average {
				op.Index = m.Fill(m.Dense(kernels.U16, y), func(i int) float64 {
					top, bottom := p.Span(p.Rows, i/y.C/y.W%y.H, x.H, y.H)
					left, right := p.Span(p.Cols, i/y.C%y.W, x.W, y.W)
					return math.Floor(m.Rand.Float64() * float64((bottom-top)*(right-left)))
				})
			}
			return op
		}
		name := fmt.Sprint(x, y, p)
		devices.require(t, cases.Case{Name: "Pool/" + name, Build: forward}, cases.Case{Name: "PoolGrad/" + name, Build: backward})
	})
}

func TestRandomThinLayers(t *testing.T) {
	devices := newChecker(t)
	rapid.Check(t, func(t *rapid.T) {
		l := cases.Layer{
			Input:   kernels.Shape{N: anyOf(t, 1, 3, "batch"), H: anyOf(t, 3, 9, "height"), W: anyOf(t, 30, 70, "width"), C: anyOf(t, 1, 18, "inputs")},
			Outputs: anyOf(t, 1, 13, "outputs"), Window: kernels.Square(3, 1, anyOf(t, 0, 3, "pad")), Options: cases.Bias | cases.Sums,
		}
		devices.require(t, l.Cases()...)
	})
}
