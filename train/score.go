package train

import (
	"context"
	"errors"
	"math"
	"slices"

	"github.com/quell/quell/data"
	"github.com/quell/quell/kernels"
	"github.com/quell/quell/metrics"
	"github.com/quell/quell/nn"
)

// errNotFinite reports a model whose outputs mean nothing.
var errNotFinite = errors.New("the model's outputs are not finite: use one from before its training diverged")

// evaluator is a trainer or a predictor.
type evaluator interface {
	Evaluate(nn.Batch, *nn.Evaluation) error
}

// tally accumulates a model's answers.
type tally struct {
	confusion metrics.Confusion
	sums      nn.Losses
	correct   int
	chances   *chances  // optional
	std       []float64 // the model's; if set, the MSE is against a batch's clean partners
}

func newTally(set *data.Set) *tally {
	return &tally{confusion: metrics.NewConfusion(len(set.Classes))}
}

// add runs every image of set through model, as treat says, a batch at a time.
func (t *tally) add(ctx context.Context, model evaluator, set *data.Set, batch data.Batch, treat func(int) kernels.Sample, progress func(done int)) error {
	out := nn.Evaluation{Restore: t.std != nil}
	classes := len(set.Classes)
	for done := 0; done < set.Len(); {
		if err := ctx.Err(); err != nil {
			return err
		}
		n, err := set.Fill(batch, done, treat)
		if err != nil {
			return err
		}
		if err := model.Evaluate(inputs(batch), &out); err != nil {
			return err
		}
		for i, label := range batch.Labels[:n] {
			logits := out.Logits[i*classes:][:classes]
			predicted, loss := largest(logits), crossEntropy(logits, int(label))
			var mse float64
			if len(out.MSE) > 0 { // a model need not restore its input
				mse = float64(out.MSE[i])
			}
			if len(out.Restored) > 0 {
				each := set.Format.Len()
				mse = squaredError(out.Restored[i*each:][:each], batch.Clean[i*each:], t.std)
			}
			if t.chances != nil {
				t.chances.add(int(label), logits)
			}
			if !finite(loss + mse) {
				return errNotFinite
			}
			t.confusion.Add(int(label), predicted)
			t.sums.Samples++
			t.sums.CrossEntropy += loss
			t.sums.MSE += mse
			if predicted == int(label) {
				t.correct++
			}
		}
		done += n
		progress(done)
	}
	return nil
}

// squaredError is the mean over an image, in standardised units.
func squaredError(restored []float32, clean []uint8, std []float64) (sum float64) {
	for i, value := range restored {
		difference := (float64(value) - float64(clean[i])/255) / std[i%len(std)]
		sum += difference * difference
	}
	return sum / float64(len(restored))
}

func finite(x float64) bool { return !math.IsNaN(x) && !math.IsInf(x, 0) }

// largest returns the place of the first maximum, or -1 if there is a NaN.
func largest(logits []float32) int { return slices.Index(logits, slices.Max(logits)) }

func crossEntropy(logits []float32, label int) float64 {
	top, sum := float64(slices.Max(logits)), 0.0
	for _, logit := range logits {
		sum += math.Exp(float64(logit) - top)
	}
	return math.Log(sum) + top - float64(logits[label])
}

// Validation scores the validation images. Under a recipe that corrupts its
// inputs, Loss and F1 cover corrupted copies of them too, since clean scores
// saturate long before the model withstands noise.
type Validation struct {
	Loss          float64       `json:"loss"`
	F1            float64       `json:"f1"`
	CleanAccuracy float64       `json:"clean_accuracy"`
	NoisyAccuracy *float64      `json:"noisy_accuracy"` // nil under a clean recipe
	Weakest       *WeakestClass `json:"weakest,omitempty"`
	// Decision is the threshold for [Config].Recall, chosen on the clean images.
	Decision *metrics.OperatingPoint `json:"decision,omitempty"`
}

func (v *Validation) beats(other *Validation) bool {
	if v.Decision != nil && v.Decision.F1() != other.Decision.F1() {
		return v.Decision.F1() > other.Decision.F1()
	}
	return v.F1 > other.F1 || v.F1 == other.F1 && v.Loss < other.Loss
}

// corruptedCopies is more for a small set, whose scores are more a matter of
// luck, unless every epoch would pay for that.
func (c Config) corruptedCopies(images int) int {
	switch {
	case c.Augmentation.Corrupt == 0:
		return 0
	case images < 1000 && c.ValidateEvery > 1:
		return 2
	}
	return 1
}

// validate returns nil if the run has no validation images.
func (s *session) validate(ctx context.Context) (v *Validation, err error) {
	set := s.set.Val
	if set.Len() == 0 {
		return v, nil
	}
	t, copies, cleanCorrect := newTally(set), s.Config.corruptedCopies(set.Len()), 0
	if s.batch.Clean != nil {
		t.std = s.spec.Std
	}
	if s.Config.Recall > 0 {
		t.chances = &chances{class: slices.Index(set.Classes, s.Config.Positive)}
	}
	v = new(Validation)
	for pass := range 1 + copies {
		treat := data.Noise{}.Sample
		if pass > 0 {
			treat = func(i int) kernels.Sample { return s.Config.Augmentation.Corrupted(i*copies + pass - 1) }
		}
		if err := t.add(ctx, s.trainer, set, s.batch, treat, func(int) {}); errors.Is(err, errNotFinite) {
			return nil, &nn.DivergedError{Step: s.Step - 1}
		} else if err != nil {
			return nil, err
		}
		if pass == 0 {
			cleanCorrect, v.Weakest = t.correct, weakest(t.confusion.Scores(set.Classes))
		}
		if c := t.chances; c != nil {
			v.Decision, t.chances = new(metrics.ChooseThreshold(c.positives, c.negatives, s.Config.Recall)), nil
		}
	}
	images := float64(set.Len())
	v.Loss, v.F1, v.CleanAccuracy = s.Config.meanLoss(t.sums), t.confusion.Scores(set.Classes).F1, float64(cleanCorrect)/images
	if copies > 0 {
		v.NoisyAccuracy = new(float64(t.correct-cleanCorrect) / (images * float64(copies)))
	}
	return v, nil
}
