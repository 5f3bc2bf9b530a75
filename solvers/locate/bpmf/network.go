package bpmf

import (
	"context"
	"slices"
	"sync/atomic"

	"github.com/quell/quell/solvers/locate/geom"
	"github.com/quell/quell/solvers/locate/internal/parallel"
	"github.com/quell/quell/solvers/locate/model"
	"github.com/quell/quell/solvers/locate/network"
)

// maxRounds bounds the rounds of one step, and so keeps the time linear in the ranges.
const maxRounds = 100

// Network runs nodes as a shared channel would, with neighbours taking turns. A
// node that has settled is silent until a neighbour moves. The result does not
// depend on the number of threads.
type Network struct {
	// Nodes are at [geom.Nowhere] until they are placed.
	Nodes []Node
	// Means is what the nodes with links last broadcast.
	Means []geom.Vec
	// Active lists the nodes that have links.
	Active []int32
	// Sent counts the numbers that all nodes have broadcast.
	Sent int

	model    *model.Model
	dim      int
	ellipses bool
	errors   []*Errors
	links    []Link
	extents  []extent
	awake    []bool
}

type extent struct{ from, count int32 }

// NewNetwork returns count nodes that are not placed yet.
func NewNetwork(m *model.Model, dim, count int, ellipses bool) *Network {
	w := &Network{Active: make([]int32, 0, count), model: m, dim: dim, ellipses: ellipses, Nodes: make([]Node, count), Means: make([]geom.Vec, count),
		errors: make([]*Errors, count), extents: make([]extent, count), awake: make([]bool, count)}
	for i := range w.Nodes {
		w.Nodes[i].Belief.Mean = geom.Nowhere()
	}
	return w
}

// Place starts node i afresh.
func (w *Network) Place(i int, start geom.Gaussian) {
	w.Nodes[i].start(w.dim, uint32(i), start, w.ellipses)
	w.Means[i], w.errors[i] = start.Mean, w.Nodes[i].Errors
}

// Links returns a node's links.
func (w *Network) Links(i int32) []Link { return w.links[w.extents[i].from:][:w.extents[i].count] }

// Connect gives the placed nodes the ranges of a step, whose serial numbers count up from first.
func (w *Network) Connect(ranges []network.Pair, first int) {
	for _, i := range w.Active {
		w.extents[i] = extent{}
	}
	w.Active = w.Active[:0]
	usable := func(r network.Pair) bool { return w.Means[r.A].Placed() && w.Means[r.B].Placed() }
	for i := range w.Nodes {
		w.Means[i] = w.Nodes[i].Belief.Mean
	}
	for _, r := range ranges {
		if usable(r) {
			w.extents[r.A].count++
			w.extents[r.B].count++
		}
	}
	var total int32
	for i := range w.extents {
		if e := &w.extents[i]; e.count > 0 {
			w.Active = append(w.Active, int32(i))
			*e, total = extent{from: total}, total+e.count
		}
	}
	w.links = slices.Grow(w.links[:0], int(total))[:total]
	for k, r := range ranges {
		if !usable(r) {
			continue
		}
		distance, noise := w.model.Distance(r.Value), uint32(0)
		if w.ellipses {
			noise = Bits(uint64(first + k))
		}
		a, b := &w.extents[r.A], &w.extents[r.B]
		w.links[a.from+a.count], w.links[b.from+b.count] = Link{distance, r.B, noise}, Link{distance, r.A, noise}
		a.count++
		b.count++
	}
}

// Converge runs [Node.Update] until every node has settled, from round first: 0
// after [Network.Connect], and later to go on after [Network.Move].
func (w *Network) Converge(ctx context.Context, first int) error {
	return w.rounds(ctx, first, [][]int32{w.Active}, w.dim, func(i int32, round int) bool {
		settled := w.Nodes[i].Update(w.model, round, w.Links(i), w.Means)
		w.Means[i] = w.Nodes[i].Belief.Mean
		return settled
	})
}

// Move puts a node elsewhere within a step, keeping its prior.
func (w *Network) Move(i int32, to geom.Vec) {
	w.Nodes[i].Belief.Mean, w.Means[i] = to, to
	w.wake(i)
}

func (w *Network) wake(i int32) {
	awake := w.awake
	awake[i] = true
	for _, l := range w.Links(i) {
		awake[l.Peer] = true
	}
}

// Propagate runs [Node.Propagate] until every node has settled, if the nodes keep errors.
func (w *Network) Propagate(ctx context.Context) error {
	if !w.ellipses {
		return nil
	}
	return w.rounds(ctx, 0, w.bands(), w.dim*Replicas, func(i int32, round int) bool {
		return w.Nodes[i].Propagate(w.model, round, w.Links(i), w.Means, w.errors)
	})
}

// rounds calls step for each node that is awake, after which the node broadcasts so
// many numbers. The nodes of a band take turns, and every other band works at once.
func (w *Network) rounds(ctx context.Context, round int, bands [][]int32, numbers int, step func(i int32, round int) (settled bool)) error {
	var steps, unsettled atomic.Int64
	for ; round < maxRounds && ctx.Err() == nil; round++ {
		for parity := range min(len(bands), 2) {
			parallel.For((len(bands)+1-parity)/2, 1, func(from, to int) {
				var count, moved int64
				for k := from; k < to; k++ {
					for _, i := range bands[2*k+parity] {
						if !w.awake[i] && round > 0 || w.Nodes[i].Exact() {
							continue
						}
						w.awake[i] = false
						if count++; !step(i, round) {
							moved++
							w.wake(i)
						}
					}
				}
				steps.Add(count)
				unsettled.Add(moved)
			})
		}
		if unsettled.Swap(0) == 0 {
			break
		}
	}
	w.Sent += numbers * int(steps.Load())
	return ctx.Err()
}

// bands cuts the active nodes, in breadth-first order, into runs of two or more
// whole levels. So bands that are not adjacent share no neighbour, and the errors
// that a node hears are still in the cache.
func (w *Network) bands() (bands [][]int32) {
	const least = 2000 // nodes
	order, seen := make([]int32, 0, len(w.Active)), make([]bool, len(w.Nodes))
	var from, next, levels int
	for _, root := range w.Active {
		if !seen[root] {
			seen[root], order = true, append(order, root)
		}
		for next < len(order) {
			for end := len(order); next < end; next++ {
				for _, l := range w.Links(order[next]) {
					if !seen[l.Peer] {
						seen[l.Peer], order = true, append(order, l.Peer)
					}
				}
			}
			if levels++; levels >= 2 && next-from >= least {
				bands, from, levels = append(bands, order[from:next]), next, 0
			}
		}
	}
	return append(bands, order[from:])
}
