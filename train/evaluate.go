package train

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"path/filepath"

	"github.com/quell/quell/data"
	"github.com/quell/quell/kernels/collective"
	"github.com/quell/quell/metrics"
	"github.com/quell/quell/nn"
)

// DefaultInferenceBatch is the most images in one pass, unless another number is given.
const DefaultInferenceBatch = 16

// Inference says how a trained model is run. Its zero value takes the best
// device, in fp32.
type Inference struct {
	Device    string
	Precision Precision
	Batch     int     // zero means [DefaultInferenceBatch]
	Monitor   Monitor // optional
	// World, if set, shares the images of [Evaluate] and [ReviewModel] among its
	// ranks. Each gets the whole result, but only the first any pictures.
	World *collective.World
}

// open calls use with the device open, and a batch of up to that many images.
func (o Inference) open(images int, use func(nn.PredictOptions) error) (err error) {
	if o.Batch < 0 || o.Batch > MaxBatch {
		return fmt.Errorf("--batch is %d and must be from 1 to %d", o.Batch, MaxBatch)
	}
	if o.Batch == 0 {
		o.Batch = DefaultInferenceBatch
	}
	device, err := openDeviceFor(o.World, o.Device, o.Monitor)
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, device.Close()) }()
	dtype, err := o.Precision.On(device.Info(), false)
	if err != nil {
		return err
	}
	return use(nn.PredictOptions{Device: device, Precision: dtype, Batch: max(min(o.Batch, images), 1)})
}

// with calls use with the model on a device, and a batch for up to that many images.
func (o Inference) with(model *nn.Model, images int, use func(*nn.Predictor, data.Batch) error) error {
	return o.open(images, func(options nn.PredictOptions) error {
		predictor, err := nn.NewPredictor(model, options)
		if err != nil {
			return err
		}
		defer predictor.Close()
		return use(predictor, data.NewBatch(options.Batch, formatOf(model.Spec())))
	})
}

// Split names the images behind an [Evaluation].
type Split string

// The splits.
const (
	TestSplit       Split = "test"       // the data set's test/
	ValidationSplit Split = "validation" // images that the model was chosen on
	GivenSplit      Split = "given"      // the folder as given
)

// Evaluation is a model's scores on a data set.
type Evaluation struct {
	Split    Split        `json:"split"`
	Decision *nn.Decision `json:"decision,omitempty"` // the model's threshold, which the scores follow
	Results  []Scores     `json:"results"`            // clean first
}

// Scores is a model's scores under one noise.
type Scores struct {
	Noise data.Noise `json:"noise"`
	metrics.Scores
	Restoration *Restoration `json:"restoration,omitempty"` // nil without a denoiser
	Mistakes    []Answer     `json:"mistakes"`              // up to [MaxMistakes], the most confident first
}

// MaxMistakes is the most mistakes that [Scores] lists.
const MaxMistakes = 100

// Answer is what a model made of a labelled image.
type Answer struct {
	Path        string  `json:"path"`
	Truth       string  `json:"true"`
	Predicted   string  `json:"predicted"`
	Probability float64 `json:"probability"` // of Predicted
}

// Quality is how near images are to the clean ones: the means of [metrics.PSNR]
// and [metrics.SSIM].
type Quality struct {
	PSNR float64 `json:"psnr"`
	SSIM float64 `json:"ssim"`
}

// Restoration is the quality of the denoiser's results, and of what it was given.
type Restoration struct {
	Quality
	Input *Quality `json:"input"` // nil where the input is the clean image itself
}

// Evaluate scores the model at modelPath, a run folder or a model file, on the
// data set at root: clean, then under each noise. It takes test/ if that is
// there. Otherwise it leaves out the images that the model was trained on, and
// says so; of the run's own data that leaves the validation images.
func Evaluate(ctx context.Context, modelPath, root string, noises []data.Noise, o Inference) (e Evaluation, err error) {
	model, err := LoadModel(modelPath)
	if err != nil {
		return e, err
	}
	err = o.withScorer(ctx, model, modelPath, root, func(s *scorer) error {
		e, _, err = s.evaluate(ctx, noises)
		return err
	})
	return e, err
}

// withScorer calls use with the model on a device, and the images that it may be scored on.
func (o Inference) withScorer(ctx context.Context, model *nn.Model, modelPath, root string, use func(*scorer) error) (err error) {
	spec, monitor := model.Spec(), orSilent(o.Monitor)
	var set *data.Set
	var part data.Part
	err = o.World.InTurn(func() (err error) {
		set, part, err = data.OpenTest(ctx, root, spec.Classes, spec.Channels, dataOptions(Size{spec.Width, spec.Height}, monitor))
		return err
	})
	if set != nil {
		defer func() { err = errors.Join(err, set.Close()) }()
	}
	if err != nil {
		return err
	}
	scored, split, err := fairImages(set, part, trainedOn(ctx, modelPath, spec, root, part), monitor)
	if err != nil {
		return fmt.Errorf("%s: %w", root, err)
	}
	return o.with(model, scored.Len(), func(predictor *nn.Predictor, batch data.Batch) error {
		return use(&scorer{
			spec: spec, predictor: predictor, set: scored, split: split,
			batch: batch, watched: watchedClass(spec, scored), world: o.World, monitor: monitor,
		})
	})
}

// trainedOn returns the images behind a model, or nil if they are unknown. They
// are listed in its run folder. A model file that has left its run can still
// recognise the whole data set.
func trainedOn(ctx context.Context, modelPath string, spec nn.Spec, root string, part data.Part) *data.Manifest {
	var o origin
	if json.Unmarshal(spec.Origin, &o) != nil {
		return nil
	}
	for _, dir := range []string{modelPath, filepath.Dir(modelPath)} {
		if manifest, err := folder(dir).readManifest(); err == nil && manifest.Fingerprint() == o.Fingerprint {
			return manifest
		}
	}
	if part == data.TestPart {
		return nil
	}
	// Data that cannot be trained on is not the data that was.
	set, err := data.OpenTraining(ctx, root, o.holdOut(), data.Options{Width: spec.Width, Height: spec.Height})
	if err != nil || set.Close() != nil || set.Manifest.Fingerprint() != o.Fingerprint {
		return nil
	}
	return set.Manifest
}

var errNoTest = errors.New("the model was trained on every one of these images, so they are no test of it: give other images, or add test/")

// fairImages returns the images of set that may be reported on, and what they are.
func fairImages(set *data.Set, part data.Part, trained *data.Manifest, monitor Monitor) (*data.Set, Split, error) {
	unseen := set
	if trained != nil {
		unseen = set.Without(trained)
	}
	seen := set.Len() - unseen.Len()
	switch {
	case part == data.TestPart:
		if trained != nil {
			if copies := set.Copies(trained); copies != "" {
				monitor.Warn(copies)
			}
		}
		return set, TestSplit, nil
	case unseen.Len() == 0:
		return nil, "", errNoTest
	case seen > 0:
		monitor.Warn(fmt.Sprintf("there is no test/, and the model was trained on %d of these images: scoring only the other %d, "+
			"which on the run's own data are its validation images", seen, unseen.Len()))
		return unseen, ValidationSplit, nil
	case part == data.ValPart:
		monitor.Warn(fmt.Sprintf("there is no test/: scoring the %d validation images in val/", set.Len()))
		return set, ValidationSplit, nil
	case trained == nil:
		monitor.Warn("there is no test/, and without its run folder it is not known whether the model was trained on some of these images")
	}
	return set, GivenSplit, nil
}
