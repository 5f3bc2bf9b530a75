package train

import (
	"fmt"
	"slices"

	"github.com/quell/quell/data"
	"github.com/quell/quell/metrics"
	"github.com/quell/quell/nn"
)

// chances collects one class's probabilities, to choose its threshold from.
type chances struct {
	class                int
	positives, negatives []float64
}

func (c *chances) add(label int, logits []float32) {
	if p := nn.Softmax(logits)[c.class]; label == c.class {
		c.positives = append(c.positives, p)
	} else {
		c.negatives = append(c.negatives, p)
	}
}

// positiveClass returns the class that recall is wanted for: the one named, or
// else the rarest in training. It checks that val can choose its threshold.
func positiveClass(name string, recall float64, set *data.Training, monitor Monitor) (string, error) {
	classes, counts := set.Train.Classes, set.Train.Counts()
	class := slices.Index(classes, name)
	if name == "" {
		class = slices.Index(counts, slices.Min(counts))
		if slices.Contains(counts[class+1:], counts[class]) {
			return "", fmt.Errorf("no class is the rarest, so say which one --recall is for, as in --positive %q", classes[class])
		}
	} else if class < 0 {
		return "", fmt.Errorf("--positive is %q, which is no class: give a name such as %q", name, classes[0])
	}
	switch n := set.Val.Counts()[class]; {
	case n == 0:
		return "", fmt.Errorf("--recall needs validation images of the class %q, and there are none: add some, or raise --hold-out", classes[class])
	case recall*float64(n+1) > float64(n):
		monitor.Warn(fmt.Sprintf("%d validation images of %q can only vouch for a recall of about %.2f, not %g: add some, or raise --hold-out",
			n, classes[class], float64(n)/float64(n+1), recall))
	}
	return classes[class], nil
}

// decide gives a model the threshold that its validation chose, if any.
func (c Config) decide(model *nn.Model, v *Validation) (*nn.Model, error) {
	if v.Decision == nil {
		return model, nil
	}
	return model.WithDecision(nn.Decision{Class: c.Positive, Threshold: v.Decision.Threshold, Recall: c.Recall})
}

// weakest returns the class with the lowest F1, among those with enough images
// for that to mean something, or nil.
func weakest(scores metrics.Scores) (worst *WeakestClass) {
	const leastImages = 3
	for _, class := range scores.Classes {
		if class.Support >= leastImages && (worst == nil || class.F1 < worst.F1) {
			worst = &WeakestClass{class.Name, class.F1}
		}
	}
	return worst
}

// WeakestClass is the class that a model does worst on, on clean images.
type WeakestClass struct {
	Name string  `json:"name"`
	F1   float64 `json:"f1"`
}

// review says what a finished run's best model is good for. Accuracy alone would
// hide a model that never finds a rare class.
func (s *session) review() {
	const poorF1 = 0.5
	if s.Best == nil {
		return
	}
	v := s.Best.Validation
	worst := v.Weakest
	if d := v.Decision; d != nil {
		s.monitor.Note(Threshold{s.folder.path(ModelFile), s.Config.Positive, *d}.String())
		worst = &WeakestClass{s.Config.Positive, d.F1()}
	}
	if worst != nil && worst.F1 < poorF1 {
		s.monitor.Warn(fmt.Sprintf("the model is of little use for the class %q, whose F1 on validation is %.2f: train longer or on more images; "+
			"if what marks the class is small or faint, try --inspection, or a larger --size than %v", worst.Name, worst.F1, s.Config.Size))
	}
}
