package train

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"

	"github.com/quell/quell/checkpoints"
	"github.com/quell/quell/data"
	"github.com/quell/quell/metrics"
	"github.com/quell/quell/nn"
)

// Goal is the share of one class that a model should find.
type Goal struct {
	Recall   float64
	Positive string // empty means the model's own choice, or else the rarest class
}

// Threshold is a model file with a new threshold, and its scores on validation.
type Threshold struct {
	Model string `json:"model"`
	Class string `json:"class"`
	metrics.OperatingPoint
}

// String says what the threshold does.
func (t Threshold) String() string {
	return fmt.Sprintf("%s answers %q from a probability of %.4g: on validation that finds %.1f%% of its %d images, at a precision of %.1f%%",
		t.Model, t.Class, t.Threshold, 100*t.Recall, t.Support, 100*t.Precision)
}

// SetThreshold writes the model at modelPath, a run folder or a model file, to
// the new file out, with a threshold for another goal. It is chosen as training
// chooses it, on the validation images of the model's own data set at root.
func SetThreshold(ctx context.Context, modelPath, root, out string, goal Goal, o Inference) (t Threshold, err error) {
	if !(goal.Recall > 0 && goal.Recall <= 1) {
		return t, fmt.Errorf("--recall is %g and must be a share above 0 and up to 1, such as 0.95", goal.Recall)
	}
	if exists(out) {
		return t, fmt.Errorf("%s exists and is left as it is: give --out a new file", out)
	}
	model, err := LoadModel(modelPath)
	if err != nil {
		return t, err
	}
	spec, monitor := model.Spec(), orSilent(o.Monitor)
	var made origin
	if json.Unmarshal(spec.Origin, &made) != nil {
		return t, fmt.Errorf("%s does not record its validation images: give a model that `quell train` made", modelPath)
	}
	set, err := data.OpenTraining(ctx, root, made.holdOut(), dataOptions(Size{spec.Width, spec.Height}, monitor))
	if err != nil {
		return t, err
	}
	defer func() { err = errors.Join(err, set.Close()) }()
	if set.Manifest.Fingerprint() != made.Fingerprint {
		return t, fmt.Errorf("%s is not the data that the model was trained and validated on: give that", root)
	}
	if spec.Decision != nil {
		goal.Positive = cmp.Or(goal.Positive, spec.Decision.Class)
	}
	if t.Class, err = positiveClass(goal.Positive, goal.Recall, set, monitor); err != nil {
		return t, err
	}
	t.Model = out
	err = o.with(model, set.Val.Len(), func(predictor *nn.Predictor, batch data.Batch) error {
		e := exam{model: predictor, set: set.Val, batch: batch, keepLogits: true, progress: func(done int) { monitor.Count("scoring", done, set.Val.Len()) }}
		answers, err := e.take(ctx, nil, data.Noise{}.Sample)
		if err == nil {
			t.OperatingPoint = e.threshold(answers, t.Class, goal.Recall)
		}
		return err
	})
	if err != nil {
		return t, err
	}
	if model, err = model.WithDecision(nn.Decision{Class: t.Class, Threshold: t.Threshold, Recall: goal.Recall}); err != nil {
		return t, err
	}
	return t, checkpoints.WriteFile(out, model.Write)
}
