package coldstart

import (
	"container/heap"
	"math"
	"slices"

	"gonum.org/v1/gonum/mat"

	"github.com/quell/quell/solvers/locate/geom"
)

// entry is a point in a queue, which yields the least key first.
type entry struct {
	key           float64
	point, source int32
}

type queue []entry

func (q queue) Len() int           { return len(q) }
func (q queue) Less(i, j int) bool { return q[i].key < q[j].key }
func (q queue) Swap(i, j int)      { q[i], q[j] = q[j], q[i] }
func (q *queue) Push(any)          {} // push and pop move the entries, which spares boxing them
func (q *queue) Pop() any          { *q = (*q)[:len(*q)-1]; return nil }

func (q *queue) push(e entry) {
	*q = append(*q, e)
	heap.Push(q, nil)
}

func (q *queue) pop() entry {
	e := (*q)[0]
	heap.Pop(q)
	return e
}

// nearest returns for each point its k nearest sources, by the length of the path to them.
func (s *Scene) nearest(sources []int32, k int) [][]hop {
	found, store := make([][]hop, len(s.hops)), make([]hop, k*len(s.hops))
	best := slices.Repeat([]float64{math.Inf(1)}, len(s.hops)) // prunes the queue if k is 1
	wants := func(i, source int32) bool {
		return len(found[i]) < k && !slices.ContainsFunc(found[i], func(h hop) bool { return h.to == source })
	}
	var q queue
	for i := range found {
		found[i] = store[i*k:][:0]
	}
	for _, i := range sources {
		q.push(entry{0, i, i})
	}
	for len(q) > 0 {
		if e := q.pop(); wants(e.point, e.source) {
			found[e.point] = append(found[e.point], hop{e.source, e.key})
			for _, h := range s.hops[e.point] {
				if length := e.key + h.length; (k > 1 || length < best[h.to]) && wants(h.to, e.source) {
					best[h.to] = length
					q.push(entry{length, h.to, e.source})
				}
			}
		}
	}
	return found
}

// start returns the priors' means for the points that keep accepts, and nowhere for the rest.
func (s *Scene) start(keep func(Standing) bool) []geom.Vec {
	x := slices.Repeat([]geom.Vec{geom.Nowhere()}, len(s.Nodes))
	for i, st := range s.Standing {
		if keep(st) {
			x[i] = st.Prior.Mean
		}
	}
	return x
}

// fromLandmarks places each point by its paths to the nearest points with priors.
// It suits any shape of network, if anchors are many.
func (s *Scene) fromLandmarks() []geom.Vec {
	x := s.start(func(Standing) bool { return true })
	sources, _ := s.given()
	for i, paths := range s.nearest(sources, s.Dim+3) {
		if !x[i].Placed() {
			s.site.Reset(geom.Vec{}, geom.Sym{})
			for _, h := range paths {
				s.site.Add(x[h.to], h.length, h.length*h.length/25)
			}
			best, _ := s.site.Search(x[paths[0].to].Add(s.heading(i).Scale(paths[0].length)))
			x[i] = best.At
		}
	}
	s.unfold(x)
	return x
}

// heading returns a direction that differs from point to point.
func (s *Scene) heading(i int) geom.Vec {
	angle := 2.399963 * float64(i+1) // the golden angle
	u, _ := geom.Vec{X: math.Cos(angle), Y: math.Sin(angle), Z: float64(s.Dim-2) * math.Sin(1.7*angle)}.Unit()
	return u
}

