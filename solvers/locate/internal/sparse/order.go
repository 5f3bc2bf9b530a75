package sparse

import (
	"cmp"
	"context"
	"math"
	"slices"
)

// eliminator orders a graph by approximate minimum degree (Amestoy, Davis and
// Duff, 1996). An eliminated vertex becomes an element, which stands for the
// clique that it leaves. Vertices with the same neighbours merge into one.
type eliminator struct {
	neighbours [][]int32 // of a vertex, those that share no element with it; of an element, its clique
	elements   [][]int32 // of a vertex
	weight     []int32   // how many vertices one stands for; 0 once merged, eliminated or set aside
	size       []int32   // the weight of an element's clique; 0 once absorbed
	merged     [][]int32
	degree     []int32
	left       int32 // total weight

	head, next, previous []int32 // a doubly linked list for each degree
	least                int32

	mark, outside []int32 // outside[e] is the weight of e beyond the pivot's clique, if mark[e] is current
	hash          []uint32
	stamp         int32
}

// order returns the vertices in an order that keeps the factor sparse. It gives
// up once the sum of the squared column heights passes limit.
func order(ctx context.Context, adjacent [][]int32, limit float64) ([]int32, error) {
	n := len(adjacent)
	ints := func() []int32 { return make([]int32, n+1) }
	e := &eliminator{neighbours: make([][]int32, n), elements: make([][]int32, n), merged: make([][]int32, n), hash: make([]uint32, n),
		weight: ints(), size: ints(), degree: ints(), head: slices.Repeat([]int32{-1}, n+1), next: ints(), previous: ints(), mark: ints(), outside: ints()}
	// Hubs, such as a beacon that a long track hears, would be rescanned at every step. They go last.
	var hubs []int32
	for v, list := range adjacent {
		if len(list) > 16+int(10*math.Sqrt(float64(n))) {
			hubs = append(hubs, int32(v))
			continue
		}
		e.neighbours[v], e.weight[v] = slices.Clone(list), 1
		e.left++
		e.insert(int32(v), int32(len(list)))
	}
	sequence := make([]int32, 0, n)
	work := math.Pow(float64(len(hubs)), 3) / 3
	for pivots := 0; e.left > 0 && work <= limit; pivots++ {
		if pivots%1024 == 0 && ctx.Err() != nil {
			return nil, ctx.Err()
		}
		for e.head[e.least] < 0 {
			e.least++
		}
		pivot := e.head[e.least]
		sequence = append(append(sequence, pivot), e.merged[pivot]...)
		width := e.weight[pivot]
		e.eliminate(pivot)
		height := float64(e.size[pivot] + width/2)
		work += float64(width) * height * height
	}
	if work > limit {
		return nil, ErrTooLarge
	}
	return append(sequence, hubs...), nil
}

func (e *eliminator) insert(v, degree int32) {
	e.degree[v], e.next[v], e.previous[v] = degree, e.head[degree], -1
	if e.next[v] >= 0 {
		e.previous[e.next[v]] = v
	}
	e.head[degree], e.least = v, min(e.least, degree)
}

func (e *eliminator) remove(v int32) {
	if e.previous[v] >= 0 {
		e.next[e.previous[v]] = e.next[v]
	} else {
		e.head[e.degree[v]] = e.next[v]
	}
	if e.next[v] >= 0 {
		e.previous[e.next[v]] = e.previous[v]
	}
}

func (e *eliminator) eliminate(pivot int32) {
	e.remove(pivot)
	e.left -= e.weight[pivot]
	e.weight[pivot] = 0
	e.stamp++
	var clique []int32
	var size int32
	for _, element := range append(e.elements[pivot], pivot) {
		for _, v := range e.neighbours[element] {
			if e.weight[v] > 0 && e.mark[v] != e.stamp {
				e.mark[v], size, clique = e.stamp, size+e.weight[v], append(clique, v)
				e.remove(v)
			}
		}
		e.neighbours[element], e.size[element] = nil, 0
	}
	for _, v := range clique {
		for _, element := range e.elements[v] {
			if e.mark[element] != e.stamp {
				e.mark[element], e.outside[element] = e.stamp, e.size[element]
			}
			e.outside[element] -= e.weight[v]
		}
	}
	for _, v := range clique {
		e.prune(v, pivot)
	}
	e.mergeTwins(clique)
	clique = slices.DeleteFunc(clique, func(v int32) bool { return e.weight[v] == 0 })
	for _, v := range clique {
		e.insert(v, min(e.degree[v]+size, e.left)-e.weight[v])
	}
	e.neighbours[pivot], e.elements[pivot], e.size[pivot] = clique, nil, size
}

// prune drops from v's lists what the pivot's clique covers, and leaves in
// degree[v] a bound on v's neighbours outside that clique.
func (e *eliminator) prune(v, pivot int32) {
	var degree int32
	var hash uint32
	elements, neighbours := e.elements[v][:0], e.neighbours[v][:0]
	for _, element := range e.elements[v] {
		if e.outside[element] > 0 {
			elements, degree, hash = append(elements, element), degree+e.outside[element], hash+uint32(element)
		}
	}
	for _, u := range e.neighbours[v] {
		if e.weight[u] > 0 && e.mark[u] != e.stamp {
			neighbours, degree, hash = append(neighbours, u), degree+e.weight[u], hash+uint32(u)
		}
	}
	e.elements[v], e.neighbours[v], e.degree[v], e.hash[v] = append(elements, pivot), neighbours, min(e.degree[v], degree), hash
}

// mergeTwins relies on the lists' order: neighbours ascend, and elements go by age.
func (e *eliminator) mergeTwins(clique []int32) {
	slices.SortFunc(clique, func(a, b int32) int { return cmp.Or(cmp.Compare(e.hash[a], e.hash[b]), int(a-b)) })
	for k, v := range clique {
		for _, u := range clique[k+1:] {
			if e.weight[v] == 0 || e.hash[u] != e.hash[v] {
				break
			}
			if e.weight[u] > 0 && slices.Equal(e.elements[u], e.elements[v]) && slices.Equal(e.neighbours[u], e.neighbours[v]) {
				e.merged[v] = append(append(e.merged[v], u), e.merged[u]...)
				e.weight[v] += e.weight[u]
				e.weight[u], e.merged[u], e.elements[u], e.neighbours[u] = 0, nil, nil, nil
			}
		}
	}
}
