package locate

import (
	"context"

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

	company    []status.Company
	loose      map[int32]*looseNode
	placements []placement // by cold starts, in order of time
	placedCold int         // nodes that have had one
}

// follow runs a pass with the present radio.
func (r *Result) follow(ctx context.Context, o Options, stage string, ellipses bool) (*pass, error) {
	n, m := len(r.Nodes), model.New(r.Radio.Ranging)
	p := &pass{line: r.Timeline, model: m, net: bpmf.NewNetwork(m, r.Dim, n, ellipses), doubts: map[int]geom.Sym{}, loose: map[int32]*looseNode{},
		company: make([]status.Company, n), beliefs: make([]geom.Gaussian, n*len(r.Times)), status: make([]status.Status, n*len(r.Times))}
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
		findings, err := reviewer.review(ctx, t)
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
		company, links := &p.company[i], p.net.Links(int32(i))
		for ; len(links) > 0 && !company.Fixed(t); links = links[1:] {
			company.Hear(p.line.Dim, links[0].Peer, t)
		}
		if variance, adrift := company.Adrift(p.line, i, t); adrift && p.loose[int32(i)] == nil {
			p.status[first+i], p.doubts[first+i] = status.Underdetermined, geom.Iso(p.line.Dim, variance)
		}
	}
	for i, l := range p.loose {
		if p.status[first+int(i)] = l.verdict.Status; l.verdict.Doubt > 0 {
			_, drift := p.line.Motion(int(i), l.judged, t)
			p.doubts[first+int(i)] = geom.Iso(p.line.Dim, l.verdict.Doubt+drift)
		}
	}
	for _, f := range findings {
		p.status[first+int(f.node)], p.doubts[first+int(f.node)] = f.status, f.doubt
		if f.status == status.Inconsistent || p.line.Nodes[f.node].Anchor { // the next step starts as unsure as this one ends
			p.net.Nodes[f.node].Widen(f.doubt)
		} else { // a Gaussian would forget the other answer, so the doubt stays until a proof
			p.loose[f.node] = &looseNode{prior: p.prior(f.node), since: t, judged: t, verdict: status.Verdict{Status: f.status, Doubt: f.doubt.Trace()}}
		}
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
