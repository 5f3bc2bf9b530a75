// Package score compares located positions with the truth.
package score

import (
	"math"
	"slices"

	"github.com/quell/quell/solvers/locate"
	"github.com/quell/quell/solvers/locate/geom"
	"github.com/quell/quell/solvers/locate/network"
	"github.com/quell/quell/solvers/locate/status"
)

// Match is a true position, and the result's for the same node and time.
type Match struct {
	Step, Node int
	Truth      geom.Vec
	Error      float64 // in metres
	Inside     bool    // the 95% ellipse
	OK         bool    // the status
}

// Summary is statistics of errors, in metres.
type Summary struct {
	Positions int     `json:"positions"`
	RMSE      float64 `json:"rmse"`
	Median    float64 `json:"median"`
	P95       float64 `json:"p95"`
	Max       float64 `json:"max"`
	// Coverage is the share of true positions inside their 95% ellipse; nil without ellipses.
	Coverage *float64 `json:"coverage,omitempty"`
}

// Score is how a result compares with the truth.
type Score struct {
	// Summary covers every position with coordinates, whatever its status.
	Summary
	// OK covers those whose status is OK.
	OK Summary `json:"ok"`
	// Unplaced counts the true positions for which the result has no coordinates,
	// and Unmatched those at a time that it lacks.
	Unplaced  int `json:"unplaced"`
	Unmatched int `json:"unmatched"`
	// Matches is sorted by node, then step.
	Matches []Match `json:"-"`
}

// Of scores a result from a time on. The truth indexes nodes, which are those of
// the network that was solved. Anchors that stay still are left out.
func Of(r *locate.Result, nodes []network.Node, truth []network.Sample, from float64) Score {
	var s Score
	for _, t := range truth {
		node, _ := r.Find(nodes[t.Node].ID)
		if t.Time < from || r.Nodes[node].Anchor && !r.Moves(node) {
			continue
		}
		step, found := slices.BinarySearch(r.Times, t.Time)
		if !found {
			s.Unmatched++
			continue
		}
		k := step*len(r.Nodes) + node
		b := r.Beliefs[k]
		if !b.Mean.Placed() {
			s.Unplaced++
			continue
		}
		off := t.Sub(b.Mean)
		inside := off == geom.Vec{} || b.Cov.Trace() > 0 && b.Cov.Inverse(r.Dim).Quad(off) <= geom.Ellipse95(r.Dim)
		s.Matches = append(s.Matches, Match{step, node, t.Vec, off.Norm(), inside, r.Status[k] == status.OK})
	}
	slices.SortFunc(s.Matches, func(a, b Match) int { return (a.Node-b.Node)*len(r.Times) + a.Step - b.Step })
	s.Summary = Summarize(s.Matches, r.Ellipses)
	s.OK = Summarize(slices.DeleteFunc(slices.Clone(s.Matches), func(m Match) bool { return !m.OK }), r.Ellipses)
	return s
}

// Errors returns the matches' errors, ascending.
func Errors(matches []Match) []float64 {
	errors := make([]float64, len(matches))
	for k, m := range matches {
		errors[k] = m.Error
	}
	slices.Sort(errors)
	return errors
}

// Summarize returns the statistics of matches, which may come from several results.
func Summarize(matches []Match, ellipses bool) Summary {
	if len(matches) == 0 {
		return Summary{}
	}
	errors, count := Errors(matches), len(matches)
	var squares, inside float64
	for k, m := range matches {
		if squares += errors[k] * errors[k]; m.Inside {
			inside++
		}
	}
	s := Summary{Positions: count, RMSE: math.Sqrt(squares / float64(count)), Median: (errors[(count-1)/2] + errors[count/2]) / 2,
		P95: errors[(95*count+99)/100-1], Max: errors[count-1]}
	if ellipses {
		s.Coverage = new(inside / float64(count))
	}
	return s
}

// Comparison is several ways to locate the same networks.
type Comparison struct {
	Title string `json:"title"`
	Rows  []Row  `json:"rows"`
}

// Row is one way's errors, pooled over the networks, and its cost for one node and step.
type Row struct {
	Name string `json:"name"`
	Summary
	Seconds float64 `json:"seconds_per_node_step"`
	Sent    float64 `json:"numbers_sent_per_node_step"`
	Matches []Match `json:"-"`
}
