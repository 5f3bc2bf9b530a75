package data

import (
	"errors"
	"fmt"
	"math"

	"github.com/quell/quell/data/picture"
	"github.com/quell/quell/kernels"
)

// Range is the least and the greatest level of a noise.
type Range [2]float64

// Augmentation says how training images are varied. Each amount is the most in
// either direction, and is drawn uniformly for each sample. The zero
// Augmentation changes nothing.
type Augmentation struct {
	Rotation   float64 `json:"rotation"   toml:"rotation"`   // degrees
	Shift      float64 `json:"shift"      toml:"shift"`      // share of the width and of the height
	Scale      float64 `json:"scale"      toml:"scale"`      // sizes from 1/(1+Scale) to 1+Scale
	Brightness float64 `json:"brightness" toml:"brightness"` // added, on the [0, 1] scale
	Contrast   float64 `json:"contrast"   toml:"contrast"`   // gains from 1-Contrast to 1+Contrast/2, about mid-grey
	// Fade multiplies the gain of samples that get no noise by 1-Fade to 1. A
	// faint image under heavy noise has nothing left to learn from.
	Fade float64 `json:"fade" toml:"fade"`
	// Sharp is the share of samples that only move by whole pixels. Any other
	// warp blurs fine texture, which the images that a model is used on keep.
	Sharp float64 `json:"sharp" toml:"sharp"`

	// Each flip mirrors half of the samples. Many classes do not survive that.
	FlipHorizontal bool `json:"flip_horizontal" toml:"flip_horizontal"`
	FlipVertical   bool `json:"flip_vertical"   toml:"flip_vertical"`

	// Corrupt is the share of samples that get noise, of a kind chosen evenly
	// among those whose range is not zero.
	Corrupt    float64 `json:"corrupt"    toml:"corrupt"`
	Gaussian   Range   `json:"gaussian"   toml:"gaussian"`
	Uniform    Range   `json:"uniform"    toml:"uniform"`
	SaltPepper Range   `json:"saltpepper" toml:"saltpepper"`
	// Coarse is the share of Gaussian and uniform noise that comes in squares of
	// 2, 4 or 8 pixels, at a lower level. Real noise is seldom independent from
	// pixel to pixel, and a network that has seen no other takes it for content.
	Coarse float64 `json:"coarse" toml:"coarse"`
}

// DefaultAugmentation returns the settings that teach a network to withstand
// noise from clean images alone.
func DefaultAugmentation() Augmentation {
	return Augmentation{
		Rotation: 10, Shift: 0.08, Scale: 0.15, Sharp: 0.5, Brightness: 0.1, Contrast: 0.2, Fade: 0.8,
		Corrupt: 0.75, Gaussian: Range{0.05, 0.4}, Uniform: Range{0.1, 0.6}, SaltPepper: Range{0, 0.3}, Coarse: 0.4,
	}
}

// WithNoise returns a with the noise of [DefaultAugmentation].
func (a Augmentation) WithNoise() Augmentation {
	d := DefaultAugmentation()
	a.Corrupt, a.Gaussian, a.Uniform, a.SaltPepper, a.Coarse = d.Corrupt, d.Gaussian, d.Uniform, d.SaltPepper, d.Coarse
	return a
}

// WithoutNoise returns a with no noise, and on average as much fading.
func (a Augmentation) WithoutNoise() Augmentation {
	a.Fade, a.Corrupt = a.Fade*(1-a.Corrupt), 0
	return a
}

// levels returns the range for each kind of noise.
func (a Augmentation) levels() [len(noiseNames)]Range {
	return [...]Range{kernels.Gaussian: a.Gaussian, kernels.Uniform: a.Uniform, kernels.SaltPepper: a.SaltPepper}
}

