package train

import (
	"context"
	"errors"
	"fmt"
	"math"
	"slices"

	"github.com/quell/quell/data"
	"github.com/quell/quell/kernels"
	"github.com/quell/quell/kernels/collective"
	"github.com/quell/quell/metrics"
	"github.com/quell/quell/nn"
)

// errNotFinite reports a model whose outputs mean nothing.
var errNotFinite = errors.New("the model's outputs are not finite: use one from before its training diverged")

// errInterrupted reports an exam that some rank gave up, because its context had ended.
var errInterrupted = fmt.Errorf("scoring: %w", context.Canceled)

// exam is a model with the images that it is to answer.
type exam struct {
	model interface { // a trainer or a predictor
		Evaluate(nn.Batch, *nn.Evaluation) error
	}
	set        *data.Set
	batch      data.Batch
	std        []float64 // the model's, if the batch has clean partners
	keepLogits bool
	progress   func(done int) // optional
}

// answer is what a model made of one image.
type answer struct {
	Predicted         int
	CrossEntropy, MSE float64
	Logits            []float32 // if they are kept
}

// answers runs count images from first on through the model, as treat says. It
// returns fewer if ctx ends.
func (e exam) answers(ctx context.Context, first, count int, treat func(int) kernels.Sample) ([]answer, error) {
	set, batch := e.set, e.batch
	out, answers := nn.Evaluation{Restore: batch.Clean != nil}, make([]answer, 0, count)
	classes, each := len(set.Classes), set.Format.Len()
	for len(answers) < count && ctx.Err() == nil {
		n, err := set.Fill(batch, first+len(answers), treat)
		if err != nil {
			return nil, err
		}
		if err := e.model.Evaluate(inputs(batch), &out); err != nil {
			return nil, err
		}
		for i, label := range batch.Labels[:min(n, count-len(answers))] {
			logits := out.Logits[i*classes:][:classes]
			a := answer{Predicted: largest(logits), CrossEntropy: crossEntropy(logits, int(label))}
			if len(out.Restored) > 0 { // against the clean partner
				a.MSE = squaredError(out.Restored[i*each:][:each], batch.Clean[i*each:], e.std)
			} else if len(out.MSE) > 0 { // a model need not restore its input
				a.MSE = float64(out.MSE[i])
			}
			if e.keepLogits {
				a.Logits = slices.Clone(logits)
			}
			answers = append(answers, a)
		}
		if e.progress != nil {
			e.progress(len(answers))
		}
	}
	return answers, nil
}

// take shares the images among the ranks, and gives each all the answers, in the images' order.
func (e exam) take(ctx context.Context, world *collective.World, treat func(int) kernels.Sample) ([]answer, error) {
	answers, err := collective.Map(world, e.set.Len(), func(first, count int) ([]answer, error) { return e.answers(ctx, first, count, treat) })
	switch {
	case err != nil:
		return nil, err
	case len(answers) < e.set.Len():
		return nil, errInterrupted
	case slices.ContainsFunc(answers, func(a answer) bool { return !finite(a.CrossEntropy + a.MSE) }):
		return nil, errNotFinite
	}
	return answers, nil
}

// threshold chooses a class's threshold, from answers that kept their logits.
func (e exam) threshold(answers []answer, class string, recall float64) metrics.OperatingPoint {
	c := chances{class: slices.Index(e.set.Classes, class)}
	for i, a := range answers {
		c.add(e.set.Label(i), a.Logits)
	}
	return metrics.ChooseThreshold(c.positives, c.negatives, recall)
}

// tally accumulates a model's answers.
type tally struct {
	confusion metrics.Confusion
	sums      nn.Losses
	correct   int
}

func (t *tally) add(set *data.Set, answers []answer) {
	for i, a := range answers {
		t.confusion.Add(set.Label(i), a.Predicted)
		t.sums = plus(t.sums, nn.Losses{Samples: 1, CrossEntropy: a.CrossEntropy, MSE: a.MSE})
		if a.Predicted == set.Label(i) {
			t.correct++
		}
	}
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
	e := exam{model: s.trainer, set: set, batch: s.batch, std: s.spec.Std, keepLogits: s.Config.Recall > 0}
	t, copies, cleanCorrect := tally{confusion: metrics.NewConfusion(len(set.Classes))}, s.Config.corruptedCopies(set.Len()), 0
	v = new(Validation)
	for pass := range 1 + copies {
		treat := data.Noise{}.Sample
		if pass > 0 {
			treat = func(i int) kernels.Sample { return s.Config.Augmentation.Corrupted(i*copies + pass - 1) }
		}
		answers, err := e.take(ctx, s.world, treat)
		if errors.Is(err, errNotFinite) {
			return nil, &nn.DivergedError{Step: s.Step - 1}
		} else if err != nil {
			return nil, err
		}
		if t.add(set, answers); pass == 0 {
			cleanCorrect, v.Weakest = t.correct, weakest(t.confusion.Scores(set.Classes))
		}
		if e.keepLogits {
			v.Decision, e.keepLogits = new(e.threshold(answers, s.Config.Positive, s.Config.Recall)), false
		}
	}
	images := float64(set.Len())
	v.Loss, v.F1, v.CleanAccuracy = s.Config.meanLoss(t.sums), t.confusion.Scores(set.Classes).F1, float64(cleanCorrect)/images
	if copies > 0 {
		v.NoisyAccuracy = new(float64(t.correct-cleanCorrect) / (images * float64(copies)))
	}
	return v, nil
}
