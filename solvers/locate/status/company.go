package status

import "github.com/quell/quell/solvers/locate/network"

// Company is the different neighbours that a node heard last. A node that moves
// about one neighbour gets a small ellipse, yet the mirror image of its whole track
// fits as well; only more neighbours, or a recent fix, rule that out.
type Company struct {
	heard [3]struct{ peer, step int32 } // the latest first; both count from 1
	fixed int32                         // 1 + the last step with enough neighbours
}

// Hear notes a neighbour at a step.
func (c *Company) Hear(dim int, peer int32, step int) {
	k := 0
	for k < dim-1 && c.heard[k].peer != peer+1 {
		k++
	}
	copy(c.heard[1:k+1], c.heard[:k])
	c.heard[0].peer, c.heard[0].step = peer+1, int32(step+1)
	c.fixed = max(c.fixed, c.heard[dim-1].step)
}

// Fix notes that the node's place was proven at a step.
func (c *Company) Fix(step int) { c.fixed = int32(step + 1) }

// Fixed reports whether the node has had enough neighbours at a step.
func (c *Company) Fixed(step int) bool { return int(c.fixed) > step }

// Adrift returns the variance that a node has gathered by a step since it last had
// as many neighbours as dimensions, and whether that is too much to be confident.
func (c *Company) Adrift(line *network.Timeline, node, step int) (variance float64, adrift bool) {
	if _, variance = line.Motion(node, int(c.fixed)-1, step); c.fixed == 0 {
		variance += line.Nodes[node].Sigma * line.Nodes[node].Sigma
	}
	return variance, variance > line.Vague()/4 && !line.Nodes[node].Anchor
}
