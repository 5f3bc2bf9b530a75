package nn

import (
	"fmt"
	"slices"
)

// Decision singles out one class, such as a rare defect: an image is of that
// class if its probability is at least Threshold, and otherwise of the most
// probable other one.
type Decision struct {
	Class     string  `json:"class"`
	Threshold float64 `json:"threshold"`
	Recall    float64 `json:"recall"` // that the threshold was chosen for
}

func (d *Decision) check(classes []string) error {
	if d != nil && !(slices.Contains(classes, d.Class) && d.Threshold >= 0 && d.Threshold <= 1) {
		return fmt.Errorf("the decision is for the class %q at %g: it needs one of the model's classes, and a threshold from 0 to 1", d.Class, d.Threshold)
	}
	return nil
}

// Decide returns the class for one image's logits, or -1 if there is a NaN. It is
// the most probable one, unless s has a [Decision].
func (s Spec) Decide(logits []float32) int {
	best := slices.Index(logits, slices.Max(logits))
	if s.Decision == nil || best < 0 {
		return best
	}
	singled := slices.Index(s.Classes, s.Decision.Class)
	if Softmax(logits)[singled] >= s.Decision.Threshold {
		return singled
	}
	best = -1
	for class, logit := range logits {
		if class != singled && (best < 0 || logit > logits[best]) {
			best = class
		}
	}
	return best
}

// WithDecision returns m with another rule for its answers.
func (m *Model) WithDecision(d Decision) (*Model, error) {
	decided := *m
	decided.spec.Decision = &d
	return &decided, d.check(m.spec.Classes)
}
