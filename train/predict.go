package train

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"runtime"
	"slices"

	"golang.org/x/sync/errgroup"

	"github.com/quell/quell/data"
	"github.com/quell/quell/data/picture"
	"github.com/quell/quell/nn"
)

// Prediction is a model's answer for one image.
type Prediction struct {
	Path  string `json:"path"`
	Label string `json:"label"`
	// Probability is that of Label, which a threshold may choose over a likelier class.
	Probability   float64   `json:"probability"`
	Probabilities []float64 `json:"probabilities"` // in the model's class order
}

// Predict classifies image files, and those within folders. A file that cannot
// be read does not hold up the others: their predictions come back together
// with an error that names it.
func Predict(ctx context.Context, model *nn.Model, paths []string, o Inference) (predictions []Prediction, err error) {
	err = PredictEach(ctx, model, paths, o, func(p Prediction) error {
		predictions = append(predictions, p)
		return nil
	})
	return predictions, err
}

// PredictEach is [Predict] for more answers than memory should hold. It hands
// them to take in order, and stops at take's first error.
func PredictEach(ctx context.Context, model *nn.Model, paths []string, o Inference, take func(Prediction) error) error {
	paths, err := data.ImagePaths(paths)
	if err != nil {
		return err
	}
	spec, monitor := model.Spec(), orSilent(o.Monitor)
	done := 0
	var unreadable []error
	err = o.with(model, len(paths), func(predictor *nn.Predictor, batch data.Batch) error {
		var out nn.Evaluation
		for some := range slices.Chunk(paths, len(batch.Labels)) {
			if err := ctx.Err(); err != nil {
				return err
			}
			faults := loadImages(batch.Images, some, formatOf(spec))
			if err := predictor.Evaluate(nn.Batch{Images: batch.Images}, &out); err != nil {
				return err
			}
			for i, path := range some {
				if faults[i] != nil {
					unreadable = append(unreadable, faults[i])
					continue
				}
				logits := out.Logits[i*len(spec.Classes):][:len(spec.Classes)]
				if !finite(crossEntropy(logits, 0)) {
					return errNotFinite
				}
				class, probabilities := spec.Decide(logits), nn.Softmax(logits)
				if err := take(Prediction{path, spec.Classes[class], probabilities[class], probabilities}); err != nil {
					return err
				}
			}
			done += len(some)
			monitor.Count("predicting", done, len(paths))
		}
		return nil
	})
	return cmp.Or(err, unreadableError(unreadable, len(paths)))
}

// unreadableError names the faults among so many files, if there are any.
func unreadableError(faults []error, files int) error {
	if len(faults) == 0 {
		return nil
	}
	return fmt.Errorf("%d of the %d files could not be read; replace or remove each one:\n%w", len(faults), files, errors.Join(faults...))
}

// loadImages decodes the files side by side into dst, and returns each one's fault.
func loadImages(dst []uint8, paths []string, f picture.Format) []error {
	faults := make([]error, len(paths))
	var group errgroup.Group
	group.SetLimit(runtime.GOMAXPROCS(0))
	for i, path := range paths {
		group.Go(func() error {
			faults[i] = picture.Load(dst[i*f.Len():][:f.Len()], path, f)
			return nil
		})
	}
	_ = group.Wait() // faults holds the errors
	return faults
}
