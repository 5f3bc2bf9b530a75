package locate_test

import (
	"math"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"github.com/quell/quell/solvers/locate"
	"github.com/quell/quell/solvers/locate/geom"
	"github.com/quell/quell/solvers/locate/network"
	"github.com/quell/quell/solvers/locate/status"
)

const sigma = 0.05

// sketch builds a network from true positions. Nodes have one letter, and capitals are exact anchors.
type sketch struct {
	network.Network
	at     map[rune][]float64
	random *rand.Rand
}

func newSketch(at map[rune][]float64) *sketch {
	s := &sketch{at: at, random: rand.New(rand.NewPCG(3, 4))}
	for id, p := range at {
		s.Dim = len(p)
		s.Nodes = append(s.Nodes, network.Node{ID: string(id), Anchor: id < 'a', Known: id < 'a', Position: geom.VecOf(p)})
	}
	return s
}

func (s *sketch) index(id rune) int32 {
	return int32(slices.IndexFunc(s.Nodes, func(n network.Node) bool { return n.ID == string(id) }))
}

// measure adds ranges: "pAB qp" is from p to A and B, and from q to p.
func (s *sketch) measure(time float64, links string) {
	for _, word := range strings.Fields(links) {
		from := rune(word[0])
		for _, to := range word[1:] {
			distance := geom.VecOf(s.at[from]).Sub(geom.VecOf(s.at[to])).Norm()
			s.Ranges = append(s.Ranges, network.Range{Time: time, From: s.index(from), To: s.index(to), Value: math.Abs(distance + sigma*s.random.NormFloat64())})
		}
	}
}

// expect checks a node's status. Whatever that is, the ellipse must be about right.
func (s *sketch) expect(t *testing.T, r *locate.Result, step int, id rune, want status.Status) {
	t.Helper()
	i, _ := r.Find(string(id))
	b, got := r.Beliefs[step*len(r.Nodes)+i], r.Status[step*len(r.Nodes)+i]
	off := geom.VecOf(s.at[id]).Sub(b.Mean)
	switch {
	case got != want:
		t.Errorf("%s: %c is %v at step %d, want %v", r.Method, id, got, step, want)
	case !b.Mean.Placed() && (want == status.Unanchored || want == status.Unheard):
	case want == status.OK && !(off.Norm() < 10*sigma), off.Norm() > 0 && !(b.Cov.Inverse(s.Dim).Quad(off) < 25):
		t.Errorf("%s: %c is off by %v at step %d, with the covariance %v", r.Method, id, off, step, b.Cov)
	}
}

func TestStatusOfSnapshots(t *testing.T) {
	type points = map[rune][]float64
	type verdicts = map[status.Status]string
	for name, c := range map[string]struct {
		at    points
		links string
		given string // agents whose position is known to 3 m
		want  verdicts
	}{
		"by the number of neighbours": {
			at:    points{'A': {0, 0}, 'B': {20, 0}, 'C': {5, 18}, 'p': {8, 6}, 'q': {12, -7}, 'r': {25, 5}, 's': {50, 50}, 't': {55, 50}, 'u': {9, 9}},
			links: "pABC qAB rB st", want: verdicts{status.OK: "ABCp", status.Ambiguous: "q", status.Underdetermined: "r", status.Unanchored: "stu"}},
		"repeats are not neighbours": {
			at:    points{'A': {0, 0}, 'B': {20, 0}, 'C': {5, 18}, 'q': {12, -7}, 'r': {25, 5}},
			links: "qABABAB Aq rBBBB", want: verdicts{status.Ambiguous: "q", status.Underdetermined: "r"}},
		"collinear anchors": {
			at:    points{'A': {0, 0}, 'B': {10, 10}, 'C': {20, 20}, 'D': {30, 30}, 'p': {5, 15}, 'q': {12, 25}, 'r': {20, 8}},
			links: "pABCDqr qABCDr rABCD", want: verdicts{status.Ambiguous: "pqr"}},
		"collinear anchors and a prior": {
			at:    points{'A': {0, 0}, 'B': {10, 0}, 'C': {20, 0}, 'p': {5, 15}, 'q': {12, 2}},
			links: "pABC qABC", given: "pq", want: verdicts{status.OK: "p", status.Ambiguous: "q"}},
		"a rigid group on a hinge": {
			at:    points{'A': {0, 0}, 'B': {20, 0}, 'C': {10, -15}, 'o': {9, -5}, 'p': {4, 8}, 'q': {15, 9}, 'r': {9, 17}, 's': {10, 5}},
			links: "oABC pABqrs qABrs rABs sAB", want: verdicts{status.OK: "o", status.Ambiguous: "pqrs"}},
		"no node hears three anchors": {
			at:    points{'A': {-10, -8}, 'B': {30, -9}, 'C': {31, 28}, 'D': {-9, 30}, 'p': {2, 1}, 'q': {19, 2}, 'r': {18, 19}, 's': {1, 17}, 't': {10, 7}},
			links: "pqrstAD qrstBA rstCB stDC", want: verdicts{status.OK: "pqrst"}},
		"coincident nodes": {
			at:    points{'A': {0, 0}, 'B': {20, 0}, 'C': {5, 18}, 'D': {0, 0}, 'p': {8, 6}, 'q': {8, 6}, 'r': {0, 0}},
			links: "pABCq qBCD rABCDp AD", want: verdicts{status.OK: "ADpqr"}},
		"coplanar anchors": {
			at:    points{'A': {0, 0, 5}, 'B': {20, 0, 5}, 'C': {0, 20, 5}, 'D': {20, 20, 5}, 'E': {10, 10, -6}, 'p': {8, 6, 0}, 'q': {12, 14, 1}},
			links: "pABCD qABCDE", want: verdicts{status.OK: "q", status.Ambiguous: "p"}},
		"positions but no anchors": {
			at: points{'p': {0, 0}, 'q': {20, 0}, 'r': {5, 18}}, links: "pqr qr", given: "pqr", want: verdicts{status.Unanchored: "pqr"}},
	} {
		t.Run(name, func(t *testing.T) {
			s := newSketch(c.at)
			s.measure(0, c.links)
			for _, id := range c.given {
				s.Nodes[s.index(id)].Known, s.Nodes[s.index(id)].Sigma = true, 3
			}
			for _, method := range methods {
				r := solve(t, &s.Network, locate.Options{Method: method, RangeSigma: sigma})
				for want, ids := range c.want {
					for _, id := range ids {
						s.expect(t, r, 0, id, want)
					}
				}
			}
		})
	}
}

