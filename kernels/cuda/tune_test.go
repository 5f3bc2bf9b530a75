package cuda

import (
	"os"
	"strings"
	"testing"

	"github.com/quell/quell/kernels"
	"github.com/quell/quell/kernels/cases"
	"github.com/quell/quell/kernels/cuda/standin"
)

var tunedLayer = cases.Layer{Input: kernels.Shape{N: 2, H: 8, W: 8, C: 64}, Outputs: 64, Window: kernels.Square(3, 1, 1), Options: cases.Bias}

// The tuner also rejects a variant whose bits differ from the others', so a silent log shows that none do.
func TestTheSelfCheckPassesGoodKernels(t *testing.T) {
	layers := []cases.Layer{
		tunedLayer,
		{Input: kernels.Shape{N: 2, H: 9, W: 7, C: 5}, Outputs: 12, Window: kernels.Square(5, 2, 1), Options: cases.Bias | cases.Add | cases.ReLU | cases.Gate},
		{Input: kernels.Shape{N: 8, H: 8, W: 8, C: 128}, Outputs: 128, Window: kernels.Square(3, 1, 1), Options: cases.Gate},
		{Input: kernels.Shape{N: 3, H: 4, W: 4, C: 72}, Outputs: 26, Window: kernels.Square(4, 1, 0), Options: cases.Bias},
	}
	inEachPrecision(t, func(t *testing.T, d *Device, dtype kernels.DType) {
		for _, layer := range layers {
			for _, c := range layer.Cases() {
				if _, err := cases.Check(d, c, dtype); err != nil {
					t.Errorf("%s: %v", c.Name, err)
				}
			}
		}
		if tuned := len(d.tuning.table.Microseconds); tuned != 3*len(layers) {
			t.Errorf("%d ops were tuned", tuned)
		}
	})
}

func TestSamplesReachEveryPartOfAResult(t *testing.T) {
	const sections = 256
	for _, length := range []int{1, 26, checkSamples, 2048 * 2048, 8 * 224 * 224 * 64, 1024 * 9 * 1024, 1 << 30} {
		count, stride := min(length, checkSamples), spread(length)
		elements, reached := map[int]bool{}, map[int]bool{}
		for i := range count {
			element := i * stride % length
			elements[element], reached[element*sections/length] = true, true
		}
		if len(elements) != count || len(reached) != min(length, sections) {
			t.Errorf("of %d values, %d are sampled, in %d of %d sections", length, len(elements), len(reached), sections)
		}
	}
}

func TestAWrongKernelIsSetAside(t *testing.T) {
	for _, test := range []struct {
		card            standin.Card
		c               cases.Case
		dtype           kernels.DType
		kernel, variant string
	}{
		{standin.GTX1080(), tunedLayer.Conv(), kernels.F32, "conv_fp32_64x64", "64x64"},
		{smallH100(), tunedLayer.ConvTranspose(), kernels.BF16, "halo_conv_transposed_64", "halo64x1"},
		// It is alone in its family, so the next family takes over.
		{smallH100(), tunedLayer.ConvWeightGrad(), kernels.BF16, "weight_grad_halo", "halo"},
	} {
		t.Run(test.kernel, func(t *testing.T) {
			pose(t, test.card)
			standin.Corrupt(t, test.kernel)
			var logged []string
			if _, err := cases.Check(open(t, &logged), test.c, test.dtype); err != nil {
				t.Error(err)
			}
			if !strings.Contains(strings.Join(logged, "\n"), "set aside kernel variant "+test.variant+" for") {
				t.Errorf("the log is %q", logged)
			}
		})
	}
}

func TestNothingRunsIfEveryKernelIsWrong(t *testing.T) {
	pose(t, standin.GTX1080())
	standin.Corrupt(t, "conv_fp32_parts")
	var logged []string
	_, err := cases.Check(open(t, &logged), tunedLayer.Conv(), kernels.F32)
	if err == nil || !strings.Contains(err.Error(), "no kernel gives the right result") || len(logged) != len(tiles["conv_fp32"]) {
		t.Errorf("the error is %v, and the log %q", err, logged)
	}
}

func TestTuningIsCached(t *testing.T) {
	pose(t, standin.GTX1080())
	// With the simple kernel spoilt, every trial fails: the case passes only if none is needed.
	passesUntried := func() bool {
		standin.Corrupt(t, "simple_conv_fp32")
		var logged []string
		_, err := cases.Check(open(t, &logged), tunedLayer.Conv(), kernels.F32)
		standin.Corrupt(t, "")
		return err == nil
	}
	d := open(t, nil)
	if _, err := cases.Check(d, tunedLayer.Conv(), kernels.F32); err != nil {
		t.Fatal(err)
	}
	if !passesUntried() {
		t.Error("a second device did not use the first one's table")
	}
	if err := os.WriteFile(d.tuning.path, []byte(`{"microseconds": {"Conv`), 0o600); err != nil {
		t.Fatal(err)
	}
	if passesUntried() {
		t.Error("a damaged table spared the self-check")
	}
	if _, err := cases.Check(open(t, nil), tunedLayer.Conv(), kernels.F32); err != nil {
		t.Errorf("after a damaged table: %v", err)
	}
}
