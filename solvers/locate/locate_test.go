package locate_test

import (
	"context"
	"errors"
	"fmt"
	"math"
	"math/rand/v2"
	"runtime"
	"slices"
	"strings"
	"testing"

	"github.com/quell/quell/solvers/locate"
	"github.com/quell/quell/solvers/locate/geom"
	"github.com/quell/quell/solvers/locate/network"
	"github.com/quell/quell/solvers/locate/score"
	"github.com/quell/quell/solvers/locate/simulate"
)

var methods = []locate.Method{locate.BPMF, locate.Batch, locate.SPAWN}

func generate(t *testing.T, s simulate.Scenario) (*network.Network, []network.Sample) {
	t.Helper()
	n, truth, err := simulate.Generate(t.Context(), s)
	if err != nil {
		t.Fatal(err)
	}
	return n, truth
}

func solve(t *testing.T, n *network.Network, o locate.Options) *locate.Result {
	t.Helper()
	r, err := locate.Solve(t.Context(), n, o)
	if err != nil {
		t.Fatal(err)
	}
	return r
}

func options(s simulate.Scenario, m locate.Method) locate.Options {
	return locate.Options{Method: m, RangeSigma: s.RangeSigma, MotionSigma: &s.MotionSigma, Particles: 24}
}

func TestAccuracyAndCoverage(t *testing.T) {
	type scenario = simulate.Scenario
	for _, c := range []struct {
		name        string
		runs        int
		change      func(*scenario)
		edit        func(*network.Network)
		bpmf, batch float64 // the largest RMSE of the positions that are OK
	}{
		{name: "standard", runs: 3, change: func(*scenario) {}, bpmf: 1, batch: 0.9},
		{name: "outliers", runs: 3, change: func(s *scenario) { s.Outliers = 0.2 }, bpmf: 1.3, batch: 1.1},
		{name: "3-D", runs: 2, change: func(s *scenario) { *s = simulate.Resized(3, 50); s.Steps, s.AnchorSigma = 6, 0.2 }, bpmf: 1.4, batch: 1.2},
		{name: "cold", runs: 4, change: func(s *scenario) { s.Cold, s.Steps, s.RangeSigma, s.AnchorSigma = true, 1, 0.1, 0 }, bpmf: 0.12, batch: 0.12},
		{name: "cold and biased", runs: 3, bpmf: 0.15, batch: 0.15,
			change: func(s *scenario) { s.Cold, s.Steps, s.RangeSigma, s.AnchorSigma, s.Scale = true, 1, 0.1, 0.05, 1.07 }},
		{name: "sharp ranges and rough positions", runs: 3, bpmf: 0.13, batch: 0.13,
			change: func(s *scenario) {
				*s = simulate.Resized(2, 400)
				s.Steps, s.RangeSigma, s.AnchorSigma, s.AgentSigma = 1, 0.1, 0.1, 5
			}},
		{name: "no odometry", runs: 2, change: func(s *scenario) { s.Speed, s.Steps, s.AnchorSigma = 0, 8, 0 }, bpmf: 0.9, batch: 0.8,
			edit: func(n *network.Network) { n.Moves = nil }},
		{name: "late and silent", runs: 2, change: func(s *scenario) { s.Steps, s.AnchorSigma = 10, 0.3 }, bpmf: 1.3, batch: 1.1,
			edit: func(n *network.Network) {
				absent := func(i int32, time float64) bool {
					return i > 13 && (i%5 == 0 && time < 4 || (int(i)+3*int(time))%11 == 0)
				}
				for i := 15; i < len(n.Nodes); i += 5 {
					n.Nodes[i].Known = false
				}
				n.Ranges = slices.DeleteFunc(n.Ranges, func(r network.Range) bool { return absent(r.From, r.Time) || absent(r.To, r.Time) })
				n.Moves = slices.DeleteFunc(n.Moves, func(m network.Sample) bool { return absent(m.Node, m.Time) })
			}},
	} {
		for method, limit := range map[locate.Method]float64{locate.BPMF: c.bpmf, locate.Batch: c.batch} {
			t.Run(c.name+"/"+string(method), func(t *testing.T) {
				var matches []score.Match
				for run := range c.runs {
					s := simulate.Standard()
					c.change(&s)
					s.Seed = uint64(500 + run)
					n, truth := generate(t, s)
					if c.edit != nil {
						c.edit(n)
					}
					matches = append(matches, score.Of(solve(t, n, options(s, method)), n.Nodes, truth, float64(s.Steps/2)).Matches...)
				}
				all := score.Summarize(matches, true)
				ok := score.Summarize(slices.DeleteFunc(matches, func(m score.Match) bool { return !m.OK }), true)
				if !(ok.RMSE < limit && ok.Positions > all.Positions*9/10 && *all.Coverage > 0.9 && *all.Coverage < 0.985) {
					t.Errorf("%d of %d are OK, with an RMSE of %.3f; the coverage is %.3f", ok.Positions, all.Positions, ok.RMSE, *all.Coverage)
				}
			})
		}
	}
}

