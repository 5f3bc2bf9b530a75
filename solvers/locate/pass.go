package locate

import (
	"context"
	"math"

	"github.com/quell/quell/solvers/locate/bpmf"
	"github.com/quell/quell/solvers/locate/geom"
	"github.com/quell/quell/solvers/locate/model"
	"github.com/quell/quell/solvers/locate/network"
	"github.com/quell/quell/solvers/locate/status"
)

// pass is one run of bpmf through the recording. Its tables are indexed by step*nodes + node.
type pass struct {
	line    *network.Timeline
	model   *model.Model
	net     *bpmf.Network
	beliefs []geom.Gaussian
	status  []status.Status
	// doubts holds, for positions that are not OK, a covariance that covers their rivals.
	doubts map[int]geom.Sym
	sent   int

	loose      map[int32]*looseNode
	placements []placement // by cold starts, in order of time
	placedCold int         // nodes that have had one
}

// follow runs a pass with the present radio.
func (r *Result) follow(ctx context.Context, o Options, stage string, ellipses bool) (*pass, error) {
	n, m := len(r.Nodes), model.New(r.Radio.Ranging)
	p := &pass{line: r.Timeline, model: m, net: bpmf.NewNetwork(m, r.Dim, n, ellipses), doubts: map[int]geom.Sym{}, loose: map[int32]*looseNode{},
		beliefs: make([]geom.Gaussian, n*len(r.Times)), status: make([]status.Status, n*len(r.Times))}
	reviewer := reviewer{pass: p, site: model.Site{Model: m, Dim: r.Dim}}
	for t := range r.Times {
		o.Progress(stage, t, len(r.Times))
		p.predict(t)
		if err := p.coldStart(ctx, t); err != nil {
			return nil, err
		}
		p.net.Connect(r.Step(t), r.Start[t])
		if err := p.net.Converge(ctx, 0); err != nil {
			return nil, err
		}
		findings, err := reviewer.review(ctx)
		if err != nil {
			return nil, err
		}
		if err := p.net.Propagate(ctx); err != nil {
			return nil, err
		}
		p.record(t, findings)
	}
	o.Progress(stage, 1, 1)
	p.sent, p.net = p.net.Sent, nil
	return p, nil
}

func (p *pass) predict(t int) {
	for i := range p.net.Nodes {
		node, given := &p.net.Nodes[i], &p.line.Nodes[i]
		if t > 0 && node.Belief.Mean.Placed() {
			node.Predict(p.line.Motion(i, t-1, t))
		} else if t == 0 && given.Known {
			p.net.Place(i, p.line.Given(i, 0))
		} else if t == 0 {
			p.loose[int32(i)] = &looseNode{prior: node.Belief, verdict: status.Verdict{Status: status.Unheard}}
		}
		if !given.Anchor && node.Belief.Cov.Trace() > float64(p.line.Dim)*p.line.Vague() && p.loose[int32(i)] == nil {
			p.loose[int32(i)] = &looseNode{prior: node.Belief, since: t, verdict: status.Verdict{Status: status.Underdetermined}}
		}
	}
}

func (p *pass) record(t int, findings []finding) {
	first := t * len(p.net.Nodes)
	for i := range p.net.Nodes {
		p.beliefs[first+i] = p.net.Nodes[i].Estimate()
	}
	for i, l := range p.loose {
		if p.status[first+int(i)] = l.verdict.Status; l.verdict.Doubt > 0 {
			_, drift := p.line.Motion(int(i), l.judged, t)
			p.doubts[first+int(i)] = geom.Iso(p.line.Dim, l.verdict.Doubt+drift)
		}
	}
	for _, f := range findings { // the next step starts as unsure as this one ends
		p.status[first+int(f.node)], p.doubts[first+int(f.node)] = f.status, f.doubt
		p.net.Nodes[f.node].Widen(f.doubt)
	}
}

// addDoubts widens the ellipses of the positions that are not OK.
func (p *pass) addDoubts() {
	for k, doubt := range p.doubts {
		cov := p.beliefs[k].Cov
		// Along a circle, a linearised variance is boundless, and the doubt is the bound.
		if p.status[k] != status.Inconsistent && cov.Trace() > 4*doubt.Trace() && doubt == geom.Iso(p.line.Dim, doubt.XX) {
			cov = cov.Scale(4 * doubt.Trace() / cov.Trace())
		}
		p.beliefs[k].Cov = cov.Add(doubt)
	}
}

// finding is a doubt about a node that had a position.
type finding struct {
	node   int32
	status status.Status
	doubt  geom.Sym
}

// reviewer checks each node after a step, from its own links alone.
type reviewer struct {
	*pass
	site model.Site
	ends []geom.Vec
}

// review moves the nodes that are caught on the wrong side of their neighbours,
// and returns those whose place stays in doubt.
func (r *reviewer) review(ctx context.Context) (findings []finding, err error) {
	const attempts, resumeAt = 3, 4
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
			} else if misfits, miss := r.misfits(i); misfits > 2*(len(r.ends)-misfits) && r.outvoted(i) {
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

// outvoted reports whether a node has enough neighbours for the fault to be its own. An anchor's survey stands.
func (r *reviewer) outvoted(i int32) bool {
	peers := map[int32]bool{}
	for _, l := range r.net.Links(i) {
		peers[l.Peer] = true
	}
	return len(peers) > r.line.Dim && !r.line.Nodes[i].Anchor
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
