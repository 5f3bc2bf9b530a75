// Package spawn is the particle baseline: the sum-product algorithm over a wireless
// network (Wymeersch, Lien and Win, 2009). A node broadcasts its belief as
// particles. It weighs its own samples by each range, averaged over all the
// particles of the neighbour, so a range costs the square of their number.
//
// A belief goes from one time step to the next as its mean and covariance.
package spawn

import (
	"context"
	"math"
	"math/rand/v2"
	"slices"

	"github.com/quell/quell/solvers/locate/geom"
	"github.com/quell/quell/solvers/locate/internal/parallel"
	"github.com/quell/quell/solvers/locate/model"
	"github.com/quell/quell/solvers/locate/network"
)

// rounds is how often each node broadcasts in a step.
const rounds = 4

// Filter holds the nodes' beliefs.
type Filter struct {
	// Beliefs has the mean [geom.Nowhere] for a node that is not placed. The caller
	// places nodes, and predicts them before each step.
	Beliefs []geom.Gaussian
	// Sent counts the numbers that all nodes have broadcast.
	Sent int

	model          *model.Model
	dim, particles int
	seed, draws    uint64
}

// New returns count nodes that are not placed yet, and will broadcast so many particles each.
func New(m *model.Model, dim, count, particles int, seed uint64) *Filter {
	return &Filter{Beliefs: slices.Repeat([]geom.Gaussian{{Mean: geom.Nowhere()}}, count), model: m, dim: dim, particles: particles, seed: seed}
}

// cloud is a broadcast, with its moments.
type cloud struct {
	geom.Gaussian
	particles []geom.Vec
}

type link struct {
	peer     int
	distance float64
}

// Step takes in the ranges of one time.
func (f *Filter) Step(ctx context.Context, ranges []network.Pair) error {
	var nodes []int32
	var links [][]link
	index := map[int32]int{}
	find := func(node int32) int {
		if _, ok := index[node]; !ok {
			index[node], nodes, links = len(nodes), append(nodes, node), append(links, nil)
		}
		return index[node]
	}
	for _, r := range ranges {
		if f.Beliefs[r.A].Mean.Placed() && f.Beliefs[r.B].Mean.Placed() {
			a, b, distance := find(r.A), find(r.B), f.model.Distance(r.Value)
			links[a], links[b] = append(links[a], link{b, distance}), append(links[b], link{a, distance})
		}
	}
	var heard []cloud
	for round := 0; round <= rounds && ctx.Err() == nil; round++ {
		next := make([]cloud, len(nodes))
		parallel.For(len(nodes), 4, func(from, to int) {
			for k := from; k < to && ctx.Err() == nil; k++ {
				random, prior := rand.New(rand.NewPCG(f.seed, f.draws+uint64(k))), f.Beliefs[nodes[k]]
				switch {
				case prior.Cov.Trace() == 0:
					next[k] = cloud{prior, []geom.Vec{prior.Mean}}
				case round == 0:
					next[k] = cloud{prior, f.density(prior).draw(random, f.particles)}
				default:
					next[k] = f.update(random, prior, heard[k].Mean, links[k], heard)
				}
			}
		})
		for _, c := range heard {
			f.Sent += len(c.particles) * f.dim
		}
		heard, f.draws = next, f.draws+uint64(len(nodes))
	}
	for k, c := range heard {
		f.Beliefs[nodes[k]] = c.Gaussian
	}
	return ctx.Err()
}

// update samples a node's belief by importance. A quarter of the samples come from
// the prediction, and the rest from around the nearest peak, which keeps enough of
// them alive when the ranges are far sharper than the prediction.
func (f *Filter) update(random *rand.Rand, predicted geom.Gaussian, last geom.Vec, links []link, heard []cloud) cloud {
	prior := f.density(predicted)
	site := model.Site{Model: f.model, Dim: f.dim, Mean: predicted.Mean, Precision: prior.precision}
	for _, l := range links {
		u, _ := last.Sub(heard[l.peer].Mean).Unit()
		site.Add(heard[l.peer].Mean, l.distance, heard[l.peer].Cov.Quad(u))
	}
	peak := site.Descend(last, 10).At
	_, curvature := site.Expand(peak)
	near := f.density(geom.Gaussian{Mean: peak, Cov: curvature.Inverse(f.dim).Scale(2)})
	samples := append(prior.draw(random, f.particles/2), near.draw(random, 2*f.particles-f.particles/2)...)
	weights := make([]float64, len(samples))
	for s, p := range samples {
		a, b := prior.log(p), near.log(p)
		weights[s] = -math.Log(0.25 + 0.75*math.Exp(min(b-a, 700)))
	}
	for _, l := range links {
		from := heard[l.peer]
		u, _ := peak.Sub(from.Mean).Unit()
		// Each particle is a narrow kernel, so that the gaps between them do not show.
		sharpness := 1 / math.Sqrt(f.model.Noise*f.model.Noise+from.Cov.Quad(u)/math.Sqrt(float64(f.particles)))
		for s, p := range samples {
			weights[s] += math.Log(f.message(p, l.distance, sharpness, from.particles))
		}
	}
	return f.resample(random, samples, weights, near.Cov)
}

func (f *Filter) message(p geom.Vec, distance, sharpness float64, particles []geom.Vec) (sum float64) {
	for _, q := range particles {
		sum += f.model.Likelihood((distance - p.Sub(q).Norm()) * sharpness)
	}
	return sum
}

// resample turns samples with log weights into a broadcast. If few carry the
// weight, the covariance leans on fallback.
func (f *Filter) resample(random *rand.Rand, samples []geom.Vec, weights []float64, fallback geom.Sym) (c cloud) {
	top, total := slices.Max(weights), 0.0
	for s := range weights {
		weights[s] = math.Exp(weights[s] - top)
		total += weights[s]
	}
	var offset geom.Vec
	var squares float64
	for s, p := range samples {
		weights[s] /= total
		offset, squares = offset.Add(p.Sub(samples[0]).Scale(weights[s])), squares+weights[s]*weights[s]
	}
	c.Mean, c.Cov = samples[0].Add(offset), fallback.Scale(squares/2)
	due := random.Float64()
	for s, p := range samples {
		c.Cov.AddOuter(p.Sub(c.Mean), weights[s])
		for due -= weights[s] * float64(f.particles); due < 0; due++ {
			c.particles = append(c.particles, p)
		}
	}
	return c
}

// density is a Gaussian that can be drawn from and evaluated.
type density struct {
	geom.Gaussian
	precision geom.Sym
	root      []geom.Vec
	logHeight float64
}

func (f *Filter) density(g geom.Gaussian) density {
	root := g.Cov.Root()
	d := density{Gaussian: g, precision: g.Cov.Inverse(f.dim), root: root[:f.dim]}
	for axis, column := range d.root {
		d.logHeight -= math.Log(max(column.Array()[axis], 1e-100))
	}
	return d
}

func (d density) log(p geom.Vec) float64 { return d.logHeight - d.precision.Quad(p.Sub(d.Mean))/2 }

// draw returns points in opposite pairs, whose mean has no sampling error.
func (d density) draw(random *rand.Rand, count int) []geom.Vec {
	points := make([]geom.Vec, 0, count+1)
	for len(points) < count {
		var offset geom.Vec
		for _, column := range d.root {
			offset = offset.Add(column.Scale(random.NormFloat64()))
		}
		points = append(points, d.Mean.Add(offset), d.Mean.Sub(offset))
	}
	return points[:count]
}
