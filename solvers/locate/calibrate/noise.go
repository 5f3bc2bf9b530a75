package calibrate

import (
	"math"
	"slices"

	"github.com/quell/quell/solvers/locate/batch"
	"github.com/quell/quell/solvers/locate/geom"
	"github.com/quell/quell/solvers/locate/model"
	"github.com/quell/quell/solvers/locate/network"
)

// fitNoise fits the model's mixture to ascending residuals, by expectation-maximisation.
// Fitted positions make residuals smaller than the noise, so the result's sigma
// is the given one unless the residuals clearly exceed it.
func fitNoise(residuals []float64, sigma float64) model.Ranging {
	const quantiles, iterations = 600, 60
	const believed = 20 // the nominal model counts as so many ranges
	count := min(len(residuals), quantiles)
	each := float64(len(residuals)) / float64(count)
	nominal := model.Nominal(sigma)
	fit, centre := nominal, residuals[len(residuals)/2]
	fit.Long, fit.Sigma = 0.1, max(sigma, (centre-residuals[len(residuals)/6]))
	fit.Excess = max(5*fit.Sigma, (residuals[len(residuals)*19/20]-centre)/2)
	for range iterations {
		var direct, long, excess, sum, squares float64
		for k := range count {
			z := (residuals[int((float64(k)+0.5)*each)] - centre) / fit.Sigma
			d, l, w := fit.Densities(z)
			d, l = each*d/(d+l+w), each*l/(d+l+w)
			direct, long, sum, squares = direct+d, long+l, sum+d*z, squares+d*z*z
			if a := z - fit.Sigma/fit.Excess; l > 1e-9 { // the excess is then a normal about a, cut at 0
				excess += l * fit.Sigma * (a + math.Sqrt(2/math.Pi)*math.Exp(-a*a/2)/math.Erfc(-a/math.Sqrt2))
			}
		}
		centre += fit.Sigma * sum / (direct + 1)
		fit.Sigma = max(math.Sqrt((fit.Sigma*fit.Sigma*squares+believed*sigma*sigma)/(direct+believed)), 0.7*sigma)
		fit.Long = min(max((long+believed*nominal.Long)/(direct+long+believed), 0.01), 0.6)
		fit.Excess = max((excess+3*nominal.Excess)/(long+3), 3*fit.Sigma)
	}
	if fit.Sigma < 1.15*sigma {
		fit.Sigma = sigma
	}
	fit.Excess = max(fit.Excess, 3*fit.Sigma)
	return fit
}

// surplus compares the sums of runs of a pair's pulls with what independent ones
// would give; see [model.Ranging]. It returns 0 if chance could explain the excess.
func surplus(s *batch.Smoother, residuals []float64) float64 {
	const longest = 30
	type run struct{ count, sum float64 }
	runs := map[[2]int32]run{}
	var repeats, products, squares float64 // of all pairs of ranges within a run
	for k, r := range s.Ranges {
		pair, z := [2]int32{s.Owners[r.A], s.Owners[r.B]}, s.Model.Distance(residuals[k])/s.Model.Noise
		pull, before := z*s.Model.Weight(z), runs[pair]
		repeats, products, squares = repeats+before.count, products+pull*before.sum, squares+pull*pull
		if runs[pair] = (run{before.count + 1, before.sum + pull}); runs[pair].count == longest {
			delete(runs, pair)
		}
	}
	// Residuals far below the sigma leave room for their correlation.
	squares = max(squares, float64(len(residuals))/2)
	if excess := 2 * products / squares; excess > 0.5+8*math.Sqrt(repeats)/float64(len(residuals)) {
		return excess
	}
	return 0
}

// MotionSigma estimates the noise of motion, in metres per root second, from how
// the ranges of each pair change beyond what the odometry explains. track gives
// the directions, and may be rough. If no such change shows, the result is the
// largest that could have gone unseen. It reports false if no pair repeats.
func MotionSigma(line *network.Timeline, sigma float64, track []geom.Vec) (float64, bool) {
	type sighting struct {
		step  int
		value float64
	}
	index, n := map[[2]int32]int{}, len(line.Nodes)
	var pairs [][2]int32
	var series [][]sighting
	for t := range line.Times {
		for _, r := range line.Step(t) {
			pair := [2]int32{r.A, r.B}
			k, ok := index[pair]
			if !ok && len(pairs) < 20_000 && track[r.A].Placed() && track[r.B].Placed() && (line.Moves(int(r.A)) || line.Moves(int(r.B))) {
				k, ok = len(pairs), true
				index[pair], pairs, series = k, append(pairs, pair), append(series, nil)
			}
			if ok && (len(series[k]) == 0 || series[k][len(series[k])-1].step < t) {
				series[k] = append(series[k], sighting{t, r.Value})
			}
		}
	}
	// Over a lag, the change has the variance 2 sigma² + q² · seconds · the ends that move.
	estimate, floor := 0.0, 2*sigma*sigma
	for lag := 1; ; lag *= 2 {
		var changes, exposures []float64
		for k, own := range series {
			a, b := int(pairs[k][0]), int(pairs[k][1])
			for j := lag; j < len(own); j++ {
				from, to := own[j-lag].step, own[j].step
				shiftA, _ := line.Motion(a, from, to)
				shiftB, _ := line.Motion(b, from, to)
				span, exposure := track[from*n+a].Sub(track[from*n+b]), line.Times[to]-line.Times[from]
				if line.Moves(a) && line.Moves(b) {
					exposure *= 2
				}
				changes = append(changes, math.Abs(own[j].value-own[j-lag].value-span.Add(shiftA).Sub(shiftB).Norm()+span.Norm()))
				exposures = append(exposures, exposure)
			}
		}
		if len(changes) == 0 || lag > 1 && len(changes) < 20 {
			return estimate, lag > 1
		}
		slices.Sort(changes)
		slices.Sort(exposures)
		variance := math.Pow(changes[len(changes)/2]/0.6745, 2)
		estimate = math.Sqrt(max(variance-floor, floor/2) / exposures[len(exposures)/2])
		if variance > 4*floor {
			return estimate, true
		}
	}
}
