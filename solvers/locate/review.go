package locate

import (
	"context"
	"math"
	"slices"

	"github.com/quell/quell/solvers/locate/bpmf"
	"github.com/quell/quell/solvers/locate/coldstart"
	"github.com/quell/quell/solvers/locate/geom"
	"github.com/quell/quell/solvers/locate/model"
	"github.com/quell/quell/solvers/locate/status"
)

// resumeAt is the round from which bpmf goes on after nodes were moved.
const resumeAt = 4

// finding is a doubt about a node that had a position.
type finding struct {
	node   int32
	status status.Status
	doubt  geom.Sym
}

// reviewer looks for wrong answers among the nodes that had positions.
type reviewer struct {
	*pass
	site model.Site
	ends []geom.Vec
}

// review checks a step once it has converged, and returns the doubts.
func (r *reviewer) review(ctx context.Context, t int) (findings []finding, err error) {
	if t == 0 {
		if findings, err = r.untangle(ctx); err != nil {
			return nil, err
		}
	}
	own, err := r.mirrors(ctx)
	for _, i := range r.net.Active {
		if r.circling(i) {
			findings = append(findings, finding{i, status.Underdetermined, geom.Iso(r.line.Dim, r.prior(i).Cov.Trace()/float64(r.line.Dim))})
		}
	}
	return append(findings, own...), err
}

// circling reports whether a node with too few ranges is so unsure of its place
// that their circles curve within its ellipse. A Gaussian would soon lose it.
func (r *reviewer) circling(i int32) bool {
	links, cov := r.net.Links(i), &r.net.Nodes[i].Belief.Cov
	if len(links) > 2*r.line.Dim || r.line.Nodes[i].Anchor || cov.Trace() < 9*r.model.Noise*r.model.Noise || r.loose[i] != nil {
		return false
	}
	return slices.ContainsFunc(links, func(l bpmf.Link) bool { return 9*cov.Trace() > l.Distance*l.Distance })
}

// untangle repairs the start. Given positions that are much rougher than the ranges
// can leave a group folded, which no node can undo alone. The cold start solves the
// patches around nodes whose ranges show it.
func (r *reviewer) untangle(ctx context.Context) (findings []finding, err error) {
	rough := func(i int32) bool {
		given := &r.line.Nodes[i] // a vaguer one has had its cold start
		return given.Sigma > 4*r.model.Noise && given.Sigma*given.Sigma <= r.line.Vague() && !given.Anchor && given.Known && r.loose[i] == nil
	}
	var patch []int32
	taken := make([]bool, len(r.net.Nodes))
	for _, i := range r.net.Active {
		if rough(i) && r.strained(i) {
			patch, taken[i] = append(patch, i), true
		}
	}
	// When much of a large network is strained, the fault is the model's, which is yet to be calibrated.
	if len(patch) == 0 || len(patch) > 200+len(taken)/50 {
		return nil, nil
	}
	for range 2 {
		for _, i := range patch {
			for _, l := range r.net.Links(i) {
				if !taken[l.Peer] && rough(l.Peer) {
					patch, taken[l.Peer] = append(patch, l.Peer), true
				}
			}
		}
	}
	standing := make([]coldstart.Standing, len(taken))
	for i := range standing {
		belief := r.net.Nodes[i].Belief
		if standing[i] = (coldstart.Standing{Loose: taken[i] || !belief.Mean.Placed(), Prior: belief, Guess: belief.Mean}); taken[i] {
			standing[i].Prior = r.line.Given(i, 0)
		}
	}
	for _, scene := range coldstart.Scenes(r.line, r.model, 0, standing) {
		if _, err := scene.Place(ctx); err != nil {
			return nil, err
		}
		for k, v := range status.Certify(scene, r.line.Vague()) {
			if i := scene.Nodes[k]; taken[i] {
				if r.net.Move(i, scene.X[k]); v.Status != status.OK {
					findings = append(findings, finding{i, v.Status, geom.Iso(r.line.Dim, v.Doubt)})
				}
			}
		}
	}
	if err := r.net.Converge(ctx, resumeAt); err != nil {
		return nil, err
	}
	return findings, nil
}

