package bpmf

import (
	"context"
	"slices"

	"github.com/quell/quell/solvers/locate/geom"
	"github.com/quell/quell/solvers/locate/internal/parallel"
	"github.com/quell/quell/solvers/locate/model"
	"github.com/quell/quell/solvers/locate/network"
)

// maxRounds bounds the rounds of one step, and so keeps the time linear in the ranges.
const maxRounds = 100

// Network runs nodes as a shared channel would. Each has a time slot that none of
// its neighbours has, and those of one slot work at once, so the result does not
// depend on the number of threads. A node that has settled is silent until a
// neighbour moves.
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
	slots    [][]int32
	slot     []int32 // 1 + a node's slot
	awake    []bool
	due      []int32
}

type extent struct{ from, count int32 }

// NewNetwork returns count nodes that are not placed yet.
func NewNetwork(m *model.Model, dim, count int, ellipses bool) *Network {
	w := &Network{model: m, dim: dim, ellipses: ellipses, Nodes: make([]Node, count), Means: make([]geom.Vec, count),
		errors: make([]*Errors, count), extents: make([]extent, count), slot: make([]int32, count), awake: make([]bool, count)}
	for i := range w.Nodes {
		w.Nodes[i].Belief.Mean = geom.Nowhere()
	}
	return w
}

// Place starts node i afresh.
func (w *Network) Place(i int, start geom.Gaussian) {
	draws := w.Nodes[i].draws
	w.Nodes[i] = NewNode(w.dim, uint32(i), geom.Gaussian{Mean: start.Mean}, w.ellipses)
	w.Nodes[i].draws += draws
	w.Nodes[i].Widen(start.Cov)
	w.Means[i], w.errors[i] = start.Mean, w.Nodes[i].Errors
}

// Links returns a node's links.
func (w *Network) Links(i int32) []Link { return w.links[w.extents[i].from:][:w.extents[i].count] }

// Connect gives the placed nodes the ranges of a step, whose serial numbers count up from first.
func (w *Network) Connect(ranges []network.Pair, first int) {
	for _, i := range w.Active {
		w.extents[i], w.slot[i] = extent{}, 0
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
	w.schedule()
}

// schedule gives each node the first slot that its neighbours leave free.
func (w *Network) schedule() {
	for s := range w.slots {
		w.slots[s] = w.slots[s][:0]
	}
	taken := make([]int32, len(w.Active)+2) // by 1 + the node that last found it so
	for _, i := range w.Active {
		for _, l := range w.Links(i) {
			taken[w.slot[l.Peer]] = i + 1
		}
		s := 1
		for taken[s] == i+1 {
			s++
		}
		if s > len(w.slots) {
			w.slots = append(w.slots, nil)
		}
		w.slot[i], w.slots[s-1], w.awake[i] = int32(s), append(w.slots[s-1], i), true
	}
}

// Converge runs [Node.Update] until every node has settled, from round first: 0
// after [Network.Connect], and later to go on after [Network.Move].
func (w *Network) Converge(ctx context.Context, first int) error {
	return w.rounds(ctx, first, w.dim, 1000, func(i int32, round int) bool {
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

// Propagate runs [Node.Propagate] until every node has settled, if the nodes keep errors.
func (w *Network) Propagate(ctx context.Context) error {
	if !w.ellipses {
		return nil
	}
	for _, i := range w.Active {
		w.awake[i] = true
	}
	return w.rounds(ctx, 0, w.dim*Replicas, 200, func(i int32, round int) bool {
		return w.Nodes[i].Propagate(w.model, round, w.Links(i), w.Means, w.errors)
	})
}

func (w *Network) wake(i int32) {
	w.awake[i] = true
	for _, l := range w.Links(i) {
		w.awake[l.Peer] = true
	}
}

// rounds calls step for each node that is awake, slot by slot. A node then broadcasts so many numbers.
func (w *Network) rounds(ctx context.Context, round, numbers, grain int, step func(i int32, round int) (settled bool)) error {
	work := func(from, to int) {
		for _, i := range w.due[from:to] {
			w.awake[i] = !step(i, round)
		}
	}
	for busy := true; busy && round < maxRounds && ctx.Err() == nil; round++ {
		busy = false
		for _, slot := range w.slots {
			w.due = w.due[:0]
			for _, i := range slot {
				if w.awake[i] && (round == 0 || !w.Nodes[i].Exact()) {
					w.due = append(w.due, i)
				}
			}
			parallel.For(len(w.due), grain, work)
			w.Sent += numbers * len(w.due)
			for _, i := range w.due {
				if w.awake[i] {
					busy = true
					w.wake(i)
				}
			}
		}
	}
	return ctx.Err()
}
