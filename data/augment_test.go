package data

import (
	"fmt"
	"maps"
	"math"
	"slices"
	"testing"

	"github.com/quell/quell/data/picture"
	"github.com/quell/quell/kernels"
)

func TestAugmentationFillsItsRanges(t *testing.T) {
	a := Augmentation{
		Rotation: 20, Shift: 0.1, Scale: 0.25, Brightness: 0.2, Contrast: 0.4,
		Corrupt: 0.6, Gaussian: Range{0.1, 0.3}, SaltPepper: Range{0.5, 0.5},
	}
	must(t, a.Check())
	const draws = 4000
	drawn := map[string][]float64{}
	for position := range uint64(draws) {
		s := a.Sample(7, position, picture.Format{Width: 41, Height: 21})
		var w [6]float64
		for i, v := range s.Warp {
			w[i] = float64(v)
		}
		for name, value := range map[string]float64{
			"degrees":           math.Atan2(w[3], w[0]) * 180 / math.Pi,
			"zoom":              math.Sqrt(w[0]*w[4] - w[1]*w[3]),
			"centre x":          w[0]*20 + w[1]*10 + w[2],
			"centre y":          w[3]*20 + w[4]*10 + w[5],
			"gain":              float64(s.Gain),
			"mid-grey":          float64(s.Gain/2 + s.Shift),
			noiseNames[s.Noise]: float64(s.Level),
		} {
			drawn[name] = append(drawn[name], value)
		}
	}
	for name, want := range map[string]Range{
		"degrees": {-20, 20}, "zoom": {0.8, 1.25}, "centre x": {15.9, 24.1}, "centre y": {7.9, 12.1},
		"gain": {0.6, 1.2}, "mid-grey": {0.3, 0.7}, "gaussian": a.Gaussian, "saltpepper": a.SaltPepper,
	} {
		low, high := slices.Min(drawn[name]), slices.Max(drawn[name])
		if !(max(math.Abs(low-want[0]), math.Abs(high-want[1])) <= (want[1]-want[0])/100) {
			t.Errorf("%s runs from %g to %g, want %v", name, low, high, want)
		}
	}
	for name, want := range map[string]string{"clean": "0.4", "gaussian": "0.3", "uniform": "0.0", "saltpepper": "0.3"} {
		expect(t, "share of "+name, fmt.Sprintf("%.1f", float64(len(drawn[name]))/draws), want)
	}
}

func TestFadeSparesNoisySamples(t *testing.T) {
	a := Augmentation{Fade: 0.8, Corrupt: 0.5, Gaussian: Range{0.1, 0.3}}
	faintest := map[kernels.Noise]float32{kernels.NoNoise: 1, kernels.Gaussian: 1}
	for position := range uint64(1000) {
		s := a.Sample(7, position, picture.Format{Width: 8, Height: 8})
		faintest[s.Noise] = min(faintest[s.Noise], s.Gain)
	}
	expect(t, "least gains", fmt.Sprintf("%.1f %.1f", faintest[kernels.NoNoise], faintest[kernels.Gaussian]), "0.2 1.0")
}

func TestSharpSamplesMoveByWholePixels(t *testing.T) {
	a, whole := Augmentation{Rotation: 10, Scale: 0.1, Shift: 0.2, Sharp: 0.3}, 0
	for position := range uint64(1000) {
		warp := a.Sample(7, position, picture.Format{Width: 40, Height: 21}).Warp
		if !slices.ContainsFunc(warp[:], func(v float32) bool { return v != float32(int(v)) }) {
			whole++
		}
	}
	expect(t, "share of whole-pixel warps", fmt.Sprintf("%.1f", float64(whole)/1000), "0.3")
}

func TestCoarseNoiseIsWeakerAndSparesSaltAndPepper(t *testing.T) {
	a := Augmentation{Corrupt: 1, Coarse: 0.5, Gaussian: Range{0.5, 0.5}, SaltPepper: Range{0.5, 0.5}}
	drawn := map[string]bool{}
	for position := range uint64(200) {
		s := a.Sample(7, position, picture.Format{Width: 8, Height: 8})
		drawn[fmt.Sprintf("%s:%.1f/%d", noiseNames[s.Noise], s.Level, s.Grain)] = true
	}
	expect(t, "noises", slices.Sorted(maps.Keys(drawn)), "[gaussian:0.3/1 gaussian:0.3/2 gaussian:0.3/3 gaussian:0.5/0 saltpepper:0.5/0]")
}

func TestFlips(t *testing.T) {
	for a, want := range map[Augmentation]string{
		{}:                     "map[[0 0]:true]",
		{FlipHorizontal: true}: "map[[0 0]:true [4 0]:true]",
		{FlipVertical: true}:   "map[[0 0]:true [0 2]:true]",
	} {
		corners := map[[2]float32]bool{}
		for position := range uint64(32) {
			w := a.Sample(0, position, picture.Format{Width: 5, Height: 3}).Warp
			corners[[2]float32{w[2], w[5]}] = true
		}
		expect(t, "sources of the first pixel", corners, want)
	}
}

func TestCorruptedOnlyAddsNoise(t *testing.T) {
	for index := range 20 {
		s := DefaultAugmentation().Corrupted(index)
		if s.Noise == kernels.NoNoise || s.Warp != kernels.Unchanged().Warp || s.Gain != 1 || s.Shift != 0 {
			t.Errorf("image %d: %v", index, s)
		}
	}
}

func TestAugmentationCheck(t *testing.T) {
	must(t, DefaultAugmentation().Check())
	for phrase, a := range map[string]Augmentation{
		"rotation is -1":        {Rotation: -1},
		"shift is NaN":          {Shift: math.NaN()},
		"uniform is [0.5, 0.1]": {Uniform: Range{0.5, 0.1}},
		"saltpepper is [0, 20]": {SaltPepper: Range{0, 20}},
		"no noise is":           {Corrupt: 0.5},
	} {
		expectError(t, a.Check(), phrase)
	}
}

func TestParseNoise(t *testing.T) {
	for text, want := range map[string]Noise{
		"clean": {}, "gaussian:0.3": {kernels.Gaussian, 0.3}, "uniform:2": {kernels.Uniform, 2}, "saltpepper:0.05": {kernels.SaltPepper, 0.05},
	} {
		var got Noise
		must(t, got.UnmarshalText([]byte(text)))
		if got != want || got.String() != text {
			t.Errorf("%s: got %#v, which prints as %v", text, got, got)
		}
	}
	for text, phrase := range map[string]string{
		"": "unknown noise", "blur:1": "use gaussian:S", "gaussian": "needs a number", "uniform:0,5": "as in uniform:0.2",
		"gaussian:-1": "from 0 to", "gaussian:nan": "from 0 to", "gaussian:25": "pixels run from 0 to 1", "saltpepper:1.5": "from 0 to 1",
	} {
		_, err := ParseNoise(text)
		expectError(t, err, phrase)
	}
}
