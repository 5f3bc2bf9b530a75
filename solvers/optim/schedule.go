package optim

import "math"

// Schedule says how the learning rate changes over a run.
type Schedule string

// The schedules.
const (
	// Constant keeps the rate and the momentum as configured.
	Constant Schedule = "constant"
	// OneCycle is PyTorch's OneCycleLR with its defaults. Along half cosines,
	// the rate climbs from 1/25 of its peak for 30% of the run and then falls
	// to 1/250,000 of it, while momentum goes from 0.95 to 0.85 and back.
	OneCycle Schedule = "onecycle"
)

const (
	climbShare                = 0.3
	firstShare, lastShare     = 1.0 / 25, 1.0 / 250_000 // of the peak rate
	highMomentum, lowMomentum = 0.95, 0.85
)

// At returns the learning rate and momentum at step index of total. Steps past
// the end keep the last step's values.
func (c Config) At(index, total int) (rate, momentum float64) {
	if c.Schedule != OneCycle {
		return c.LearningRate, c.Momentum
	}
	last := float64(max(total, 1) - 1)
	peak, step := climbShare*(last+1)-1, min(float64(index), last)
	if step < peak {
		done := step / peak
		return c.LearningRate * ease(firstShare, 1, done), ease(highMomentum, lowMomentum, done)
	}
	done := (step - peak) / (last - peak)
	return c.LearningRate * ease(1, lastShare, done), ease(lowMomentum, highMomentum, done)
}

// ease follows half a cosine from start to end as done goes from 0 to 1.
func ease(start, end, done float64) float64 {
	return end + (start-end)/2*(1+math.Cos(math.Pi*done))
}
