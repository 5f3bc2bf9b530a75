// Package bpmf is the distributed method of Cui, Wang, Zhang and Zhang (Journal
// of Computer Applications 37(5), 2017): belief propagation predicts each node
// from its motion, and mean field passes the ranges.
//
// A [Node] is all that one device runs. At each time step it calls
//
//	Predict    once, with its odometry;
//	Update     in rounds 0, 1, ..., broadcasting Belief.Mean after each;
//	Propagate  in rounds 0, 1, ..., broadcasting Errors after each (for ellipses only);
//	Estimate   for its result.
//
// Within a round, neighbours must take turns, as they do on a shared channel.
// [Network] runs many nodes in one process.
//
// Mean field's own covariance takes the neighbours for exact, and is far too
// small. So each node also carries [Replicas] simulated errors through the same
// equations. They are correlated between nodes and over time as the real errors
// are, and their spread is the covariance that Estimate returns.
package bpmf

import (
	"math"

	"github.com/quell/quell/solvers/locate/geom"
	"github.com/quell/quell/solvers/locate/model"
)

// Link is one range of the present step.
type Link struct {
	// Distance is the model's Distance of the measured range.
	Distance float64
	// Peer is the other end's index in the tables of broadcasts.
	Peer int32
	// Noise is random bits that both ends share, such as [Bits] of the exchange's
	// serial number. Only Propagate reads them.
	Noise uint32
}

// Node is one radio's state.
type Node struct {
	// Belief is the mean-field belief. For a covariance that holds, see [Node.Estimate].
	Belief geom.Gaussian
	// Errors is nil if the node keeps positions only.
	Errors *Errors

	dim       int
	id, draws uint32
	prior     geom.Vec // of the present step
	precision geom.Sym
	slack     float64 // a variance that softens the ranges in the first rounds
	forced    *Errors // the part of Errors that does not depend on the neighbours'
}

// NewNode returns a node of dim dimensions whose position is known as well as
// start says. Each node of a network needs its own id. A zero covariance is exact.
func NewNode(dim int, id uint32, start geom.Gaussian, ellipses bool) *Node {
	n := new(Node)
	n.start(dim, id, start, ellipses)
	return n
}

// start keeps the count of draws, so that a node that starts again draws anew.
func (n *Node) start(dim int, id uint32, start geom.Gaussian, ellipses bool) {
	n.dim, n.id, n.Belief = dim, id, geom.Gaussian{Mean: start.Mean}
	if ellipses {
		n.Errors, n.forced = new(Errors), new(Errors)
	}
	n.Widen(start.Cov)
}

// Exact reports whether the node knows its position exactly.
func (n *Node) Exact() bool { return n.Belief.Cov.Trace() == 0 }

// Predict moves the node by its odometry, whose error has a variance on each axis.
func (n *Node) Predict(shift geom.Vec, variance float64) {
	n.Belief.Mean = n.Belief.Mean.Add(shift)
	if variance > 0 {
		n.Widen(geom.Iso(n.dim, variance))
	}
}

// Widen adds an independent error to the node's position.
func (n *Node) Widen(cov geom.Sym) {
	n.Belief.Cov = n.Belief.Cov.Add(cov)
	if n.Errors != nil {
		n.draws++
		n.Errors.Draw(cov, n.id, n.draws)
	}
}

// Prior returns the mean and the precision with which the present step's updates began.
func (n *Node) Prior() (geom.Vec, geom.Sym) { return n.prior, n.precision }

// Update improves the belief from the node's own ranges and the means that its
// neighbours last broadcast. It reports whether the node has settled: it moved
// too little for another round to matter, unless a neighbour moves.
func (n *Node) Update(m *model.Model, round int, links []Link, means []geom.Vec) (settled bool) {
	if n.Exact() || len(links) == 0 {
		return true
	}
	noise := m.Noise * m.Noise
	if round == 0 {
		n.prior, n.precision, n.slack = n.Belief.Mean, n.Belief.Cov.Inverse(n.dim), n.Belief.Cov.Trace()/float64(n.dim)
	} else {
		n.slack *= 0.3
	}
	if n.slack < noise/2 {
		n.slack = 0
	}
	precision := 1 / (noise + n.slack)
	at := n.Belief.Mean
	var sum sums
	if n.dim == 2 {
		sum.gatherFlat(m, at, math.Sqrt(precision), links, means)
	} else {
		sum.gather(m, at, math.Sqrt(precision), links, means)
	}
	pull := sum.pull.Scale(precision).Add(n.precision.Mul(n.prior.Sub(at)))
	information := &sum.information
	information.ScaleAdd(precision, &n.precision)
	n.Belief.Cov = information.Inverse(n.dim)
	// The first-order update, with weight on every axis, cannot overshoot. Second order takes over from it.
	across := min(max(sum.bent, sum.weight/float64(4+4*round*round)), sum.weight) * precision
	information.XX, information.YY, information.ZZ = information.XX+across, information.YY+across, information.ZZ+across
	step := information.Inverse(n.dim).Mul(pull)
	n.Belief.Mean = at.Add(step.Scale(relaxation(round)))
	const tolerance = 0.06 // in sigmas of the belief
	return n.slack == 0 && step.Dot(pull) < tolerance*tolerance
}

// relaxation lengthens the steps as the rounds go by. Errors between neighbours
// die in the first rounds, and those shared by whole regions need the momentum.
func relaxation(round int) float64 { return min(2-7/float64(7+round), 1.85) }

// sums is what a node's links add up to, in units of their precision.
type sums struct {
	pull         geom.Vec
	information  geom.Sym
	weight, bent float64 // the weights, and those times [model.Bend]
}

func (s *sums) gather(m *model.Model, p geom.Vec, sharpness float64, links []Link, means []geom.Vec) {
	for _, l := range links {
		u, distance := p.Sub(means[l.Peer]).Unit()
		w := m.Weight((l.Distance - distance) * sharpness)
		s.pull = s.pull.Add(u.Scale(w * (l.Distance - distance)))
		s.weight, s.bent = s.weight+w, s.bent+w*model.Bend(l.Distance, distance)
		outer := u.Outer(w)
		s.information.ScaleAdd(1, &outer)
	}
}

// gatherFlat is gather in two dimensions, with every sum in a register and no branch to mispredict.
func (s *sums) gatherFlat(m *model.Model, p geom.Vec, sharpness float64, links []Link, means []geom.Vec) {
	var x, y, xx, xy, weight, bent float64
	for _, l := range links {
		end := &means[l.Peer]
		dx, dy := p.X-end.X, p.Y-end.Y
		square := dx*dx + dy*dy
		if square == 0 {
			dx, square = apart, apart*apart
		}
		distance, inverse := math.Sqrt(square), 1/square
		w := m.Weight((l.Distance - distance) * sharpness)
		stretch := w * (l.Distance*distance*inverse - 1)
		weight, bent = weight+w, bent+math.Abs(stretch)-stretch
		wx := w * inverse * dx
		x, y, xx, xy = x+stretch*dx, y+stretch*dy, xx+wx*dx, xy+wx*dy
	}
	*s = sums{geom.Vec{X: x, Y: y}, geom.Sym{XX: xx, XY: xy, YY: weight - xx}, weight, bent / 2}
}

// apart is the distance, along X, at which coincident nodes are taken to be.
const apart = 1e-30

// Estimate returns the position, with the covariance of the simulated errors if the node keeps them.
func (n *Node) Estimate() geom.Gaussian {
	if n.Errors == nil {
		return n.Belief
	}
	return geom.Gaussian{Mean: n.Belief.Mean, Cov: n.Errors.cov(n.dim)}
}