func TestSPAWNIsAboutAsAccurate(t *testing.T) {
	s := simulate.Standard()
	s.Steps = 6
	n, truth := generate(t, s)
	ours, theirs := solve(t, n, options(s, locate.BPMF)), solve(t, n, options(s, locate.SPAWN))
	if a, b := score.Of(ours, n.Nodes, truth, 3).RMSE, score.Of(theirs, n.Nodes, truth, 3).RMSE; !(b < 1.3*a) || a == b {
		t.Errorf("RMSE %v for bpmf and %v for spawn", a, b)
	}
}

func TestCalibration(t *testing.T) {
	for _, c := range []struct{ scale, offset, outliers, radius float64 }{{1, 0, 0, 20}, {1, 0, 0, 13}, {1.07, 0, 0, 20}, {1, -0.8, 0, 20}, {0.94, 1, 0.2, 20}} {
		s := simulate.Standard()
		s.Scale, s.Offset, s.Outliers, s.Radius, s.Steps, s.AnchorSigma = c.scale, c.offset, c.outliers, c.radius, 12, 0.3
		n, _ := generate(t, s)
		got := solve(t, n, options(s, locate.BPMF)).Radio
		if !(math.Abs(got.Scale-c.scale) < 0.025 && math.Abs(got.Offset-c.offset) < 0.35 && math.Abs(got.Long-c.outliers) < 0.05) ||
			c.scale == 1 && got.Scale != 1 || c.offset == 0 && got.Offset != 0 {
			t.Errorf("%+v: found %+v", c, got.Ranging)
		}
	}
}

func TestMotionSigmaIsEstimated(t *testing.T) {
	for _, sigma := range []float64{0.3, 2} {
		s := simulate.Standard()
		s.MotionSigma, s.RangeSigma = sigma, 0.5
		n, _ := generate(t, s)
		got := solve(t, n, locate.Options{Method: locate.BPMF, RangeSigma: 0.5, PositionsOnly: true, Uncalibrated: true}).MotionSigma
		if !(math.Abs(got/sigma-1) < 0.25) {
			t.Errorf("estimated %v for %v", got, sigma)
		}
	}
}

// small has every stage at work: given and cold nodes, outliers, and a scale.
func small(t *testing.T) (*network.Network, simulate.Scenario) {
	s := simulate.Resized(2, 40)
	s.Steps, s.Outliers, s.Scale, s.RangeSigma, s.AnchorSigma = 4, 0.1, 1.05, 0.3, 0.1
	n, _ := generate(t, s)
	for i := s.Anchors; i < len(n.Nodes); i += 2 {
		n.Nodes[i].Known = false
	}
	return n, s
}

func spell(r *locate.Result) string { return fmt.Sprintf("%v %v %v", r.Nodes, r.Beliefs, r.Status) }

