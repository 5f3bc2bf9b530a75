package train

import (
	"cmp"
	"fmt"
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
	c.Method, c.Schedule, c.LearningRate, c.WeightDecay = optim.AdamW, optim.OneCycle, 3e-3, 0.05
	c.MSEWeight, c.Balanced, c.Augmentation, c.CoarseFrom = 10, true, data.DefaultAugmentation(), 0.65
	return c, nil
}

// suitedTo fills in the input size for the images at root. It is the preset's,
// except that [Small] suits it to very small and to very faint images. Faint
// images also go without coarse noise, which would hide all that they show.
func (c Config) suitedTo(root string, monitor Monitor) (Config, error) {
	const (
		sideUnit        = 32
		enoughDeviation = 0.085 // at the preset's size, to stand out from the recipe's noise
	)
	spec, err := nn.Preset(c.Preset)
	if err != nil {
		return c, err
	}
	usual := spec.Width
	contrast := data.Contrast{Deviation: 1, Range: 1} // which only noise makes matter
	if c.Augmentation.Corrupt > 0 {
		if contrast, err = data.LowContrast(root, usual); err != nil {
			return c, err
		}
	}
	if contrast.Range < c.CoarseFrom {
		c.Augmentation.Coarse = 0
	}
	if c.Size != (Size{}) || c.Preset != Small {
		c.Size = cmp.Or(c.Size, Size{spec.Width, spec.Height})
		return c, nil
	}
	width, height, err := data.TypicalSize(root)
	if err != nil {
		return c, err
	}
	// Enlarging twice undoes the stride of the classifier's first layer, and more adds nothing.
	native := max(width, height)
	side := min(usual, max(2*native, sideUnit))
	if native >= usual+sideUnit {
		// Noise is added to each input pixel, so the signal against it goes with side x contrast.
		wanted := float64(usual) * min(max(enoughDeviation/contrast.Deviation, 1), 2)
		side = sideUnit * min(int(math.Round(wanted/sideUnit)), native/sideUnit)
	}
	if side > usual {
		monitor.Note(fmt.Sprintf("the images are faint (contrast %.3f), so the input is %dx%[2]d to withstand noise; --size %d trains faster",
			contrast.Deviation, side, usual))
	}
	c.Size = Size{side, side}
	return c, nil
}

// withLengthFor fills in Epochs and ValidateEvery for a number of training
// images. The samples in a run grow with the root of that number: a small set
// needs many passes to see enough noise, and a large one few.
func (c Config) withLengthFor(images int) Config {
	const (
		samplesPerRoot  = 1200
		leastSteps      = 1000
		leastEpochs     = 3
		mostValidations = 20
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
