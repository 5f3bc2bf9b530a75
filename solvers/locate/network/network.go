// Package network holds the input of localization, and puts it in the one order
// in which every method reads it.
package network

import (
	"cmp"
	"errors"
	"fmt"
	"math"
	"strings"

	"github.com/quell/quell/solvers/locate/geom"
)

// Limits on the input.
const (
	// MaxRows bounds nodes × times, the size of a result.
	MaxRows = 30_000_000
	// MaxLength bounds coordinates, ranges and sigmas, in metres.
	MaxLength = 1e12
)

// Node is a radio.
type Node struct {
	ID string
	// Known says that Position is given: where the node is at the first time,
	// with a standard deviation of Sigma on each axis.
	Known    bool
	Position geom.Vec
	Sigma    float64
	// Anchor marks a surveyed node. It stays still unless it has moves.
	Anchor bool
}

// Range is a measured distance. From and To index the nodes.
type Range struct {
	Time     float64
	From, To int32
	Value    float64
}

// Sample is a vector that belongs to a node at a time: a move, or a true position.
type Sample struct {
	Time float64
	Node int32
	geom.Vec
}

// Network is a recording, in metres and seconds, in any order.
type Network struct {
	Dim    int // 2 or 3
	Nodes  []Node
	Ranges []Range
	// Moves is the odometry: displacements since the step before.
	Moves []Sample
}

func (n *Network) check() error {
	if n.Dim != 2 && n.Dim != 3 {
		return fmt.Errorf("a network has 2 or 3 dimensions, not %d", n.Dim)
	}
	if len(n.Ranges) == 0 {
		return errors.New("there are no ranges to locate from")
	}
	known := false
	for _, node := range n.Nodes {
		switch {
		case node.Anchor && !node.Known:
			return fmt.Errorf("anchor %q has no position: give it one, or set its anchor to 0", node.ID)
		case node.Known && !n.holds(node.Position):
			return fmt.Errorf("node %q is at %v: a position must be %d-D, and within %g m", node.ID, node.Position, n.Dim, MaxLength)
		case node.Known && !(node.Sigma >= 0 && node.Sigma <= MaxLength):
			return fmt.Errorf("node %q has a sigma of %v: it must be from 0 to %g m", node.ID, node.Sigma, MaxLength)
		}
		known = known || node.Known
	}
	if !known {
		return fmt.Errorf("there are no anchors, and no node has a position: ranges alone give no coordinates, so give at least %d anchors", n.Dim+1)
	}
	count := uint32(len(n.Nodes))
	for _, r := range n.Ranges {
		switch {
		case uint32(r.From) >= count || uint32(r.To) >= count || !finite(r.Time):
			return fmt.Errorf("the range %+v needs a finite time and two of the %d nodes", r, count)
		case r.From == r.To:
			return fmt.Errorf("a range at time %s is from node %q to itself: remove it", FormatTime(r.Time), n.Nodes[r.From].ID)
		case !(r.Value >= 0 && r.Value <= MaxLength):
			return fmt.Errorf("the range from %q to %q at time %s is %v: it must not be negative, or over %g m",
				n.Nodes[r.From].ID, n.Nodes[r.To].ID, FormatTime(r.Time), r.Value, MaxLength)
		}
	}
	for _, m := range n.Moves {
		if uint32(m.Node) >= count || !finite(m.Time) || !n.holds(m.Vec) {
			return fmt.Errorf("the move %+v needs a finite time, one of the %d nodes, and a %d-D displacement within %g m", m, count, n.Dim, MaxLength)
		}
	}
	return nil
}

func (n *Network) holds(v geom.Vec) bool { return v.Norm() <= MaxLength && (n.Dim == 3 || v.Z == 0) }

func finite(x float64) bool { return math.Abs(x) <= math.MaxFloat64 }

// compareIDs orders names as people do: by their stem, then by the number at their end.
func compareIDs(a, b string) int {
	stemA, stemB := stem(a), stem(b)
	if c := cmp.Or(strings.Compare(stemA, stemB), len(a)-len(b)); c != 0 {
		return c
	}
	return strings.Compare(a, b)
}

func stem(id string) string {
	end := len(id)
	for end > 0 && id[end-1]-'0' < 10 {
		end--
	}
	return id[:end]
}