func TestOrderAndThreadsChangeNothing(t *testing.T) {
	defer runtime.GOMAXPROCS(runtime.GOMAXPROCS(1))
	check := func(n *network.Network, o locate.Options) {
		runtime.GOMAXPROCS(1)
		want := spell(solve(t, n, o))
		random := rand.New(rand.NewPCG(1, 2))
		place, shuffled := random.Perm(len(n.Nodes)), network.Network{Dim: n.Dim, Nodes: slices.Clone(n.Nodes)}
		for i, node := range n.Nodes {
			shuffled.Nodes[place[i]] = node
		}
		for _, k := range random.Perm(len(n.Ranges)) {
			r := n.Ranges[k]
			shuffled.Ranges = append(shuffled.Ranges, network.Range{Time: r.Time, From: int32(place[r.To]), To: int32(place[r.From]), Value: r.Value})
		}
		for _, k := range random.Perm(len(n.Moves)) {
			m := n.Moves[k]
			shuffled.Moves = append(shuffled.Moves, network.Sample{Time: m.Time, Node: int32(place[m.Node]), Vec: m.Vec})
		}
		runtime.GOMAXPROCS(3)
		if spell(solve(t, &shuffled, o)) != want {
			t.Errorf("%s differs on %d nodes", o.Method, len(n.Nodes))
		}
	}
	n, s := small(t)
	for _, method := range methods {
		check(n, options(s, method))
	}
	// Large enough for the threads to be used.
	s = simulate.Resized(2, 4000)
	s.Steps = 1
	n, _ = generate(t, s)
	check(n, options(s, locate.BPMF))
	check(n, options(s, locate.Batch))
}

func TestUTMAndUnixLoseNothing(t *testing.T) {
	origin := geom.Vec{X: 834_567.25, Y: 9_876_543.5}
	for _, method := range methods[:2] {
		n, s := small(t)
		near := solve(t, n, options(s, method))
		for i := range n.Nodes {
			n.Nodes[i].Position = n.Nodes[i].Position.Add(origin)
		}
		for k := range n.Ranges {
			n.Ranges[k].Time += 1_700_000_000.25
		}
		for k := range n.Moves {
			n.Moves[k].Time += 1_700_000_000.25
		}
		far := solve(t, n, options(s, method))
		for k, b := range near.Beliefs {
			if off := far.Beliefs[k].Mean.Sub(origin).Sub(b.Mean).Norm(); far.Status[k] != near.Status[k] || b.Mean.Placed() && !(off < 1e-4) {
				t.Fatalf("%s: position %d is off by %g m, and %v for %v", method, k, off, far.Status[k], near.Status[k])
			}
		}
	}
}

func TestPositionsOnlyMovesNothing(t *testing.T) {
	n, s := small(t)
	for _, method := range methods[:2] {
		o := options(s, method)
		full := solve(t, n, o)
		o.PositionsOnly = true
		for k, b := range solve(t, n, o).Beliefs {
			if b.Mean.Placed() && b != (geom.Gaussian{Mean: full.Beliefs[k].Mean}) {
				t.Fatalf("%s: position %d is %v, and %v with ellipses", method, k, b, full.Beliefs[k])
			}
		}
	}
}

func TestRefusals(t *testing.T) {
	type net = network.Network
	for want, spoil := range map[string]func(*net, *locate.Options){
		"no anchors": func(n *net, _ *locate.Options) {
			for i := range n.Nodes {
				n.Nodes[i].Anchor, n.Nodes[i].Known = false, false
			}
		},
		"negative":           func(n *net, _ *locate.Options) { n.Ranges[3].Value = -1 },
		"to itself":          func(n *net, _ *locate.Options) { n.Ranges[3].To = n.Ranges[3].From },
		"two of the":         func(n *net, _ *locate.Options) { n.Ranges[3].To = -1 },
		"two nodes":          func(n *net, _ *locate.Options) { n.Nodes[1].ID = n.Nodes[7].ID },
		"two moves":          func(n *net, _ *locate.Options) { n.Moves = append(n.Moves, n.Moves[0]) },
		"has no position":    func(n *net, _ *locate.Options) { n.Nodes[0].Known = false },
		"must be 2-D":        func(n *net, _ *locate.Options) { n.Nodes[0].Position.Z = 1 },
		"no ranges":          func(n *net, _ *locate.Options) { n.Ranges = nil },
		"range sigma is NaN": func(_ *net, o *locate.Options) { o.RangeSigma = math.NaN() },
		"no method":          func(_ *net, o *locate.Options) { o.Method = "kalman" },
	} {
		n, s := small(t)
		o := options(s, locate.Auto)
		spoil(n, &o)
		if _, err := locate.Solve(t.Context(), n, o); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("want an error about %q, got %v", want, err)
		}
	}
	n, s := small(t)
	ctx, cancel := context.WithCancel(t.Context())
	cancel()
	if _, err := locate.Solve(ctx, n, options(s, locate.Auto)); !errors.Is(err, context.Canceled) {
		t.Errorf("after a cancellation: %v", err)
	}
}