// Check names the first setting that is out of range.
func (a Augmentation) Check() error {
	for _, s := range []struct {
		name        string
		value, most float64
	}{
		{"rotation", a.Rotation, 180}, {"shift", a.Shift, 0.5}, {"scale", a.Scale, 3},
		{"brightness", a.Brightness, 1}, {"contrast", a.Contrast, 1}, {"fade", a.Fade, 1},
		{"sharp", a.Sharp, 1}, {"corrupt", a.Corrupt, 1}, {"coarse", a.Coarse, 1},
	} {
		if !(s.value >= 0 && s.value <= s.most) {
			return fmt.Errorf("augmentation: %s is %g and must be from 0 to %g", s.name, s.value, s.most)
		}
	}
	for kind, r := range a.levels() {
		if limit := maxLevel(kernels.Noise(kind)); !(0 <= r[0] && r[0] <= r[1] && r[1] <= limit) {
			return fmt.Errorf("augmentation: %s is [%g, %g] and must be a least and a greatest level from 0 to %g",
				noiseNames[kind], r[0], r[1], limit)
		}
	}
	if a.Corrupt > 0 && a.levels() == (Augmentation{}).levels() {
		return errors.New("augmentation: corrupt is set but no noise is: give gaussian, uniform or saltpepper a range")
	}
	return nil
}

// Corrupted returns a treatment that only adds noise, drawn from the ranges, to
// the image with the given index. Its seed is fixed, so that validation scores
// compare from epoch to epoch.
func (a Augmentation) Corrupted(index int) kernels.Sample {
	s := kernels.Unchanged()
	a.addNoise(&s, draw(validationSeed, forNoise, uint64(index), 0))
	return s
}

func (a Augmentation) addNoise(s *kernels.Sample, words [4]uint32) {
	levels := a.levels()
	kinds := make([]kernels.Noise, 0, len(noiseNames))
	for kind, r := range levels {
		if r[1] > 0 {
			kinds = append(kinds, kernels.Noise(kind))
		}
	}
	if len(kinds) == 0 {
		return
	}
	s.Noise = kinds[words[2]%uint32(len(kinds))]
	r := levels[s.Noise]
	s.Level = float32(r[0] + (r[1]-r[0])*float64(kernels.Unit(words[3])))
	s.Key = [2]uint32(words[:2])
}

// Sample draws the treatment of the training sample at position, as a [Loader] does.
func (a Augmentation) Sample(seed, position uint64, f picture.Format) kernels.Sample {
	warp, tone := draw(seed, forWarp, position, 0), draw(seed, forTone, position, 0)
	more := draw(seed, forTone, position, 1)

	// The warp leads from output to source, about the image's centre.
	sin, cos := math.Sincos(signed(warp[0]) * a.Rotation * math.Pi / 180)
	zoom := math.Pow(1+a.Scale, signed(warp[1]))
	dx, dy := signed(warp[2])*a.Shift*float64(f.Width), signed(warp[3])*a.Shift*float64(f.Height)
	if float64(kernels.Unit(more[1])) < a.Sharp {
		sin, cos, zoom, dx, dy = 0, 1, 1, math.Round(dx), math.Round(dy)
	}
	xx, xy, yx, yy := zoom*cos, -zoom*sin, zoom*sin, zoom*cos
	if a.FlipHorizontal && tone[2]&1 != 0 {
		xx, yx = -xx, -yx
	}
	if a.FlipVertical && tone[2]&2 != 0 {
		xy, yy = -xy, -yy
	}
	cx, cy := float64(f.Width-1)/2, float64(f.Height-1)/2
	x := cx - xx*cx - xy*cy + dx
	y := cy - yx*cx - yy*cy + dy

	// Gains lean below one, since those above it clip the image.
	gain := 1 + a.Contrast*(1.5*float64(kernels.Unit(tone[0]))-1)
	corrupt := float64(kernels.Unit(tone[3])) < a.Corrupt
	if !corrupt {
		gain *= 1 - a.Fade*float64(kernels.Unit(more[0]))
	}
	s := kernels.Sample{
		Warp:  [6]float32{float32(xx), float32(xy), float32(x), float32(yx), float32(yy), float32(y)},
		Gain:  float32(gain),
		Shift: float32((1-gain)/2 + signed(tone[1])*a.Brightness),
	}
	if corrupt {
		a.addNoise(&s, draw(seed, forNoise, position, 0))
		if s.Noise != kernels.SaltPepper && float64(kernels.Unit(more[2])) < a.Coarse {
			s.Grain, s.Level = 1+more[3]%3, 0.6*s.Level
		}
	}
	return s
}

// signed maps a random word into (-1, 1).
func signed(word uint32) float64 { return 2*float64(kernels.Unit(word)) - 1 }
