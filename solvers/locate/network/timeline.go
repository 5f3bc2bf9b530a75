package network

import (
	"cmp"
	"fmt"
	"slices"
	"strconv"
)

// Pair is a range within a step. A and B index a timeline's nodes, and A < B.
type Pair struct {
	A, B  int32
	Value float64
}

// Timeline is a checked network, cut into steps. It does not depend on the order
// of the network's nodes or rows.
type Timeline struct {
	Dim   int
	Nodes []Node    // by id
	Times []float64 // of the steps: each time that has a range or a move, ascending
	// Ranges is sorted by step, A, B and value. Step t has Ranges[Start[t]:Start[t+1]].
	Ranges []Pair
	Start  []int
	// Typical is the median range: the scale against which an error is large.
	Typical float64
	// Mirrored says that each range was listed in both directions, and is kept once.
	Mirrored bool
	// MotionSigma is the noise of motion on each axis, in metres per root second.
	// Arrange leaves it 0.
	MotionSigma float64

	odometry
}

// FormatTime spells a time exactly, with no exponent.
func FormatTime(t float64) string { return strconv.FormatFloat(t, 'f', -1, 64) }

// Arrange checks a network and returns its timeline.
func Arrange(n *Network) (*Timeline, error) {
	if err := n.check(); err != nil {
		return nil, err
	}
	line := &Timeline{Dim: n.Dim, Nodes: make([]Node, len(n.Nodes))}
	order, rank := make([]int32, len(n.Nodes)), make([]int32, len(n.Nodes))
	for i := range order {
		order[i] = int32(i)
	}
	slices.SortFunc(order, func(a, b int32) int { return compareIDs(n.Nodes[a].ID, n.Nodes[b].ID) })
	for i, from := range order {
		line.Nodes[i], rank[from] = n.Nodes[from], int32(i)
		if i > 0 && line.Nodes[i].ID == line.Nodes[i-1].ID {
			return nil, fmt.Errorf("two nodes have the id %q: list each node once", line.Nodes[i].ID)
		}
	}
	note := func(time float64) {
		if last := len(line.Times) - 1; last < 0 || line.Times[last] != time {
			line.Times = append(line.Times, time+0) // -0 is 0
		}
	}
	for _, r := range n.Ranges {
		note(r.Time)
	}
	for _, m := range n.Moves {
		note(m.Time)
	}
	slices.Sort(line.Times)
	line.Times = slices.Clone(slices.Compact(line.Times))
	if rows := len(line.Times) * len(line.Nodes); rows > MaxRows {
		return nil, fmt.Errorf("%d nodes at %d times make %d positions, and the limit is %d: round the times to a coarser step, or split the recording",
			len(line.Nodes), len(line.Times), rows, MaxRows)
	}
	line.sortRanges(n.Ranges, rank)
	return line, line.sumMoves(n.Moves, rank)
}

// Step returns the ranges of step t.
func (l *Timeline) Step(t int) []Pair { return l.Ranges[l.Start[t]:l.Start[t+1]] }

// Find returns the index of the node with an id.
func (l *Timeline) Find(id string) (int, bool) {
	return slices.BinarySearchFunc(l.Nodes, id, func(n Node, id string) int { return compareIDs(n.ID, id) })
}

// Vague returns the variance on one axis beyond which a belief no longer says
// which of the places that fit the ranges is the right one.
func (l *Timeline) Vague() float64 { return l.Typical * l.Typical / 4 }

// sortRanges counts the ranges into a bucket for each step and A, and sorts each bucket.
func (l *Timeline) sortRanges(ranges []Range, rank []int32) {
	nodes := len(l.Nodes)
	buckets, ends := make([]int32, len(ranges)), make([]int32, len(l.Times)*nodes+1)
	step := 0
	for k, r := range ranges {
		if l.Times[step] != r.Time {
			step, _ = slices.BinarySearch(l.Times, r.Time)
		}
		buckets[k] = int32(step*nodes) + min(rank[r.From], rank[r.To])
		ends[buckets[k]+1]++
	}
	for b := 1; b < len(ends); b++ {
		ends[b] += ends[b-1]
	}
	// Until the buckets are sorted, A holds the direction: 1 if the range is from B.
	l.Ranges = make([]Pair, len(ranges))
	for k, r := range ranges {
		pair := Pair{0, rank[r.To], r.Value}
		if from := rank[r.From]; from > pair.B {
			pair.A, pair.B = 1, from
		}
		l.Ranges[ends[buckets[k]]] = pair
		ends[buckets[k]]++
	}
	l.Start = make([]int, len(l.Times)+1)
	var twins []int
	from := 0
	for b, end := range ends[:len(ends)-1] {
		bucket := l.Ranges[from:end]
		slices.SortFunc(bucket, func(p, q Pair) int {
			if p.B != q.B {
				return int(p.B - q.B)
			}
			return cmp.Or(cmp.Compare(p.Value, q.Value), int(p.A-q.A))
		})
		for k := len(bucket) - 1; k >= 0; k-- {
			if k > 0 && bucket[k].A == 1 && bucket[k-1] == (Pair{0, bucket[k].B, bucket[k].Value}) {
				twins = append(twins, from+k)
			}
			bucket[k].A = int32(b % nodes)
		}
		from = int(end)
		l.Start[b/nodes+1] = from
	}
	// Two measurements do not agree to the last digit time after time. Counting
	// such copies would halve every variance.
	if l.Mirrored = 2*len(twins) > len(ranges)*9/10; l.Mirrored {
		slices.Sort(twins)
		for _, k := range twins {
			l.Ranges[k].A = -1
		}
		l.Ranges = slices.DeleteFunc(l.Ranges, func(p Pair) bool { return p.A < 0 })
		for t, start := range l.Start {
			dropped, _ := slices.BinarySearch(twins, start)
			l.Start[t] -= dropped
		}
	}
	var sample []float64
	for k := 0; k < len(l.Ranges); k += len(l.Ranges)/1000 + 1 {
		sample = append(sample, l.Ranges[k].Value)
	}
	slices.Sort(sample)
	l.Typical = sample[len(sample)/2]
}
