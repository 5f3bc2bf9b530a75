package locate

import (
	"context"
	"errors"
	"fmt"
	"math"
	"slices"

	"github.com/quell/quell/solvers/locate/batch"
	"github.com/quell/quell/solvers/locate/bpmf"
	"github.com/quell/quell/solvers/locate/coldstart"
	"github.com/quell/quell/solvers/locate/geom"
	"github.com/quell/quell/solvers/locate/status"
)

// looseNode is a node whose place is not proven. Cold starts are tried on it until it is.
type looseNode struct {
	prior         geom.Gaussian // what was known when it came loose
	since         int
	verdict       status.Verdict
	judged        int  // the step of the verdict
	attempts, due int  // those that have failed, and the step of the next
	asked         bool // an attempt is due at the present step
}

// placement is a node's start from a cold start.
type placement struct {
	step, node int
	start      geom.Gaussian
}

// coldStart places the loose nodes, if one that is due has a range at step t.
func (p *pass) coldStart(ctx context.Context, t int) error {
	if len(p.loose) == 0 {
		return nil
	}
	var asking []*looseNode
	for _, r := range p.line.Step(t) {
		for _, i := range [2]int32{r.A, r.B} {
			if l := p.loose[i]; l != nil && l.due <= t {
				// Attempts grow rarer as they fail, which bounds their share of the time.
				l.due, l.asked, asking = t+1+min(l.attempts/4, max(8, len(p.line.Times)/64)), true, append(asking, l)
				if l.attempts++; l.verdict.Status == status.Unheard {
					l.verdict.Status = status.Unanchored
				}
			}
		}
	}
	if len(asking) == 0 {
		return nil
	}
	defer func() {
		for _, l := range asking {
			l.asked = false
		}
	}()
	standing := make([]coldstart.Standing, len(p.net.Nodes))
	for i := range standing {
		belief := p.net.Nodes[i].Belief
		standing[i] = coldstart.Standing{Prior: belief, Guess: belief.Mean}
		if l := p.loose[int32(i)]; l != nil {
			shift, drift := p.line.Motion(i, l.since, t)
			standing[i].Loose, standing[i].Prior = true, geom.Gaussian{Mean: l.prior.Mean.Add(shift), Cov: l.prior.Cov.Add(geom.Iso(p.line.Dim, drift))}
		}
	}
	for _, scene := range coldstart.Scenes(p.line, p.model, t, standing) {
		if !slices.ContainsFunc(scene.Nodes, func(i int32) bool { return p.loose[i] != nil && p.loose[i].asked }) {
			continue
		}
		if err := p.place(ctx, t, scene); errors.Is(err, batch.ErrTooLarge) {
			return fmt.Errorf("%w for a cold start of %d nodes: give them rough positions", err, len(scene.Nodes))
		} else if err != nil {
			return err
		}
	}
	return nil
}

func (p *pass) place(ctx context.Context, t int, scene *coldstart.Scene) error {
	solver, err := scene.Place(ctx)
	if err != nil {
		return err
	}
	verdicts := status.Certify(scene, p.line.Vague())
	var failed []*looseNode
	for k, i := range scene.Nodes {
		l := p.loose[i]
		if l == nil {
			continue
		}
		if l.verdict.Doubt == 0 {
			p.placedCold++
		}
		// The step's own ranges are still to come, so the start is wide: it only picks the answer.
		start := geom.Gaussian{Mean: scene.X[k], Cov: geom.Iso(p.line.Dim, p.line.Vague()/4)}
		p.net.Place(int(i), start)
		p.placements = append(p.placements, placement{t, int(i), start})
		if l.verdict, l.judged = verdicts[k], t; l.verdict.Status == status.OK {
			delete(p.loose, i)
			p.company[i].Fix(t)
		} else {
			failed = append(failed, l)
		}
	}
	for _, l := range failed { // a large scene is costly to try again
		l.attempts = max(l.attempts, len(failed)/25)
	}
	if p.net.Nodes[scene.Nodes[0]].Errors == nil {
		return nil
	}
	return p.simulateErrors(ctx, t, scene, solver, verdicts)
}

// simulateErrors gives the placed nodes the errors that the cold start would have
// made in each replica. Bends of the whole network are among them, which rounds
// between neighbours would take very long to find.
func (p *pass) simulateErrors(ctx context.Context, t int, scene *coldstart.Scene, solver *batch.Solver, verdicts []status.Verdict) error {
	priors := make([]bpmf.Errors, len(scene.Nodes))
	for k, st := range scene.Standing {
		switch {
		case !st.Loose:
			priors[k] = *p.net.Nodes[scene.Nodes[k]].Errors
			continue
		case !st.Prior.Mean.Placed() && verdicts[k].Doubt > 0:
			scene.Priors[k].Precision = geom.Iso(scene.Dim, 1/verdicts[k].Doubt)
		}
		priors[k].Draw(scene.Priors[k].Precision.Inverse(scene.Dim), uint32(scene.Nodes[k]), ^uint32(t))
	}
	if err := solver.Linearize(ctx, scene.X); err != nil {
		return err
	}
	// A range has the noise here that it will have in its own step, and the odometry's besides.
	own, drift := make([]uint32, len(scene.Ranges)), make([]uint32, len(scene.Ranges))
	for k, serial := range scene.Serials {
		own[k], drift[k] = bpmf.Bits(uint64(serial)), bpmf.Bits(^uint64(serial))
	}
	errs, noise := make([]geom.Vec, len(scene.Nodes)), p.model.Noise*p.model.Noise
	for replica := range bpmf.Replicas {
		for k := range errs {
			errs[k] = priors[k].At(replica)
		}
		solver.Respond(scene.X, errs, func(k int) float64 {
			share := noise / (noise + scene.Ranges[k].Slack)
			return math.Sqrt(share)*bpmf.Sign(own[k], replica) + math.Sqrt(1-share)*bpmf.Sign(drift[k], replica)
		})
		for k, i := range scene.Nodes {
			if scene.Standing[k].Loose {
				p.net.Nodes[i].Errors.Set(replica, errs[k])
			}
		}
	}
	return ctx.Err()
}
