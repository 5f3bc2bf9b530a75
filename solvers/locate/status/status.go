// Package status says whether the data fix a node's position. A covariance cannot:
// it describes one answer, and knows nothing of a mirror image that fits as well.
package status

import (
	"math"

	"github.com/quell/quell/solvers/locate/geom"
	"github.com/quell/quell/solvers/locate/model"
	"github.com/quell/quell/solvers/locate/network"
)

// Status is the verdict on a node at one time.
type Status uint8

// The verdicts. Only OK is a confident position.
const (
	OK              Status = iota
	Ambiguous              // another place, such as a mirror image, may fit as well
	Underdetermined        // too few neighbours, now or for too long
	Inconsistent           // most of its ranges contradict the position
	Unanchored             // no chain of ranges leads to an anchor
	Unheard                // it has no given position, and no range so far
	Count                  // of the verdicts
)

// String returns the verdict's name in the output.
func (s Status) String() string {
	return [Count]string{"ok", "ambiguous", "underdetermined", "inconsistent", "unanchored", "unheard"}[s]
}

// Meaning explains the verdict to a user.
func (s Status) Meaning() string {
	return [Count]string{
		"the data fix the position",
		"a mirror image or another place may fit the ranges as well, as with collinear anchors or few neighbours",
		"too few neighbours",
		"most of the node's ranges contradict its position",
		"no path of ranges to an anchor",
		"no given position, and no range yet",
	}[s]
}

// margin is the least log odds for one place over another that settles the choice.
const margin = 4

// Structural returns what the graph of all ranges says of each node, whatever the
// method: Unanchored, Underdetermined for a node that stays still and has fewer
// neighbours than dimensions, or else OK.
func Structural(line *network.Timeline) []Status {
	n := len(line.Nodes)
	groups, neighbours := network.NewGroups(n), make([][3]int32, n) // 1 + the first three
	meet := func(a, b int32) {
		for k, seen := range &neighbours[a] {
			if seen == 0 || seen == b+1 {
				neighbours[a][k] = b + 1
				return
			}
		}
	}
	for _, r := range line.Ranges {
		groups.Join(r.A, r.B)
		meet(r.A, r.B)
		meet(r.B, r.A)
	}
	anchored, verdicts := make([]bool, n), make([]Status, n)
	for i, node := range line.Nodes {
		if node.Anchor {
			anchored[groups.Find(int32(i))] = true
		}
	}
	for i, node := range line.Nodes {
		shift, drift := line.Motion(i, 0, len(line.Times)-1)
		if !anchored[groups.Find(int32(i))] {
			verdicts[i] = Unanchored
		} else if !node.Anchor && neighbours[i][line.Dim-1] == 0 && drift+shift.Norm() == 0 {
			verdicts[i] = Underdetermined
		}
	}
	return verdicts
}

// Suspect reports whether a node at p, whose neighbours are at ends, could have a
// mirror image that its prior allows. It is a quick test before [Review].
func Suspect(dim int, noise float64, p, prior geom.Vec, precision geom.Sym, ends []geom.Vec) bool {
	if len(ends) < dim {
		return false
	}
	// Ends spread widely about every plane tell the two sides apart.
	if scatter := geom.Scatter(ends).Cov; scatter.Trace() == 0 || float64(len(ends)) > 30*noise*noise*scatter.Inverse(dim).Trace() {
		return false
	}
	mirror, _ := geom.FitPlane(dim, ends)
	image := mirror.Reflect(p)
	return image.Sub(p).Norm() > 2*noise && precision.Quad(image.Sub(prior)) < precision.Quad(p.Sub(prior))+8*margin
}

// Review looks for other answers to a site whose node is at p. It returns the best
// position, and the covariance to add so that its ellipse covers a close rival.
func Review(site *model.Site, p geom.Vec) (geom.Vec, geom.Sym) {
	best, rival := site.Search(p)
	if gap := rival.Cost - best.Cost; gap < 1.5*margin { // a prior decides it, and priors are rough
		return best.At, rival.At.Sub(best.At).Outer(max(0.25, 1/(1+math.Exp(gap))))
	}
	return best.At, geom.Sym{}
}
