package nn

import (
	"bytes"
	"errors"
	"math"
	"slices"
	"strings"
	"testing"

	"github.com/quell/quell/data/picture"
	"github.com/quell/quell/kernels/reference"
)

func greySpec() Spec {
	spec := testSpec("small", 1, "none", 20, 24)
	spec.Architecture.Denoiser, spec.Channels, spec.Mean, spec.Std = true, 1, []float64{0}, []float64{1}
	return spec
}

func newRestorer(t *testing.T, model *Model, options PredictOptions) *Restorer {
	restorer := must(NewRestorer(model, options))
	t.Cleanup(restorer.Close)
	return restorer
}

func randomImage(f picture.Format) []uint8 {
	return randomBatch(Spec{Width: f.Width, Height: f.Height, Channels: f.Channels, Classes: []string{""}}, 1, 1).Images
}

// livelyModel has weights large enough for its result to vary with the image.
func livelyModel(spec Spec) *Model {
	model := must(NewModel(spec, 3))
	draw := model.source
	model.source = func(dst []float32, p *parameter, of part, first int) {
		draw(dst, p, of, first)
		for i := range dst {
			if dst[i] *= 2.5; p.name == "denoiser.head.bias" {
				dst[i] = 0
			}
		}
	}
	return model
}

func TestHaloCoversAllThatTheUNetSees(t *testing.T) {
	// With weights of 1 and no bias, a white dot turns all that sees it white.
	model := must(NewModel(greySpec(), 1))
	model.source = func(dst []float32, p *parameter, _ part, _ int) {
		for i := range dst {
			if dst[i] = 1; strings.HasSuffix(p.name, "bias") {
				dst[i] = 0
			}
		}
	}
	restorer := newRestorer(t, model, PredictOptions{Device: reference.New()})
	f, reach := picture.Format{Width: 288, Height: 1, Channels: 1}, 0
	for dot := 128; dot < 128+tileUnit; dot++ {
		pixels := make([]uint8, f.Len())
		pixels[dot] = 255
		seen := must(restorer.tiled(t.Context(), pixels, f))
		reach = max(reach, dot-bytes.IndexByte(seen, 255), bytes.LastIndexByte(seen, 255)-dot)
	}
	if reach > halo || reach <= halo-tileUnit {
		t.Errorf("the U-Net sees %d pixels far, and the halo is %d", reach, halo)
	}
}

func TestTilesGiveTheResultOfOnePass(t *testing.T) {
	spec := testSpec("small", 3, "none", 20, 24)
	spec.Architecture.Denoiser = true
	tiles, whole := newRestorer(t, livelyModel(spec), PredictOptions{}), newRestorer(t, livelyModel(spec), PredictOptions{})
	tiles.side = 3 * halo
	for _, f := range []picture.Format{{Width: 501, Height: 339, Channels: 3}, {Width: 3, Height: 777, Channels: 1}} {
		got, want := must(tiles.Restore(t.Context(), randomImage(f), f)), must(whole.Restore(t.Context(), randomImage(f), f))
		if slices.Max(want)-slices.Min(want) < 30 {
			t.Fatal("the result is too flat to show a seam")
		}
		for i := range want {
			if math.Abs(float64(got[i])-float64(want[i])) > 1 {
				t.Fatalf("%+v: value %d is %d, want %d", f, i, got[i], want[i])
			}
		}
	}
}

func TestRestorerAgreesWithThePredictorAndKeepsColours(t *testing.T) {
	spec := greySpec()
	spec.Architecture.Width, spec.Mean[0], spec.Std[0] = 3, 0.5, 0.25
	model, f := livelyModel(spec), picture.Format{Width: spec.Width, Height: spec.Height, Channels: 3}
	predictor, restorer := must(NewPredictor(model, PredictOptions{})), newRestorer(t, model, PredictOptions{})
	defer predictor.Close()
	for _, size := range [][2]int{{1, 1}, {5, 3}, {37, 2}, {61, 47}} {
		other := picture.Format{Width: size[0], Height: size[1], Channels: 3}
		if got := must(restorer.Restore(t.Context(), randomImage(other), other)); len(got) != other.Len() {
			t.Errorf("%+v gave %d bytes", other, len(got))
		}
	}
	pixels := randomImage(f)
	restored := must(restorer.Restore(t.Context(), pixels, f))
	for c := range 3 {
		var plane []uint8
		var got []float32
		for i := c; i < len(pixels); i += 3 {
			plane, got = append(plane, pixels[i]), append(got, float32(restored[i])/255)
		}
		out := Evaluation{Restore: true}
		check(t, predictor.Evaluate(Batch{Images: plane}, &out))
		expectClose(t, "a colour", got, out.Restored, 0.51/255/float64(slices.Max(out.Restored)))
	}

	spec.Architecture.Denoiser = false
	if _, err := NewRestorer(must(NewModel(spec, 1)), PredictOptions{}); !errors.Is(err, ErrNoDenoiser) {
		t.Errorf("got the error %v", err)
	}
}

func TestReshadeMendsOnlyWhatIsMissing(t *testing.T) {
	f, small := picture.Format{Width: 160, Height: 120, Channels: 1}, picture.Format{Width: 40, Height: 30, Channels: 1}
	disc := func(radius float64) []uint8 {
		pixels := bytes.Repeat([]uint8{220}, f.Len())
		for i := range pixels {
			if math.Hypot(float64(i%f.Width-70), float64(i/f.Width-60)) < radius {
				pixels[i] = 20
			}
		}
		return pixels
	}
	clean, hollow := disc(40), disc(40)
	for i, value := range disc(25) {
		hollow[i] += (220 - value) / 2
	}
	check(t, reshade(hollow, clean, f, small, func(sampled []uint8) ([]uint8, error) { return sampled, nil }))
	if centre, outside := hollow[60*f.Width+70], hollow[60*f.Width+150]; centre != 20 || outside != 220 {
		t.Errorf("the disc is %d and its ground %d, want 20 and 220", centre, outside)
	}
	good := disc(40)
	check(t, reshade(good, clean, f, small, func(sampled []uint8) ([]uint8, error) { return make([]uint8, len(sampled)), nil }))
	if !slices.Equal(good, clean) {
		t.Error("a wrong result at the small size spoilt a right one")
	}
}
