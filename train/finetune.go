package train

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"slices"
	"strings"

	"gonum.org/v1/gonum/stat"

	"github.com/quell/quell/data"
	"github.com/quell/quell/nn"
	"github.com/quell/quell/train/tabular"
)

// The standardising that torchvision's weights were trained with.
var imageNetMean, imageNetStd = []float64{0.485, 0.456, 0.406}, []float64{0.229, 0.224, 0.225}

// FineTuning returns the recipe for starting from the weights at path: a run, a
// model file, or a safetensors file with torchvision's names. For the first two,
// preset may be empty. The file is not read until the run starts, which fills in
// what is left at zero here: the architecture, the size and the learning rate.
func FineTuning(path, preset string) (Config, error) {
	c, err := Preset(Small)
	if err == nil && preset != "" {
		_, err = nn.Preset(preset)
	}
	c.Init, c.Preset, c.Width, c.Norm = path, preset, 0, ""
	c.Batch, c.LearningRate, c.WeightDecay = 16, 0, 0.01
	return c, err
}

// openWeights reads c.Init, if there is one, and fills in what it decides.
func (c Config) openWeights() (Config, *nn.Weights, error) {
	if c.Init == "" {
		if c.Freeze != "" {
			return c, nil, errors.New("--freeze would keep random weights: give --init too")
		}
		return c, nil, nil
	}
	path := c.Init
	if info, err := os.Stat(path); err == nil && info.IsDir() {
		path = folder(path).path(ModelFile)
	}
	content, err := readImageModel(path)
	if errors.Is(err, fs.ErrNotExist) {
		return c, nil, fmt.Errorf("there is no %s: give --init a run folder, a model file or a safetensors file", path)
	} else if err != nil {
		return c, nil, err
	}
	weights, err := nn.OpenWeights(content)
	if err != nil {
		return c, nil, fmt.Errorf("%s: %w", path, err)
	}
	spec, known := weights.Spec()
	switch {
	case !known && c.Preset == "":
		return c, nil, fmt.Errorf("%s does not say which architecture it is for: add --preset, as in --preset resnet18", path)
	case !known:
		if spec, err = nn.Preset(c.Preset); err != nil {
			return c, nil, err
		}
	case c.Preset != "" && c.Preset != spec.Architecture.Name:
		return c, nil, fmt.Errorf("%s is a %s model, not %s: leave --preset out", path, spec.Architecture.Name, c.Preset)
	}
	a := spec.Architecture
	c.Preset, c.Width, c.Norm, c.Denoiser = a.Name, cmp.Or(c.Width, a.Width), cmp.Or(c.Norm, a.Norm), Choose(c.Denoiser.or(a.Denoiser))
	c.LearningRate = cmp.Or(c.LearningRate, c.fineTuningRate())
	return c, weights, nil
}

// fineTuningRate is a third of the rate from scratch, unless the features are
// frozen and so cannot be spoilt.
func (c Config) fineTuningRate() float64 {
	if slices.Contains(c.frozenParts(), nn.Backbone) {
		return smallRate
	}
	return scratchRate(c.Preset) / 3
}

func (c Config) frozenParts() []string {
	return strings.FieldsFunc(c.Freeze, func(r rune) bool { return r == ',' || r == ' ' })
}

// standardising returns the mean and deviation of each channel: those that the
// weights are used to where that is known, and otherwise the images' own.
func (c Config) standardising(weights *nn.Weights, set *data.Training) (mean, std []float64) {
	if weights == nil {
		return set.Mean, set.Std
	}
	mean, std = set.Mean, set.Std
	if spec, known := weights.Spec(); known {
		mean, std = spec.Mean, spec.Std
	} else if _, ok := torchvisionRates[c.Preset]; ok {
		mean, std = imageNetMean, imageNetStd
	}
	if channels := len(set.Mean); len(mean) != channels {
		return slices.Repeat([]float64{stat.Mean(mean, nil)}, channels), slices.Repeat([]float64{stat.Mean(std, nil)}, channels)
	}
	return mean, std
}

// readImageModel returns a file's bytes, unless they are a table's model, which
// would otherwise be called damaged.
func readImageModel(path string) ([]byte, error) {
	if tabular.IsModel(path) {
		return nil, fmt.Errorf("%s is a table model, which only quell predict and quell eval take: give a model of images", path)
	}
	return readWeightsFile(path)
}
