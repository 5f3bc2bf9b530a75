// Package optim describes optimizers and learning-rate schedules. It keeps no
// state: a [Config] yields the settings of the device's optimizer pass and the
// numbers for any one step, so a run resumes from its step count alone. The
// arithmetic is PyTorch's.
package optim

import (
	"fmt"
	"math"

	"github.com/quell/quell/kernels"
)

// Method is an update rule.
type Method string

// The update rules.
const (
	Adam  Method = "adam"  // weight decay is added to the gradient
	AdamW Method = "adamw" // weight decay shrinks the weights directly
	SGD   Method = "sgd"   // with momentum
)

// Config is an optimizer with its schedule. Start from [Default].
type Config struct {
	Method   Method   `json:"method" toml:"method"`
	Schedule Schedule `json:"schedule" toml:"schedule"`
	// LearningRate is the rate throughout, or at the peak of [OneCycle].
	LearningRate float64 `json:"lr" toml:"lr"`
	// Momentum is SGD's momentum or Adam's first decay. [OneCycle] sets its own.
	Momentum float64 `json:"momentum" toml:"momentum"`
	// Beta2 is Adam's second decay, and Epsilon is added to its denominator.
	Beta2   float64 `json:"beta2" toml:"beta2"`
	Epsilon float64 `json:"epsilon" toml:"epsilon"`
	// WeightDecay applies to weights, not to biases or batch norms.
	WeightDecay float64 `json:"weight_decay" toml:"weight_decay"`
	// MaxNorm clips the length of the whole gradient; 0 leaves it alone.
	MaxNorm float64 `json:"max_norm" toml:"max_norm"`
}

// Default returns method at a constant rate of 1e-3 with momentum 0.9, no
// clipping, and a weight decay of 0.01 for [AdamW] and none otherwise.
func Default(method Method) Config {
	c := Config{Method: method, Schedule: Constant, LearningRate: 1e-3, Momentum: 0.9, Beta2: 0.999, Epsilon: 1e-8}
	if method == AdamW {
		c.WeightDecay = 0.01
	}
	return c
}

// Validate reports the first setting that is out of range.
func (c Config) Validate() error {
	if c.Method != Adam && c.Method != AdamW && c.Method != SGD {
		return fmt.Errorf("unknown optimizer %q: use %s, %s or %s", c.Method, Adam, AdamW, SGD)
	}
	if c.Schedule != Constant && c.Schedule != OneCycle {
		return fmt.Errorf("unknown schedule %q: use %s or %s", c.Schedule, Constant, OneCycle)
	}
	// The device works in float32, where a tiny value is 0 and a huge one infinite.
	positive := func(x float64) bool { return float32(x) > 0 && x <= math.MaxFloat32 }
	fraction := func(x float64) bool { return positive(x) && float32(x) < 1 }
	for _, setting := range []struct {
		name  string
		value float64
		valid bool
		want  string
	}{
		{"the learning rate", c.LearningRate, positive(c.LearningRate), "above 0"},
		{"momentum", c.Momentum, c.Momentum == 0 || fraction(c.Momentum), "from 0 to below 1"},
		{"beta2", c.Beta2, c.Method == SGD || fraction(c.Beta2), "between 0 and 1"},
		{"epsilon", c.Epsilon, c.Method == SGD || positive(c.Epsilon), "above 0"},
		{"weight decay", c.WeightDecay, c.WeightDecay == 0 || positive(c.WeightDecay), "of 0 or more"},
		{"the clipping norm", c.MaxNorm, c.MaxNorm == 0 || positive(c.MaxNorm), "of 0 or more"},
	} {
		if !setting.valid {
			return fmt.Errorf("%s is %g: use a finite number %s", setting.name, setting.value, setting.want)
		}
	}
	return nil
}

// Update returns the settings of the optimizer pass, without its tensors. Its
// Beta2 is zero for [SGD] alone.
func (c Config) Update() kernels.Update {
	update := kernels.Update{MaxNorm: float32(c.MaxNorm), WeightDecay: float32(c.WeightDecay), Decoupled: c.Method == AdamW}
	if c.Method != SGD {
		update.Beta2, update.Epsilon = float32(c.Beta2), float32(c.Epsilon)
	}
	return update
}

// Step returns the numbers for step index, counted from 0, of a run that has
// the given seed and total steps.
func (c Config) Step(seed uint64, index, total int) kernels.Step {
	rate, momentum := c.At(index, total)
	return kernels.Step{
		Key:          [2]uint32{uint32(seed), uint32(seed >> 32)},
		Index:        uint32(index),
		LearningRate: float32(rate),
		Beta1:        float32(momentum),
		Correction1:  float32(1 - math.Pow(momentum, float64(index+1))),
		Correction2:  float32(1 - math.Pow(c.Beta2, float64(index+1))),
	}
}
