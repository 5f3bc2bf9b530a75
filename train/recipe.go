package train

import (
	"math"

	"github.com/quell/quell/data"
	"github.com/quell/quell/kernels"
	"github.com/quell/quell/nn"
	"github.com/quell/quell/solvers/optim"
)

// The built-in presets.
const (
	Small = "small"
	Paper = "paper"
)

// Preset returns the named model with its recipe. [Paper] trains as its paper
// does, on clean inputs. [Small], and any model added with [nn.Register],
// corrupts its own inputs and suits the length of the run to the data.
func Preset(name string) (Config, error) {
	spec, err := nn.Preset(name)
	if err != nil {
		return Config{}, err
	}
	c := Config{
		Preset: name, Width: spec.Architecture.Width, Norm: spec.Architecture.Norm,
		Batch: 8, HoldOut: data.DefaultHoldOut, Config: optim.Default(optim.Adam),
		Device: "auto", Precision: Auto,
	}
	if name == Paper {
		c.Epochs, c.LearningRate, c.MSEWeight = 300, 1e-4, 1
		c.Augmentation = data.Augmentation{Rotation: 10}
		return c, nil
	}
	c.Schedule, c.LearningRate, c.MSEWeight, c.Balanced = optim.OneCycle, 2e-3, 10, true
	c.Augmentation = data.DefaultAugmentation()
	return c, nil
}

// sizeFor returns the input size for the images at root: the preset's, but
// [Small] enlarges images no more than twice, which undoes the stride of its
// classifier's first layer.
func (c Config) sizeFor(root string) (Size, error) {
	const leastSide = 32
	if c.Size != (Size{}) {
		return c.Size, nil
	}
	spec, err := nn.Preset(c.Preset)
	if err != nil || c.Preset != Small {
		return Size{spec.Width, spec.Height}, err
	}
	width, height, err := data.TypicalSize(root)
	side := min(spec.Width, max(2*max(width, height), leastSide))
	return Size{side, side}, err
}

// withLengthFor fills in Epochs and ValidateEvery for a number of training
// images. The samples in a run grow with the root of that number: a small set
// needs many passes to see enough noise, and a large one few.
func (c Config) withLengthFor(images int) Config {
	const (
		samplesPerRoot  = 1200
		leastSteps      = 1000
		leastEpochs     = 3
		mostValidations = 50
	)
	if c.Epochs == 0 {
		samples := max(int(samplesPerRoot*math.Sqrt(float64(images))), leastSteps*c.Batch)
		c.Epochs = min(max(kernels.CeilDiv(samples, images), leastEpochs), MaxEpochs)
		if c.ValidateEvery == 0 {
			c.ValidateEvery = kernels.CeilDiv(c.Epochs, mostValidations)
		}
	}
	c.ValidateEvery = max(c.ValidateEvery, 1)
	return c
}
