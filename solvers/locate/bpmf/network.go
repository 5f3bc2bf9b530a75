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
			w.Active, w.awake[i] = append(w.Active, int32(i)), true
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
// after [Network.Connect], and later to go on after [Network.Move]. The nodes take
// their turns in order.
func (w *Network) Converge(ctx context.Context, first int) error {
	for round, busy := first, true; busy && round < maxRounds && ctx.Err() == nil; round++ {
		busy = false
		for _, i := range w.Active {
			if node := &w.Nodes[i]; w.awake[i] && (round == 0 || !node.Exact()) {
				w.awake[i] = false
				if !node.Update(w.model, round, w.Links(i), w.Means) {
					busy = true
					w.wake(i)
				}
				w.Means[i] = node.Belief.Mean
				w.Sent += w.dim
			}
		}
	}
	return ctx.Err()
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

// Propagate runs [Node.Propagate] until every node has settled, if the nodes keep
// errors. The nodes of a time slot work at once.
func (w *Network) Propagate(ctx context.Context) error {
	if !w.ellipses {
		return nil
	}
	slots := w.schedule()
	var due []int32
	for round, busy := 0, true; busy && round < maxRounds && ctx.Err() == nil; round++ {
		busy = false
		for _, slot := range slots {
			due = due[:0]
			for _, i := range slot {
				if (w.awake[i] || round == 0) && !w.Nodes[i].Exact() {
					due = append(due, i)
				}
			}
			parallel.For(len(due), 200, func(from, to int) {
				for _, i := range due[from:to] {
					w.awake[i] = !w.Nodes[i].Propagate(w.model, round, w.Links(i), w.Means, w.errors)
				}
			})
			w.Sent += w.dim * Replicas * len(due)
			for _, i := range due {
				if w.awake[i] {
					busy = true
					w.wake(i)
				}
			}
		}
	}
	return ctx.Err()
}

// schedule gives each node the first time slot that its neighbours leave free.
func (w *Network) schedule() (slots [][]int32) {
	slot := make([]int32, len(w.Nodes))     // counted from 1
	taken := make([]int32, len(w.Active)+2) // by 1 + the node that last found it so
	for _, i := range w.Active {
		for _, l := range w.Links(i) {
			taken[slot[l.Peer]] = i + 1
		}
		for slot[i] = 1; taken[slot[i]] == i+1; {
			slot[i]++
		}
		if int(slot[i]) > len(slots) {
			slots = append(slots, nil)
		}
		slots[slot[i]-1] = append(slots[slot[i]-1], i)
	}
	return slots
}
