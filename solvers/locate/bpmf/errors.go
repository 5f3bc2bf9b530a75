package bpmf

import (
	"math"

	"github.com/quell/quell/kernels"
	"github.com/quell/quell/solvers/locate/geom"
	"github.com/quell/quell/solvers/locate/model"
)

// Replicas is how many simulated errors a node carries: one for each bit of [Link.Noise].
const Replicas = 32

// Errors is a node's simulated errors, by axis. Each source of noise adds plus or
// minus its sigma to each replica, which gives the right covariance with one bit.
type Errors [3][Replicas]float32

// forcing is what [Node.Propagate] keeps between rounds.
type forcing struct {
	Errors          // the part that does not depend on the neighbours'
	cov    geom.Sym // given the neighbours
	prior  Errors
}

// Bits returns the noise of the range with a serial number.
func Bits(serial uint64) uint32 {
	return kernels.Philox([2]uint32{0, 1}, [4]uint32{uint32(serial), uint32(serial >> 32)})[0]
}

// Sign returns the noise, +1 or -1, that bits give a replica.
func Sign(bits uint32, replica int) float64 { return float64(int(bits>>replica&1)*2 - 1) }

// At returns one replica.
func (e *Errors) At(replica int) geom.Vec {
	return geom.Vec{X: float64(e[0][replica]), Y: float64(e[1][replica]), Z: float64(e[2][replica])}
}

// Set replaces one replica.
func (e *Errors) Set(replica int, v geom.Vec) {
	e[0][replica], e[1][replica], e[2][replica] = float32(v.X), float32(v.Y), float32(v.Z)
}

// Draw adds an error of covariance cov, independent of those with another id or serial.
func (e *Errors) Draw(cov geom.Sym, id, serial uint32) {
	bits := kernels.Philox([2]uint32{0, 2}, [4]uint32{id, serial})
	for k, column := range cov.Root() {
		e.add(column, bits[k])
	}
}

func (e *Errors) add(v geom.Vec, bits uint32) {
	for axis, size := range v.Array() {
		if size == 0 {
			continue
		}
		row, signed := &e[axis], [2]float32{-float32(size), float32(size)}
		for k := range row {
			row[k] += signed[bits>>k&1]
		}
	}
}

// spread returns the replicas' covariance, enlarged by Hotelling's T² quantile over
// χ²'s, so that its 95% ellipse allows for being drawn from so few.
func (e *Errors) spread(dim int) (cov geom.Sym) {
	for k := range Replicas {
		cov.AddOuter(e.At(k), 1)
	}
	enlarged := [...]float64{2: 1.139, 3: 1.197}
	return cov.Scale(enlarged[dim] / Replicas)
}

// Propagate updates the simulated errors from those that the neighbours last
// broadcast, once the means have settled. It reports whether they have settled too.
func (n *Node) Propagate(m *model.Model, round int, links []Link, means []geom.Vec, heard []*Errors) (settled bool) {
	if n.Exact() || len(links) == 0 {
		return true
	}
	// The ranges start soft, as they did for the means: only so do whole regions find their priors.
	f, changed := n.forced, round == 0 || n.slack > 0
	if round == 0 {
		f.prior = *n.Errors
	}
	variance := n.soften(m, round)
	linearise := func(l Link) (geom.Vec, float64) {
		u, distance := n.Belief.Mean.Sub(means[l.Peer]).Unit()
		return u, m.Weight((l.Distance-distance)/m.Noise) / variance
	}
	if changed {
		// The belief's covariance is from before the last moves, and the rounds converge only with the exact one.
		information := n.precision
		for _, l := range links {
			information.AddOuter(linearise(l))
		}
		f.cov = information.Inverse(n.dim)
		var gain [3]geom.Vec // the columns of cov · precision
		for axis, unit := range [3]geom.Vec{{X: 1}, {Y: 1}, {Z: 1}} {
			gain[axis] = f.cov.Mul(n.precision.Mul(unit))
		}
		for k := range Replicas {
			e := f.prior.At(k)
			f.Set(k, gain[0].Scale(e.X).Add(gain[1].Scale(e.Y)).Add(gain[2].Scale(e.Z)))
		}
	}
	var sum Errors
	for _, l := range links {
		u, w := linearise(l)
		gain := f.cov.Mul(u)
		if changed && n.slack == 0 {
			f.add(gain.Scale(math.Sqrt(w/m.Efficiency)), l.Noise)
		}
		sum.project(n.dim, gain.Scale(w), u, heard[l.Peer])
	}
	var change, size float32
	relax := float32(relaxation(round))
	for axis := range n.dim {
		for k, old := range &n.Errors[axis] {
			step := f.Errors[axis][k] + sum[axis][k] - old
			n.Errors[axis][k] = old + relax*step
			change, size = change+step*step, size+old*old
		}
	}
	const tolerance = 0.03 // or less under a weak prior, as for the means
	return n.slack == 0 && float64(change) <= float64(size)*min(tolerance*tolerance, 0.02*f.cov.Trace()/n.width)
}

// project adds gain uᵀ from to each replica.
func (e *Errors) project(dim int, gain, u geom.Vec, from *Errors) {
	gx, gy, gz, ux, uy, uz := float32(gain.X), float32(gain.Y), float32(gain.Z), float32(u.X), float32(u.Y), float32(u.Z)
	if dim == 2 {
		for k := range Replicas {
			along := ux*from[0][k] + uy*from[1][k]
			e[0][k], e[1][k] = e[0][k]+gx*along, e[1][k]+gy*along
		}
		return
	}
	for k := range Replicas {
		along := ux*from[0][k] + uy*from[1][k] + uz*from[2][k]
		e[0][k], e[1][k], e[2][k] = e[0][k]+gx*along, e[1][k]+gy*along, e[2][k]+gz*along
	}
}
