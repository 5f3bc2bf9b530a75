package page

import (
	"math"
	"strconv"
)

// Axis describes one direction of a [Plot].
type Axis struct {
	Label   string
	Log     bool // values that are not positive are left out
	Percent bool // the values are shares, and the ticks per cent
	// Min and Max fix the range if Max is above Min. Otherwise it fits the data.
	Min, Max float64
}

// scale is an axis with its range, which for a log axis is in decades.
type scale struct {
	Axis
	low, high  float64
	fractional bool // some value is not a whole number
}

func newScale(a Axis) *scale { return &scale{Axis: a, low: math.Inf(1), high: math.Inf(-1)} }

func (s *scale) transform(value float64) float64 {
	if s.Log {
		return math.Log10(value)
	}
	return value
}

func (s *scale) include(values ...float64) {
	for _, value := range values {
		if t := s.transform(value); finite(t) {
			s.low, s.high = min(s.low, t), max(s.high, t)
			s.fractional = s.fractional || value != math.Trunc(value)
		}
	}
}

// settle ends the including, and leaves a margin for marks at the range's ends.
func (s *scale) settle() {
	if low, high := s.transform(s.Min), s.transform(s.Max); high > low && finite(low+high) {
		s.low, s.high = low, high
	}
	if s.low > s.high {
		s.low, s.high = 0, 1
	}
	if size := math.Abs(s.low); s.high-s.low <= 1e-12*size {
		s.widen(max(size/5, 0.2))
	}
	s.widen(1.05 * (s.high - s.low))
}

func (s *scale) widen(length float64) {
	middle := s.low/2 + s.high/2
	s.low, s.high = middle-length/2, middle+length/2
}

// share returns how far along the axis a value lies.
func (s *scale) share(value float64) float64 { return (s.transform(value) - s.low) / (s.high - s.low) }

type tick struct{ At, Text string }

// maxTicks is as many labels as fit across a phone.
const maxTicks = 7

func (s *scale) ticks() []tick {
	var ticks []tick
	for _, value := range s.tickValues() {
		at := s.share(value)
		if at < 0 || at > 1 {
			continue
		}
		unit := ""
		if s.Percent {
			value, unit = 100*value, "%"
		}
		// Rounding drops the error of the multiplications.
		value, _ = strconv.ParseFloat(strconv.FormatFloat(value, 'g', 14, 64), 64)
		text := strconv.FormatFloat(value+0, 'f', -1, 64)
		if short := strconv.FormatFloat(value, 'e', -1, 64); len(text) > 7 && len(short) < len(text) {
			text = short
		}
		ticks = append(ticks, tick{percent(at), text + unit})
	}
	return ticks
}

// tickValues returns round numbers that cover the range.
func (s *scale) tickValues() (values []float64) {
	low, high := s.low, s.high
	if decades := high - low; s.Log && decades >= 1 {
		factors := []float64{1}
		if decades < 2 {
			factors = []float64{1, 2, 5}
		}
		step := math.Ceil(decades / maxTicks)
		for power := step * math.Floor(low/step); power <= high; power += step {
			for _, factor := range factors {
				values = append(values, factor*math.Pow(10, power))
			}
		}
		return values
	} else if s.Log {
		low, high = math.Pow(10, low), math.Pow(10, high)
	}
	least := (high - low) / maxTicks
	if !s.fractional && !s.Percent && high-low >= 1 {
		least = max(least, 1)
	}
	step := math.Pow(10, math.Floor(math.Log10(least)))
	for _, factor := range []float64{1, 2, 5, 10} {
		if factor*step >= least {
			step *= factor
			break
		}
	}
	for i := range maxTicks + 1 {
		if value := (math.Ceil(low/step) + float64(i)) * step; finite(value) {
			values = append(values, value)
		}
	}
	return values
}
