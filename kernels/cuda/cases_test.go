package cuda

import (
	"maps"
	"slices"
	"testing"

	"github.com/quell/quell/kernels"
	"github.com/quell/quell/kernels/cases"
)

// checkVariants checks a case under each variant that can run it, and returns their names.
func checkVariants(t *testing.T, d *Device, c cases.Case, dtype kernels.DType) []string {
	t.Helper()
	expected, err := cases.Expect(c, dtype)
	if err != nil {
		t.Fatal(err)
	}
	var names []string
	d.choose = func(op kernels.Op, family []variant) (string, error) {
		for _, v := range slices.Concat(d.families(op)...) {
			names = append(names, v.name)
		}
		return family[0].name, nil
	}
	if _, err := expected.Check(d); err != nil {
		t.Errorf("%s, %v: %v", c.Name, dtype, err)
	}
	for _, name := range names[min(1, len(names)):] {
		d.choose = func(kernels.Op, []variant) (string, error) { return name, nil }
		if _, err := expected.Check(d); err != nil {
			t.Errorf("%s, %v, variant %s: %v", c.Name, dtype, name, err)
		}
	}
	return names
}

func TestEveryVariantPassesTheCases(t *testing.T) {
	onEachCard(t, func(t *testing.T, d *Device) {
		// The stand-in runs the same fp32 code on either card.
		dtypes := []kernels.DType{kernels.F32}
		if d.Info().BF16 {
			dtypes = []kernels.DType{kernels.BF16}
			if onHardware {
				dtypes = append(dtypes, kernels.F32)
			}
		}
		for _, dtype := range dtypes {
			ran := map[string]int{}
			for _, c := range cases.All() {
				if !c.Large || onHardware {
					for _, name := range checkVariants(t, d, c, dtype) {
						ran[name]++
					}
				}
			}
			t.Log(dtype, ran)
			want := len(tiles["conv_"+dtype.String()])
			if dtype == kernels.BF16 && d.card.hopper() {
				want += 2 * len(haloPositions)
			}
			if len(ran) < want {
				t.Errorf("%v: only the variants %v ran", dtype, slices.Sorted(maps.Keys(ran)))
			}
		}
	})
}
