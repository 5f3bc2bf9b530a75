package locate

import (
	"fmt"
	"math"
	"strings"

	"github.com/quell/quell/solvers/locate/geom"
	"github.com/quell/quell/solvers/locate/status"
)

// finish applies the rules that hold for every method, and writes the notes.
func (r *Result) finish(o Options) {
	n, structural := len(r.Nodes), status.Structural(r.Timeline)
	for t := range r.Times {
		for i := range r.Nodes {
			node, b, s := &r.Nodes[i], &r.Beliefs[t*n+i], &r.Status[t*n+i]
			if node.Known && node.Sigma == 0 {
				if given := r.Given(i, t); given.Cov.Trace() == 0 {
					*b, *s = given, status.OK
					continue
				}
			}
			if structural[i] == status.Unanchored || structural[i] != status.OK && *s != status.Unheard {
				*s = structural[i]
			} else if *s == status.OK && !node.Anchor && b.Cov.Trace() > float64(r.Dim-1)*r.Vague() {
				*s = status.Underdetermined
			}
			if !r.Ellipses {
				b.Cov = geom.Sym{}
			}
		}
	}
	r.describe(o)
}

func (r *Result) describe(o Options) {
	if r.Mirrored {
		r.Notes = append(r.Notes, "each range is listed in both directions with the same value, and counts once")
	}
	if cov := r.Radio.Cov; cov.XX > 0 {
		r.Notes = append(r.Notes, fmt.Sprintf("range scale: %.4f ± %.4f", r.Radio.Scale, math.Sqrt(cov.XX)))
	}
	if cov := r.Radio.Cov; cov.YY > 0 {
		r.Notes = append(r.Notes, fmt.Sprintf("range offset: %.3g ± %.2g m", r.Radio.Offset, math.Sqrt(cov.YY)))
	}
	if r.Radio.Long > 0.05 {
		r.Notes = append(r.Notes, fmt.Sprintf("about %.0f%% of the ranges are too long, by %.2g m on average", 100*r.Radio.Long, r.Radio.Excess))
	}
	if r.Radio.Surplus > 0 {
		r.Warnings = append(r.Warnings, fmt.Sprintf("range errors persist, so that %.1f ranges of a pair are worth one: the ellipses are widened for that, but may still be too small", 1+r.Radio.Surplus))
	}
	if r.Radio.Sigma > o.RangeSigma {
		r.Warnings = append(r.Warnings, fmt.Sprintf("the ranges scatter more than the given sigma of %g m: using %.3g m", o.RangeSigma, r.Radio.Sigma))
	}
	anchors := 0
	for _, node := range r.Nodes {
		if node.Anchor {
			anchors++
		}
	}
	if anchors == 0 {
		r.Warnings = append(r.Warnings, "there are no anchors: the coordinates rest on the nodes' given positions alone")
	}
	for _, tally := range r.Tally() {
		if tally.Status == status.OK {
			continue
		}
		var names []string
		for _, i := range tally.Nodes[:min(len(tally.Nodes), 5)] {
			names = append(names, fmt.Sprintf("%q", r.Nodes[i].ID))
		}
		if more := len(tally.Nodes) - len(names); more > 0 {
			names = append(names, fmt.Sprintf("and %d more", more))
		}
		r.Warnings = append(r.Warnings, fmt.Sprintf("%s at %d of %d positions (%s): %s", tally.Status, tally.Positions, len(r.Status), strings.Join(names, ", "), tally.Status.Meaning()))
	}
}

// Tally is how often a status occurs.
type Tally struct {
	Status    status.Status
	Positions int
	Nodes     []int // that ever have it
}

// Tally counts the statuses that occur.
func (r *Result) Tally() (tallies []Tally) {
	var counts [status.Count]int
	seen := make([]uint8, len(r.Nodes))
	for t := range r.Times {
		for i, s := range r.Status[t*len(seen):][:len(seen)] {
			counts[s]++
			seen[i] |= 1 << s
		}
	}
	for s := range status.Count {
		tally := Tally{Status: s, Positions: counts[s]}
		for i := 0; counts[s] > 0 && i < len(seen); i++ {
			if seen[i]>>s&1 == 1 {
				tally.Nodes = append(tally.Nodes, i)
			}
		}
		if counts[s] > 0 {
			tallies = append(tallies, tally)
		}
	}
	return tallies
}
