package data

import (
	"fmt"
	"strconv"
	"strings"

	"github.com/quell/quell/kernels"
)

// evaluationSeed fixes the noise that models are scored under, so that every
// model sees the same corrupted images. Validation draws from another seed.
const (
	evaluationSeed = 0x7e57_0000_0000
	validationSeed = 0x7a11_0000_0000
)

// maxAdditiveLevel is far past the level at which no image is left.
const maxAdditiveLevel = 10

var noiseNames = [...]string{
	kernels.NoNoise:    "clean",
	kernels.Gaussian:   "gaussian",
	kernels.Uniform:    "uniform",
	kernels.SaltPepper: "saltpepper",
}

// Noise is a kind of corruption with its level, on the [0, 1] scale of pixels.
// The zero Noise leaves images clean.
type Noise struct {
	Kind  kernels.Noise
	Level float32
}

// ParseNoise reads "gaussian:S" (standard deviation), "uniform:A" (within ±A),
// "saltpepper:P" (share of pixels) or "clean".
func ParseNoise(text string) (Noise, error) {
	name, level, hasLevel := strings.Cut(strings.ToLower(strings.TrimSpace(text)), ":")
	if name == noiseNames[kernels.NoNoise] && !hasLevel {
		return Noise{}, nil
	}
	for kind := kernels.Gaussian; kind <= kernels.SaltPepper; kind++ {
		if name != noiseNames[kind] {
			continue
		}
		value, err := strconv.ParseFloat(strings.TrimSpace(level), 32)
		if err != nil {
			return Noise{}, fmt.Errorf("noise %q needs a number for its level, as in %s:0.2", text, name)
		}
		if limit := maxLevel(kind); !(value >= 0 && value <= limit) {
			return Noise{}, fmt.Errorf("noise %q: the level must be from 0 to %g, as pixels run from 0 to 1", text, limit)
		}
		return Noise{Kind: kind, Level: float32(value)}, nil
	}
	return Noise{}, fmt.Errorf("unknown noise %q: use gaussian:S, uniform:A or saltpepper:P, as in gaussian:0.3", text)
}

func maxLevel(kind kernels.Noise) float64 {
	if kind == kernels.SaltPepper {
		return 1
	}
	return maxAdditiveLevel
}

// String returns the noise as [ParseNoise] reads it.
func (n Noise) String() string {
	if n.Kind == kernels.NoNoise {
		return noiseNames[n.Kind]
	}
	return noiseNames[n.Kind] + ":" + strconv.FormatFloat(float64(n.Level), 'f', -1, 32)
}

// MarshalText implements [encoding.TextMarshaler].
func (n Noise) MarshalText() ([]byte, error) { return []byte(n.String()), nil }

// UnmarshalText implements [encoding.TextUnmarshaler].
func (n *Noise) UnmarshalText(text []byte) (err error) {
	*n, err = ParseNoise(string(text))
	return err
}

// Sample returns the treatment that adds this noise, and nothing else, to the
// image with the given index. It is the same in every run and at any batch size.
func (n Noise) Sample(index int) kernels.Sample {
	s := kernels.Unchanged()
	words := draw(evaluationSeed, forNoise, uint64(index), uint32(n.Kind))
	s.Noise, s.Level, s.Key = n.Kind, n.Level, [2]uint32(words[:2])
	return s
}
