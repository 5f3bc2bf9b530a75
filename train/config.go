package train

import (
	"errors"
	"fmt"
	"math"
	"strconv"
	"strings"

	"github.com/quell/quell/data"
	"github.com/quell/quell/data/picture"
	"github.com/quell/quell/kernels"
	"github.com/quell/quell/nn"
	"github.com/quell/quell/solvers/optim"
)

// Limits on a [Config].
const (
	MaxBatch  = 1 << 16
	MaxEpochs = 1_000_000
)

// Config is all that decides a run's result. Start from [Preset].
type Config struct {
	Preset string `json:"preset" toml:"preset"` // the model's name
	Size   Size   `json:"size"   toml:"size"`   // of the input; zero leaves it to the preset and the images
	Width  int    `json:"width"  toml:"width"`  // channels in the denoiser's first layer
	Norm   string `json:"norm"   toml:"norm"`   // "none" or "batch"
	// Denoiser puts the U-Net before the classifier, or takes it away.
	Denoiser Choice `json:"denoiser" toml:"denoiser"`

	// Init is the path of weights to start from; see [FineTuning]. Freeze lists,
	// with commas, the parts that stay as loaded; see [nn.Weights.NewModel].
	Init   string `json:"init"   toml:"init"`
	Freeze string `json:"freeze" toml:"freeze"`

	Batch  int `json:"batch"  toml:"batch"`
	Epochs int `json:"epochs" toml:"epochs"` // zero leaves it to the number of images
	// ValidateEvery is in epochs. Zero means each, or if Epochs is zero too, at most 20 times in the run.
	ValidateEvery int     `json:"validate_every" toml:"validate_every"`
	Seed          uint64  `json:"seed"           toml:"seed"`
	HoldOut       float64 `json:"hold_out"       toml:"hold_out"`   // share of images to validate on, without a val/
	Group         string  `json:"group" toml:"group"`               // see [data.HoldOut]
	SameSplit     bool    `json:"same_split" toml:"same_split"`     // hold out what seed 0 does, whatever Seed is
	Balanced      bool    `json:"balanced"       toml:"balanced"`   // draw every class equally often
	MSEWeight     float64 `json:"mse_weight"     toml:"mse_weight"` // of the reconstruction, beside cross-entropy
	optim.Config
	Augmentation data.Augmentation `json:"augmentation" toml:"augmentation"`
	// CoarseFrom is the least [data.Contrast].Range at which Augmentation.Coarse applies.
	CoarseFrom float64 `json:"coarse_from" toml:"coarse_from"`

	// TrainNoise says whether inputs get Augmentation's noise. By default they do,
	// unless they have clean partners or the run is one of inspection.
	TrainNoise Choice `json:"train_noise" toml:"train_noise"`
	// Inspection suits the defaults to small, faint marks on large images. By
	// default it applies to large, alike images that are nearly all of one class.
	Inspection Choice `json:"inspection" toml:"inspection"`
	// AnyPreset says that [Small] was not asked for, so that inspection may take [Marks].
	AnyPreset bool `json:"any_preset,omitempty" toml:"-"`

	// Recall, unless zero, has validation choose the model's threshold for the
	// class Positive, by default the rarest, so as to find that share of it.
	Recall   float64 `json:"recall"   toml:"recall"`
	Positive string  `json:"positive" toml:"positive"`

	Device    string    `json:"device"    toml:"device"` // auto, cpu or cuda[:N]
	Precision Precision `json:"precision" toml:"precision"`
}

// Validate reports the first setting that is out of range.
func (c Config) Validate() error {
	switch {
	case c.Batch < 1 || c.Batch > MaxBatch:
		return fmt.Errorf("--batch is %d and must be from 1 to %d", c.Batch, MaxBatch)
	case c.Epochs < 0 || c.Epochs > MaxEpochs:
		return fmt.Errorf("--epochs is %d and must be from 1 to %d", c.Epochs, MaxEpochs)
	case c.ValidateEvery < 0 || c.ValidateEvery > MaxEpochs:
		return fmt.Errorf("validate_every is %d and must be from 1 to %d", c.ValidateEvery, MaxEpochs)
	case !(c.CoarseFrom >= 0 && c.CoarseFrom <= 1):
		return fmt.Errorf("coarse_from is %g and must be from 0 to 1", c.CoarseFrom)
	case !(c.Recall >= 0 && c.Recall <= 1):
		return fmt.Errorf("--recall is %g and must be a share from 0 to 1, such as 0.95", c.Recall)
	case c.Positive != "" && c.Recall == 0:
		return errors.New("--positive names the class that --recall is for: give --recall too")
	case !(c.MSEWeight >= 0 && c.MSEWeight <= math.MaxFloat32):
		return fmt.Errorf("mse_weight is %g and must be a finite number, 0 or more", c.MSEWeight)
	}
	return errors.Join(c.Denoiser.check(), c.TrainNoise.check(), c.Inspection.check(), c.Precision.check(), c.Config.Validate(), c.Augmentation.Check())
}

// spec describes c's model for images of the given statistics.
func (c Config) spec(classes []string, mean, std []float64) (nn.Spec, error) {
	spec, err := nn.Preset(c.Preset)
	if err != nil {
		return spec, err
	}
	spec.Architecture.Width, spec.Architecture.Norm = c.Width, c.Norm
	spec.Architecture.Denoiser = c.Denoiser.or(spec.Architecture.Denoiser)
	if c.Size != (Size{}) {
		spec.Width, spec.Height = c.Size.Width, c.Size.Height
	}
	spec.Channels, spec.Resize, spec.Classes, spec.Mean, spec.Std = len(mean), picture.ResizeRule, classes, mean, std
	return spec, spec.Validate()
}

func (c Config) trainOptions(precision kernels.DType) nn.TrainOptions {
	return nn.TrainOptions{Batch: c.Batch, Precision: precision, Update: c.Update(), MSEWeight: float32(c.MSEWeight)}
}

// Size is the extent of an image in pixels.
type Size struct{ Width, Height int }

// String returns the size as WxH.
func (s Size) String() string { return fmt.Sprintf("%dx%d", s.Width, s.Height) }

// MarshalText implements [encoding.TextMarshaler].
func (s Size) MarshalText() ([]byte, error) {
	if s == (Size{}) {
		return []byte("auto"), nil
	}
	return []byte(s.String()), nil
}

// UnmarshalText reads N, WxH or auto.
func (s *Size) UnmarshalText(text []byte) error {
	if string(text) == "auto" {
		*s = Size{}
		return nil
	}
	w, h, both := strings.Cut(strings.ToLower(string(text)), "x")
	if !both {
		h = w
	}
	width, errWidth := strconv.Atoi(w)
	height, errHeight := strconv.Atoi(h)
	if errWidth != nil || errHeight != nil || min(width, height) < 1 {
		return fmt.Errorf("%q is not a size: give pixels as N or WxH, such as 96 or 128x64", text)
	}
	*s = Size{width, height}
	return nil
}

func formatOf(spec nn.Spec) picture.Format {
	return picture.Format{Width: spec.Width, Height: spec.Height, Channels: spec.Channels}
}
