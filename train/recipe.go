package train

import (
	"cmp"
	"fmt"
	"math"
	"slices"

	"github.com/quell/quell/data"
	"github.com/quell/quell/kernels"
	"github.com/quell/quell/nn"
	"github.com/quell/quell/solvers/optim"
)

// The built-in presets, beside torchvision's classifiers.
const (
	Small = "small"
	Paper = "paper"
	Marks = "marks" // for inspection
)

// smallRate is the peak learning rate of [Small], of [Marks] and of a model of the user's.
const smallRate = 3e-3

// torchvisionRates has the peak learning rates of the classifiers that stand
// alone. Those without batch norm need a low one.
var torchvisionRates = map[string]float64{"alexnet": 3e-4, "vgg16": 1e-4, "resnet18": 1e-3, "resnet50": 1e-3, "mobilenetv2": 2e-3}

func scratchRate(preset string) float64 {
	if preset == Paper {
		return 1e-4
	}
	return cmp.Or(torchvisionRates[preset], smallRate)
}

// Preset returns the named model with its recipe. [Paper] trains as its paper
// does, on clean inputs. Any other, one added with [nn.Register] included,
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
	c.LearningRate = scratchRate(name)
	if name == Paper {
		c.Epochs, c.MSEWeight = 300, 1
		c.Augmentation = data.Augmentation{Rotation: 10}
		return c, nil
	}
	c.Method, c.Schedule, c.WeightDecay = optim.AdamW, optim.OneCycle, 0.05
	if _, large := torchvisionRates[name]; large {
		c.Batch = 16
	}
	c.MSEWeight, c.Balanced, c.Augmentation, c.CoarseFrom = 10, true, data.DefaultAugmentation(), 0.65
	return c, nil
}

// suitedTo settles each [Choice] and the input size for the images at root.
// Faint images go without coarse noise, which would hide all that they show.
// weights may be nil.
func (c Config) suitedTo(root string, weights *nn.Weights, monitor Monitor) (Config, error) {
	survey, err := data.NewSurvey(root)
	if err != nil {
		return c, err
	}
	var native Size
	if native.Width, native.Height, err = survey.TypicalSize(); err != nil {
		return c, err
	}
	c = c.suitedToInspection(survey, native, monitor)
	usual, err := nn.Preset(c.Preset)
	if err != nil {
		return c, err
	}
	c.Denoiser = Choose(c.Denoiser.or(usual.Architecture.Denoiser))
	if c.TrainNoise == Yes && c.Augmentation.Corrupt == 0 {
		c.Augmentation = c.Augmentation.WithNoise()
	}
	if survey.Paired() {
		c.TrainNoise = cmp.Or(c.TrainNoise, No)
		if c.Denoiser == No {
			monitor.Warn("the model has no denoiser, so the clean partners are of no use: add --denoiser")
		}
	}
	if c.TrainNoise = Choose(c.TrainNoise.or(c.Augmentation.Corrupt > 0)); c.TrainNoise == No {
		c.Augmentation = c.Augmentation.WithoutNoise()
	}

	// Without noise too, so that turning it off changes nothing else.
	contrast := survey.LowContrast(usual.Width)
	if contrast.Range < c.CoarseFrom {
		c.Augmentation.Coarse = 0
	}
	if weights != nil {
		if spec, known := weights.Spec(); known {
			usual = spec
		}
	} else if c.Preset == Small && c.Size == (Size{}) {
		c.Size = smallSize(usual.Width, max(native.Width, native.Height), contrast, monitor)
	}
	c.Size = cmp.Or(c.Size, Size{usual.Width, usual.Height})
	return c, nil
}

// smallSize suits the usual side of [Small] to very small and to very faint images.
func smallSize(usual, native int, contrast data.Contrast, monitor Monitor) Size {
	const (
		sideUnit        = 32
		enoughDeviation = 0.085 // at the usual size, to stand out from the recipe's noise
	)
	// Enlarging twice undoes the stride of the classifier's first layer, and more adds nothing.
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
	return Size{side, side}
}

// withLengthFor fills in Epochs and ValidateEvery for the training images in each
// class. The samples in a run grow with the root of their number: a small set
// needs many passes to see enough noise, and a large one few. Weights that have
// been trained before need a third as many.
func (c Config) withLengthFor(counts []int) Config {
	const (
		samplesPerRoot  = 1200
		leastSteps      = 1000
		leastEpochs     = 3
		mostValidations = 20
	)
	images := 0
	for _, count := range counts {
		images += count
	}
	informative := images
	if c.Inspection == Yes {
		// The good images add little beyond as many as there are others.
		informative = min(images, 2*(images-slices.Max(counts)))
	}
	if c.Epochs == 0 {
		samples := max(int(samplesPerRoot*math.Sqrt(float64(informative))), leastSteps*c.Batch)
		if c.Init != "" {
			samples /= 3
		}
		c.Epochs = min(max(kernels.CeilDiv(samples, images), leastEpochs), MaxEpochs)
		if c.ValidateEvery == 0 {
			c.ValidateEvery = kernels.CeilDiv(c.Epochs, mostValidations)
		}
	}
	c.ValidateEvery = max(c.ValidateEvery, 1)
	return c
}
