// Package simulate makes networks whose truth is known.
package simulate

import (
	"context"
	"fmt"
	"math"
	"math/rand/v2"
	"slices"
	"strconv"

	"github.com/quell/quell/solvers/locate/geom"
	"github.com/quell/quell/solvers/locate/network"
)

// MaxRanges bounds a scenario's expected number of ranges.
const MaxRanges = 100_000_000

// Scenario describes a network. Lengths are in metres, and steps a second apart.
type Scenario struct {
	Dim     int
	Side    float64 // of the square or cube
	Anchors int     // on a staggered grid
	Agents  int     // anywhere, at random
	Steps   int
	Radius  float64 // nodes within it measure their range, once a step
	Speed   float64 // of the agents, which turn back at the walls

	RangeSigma  float64
	MotionSigma float64 // of the odometry, on each axis and step
	AnchorSigma float64 // of the anchors' survey
	AgentSigma  float64 // of the agents' first positions
	Cold        bool    // give no first positions of agents
	// A share Outliers of the ranges get an exponential excess of mean Excess.
	Outliers, Excess float64
	// A range measures Scale · distance + Offset.
	Scale, Offset float64
	Seed          uint64
}

// Standard returns the scenario of the published comparisons.
func Standard() Scenario {
	return Scenario{Dim: 2, Side: 100, Anchors: 13, Agents: 100, Steps: 20, Radius: 20, Speed: 1,
		RangeSigma: 1, MotionSigma: 1, AnchorSigma: 1, AgentSigma: 3, Excess: 5, Scale: 1}
}

// Resized returns the standard scenario in dim dimensions with so many agents,
// as many anchors to an agent, and about as many neighbours to a node.
func Resized(dim, agents int) Scenario {
	s := Standard()
	times := float64(agents) / float64(s.Agents)
	s.Dim, s.Agents, s.Anchors = dim, agents, max(int(math.Round(times*float64(s.Anchors))), 2*dim)
	if s.Side *= math.Sqrt(times); dim == 3 {
		s.Side = 55 * math.Cbrt(times)
	}
	return s
}

func (s Scenario) check() error {
	nodes := float64(s.Anchors) + float64(s.Agents)
	switch {
	case s.Dim != 2 && s.Dim != 3:
		return fmt.Errorf("a network has 2 or 3 dimensions, not %d", s.Dim)
	case s.Anchors < 0 || s.Agents < 1 || s.Steps < 1 || nodes*float64(s.Steps) > network.MaxRows:
		return fmt.Errorf("%d anchors, %d agents and %d steps: there must be an agent and a step, and at most %d positions in all", s.Anchors, s.Agents, s.Steps, network.MaxRows)
	case !(s.Outliers >= 0 && s.Outliers <= 1):
		return fmt.Errorf("the share of outliers is %v, and must be from 0 to 1", s.Outliers)
	}
	for _, v := range []struct {
		name         string
		value, least float64
	}{{"side", s.Side, 1e-6}, {"radius", s.Radius, 1e-6}, {"speed", s.Speed, 0}, {"range sigma", s.RangeSigma, 0}, {"motion sigma", s.MotionSigma, 0},
		{"anchor sigma", s.AnchorSigma, 0}, {"agent sigma", s.AgentSigma, 0}, {"excess", s.Excess, 0}, {"scale", s.Scale, 1e-6}, {"offset", s.Offset, -1e6}} {
		if !(v.value >= v.least && v.value <= 1e6) {
			return fmt.Errorf("the %s is %v, and must be from %g to 1e6", v.name, v.value, v.least)
		}
	}
	if ranges := nodes * nodes / 2 * min(1, float64(s.Dim+1)*math.Pow(s.Radius/s.Side, float64(s.Dim))) * float64(s.Steps); ranges > MaxRanges {
		return fmt.Errorf("that would be about %.2g ranges, and the limit is %d: widen the side, or lower the radius or the steps", ranges, MaxRanges)
	}
	return nil
}

