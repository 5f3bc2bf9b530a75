package nn

import "slices"

// Decide returns the class for one image's logits, or -1 if there is a NaN.
func (s Spec) Decide(logits []float32) int { return slices.Index(logits, slices.Max(logits)) }
