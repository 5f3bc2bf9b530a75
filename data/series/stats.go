// Package series reduces series of measurements to five statistics each, which a
// classifier can learn from: mean, variance, mode, spectral entropy and trimmed
// mean, all after outliers are removed.
//
// [Describe] takes one series, [Extract] every series or window of a table, and
// [Generate] makes series to try them on. NaN stands for a missing sample.
package series

import (
	"fmt"
	"math"
	"slices"

	"gonum.org/v1/gonum/dsp/fourier"
	"gonum.org/v1/gonum/floats"
	"gonum.org/v1/gonum/stat"
)

// DefaultFence removes what lies about five standard deviations out, if the
// samples are Gaussian.
const DefaultFence = 1.0

// MinSamples is the length of the shortest series that has all five statistics.
const MinSamples = 2

// Stats describe one series, less its outliers.
type Stats struct {
	Mean     float64
	Variance float64 // with the divisor n - 1
	// Mode is the commonest value if values repeat, as readings on a coarse scale
	// do. Otherwise it is the half-sample mode, where the values lie densest.
	Mode float64
	// Entropy is that of the power spectrum, less its constant term, on a scale
	// from 0 for a pure tone or a constant to 1 for a flat spectrum.
	Entropy     float64
	TrimmedMean float64 // without the lowest and the highest tenth
	Outliers    int     // how many samples were removed
}

// statNames name the values of [Stats.values].
var statNames = []string{"mean", "variance", "mode", "entropy", "trimmed_mean"}

func (s Stats) values() []float64 {
	return []float64{s.Mean, s.Variance, s.Mode, s.Entropy, s.TrimmedMean}
}

// Describe returns the statistics of evenly spaced samples.
//
// A sample is an outlier if it lies outside the range of the middle 90% by more
// than fence times that range's width. Unlike a rule on the standard deviation,
// this is not fooled by the outliers themselves; unlike one on the median
// deviation, it keeps the pulses of a periodic series. An infinite fence keeps
// every sample, and so does a series of fewer than eight. For the spectrum,
// outliers and missing samples are bridged by straight lines.
func Describe(samples []float64, fence float64) (Stats, error) {
	if err := checkFence(fence); err != nil {
		return Stats{}, err
	}
	return new(describer).describe(samples, fence)
}

func checkFence(fence float64) error {
	if fence > 0 {
		return nil
	}
	return fmt.Errorf("the fence for outliers is %v: give a number above 0", fence)
}

// describer keeps its memory and its Fourier plan from one series to the next.
type describer struct {
	sorted, bridged []float64
	spectrum        []complex128
	fft             fourier.FFT
}

func (d *describer) describe(samples []float64, fence float64) (Stats, error) {
	d.sorted = slices.DeleteFunc(append(d.sorted[:0], samples...), math.IsNaN)
	n := len(d.sorted)
	if n < MinSamples {
		return Stats{}, fmt.Errorf("a series needs at least %d samples, and this one has %d", MinSamples, n)
	}
	slices.Sort(d.sorted)
	kept := d.sorted
	if n >= 8 && !math.IsInf(fence, 1) {
		tail := (n + 19) / 20
		low, high := kept[tail], kept[n-1-tail]
		reach := fence * (high - low)
		kept = slices.DeleteFunc(kept, func(x float64) bool { return x < low-reach || x > high+reach })
	}

	least, most := kept[0], kept[len(kept)-1]
	s := Stats{Mean: least, Mode: least, TrimmedMean: least, Outliers: n - len(kept)}
	if most-least <= 1e-14*math.Abs(least) {
		return s, nil // the spectrum of rounding errors means nothing
	}
	if s.Mean, s.Variance = stat.MeanVariance(kept, nil); math.IsNaN(s.Variance) || math.IsInf(s.Variance, 0) {
		return Stats{}, fmt.Errorf("samples from %g to %g are too large to square: rescale them", least, most)
	}
	s.Mode = mode(kept)
	s.TrimmedMean = stat.Mean(kept[len(kept)/10:len(kept)-len(kept)/10], nil)
	d.bridged = bridge(d.bridged[:0], samples, least, most)
	for i, x := range d.bridged {
		d.bridged[i] = (x - s.Mean) / (most - least)
	}
	s.Entropy = d.entropy(d.bridged)
	return s, nil
}

// mode implements [Stats].Mode for sorted values.
func mode(sorted []float64) float64 {
	commonest, longest, distinct := sorted[0], 0, 0
	for start, end := 0, 0; start < len(sorted); start = end {
		for end < len(sorted) && sorted[end] == sorted[start] {
			end++
		}
		if distinct++; end-start > longest {
			commonest, longest = sorted[start], end-start
		}
	}
	if 2*distinct <= len(sorted) || longest > 1 && 10*longest >= len(sorted) {
		return commonest
	}
	// Keep the narrowest half until two values are left (Bickel and Frühwirth, 2006).
	for len(sorted) > 2 {
		half, best := (len(sorted)+1)/2, 0
		for i := range len(sorted) - half + 1 {
			if sorted[i+half-1]-sorted[i] < sorted[best+half-1]-sorted[best] {
				best = i
			}
		}
		sorted = sorted[best : best+half]
	}
	return stat.Mean(sorted, nil)
}

// bridge appends to dst the samples from the first in [least, most] to the last,
// with the others among them interpolated.
func bridge(dst, samples []float64, least, most float64) []float64 {
	previous := -1
	for i, x := range samples {
		if x >= least && x <= most {
			for gap := previous + 1; previous >= 0 && gap < i; gap++ {
				dst = append(dst, samples[previous]+(x-samples[previous])*float64(gap-previous)/float64(i-previous))
			}
			dst, previous = append(dst, x), i
		}
	}
	return dst
}

// entropy implements [Stats].Entropy.
func (d *describer) entropy(samples []float64) float64 {
	n := quickLength(len(samples))
	if n < 4 {
		return 0 // one frequency
	}
	if d.spectrum == nil || d.fft.Len() != n {
		d.fft.Reset(n)
		d.spectrum = make([]complex128, n/2+1)
	}
	power := samples[:n/2]
	for i, c := range d.fft.Coefficients(d.spectrum, samples[:n])[1:] {
		power[i] = real(c)*real(c) + imag(c)*imag(c)
	}
	total := floats.Sum(power)
	if total == 0 {
		return 0
	}
	floats.Scale(1/total, power)
	return max(stat.Entropy(power), 0) / math.Log(float64(len(power)))
}

// quickLength returns the greatest length up to n with no prime factor over 1000.
// The transform's time grows with the largest factor, so a long series may give
// up its last few samples.
func quickLength(n int) int {
	const largest = 1000
	for ; ; n-- {
		rest := n
		for factor := 2; factor <= largest && rest > largest; factor++ {
			for rest%factor == 0 {
				rest /= factor
			}
		}
		if rest <= largest {
			return n
		}
	}
}
