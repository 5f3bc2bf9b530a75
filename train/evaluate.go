package train

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"path/filepath"
	"slices"

	"github.com/quell/quell/data"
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
}

// with calls use with the model on a device, and a batch for up to that many images.
func (o Inference) with(model *nn.Model, images int, use func(*nn.Predictor, data.Batch) error) (err error) {
	if o.Batch < 0 || o.Batch > MaxBatch {
		return fmt.Errorf("--batch is %d and must be from 1 to %d", o.Batch, MaxBatch)
	}
	if o.Batch == 0 {
		o.Batch = DefaultInferenceBatch
	}
	device, err := OpenDevice(o.Device, o.Monitor)
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, device.Close()) }()
	dtype, err := o.Precision.On(device.Info(), false)
	if err != nil {
		return err
	}
	batch := max(min(o.Batch, images), 1)
	predictor, err := nn.NewPredictor(model, nn.PredictOptions{Device: device, Precision: dtype, Batch: batch})
	if err != nil {
		return err
	}
	defer predictor.Close()
	return use(predictor, data.NewBatch(batch, formatOf(model.Spec())))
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
	Split   Split    `json:"split"`
	Results []Scores `json:"results"` // clean first
}

// Scores is a model's scores under one noise.
type Scores struct {
	Noise data.Noise `json:"noise"`
	metrics.Scores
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
	spec, monitor := model.Spec(), orSilent(o.Monitor)
	set, part, err := data.OpenTest(ctx, root, spec.Classes, spec.Channels, dataOptions(Size{spec.Width, spec.Height}, monitor))
	if err != nil {
		return e, err
	}
	defer func() { err = errors.Join(err, set.Close()) }()
	scored, split, err := fairImages(set, part, trainedOn(ctx, modelPath, spec, root, part), monitor)
	if err != nil {
		return e, fmt.Errorf("%s: %w", root, err)
	}

	e.Split = split
	noises = append([]data.Noise{{}}, slices.DeleteFunc(slices.Clone(noises), func(n data.Noise) bool { return n == data.Noise{} })...)
	err = o.with(model, scored.Len(), func(predictor *nn.Predictor, batch data.Batch) error {
		for i, noise := range noises {
			t := newTally(scored)
			progress := func(done int) { monitor.Count("scoring", i*scored.Len()+done, len(noises)*scored.Len()) }
			if err := t.add(ctx, predictor, scored, batch, noise.Sample, progress); err != nil {
				return err
			}
			e.Results = append(e.Results, Scores{noise, t.confusion.Scores(scored.Classes)})
		}
		return nil
	})
	return e, err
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
	set, err := data.OpenTraining(ctx, root, data.HoldOut{Share: o.HoldOut, Seed: o.Seed}, data.Options{Width: spec.Width, Height: spec.Height})
	if err != nil || set.Close() != nil || set.Manifest.Fingerprint() != o.Fingerprint {
		return nil
	}
	return set.Manifest
}

// fairImages returns the images of set that may be reported on, and what they are.
func fairImages(set *data.Set, part data.Part, trained *data.Manifest, monitor Monitor) (*data.Set, Split, error) {
	unseen := set
	if trained != nil {
		unseen = set.Without(trained)
	}
	seen := set.Len() - unseen.Len()
	switch {
	case part == data.TestPart:
		if seen > 0 {
			monitor.Warn(fmt.Sprintf("%d of the %d test images are copies of training images, which flatters the scores", seen, set.Len()))
		}
		return set, TestSplit, nil
	case unseen.Len() == 0:
		return nil, "", errors.New("the model was trained on every one of these images, so they are no test of it: give other images, or add test/")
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