// strained reports whether a node has a range that is far too short, or too many that are long.
func (r *reviewer) strained(i int32) bool {
	long := 0.0
	for _, l := range r.net.Links(i) {
		if z := (l.Distance - r.net.Means[i].Sub(r.net.Means[l.Peer]).Norm()) / r.model.Noise; z < -4.5 {
			return true
		} else if z > 4.5 {
			long++
		}
	}
	return long > float64(len(r.net.Links(i)))*(0.15+2*r.model.Long)
}

// mirrors moves the nodes that are caught on the wrong side of their neighbours,
// and returns those whose place stays in doubt. A node needs only its own links for that.
func (r *reviewer) mirrors(ctx context.Context) (findings []finding, err error) {
	const attempts = 3
	suspects := r.net.Active
	for attempt := 1; ; attempt++ {
		var again []int32
		moved := false
		findings = findings[:0]
		for _, i := range suspects {
			node := &r.net.Nodes[i]
			if node.Exact() || !r.suspect(i) || r.loose[i] != nil {
				continue
			}
			again = append(again, i)
			r.site.Reset(node.Prior())
			for k, l := range r.net.Links(i) {
				r.site.Add(r.ends[k], l.Distance, 0)
			}
			at := node.Belief.Mean
			best, doubt := status.Review(&r.site, at)
			if attempt < attempts && best.Sub(at).Norm() > r.model.Noise && r.site.Cost(best) < r.site.Cost(at)-0.5 {
				r.net.Move(i, best)
				moved = true
			} else if r.outvoted(i) {
				_, miss := r.misfits(i)
				findings = append(findings, finding{i, status.Inconsistent, geom.Iso(r.line.Dim, miss*miss)})
			} else if doubt.Trace() > 0 {
				findings = append(findings, finding{i, status.Ambiguous, doubt})
			}
		}
		if !moved {
			return findings, nil
		}
		if err := r.net.Converge(ctx, resumeAt); err != nil {
			return nil, err
		}
		suspects = again
	}
}

// outvoted reports whether so many neighbours contradict a node that the fault is its
// own. A range that is too short counts double, since no obstacle explains it. An
// anchor's survey stands.
func (r *reviewer) outvoted(i int32) bool {
	votes := map[int32]int{} // the mildest of each neighbour's ranges
	for k, l := range r.net.Links(i) {
		vote, z := 0, (l.Distance-r.net.Means[i].Sub(r.ends[k]).Norm())/r.model.Noise
		if !model.Fits(z) {
			if vote = 1; z < 0 {
				vote = 2
			}
		}
		if before, ok := votes[l.Peer]; !ok || vote < before {
			votes[l.Peer] = vote
		}
	}
	against := 0
	for _, vote := range votes {
		against += vote
	}
	return against > 2 && 3*against > 2*len(votes) && !r.line.Nodes[i].Anchor
}

// suspect gathers a node's ends, and reports whether it is worth a search.
func (r *reviewer) suspect(i int32) bool {
	r.ends = r.ends[:0]
	for _, l := range r.net.Links(i) {
		r.ends = append(r.ends, r.net.Means[l.Peer])
	}
	if misfits, _ := r.misfits(i); 3*misfits > len(r.ends) {
		return true
	}
	prior, precision := r.net.Nodes[i].Prior()
	return status.Suspect(r.line.Dim, r.model.Noise, r.net.Means[i], prior, precision, r.ends)
}

// misfits counts the ranges to the gathered ends that noise does not explain, and says by how much they miss.
func (r *reviewer) misfits(i int32) (count int, miss float64) {
	at, sharpness := r.net.Means[i], 1/r.model.Noise
	for k, l := range r.net.Links(i) {
		if off := l.Distance - at.Sub(r.ends[k]).Norm(); !model.Fits(off * sharpness) {
			count, miss = count+1, miss+min(math.Abs(off), r.line.Typical)
		}
	}
	return count, miss / float64(max(count, 1))
}

// prior returns what was known of a node before the present step's ranges.
func (p *pass) prior(i int32) geom.Gaussian {
	mean, precision := p.net.Nodes[i].Prior()
	return geom.Gaussian{Mean: mean, Cov: precision.Inverse(p.line.Dim)}
}
