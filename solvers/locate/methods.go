package locate

import (
	"cmp"
	"context"

	"github.com/quell/quell/solvers/locate/batch"
	"github.com/quell/quell/solvers/locate/calibrate"
	"github.com/quell/quell/solvers/locate/geom"
	"github.com/quell/quell/solvers/locate/spawn"
	"github.com/quell/quell/solvers/locate/status"
)

// track returns the pass's positions, as a start for a central solver. Those that
// were missing or in doubt are reckoned back from the next that was not; drift is
// the largest variance that this leaves.
func (p *pass) track() (track []geom.Vec, drift float64) {
	n, steps := len(p.line.Nodes), len(p.line.Times)
	track = make([]geom.Vec, len(p.beliefs))
	for i := range n {
		sure := -1 // the earliest step so far with a position to reckon from
		for t := steps - 1; t >= 0; t-- {
			k := t*n + i
			track[k] = p.beliefs[k].Mean
			if sure >= 0 && p.status[k] != status.OK && (p.status[sure*n+i] == status.OK || !track[k].Placed()) {
				shift, variance := p.line.Motion(i, sure, t)
				track[k], drift = track[sure*n+i].Add(shift), max(drift, variance)
			} else if track[k].Placed() {
				sure = t
			}
		}
	}
	return track, drift
}

// smooth replaces the pass's beliefs with those of the batch method.
func (p *pass) smooth(ctx context.Context, o Options, radio calibrate.Result, limit float64) error {
	const stage, parts = "smoothing", 3
	if float64(len(p.line.Ranges)) > limit/4000 { // even to order that many takes long
		return batch.ErrTooLarge
	}
	o.Progress(stage, 0, parts)
	defer o.Progress(stage, parts, parts)
	track, drift := p.track()
	s, err := batch.NewSmoother(ctx, p.line, p.model, track, nil, limit)
	if err != nil {
		return err
	}
	o.Progress(stage, 1, parts)
	if err := s.Minimize(ctx, s.X, min(drift, p.line.Vague()/50), batch.Fine); err != nil {
		return err
	}
	if o.Progress(stage, 2, parts); !o.PositionsOnly {
		if err := s.Marginals(ctx, radio.Cov.Scale(1/(radio.Scale*radio.Scale))); err != nil {
			return err
		}
	}
	p.hindsight()
	s.Track(p.beliefs, !o.PositionsOnly)
	p.sent = 0
	return nil
}

// hindsight revises the verdicts for a method that sees the future too. A doubt is
// lifted if the node is OK soon enough afterwards for its odometry to pick the
// answer. Before a node was placed, it has the doubt of its placing.
func (p *pass) hindsight() {
	n := len(p.line.Nodes)
	for i := range n {
		sure := -1
		for t := len(p.line.Times) - 1; t >= 0; t-- {
			k := t*n + i
			if p.status[k] == status.OK {
				sure = t
				continue
			}
			if doubt, ok := p.doubts[k+n]; ok && !p.beliefs[k].Mean.Placed() {
				p.doubts[k] = doubt
			}
			if sure >= 0 && p.status[k] != status.Unheard {
				if _, drift := p.line.Motion(i, t, sure); drift <= p.line.Vague()/12 {
					p.status[k] = status.OK
					delete(p.doubts, k)
				}
			}
		}
	}
}

// spawn replaces the pass's beliefs with those of the particle method, which
// takes the cold starts and the verdicts from the pass.
func (p *pass) spawn(ctx context.Context, o Options) error {
	n, steps := len(p.line.Nodes), len(p.line.Times)
	f, placements := spawn.New(p.model, p.line.Dim, n, cmp.Or(o.Particles, DefaultParticles), o.Seed), p.placements
	for t := range steps {
		o.Progress("spawn", t, steps)
		for i := range f.Beliefs {
			if b := &f.Beliefs[i]; t > 0 {
				shift, variance := p.line.Motion(i, t-1, t)
				b.Mean, b.Cov = b.Mean.Add(shift), b.Cov.Add(geom.Iso(p.line.Dim, variance))
			} else if p.line.Nodes[i].Known {
				*b = p.line.Given(i, 0)
			}
		}
		for ; len(placements) > 0 && placements[0].step == t; placements = placements[1:] {
			f.Beliefs[placements[0].node] = placements[0].start
		}
		if err := f.Step(ctx, p.line.Step(t)); err != nil {
			return err
		}
		copy(p.beliefs[t*n:], f.Beliefs)
	}
	o.Progress("spawn", steps, steps)
	p.sent = f.Sent
	return nil
}