// Generate returns a network and the true positions of its agents. Scenarios that
// differ only in their errors of survey or ranging have the same tracks.
func Generate(ctx context.Context, s Scenario) (*network.Network, []network.Sample, error) {
	if err := s.check(); err != nil {
		return nil, nil, err
	}
	world, radio := rand.New(rand.NewPCG(s.Seed, 1)), rand.New(rand.NewPCG(s.Seed, 2))
	draw := func(next func() float64, size float64) geom.Vec {
		return geom.VecOf([]float64{next(), next(), next()}[:s.Dim]).Scale(size)
	}
	n, at := &network.Network{Dim: s.Dim}, s.grid()
	for i, p := range at {
		n.Nodes = append(n.Nodes, network.Node{ID: "a" + strconv.Itoa(i+1), Anchor: true, Known: true, Position: p.Add(draw(world.NormFloat64, s.AnchorSigma)), Sigma: s.AnchorSigma})
	}
	headings := make([]geom.Vec, s.Agents)
	for i := range headings {
		p, node := draw(world.Float64, s.Side), network.Node{ID: "n" + strconv.Itoa(i+1)}
		if given := p.Add(draw(world.NormFloat64, s.AgentSigma)); !s.Cold {
			node.Known, node.Position, node.Sigma = true, given, s.AgentSigma
		}
		at, n.Nodes, headings[i] = append(at, p), append(n.Nodes, node), draw(world.NormFloat64, 1)
	}
	var truth []network.Sample
	for step := 0; step < s.Steps && ctx.Err() == nil; step++ {
		time := float64(step)
		for k := range headings {
			i := s.Anchors + k
			if step > 0 {
				headings[k], _ = s.inward(at[i], headings[k].Add(draw(world.NormFloat64, 0.3))).Unit()
				odometry := headings[k].Scale(s.Speed)
				at[i] = at[i].Add(odometry).Add(draw(world.NormFloat64, s.MotionSigma))
				n.Moves = append(n.Moves, network.Sample{Time: time, Node: int32(i), Vec: odometry})
			}
			truth = append(truth, network.Sample{Time: time, Node: int32(i), Vec: at[i]})
		}
		s.pairs(at, func(a, b int32, distance float64) {
			value, excess := s.Scale*distance+s.Offset+s.RangeSigma*radio.NormFloat64(), s.Excess*radio.ExpFloat64()
			if radio.Float64() < s.Outliers {
				value += excess
			}
			n.Ranges = append(n.Ranges, network.Range{Time: time, From: a, To: b, Value: max(value, 0)})
		})
	}
	return n, truth, ctx.Err()
}

// inward turns a heading back from the walls that p is at.
func (s Scenario) inward(p, heading geom.Vec) geom.Vec {
	h := heading.Array()
	for axis, c := range p.Array() {
		if c < s.Speed {
			h[axis] = math.Abs(h[axis])
		} else if c > s.Side-s.Speed {
			h[axis] = -math.Abs(h[axis])
		}
	}
	return geom.VecOf(h[:])
}

// grid returns the anchors: the black squares of the smallest chessboard that has
// enough, evenly thinned. Thirteen make the five-by-five board.
func (s Scenario) grid() []geom.Vec {
	var cells []geom.Vec
	for size := 2; len(cells) < s.Anchors; size++ {
		cells = cells[:0]
		for k := range size * size * max(1, (s.Dim-2)*size) {
			x, y, z := k%size, k/size%size, k/size/size
			if (x+y+z)%2 == 0 {
				cells = append(cells, geom.VecOf([]float64{float64(x) + 0.5, float64(y) + 0.5, float64(z) + 0.5}[:s.Dim]).Scale(s.Side/float64(size)))
			}
		}
	}
	anchors := make([]geom.Vec, s.Anchors)
	for i := range anchors {
		anchors[i] = cells[i*(len(cells)-1)/max(s.Anchors-1, 1)]
	}
	return anchors
}

// pairs visits the pairs within the radius, but for those of two anchors.
func (s Scenario) pairs(at []geom.Vec, visit func(a, b int32, distance float64)) {
	cell := func(p geom.Vec) [3]int {
		return [3]int{int(math.Floor(p.X / s.Radius)), int(math.Floor(p.Y / s.Radius)), int(math.Floor(p.Z / s.Radius))}
	}
	cells := map[[3]int][]int32{}
	for i, p := range at {
		cells[cell(p)] = append(cells[cell(p)], int32(i))
	}
	var near []int32
	for a := int32(s.Anchors); int(a) < len(at); a++ {
		near = near[:0]
		c := cell(at[a])
		for k := range 9 * (2*s.Dim - 3) {
			near = append(near, cells[[3]int{c[0] + k%3 - 1, c[1] + k/3%3 - 1, c[2] + (k/9+1)%3 - 1}]...)
		}
		slices.Sort(near)
		for _, b := range near {
			if distance := at[a].Sub(at[b]).Norm(); b < a && distance <= s.Radius {
				visit(a, b, distance)
			}
		}
	}
}
