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
	width     float64 // the prior's total variance
	slack     float64 // a variance that softens the ranges in the first rounds
	forced    *forcing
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
		n.Errors, n.forced = new(Errors), new(forcing)
	}
	n.Widen(start.Cov)
}

// Exact reports whether the node knows its position exactly.
func (n *Node) Exact() bool { return n.Belief.Cov.XX+n.Belief.Cov.YY+n.Belief.Cov.ZZ == 0 }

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
	if round == 0 {
		n.prior, n.precision, n.width = n.Belief.Mean, n.Belief.Cov.Inverse(n.dim), n.Belief.Cov.Trace()
	}
	// The first-order update, with weight on every axis, cannot overshoot. Second order takes over from it.
	sharpness, firstOrder := 1/math.Sqrt(n.soften(m, round)), 1/float64(4+4*round*round)
	var step geom.Vec
	var size float64
	if n.dim == 2 {
		step, size = n.flatStep(m, sharpness, firstOrder, links, means)
	} else {
		step, size = n.step(m, sharpness, firstOrder, links, means)
	}
	n.Belief.Mean = n.Belief.Mean.Add(step.Scale(relaxation(round)))
	// The weaker the prior, the more a region can still be off when its nodes hardly move.
	const tolerance = 0.06 // in sigmas of the belief
	return n.slack == 0 && size < tolerance*tolerance && size*n.width < 0.15*(n.Belief.Cov.XX+n.Belief.Cov.YY+n.Belief.Cov.ZZ)
}

// soften returns the variance of a range in a round. It starts at the prior's and
// falls to the noise, so that no range is taken for an outlier too soon.
func (n *Node) soften(m *model.Model, round int) float64 {
	if n.slack *= 0.2; round == 0 {
		n.slack = n.width / float64(n.dim)
	}
	if n.slack < m.Noise*m.Noise/2 {
		n.slack = 0
	}
	return m.Noise*m.Noise + n.slack
}

// relaxation lengthens the steps as the rounds go by. Errors between neighbours
// die in the first rounds, and those shared by whole regions need the momentum.
func relaxation(round int) float64 { return min(2-5/float64(5+round), 1.85) }

// step sets the belief's covariance, and returns the step to its mean and that
// step's squared length in sigmas. The ranges have the sigma 1/sharpness.
func (n *Node) step(m *model.Model, sharpness, firstOrder float64, links []Link, means []geom.Vec) (geom.Vec, float64) {
	at, information := n.Belief.Mean, n.precision
	pull := n.precision.Mul(n.prior.Sub(at))
	var weight, bent float64
	for _, l := range links {
		u, distance := at.Sub(means[l.Peer]).Unit()
		w := m.Weight((l.Distance-distance)*sharpness) * sharpness * sharpness
		pull = pull.Add(u.Scale(w * (l.Distance - distance)))
		weight, bent = weight+w, bent+w*model.Bend(l.Distance, distance)
		information.AddOuter(u, w)
	}
	n.Belief.Cov = information.Inverse(n.dim)
	step := information.Add(geom.Iso(n.dim, min(bent+firstOrder*weight, weight))).Inverse(n.dim).Mul(pull)
	return step, step.Dot(pull)
}

// flatStep is step in two dimensions, with every sum in a register and no branch to mispredict.
func (n *Node) flatStep(m *model.Model, sharpness, firstOrder float64, links []Link, means []geom.Vec) (geom.Vec, float64) {
	var x, y, xx, xy, weight, bent float64
	at := &n.Belief.Mean
	for _, l := range links {
		end := &means[l.Peer]
		dx, dy := at.X-end.X+apart, at.Y-end.Y
		square := dx*dx + dy*dy
		inverse := 1 / square
		distance := math.Sqrt(square)
		w := m.Weight((l.Distance - distance) * sharpness)
		stretch := w * (l.Distance*distance*inverse - 1)
		weight, bent = weight+w, bent+(math.Abs(stretch)-stretch)
		wx := w * inverse * dx
		x, y, xx, xy = x+stretch*dx, y+stretch*dy, xx+wx*dx, xy+wx*dy
	}
	w, p, dx, dy := sharpness*sharpness, &n.precision, n.prior.X-at.X, n.prior.Y-at.Y
	x, y = w*x+p.XX*dx+p.XY*dy, w*y+p.XY*dx+p.YY*dy
	ridge := 1e-13 * weight
	xx, xy, yy := w*(xx+ridge)+p.XX, w*xy+p.XY, w*(weight-xx+ridge)+p.YY
	scale, cov := 1/(xx*yy-xy*xy), &n.Belief.Cov
	cov.XX, cov.XY, cov.YY = yy*scale, -xy*scale, xx*scale
	across := w * min(bent/2+firstOrder*weight, weight)
	xx, yy = xx+across, yy+across
	scale = 1 / (xx*yy - xy*xy)
	step := geom.Vec{X: (yy*x - xy*y) * scale, Y: (xx*y - xy*x) * scale}
	return step, step.X*x + step.Y*y
}

// apart is the distance, along X, at which coincident nodes are taken to be.
const apart = 1e-30

// Estimate returns the position, with the covariance of the simulated errors if the node keeps them.
func (n *Node) Estimate() geom.Gaussian {
	if n.Errors == nil {
		return n.Belief
	}
	return geom.Gaussian{Mean: n.Belief.Mean, Cov: n.Errors.spread(n.dim)}
}
