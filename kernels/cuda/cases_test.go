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
		t.Errorf("%s: %v", c.Name, err)
	}
	for _, name := range names[min(1, len(names)):] {
		d.choose = func(kernels.Op, []variant) (string, error) { return name, nil }
		if _, err := expected.Check(d); err != nil {
			t.Errorf("%s, variant %s: %v", c.Name, name, err)
		}
	}
	return names
}

func checkCases(t *testing.T, d *Device, dtype kernels.DType, large bool) (ran map[string]int) {
	ran = map[string]int{}
	for _, c := range cases.All() {
		if c.Large == large {
			for _, name := range checkVariants(t, d, c, dtype) {
				ran[name]++
			}
		}
	}
	t.Log("cases by variant:", ran)
	return ran
}

func TestEveryVariantPassesTheCases(t *testing.T) {
	inEachPrecision(t, func(t *testing.T, d *Device, dtype kernels.DType) {
		want := len(tiles["conv_"+dtype.String()])
		if dtype == kernels.BF16 && d.card.hopper() {
			want += 2 * len(haloPositions)
		}
		if ran := checkCases(t, d, dtype, false); len(ran) < want {
			t.Errorf("only the variants %v ran", slices.Sorted(maps.Keys(ran)))
		}
	})
}

func TestEveryVariantPassesTheLargeCases(t *testing.T) {
	if !onHardware {
		t.Skip("too slow for the stand-in; set QUELL_TEST_GPU=1 on a machine with a GPU")
	}
	inEachPrecision(t, func(t *testing.T, d *Device, dtype kernels.DType) { checkCases(t, d, dtype, true) })
}
