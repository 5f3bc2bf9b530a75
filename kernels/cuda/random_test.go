package cuda

import (
	goflag "flag"
	"math/rand/v2"
	"testing"

	"github.com/quell/quell/kernels"
	"github.com/quell/quell/kernels/cases"
)

var randomLayers = goflag.Int("layers", 25, "random layers to check in each precision")

// randomLayer leans towards the shapes that the planners have special cases for.
func randomLayer(random *rand.Rand) cases.Layer {
	oneOf := func(values ...int) int { return values[random.IntN(len(values))] }
	channels := func() int { return oneOf(1+random.IntN(40), 8*(2+random.IntN(16)), 8*(4+random.IntN(8))) }
	axis := func() kernels.Axis {
		size := oneOf(1, 2, 3, 3, 3, 4, 5, 7)
		return kernels.Axis{Size: size, Stride: oneOf(1, 1, 1, 2, 2, 3), Pad: oneOf(0, size/2, random.IntN(size+1))}
	}
	for {
		l := cases.Layer{
			Input:   kernels.Shape{N: oneOf(1, 2, 3, 9), H: 1 + random.IntN(oneOf(8, 40, 300)), W: 1 + random.IntN(oneOf(8, 40, 300)), C: channels()},
			Outputs: channels(), Window: kernels.Window{Rows: axis(), Cols: axis()},
			Options: cases.Options(oneOf(0, int(cases.Bias)) | oneOf(0, int(cases.Sliced)) |
				oneOf(0, int(cases.ReLU), int(cases.Gate), int(cases.AddInPlace), int(cases.Add|cases.Gate))),
		}
		if random.IntN(3) > 0 {
			l.Window.Cols = l.Window.Rows
		}
		w := l.Window
		outputs := l.Input.N * w.Rows.Outputs(l.Input.H) * w.Cols.Outputs(l.Input.W) * l.Outputs
		if outputs > 0 && outputs*w.Rows.Size*w.Cols.Size*l.Input.C < 3e7 && l.Input.Len()+outputs < 3e5 {
			return l
		}
	}
}

func TestRandomLayersUnderARandomVariant(t *testing.T) {
	inEachPrecision(t, func(t *testing.T, d *Device, dtype kernels.DType) {
		random := rand.New(rand.NewPCG(1, uint64(dtype)))
		var chosen string
		d.choose = func(_ kernels.Op, family []variant) (string, error) {
			chosen = family[random.IntN(len(family))].name
			return chosen, nil
		}
		for range *randomLayers {
			for _, c := range randomLayer(random).Cases() {
				if _, err := cases.Check(d, c, dtype); err != nil {
					t.Fatalf("%s, variant %s: %v", c.Name, chosen, err)
				}
			}
		}
	})
}