func TestALaterRangeSettlesAMirror(t *testing.T) {
	for _, side := range []float64{7, -7} {
		s := newSketch(map[rune][]float64{'A': {0, 0}, 'B': {20, 0}, 'C': {5, 18}, 'p': {8, side}})
		s.measure(0, "AB")
		s.measure(1, "pAB")
		s.measure(600, "pABC")
		s.measure(601, "pABC")
		o := locate.Options{Method: locate.BPMF, RangeSigma: sigma, MotionSigma: new(0.2)}
		r := solve(t, &s.Network, o)
		for step, want := range []status.Status{status.Unheard, status.Ambiguous, status.OK, status.OK} {
			s.expect(t, r, step, 'p', want)
		}
		// A node that stays still has been there all along.
		o.Method, o.MotionSigma = locate.Batch, new(0.0)
		s.expect(t, solve(t, &s.Network, o), 1, 'p', status.OK)
	}
}

// One range at each irregular time, from an unknown start, with an anchor that moves too.
func TestOneRangeAtATime(t *testing.T) {
	s := newSketch(map[rune][]float64{'A': {0, 0}, 'B': {30, 0}, 'C': {10, 30}, 'p': {8, 6}})
	time := 0.0
	const steps = 120
	for step := range steps {
		for id, by := range map[rune]geom.Vec{'p': {X: 0.1, Y: 0.1 * math.Sin(float64(step)/10)}, 'C': {X: 0.05}} {
			if step > 0 {
				s.at[id] = []float64{s.at[id][0] + by.X, s.at[id][1] + by.Y}
				s.Moves = append(s.Moves, network.Sample{Time: time, Node: s.index(id), Vec: by})
			}
		}
		s.measure(time, "p"+"ABC"[step%3:][:1])
		time += 0.05 + s.random.Float64()
	}
	for _, method := range methods {
		r := solve(t, &s.Network, locate.Options{Method: method, RangeSigma: sigma, MotionSigma: new(0.01)})
		s.expect(t, r, steps-1, 'p', status.OK)
		s.expect(t, r, steps-1, 'C', status.OK)
	}
}

func TestOneNeighbourFixesNoTrack(t *testing.T) {
	s := newSketch(map[rune][]float64{'A': {0, 0}, 'p': {-6, 5}})
	start := &s.Nodes[s.index('p')]
	start.Known, start.Sigma = true, 2
	for time := range 12 {
		if time > 0 {
			s.at['p'][0]++
			s.Moves = append(s.Moves, network.Sample{Time: float64(time), Node: s.index('p'), Vec: geom.Vec{X: 1}})
		}
		s.measure(float64(time), "pA")
	}
	for _, method := range methods {
		s.expect(t, solve(t, &s.Network, locate.Options{Method: method, RangeSigma: sigma, MotionSigma: new(0.05)}), 11, 'p', status.Underdetermined)
	}
}
