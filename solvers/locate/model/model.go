// Package model is the measurement model that every localization method shares:
//
//	measured = Scale · distance + Offset + noise
//
// The noise is Gaussian. A share of the ranges, those without a line of sight,
// have an exponential excess too, and a few are wild in either direction.
package model

import "math"

// Ranging describes a radio's errors. Lengths are in metres.
type Ranging struct {
	Sigma  float64 `json:"sigma"` // of the Gaussian noise
	Scale  float64 `json:"scale"`
	Offset float64 `json:"offset"`
	Long   float64 `json:"long_share"`  // the share of ranges with an excess
	Excess float64 `json:"long_excess"` // its mean
	// Surplus is 0 if errors are independent. If a pair's persist, 1+Surplus of its
	// ranges tell no more than one should. It widens the ellipses, and moves no position.
	Surplus float64 `json:"surplus"`
}

// Nominal returns what is assumed of a radio of which only sigma is known.
func Nominal(sigma float64) Ranging {
	return Ranging{Sigma: sigma, Scale: 1, Long: 0.03, Excess: 5 * sigma}
}

// Wild ranges follow a Cauchy distribution of this share and width, in sigmas.
const wildShare, wildWidth = 0.003, 4

// Densities returns the three terms of the noise's density at z sigmas.
func (r Ranging) Densities(z float64) (direct, long, wild float64) {
	direct = (1 - r.Long - wildShare) * math.Exp(-z*z/2) / math.Sqrt(2*math.Pi)
	if rate := r.Sigma / r.Excess; z > -30 { // below that, zero times infinity
		long = r.Long * rate / 2 * math.Exp(rate*(rate/2-z)) * math.Erfc((rate-z)/math.Sqrt2)
	}
	return direct, long, wildShare * wildWidth / (math.Pi * (wildWidth*wildWidth + z*z))
}

// The tables have cells of 1/fine sigmas, out to reach sigmas on either side.
const (
	fine  = 16
	reach = 64
	cells = 2 * reach * fine
)

// Model is a [Ranging] made ready for use. Its methods take a residual z:
// ([Model.Distance] - the distance between two positions) / [Model.Noise].
type Model struct {
	Ranging
	// Noise is Sigma as a true distance.
	Noise float64
	// Efficiency turns a range's weight into its Fisher information. It is below 1
	// as far as long ranges pass for good ones, and as errors persist.
	Efficiency float64

	mode float64 // the most likely noise, in sigmas
	// Within a cell the cost is base + weight z²/2, so that both are exact.
	weight, base, likelihood [cells]float64
}

// New tabulates r, whose Sigma, Scale and Excess must be positive.
func New(r Ranging) *Model {
	m := &Model{Ranging: r, Noise: r.Sigma / r.Scale}
	cost := func(z float64) float64 {
		direct, long, wild := r.Densities(z)
		return -math.Log(direct + long + wild)
	}
	for low, high := -1.0, 3.0; high-low > 1e-7; m.mode = low {
		if a, b := (2*low+high)/3, (low+2*high)/3; cost(a) < cost(b) {
			high = b
		} else {
			low = a
		}
	}
	least := cost(m.mode)
	left := cost(m.mode-reach) - least
	var information, weights float64
	for i := range cells {
		a, b := float64(i)/fine-reach, float64(i+1)/fine-reach
		right := cost(m.mode+b) - least
		w := 2 * (right - left) / (b*b - a*a)
		m.weight[i], m.base[i], m.likelihood[i] = w, left-w*a*a/2, math.Exp(-(left+right)/2)
		information += m.likelihood[i] * w * w * (a + b) * (a + b) / 4
		weights += m.likelihood[i] * w
		left = right
	}
	m.Efficiency = information / weights / (1 + r.Surplus)
	return m
}

// Distance returns the most likely distance behind a measured range.
func (m *Model) Distance(measured float64) float64 {
	return (measured - m.Offset - m.mode*m.Sigma) / m.Scale
}

// Weight returns the slope of [Model.Cost] over z: near 1 for a good range, near 0 for an outlier.
func (m *Model) Weight(z float64) float64 {
	if z*z < reach*reach {
		return m.weight[uint(int(z*fine+cells/2))%cells]
	}
	return 2 / (z * z)
}

// Cost returns the negative log likelihood, which is 0 at z = 0.
func (m *Model) Cost(z float64) float64 {
	if z*z < reach*reach {
		i := uint(int(z*fine+cells/2)) % cells
		return m.base[i] + m.weight[i]*z*z/2
	}
	i := 0
	if z > 0 {
		i = cells - 1
	}
	return m.base[i] + m.weight[i]*reach*reach/2 + 2*math.Log(math.Abs(z)/reach)
}

// Likelihood returns about exp(-Cost(z)), quickly.
func (m *Model) Likelihood(z float64) float64 {
	if z*z < reach*reach {
		return m.likelihood[uint(int(z*fine+cells/2))%cells]
	}
	return m.likelihood[0] * reach * reach / (z * z)
}

// Fits reports whether noise alone explains the residual z.
func Fits(z float64) bool { return z*z < 3.5*3.5 }

// Bend returns the curvature of a range's cost across its line, as a share of
// that along it. The negative values of the literal expansion would diverge.
func Bend(measured, distance float64) float64 {
	if distance <= max(measured, 0) {
		return 0
	}
	return min(1-measured/distance, 1)
}