// fromPaths is MDS-MAP with pivots (Brandes and Pich, 2006): the map whose
// distances best match the paths' lengths. It needs few anchors, but a convex network.
func (s *Scene) fromPaths() []geom.Vec {
	n := len(s.Nodes)
	pivots := min(n, 24)
	squares, gap := mat.NewDense(pivots, n, nil), slices.Repeat([]float64{math.Inf(1)}, n)
	columnMeans := make([]float64, n)
	for p := range pivots {
		row, mean := squares.RawRowView(p), 0.0
		for i, length := range s.Reach([]int32{int32(slices.Index(gap, slices.Max(gap)))}) {
			row[i], gap[i] = length*length, min(gap[i], length)
			mean += row[i] / float64(n)
		}
		for i := range row {
			row[i] -= mean
			columnMeans[i] += row[i] / float64(pivots)
		}
	}
	squares.Apply(func(_, i int, v float64) float64 { return v - columnMeans[i] }, squares)
	var svd mat.SVD
	if n <= s.Dim || !svd.Factorize(squares, mat.SVDThinV) {
		return nil
	}
	var v mat.Dense
	svd.VTo(&v)
	values, x := svd.Values(nil), make([]geom.Vec, n)
	for i := range x {
		var c [3]float64
		for axis := range s.Dim {
			c[axis] = v.At(i, axis) * math.Sqrt(values[axis])
		}
		x[i] = geom.VecOf(c[:])
	}
	var drawn, measured float64
	for i, hops := range s.hops {
		for _, h := range hops {
			drawn, measured = drawn+x[i].Sub(x[h.to]).Norm(), measured+h.length
		}
	}
	for i := range x {
		x[i] = x[i].Scale(measured / drawn)
	}
	if !x[0].Placed() || !s.align(x) {
		return nil
	}
	s.unfold(x)
	return x
}

// align turns, mirrors and shifts a map of its own onto the priors.
func (s *Scene) align(x []geom.Vec) bool {
	points, targets := s.given()
	drawn := make([]geom.Vec, len(points))
	for k, i := range points {
		drawn[k] = x[i]
	}
	from, to := geom.Centroid(drawn), geom.Centroid(targets)
	vector := func(v geom.Vec) *mat.VecDense {
		c := v.Array()
		return mat.NewVecDense(s.Dim, c[:s.Dim])
	}
	product := mat.NewDense(s.Dim, s.Dim, nil)
	for k := range points {
		product.RankOne(product, 1, vector(targets[k].Sub(to)), vector(drawn[k].Sub(from)))
	}
	var svd mat.SVD
	if !svd.Factorize(product, mat.SVDFull) {
		return false
	}
	var u, v, turn mat.Dense
	svd.UTo(&u)
	svd.VTo(&v)
	turn.Mul(&u, v.T())
	for i := range x {
		var c [3]float64
		for axis := range s.Dim {
			c[axis] = geom.VecOf(turn.RawRowView(axis)).Dot(x[i].Sub(from))
		}
		x[i] = to.Add(geom.VecOf(c[:]))
	}
	return true
}

// unfold irons out a rough map by stress majorization, in which points two hops
// apart also repel each other: had they been near, they would probably have a range.
func (s *Scene) unfold(x []geom.Vec) {
	const sweeps, branches = 30, 6
	far := make([][]hop, len(x))
	for i, hops := range s.hops {
		s.stamp++
		s.enter(int32(i))
		for _, h := range hops {
			s.enter(h.to)
		}
		for a := 0; a < len(hops); a += len(hops)/branches + 1 {
			next := s.hops[hops[a].to]
			for b := 0; b < len(next); b += len(next)/(2*branches) + 1 {
				if s.enter(next[b].to) {
					far[i] = append(far[i], hop{next[b].to, min(hops[a].length+next[b].length, 1.5*s.typical)})
				}
			}
		}
	}
	for range sweeps {
		for i, st := range s.Standing {
			if !st.Loose {
				x[i] = st.Prior.Mean
				continue
			}
			var pull geom.Vec
			var count float64
			for kind, hops := range [][]hop{s.hops[i], far[i]} {
				for _, h := range hops {
					if u, distance := x[i].Sub(x[h.to]).Unit(); kind == 0 || distance < h.length {
						pull, count = pull.Add(u.Scale(h.length-distance)), count+1
					}
				}
			}
			x[i] = x[i].Add(pull.Scale(1.5 / count))
		}
	}
}
