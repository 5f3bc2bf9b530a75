// Package locate finds the tracks of a network's nodes from the ranges between
// them, a few anchors and perhaps odometry, with error ellipses that hold.
//
// [Solve] runs these steps, each a subpackage:
//
//  1. network checks the input and cuts it into steps.
//  2. A first pass of bpmf follows the nodes through time. coldstart places those
//     with no position, and status says which the data fix.
//  3. calibrate fits the measurement model to that track.
//  4. A second pass uses the fitted model. It is the result of [BPMF], and the
//     start of batch or spawn.
//
// files reads and writes the tables, simulate makes networks, and score compares
// a result with the truth.
package locate

import (
	"context"
	"errors"
	"fmt"
	"math"
	"slices"
	"time"

	"github.com/quell/quell/solvers/locate/batch"
	"github.com/quell/quell/solvers/locate/calibrate"
	"github.com/quell/quell/solvers/locate/geom"
	"github.com/quell/quell/solvers/locate/model"
	"github.com/quell/quell/solvers/locate/network"
	"github.com/quell/quell/solvers/locate/status"
)

// Method names a way to locate.
type Method string

// The methods.
const (
	Auto  Method = "auto"  // Batch, unless the network is too large for it; then BPMF
	BPMF  Method = "bpmf"  // distributed; each position rests on the past alone
	Batch Method = "batch" // central; each position rests on the whole recording
	SPAWN Method = "spawn" // distributed, with particles
)

// Limits on [Options.Particles].
const (
	DefaultParticles = 100
	MinParticles     = 10
	MaxParticles     = 10_000
)

// Options says how to locate. Only RangeSigma is needed.
type Options struct {
	Method Method
	// RangeSigma is the standard deviation of a good range, in metres.
	RangeSigma float64
	// MotionSigma is the noise of motion on each axis, in metres per root second.
	// If nil, it is estimated.
	MotionSigma *float64
	// PositionsOnly skips the covariances.
	PositionsOnly bool
	// Uncalibrated keeps [model.Nominal] as it is.
	Uncalibrated bool
	// Particles and Seed are SPAWN's.
	Particles int
	Seed      uint64
	// Progress, if set, follows each stage.
	Progress func(stage string, done, total int)
}

// Check returns the error that [Solve] would for these options.
func (o Options) Check() error {
	switch {
	case !slices.Contains([]Method{"", Auto, BPMF, Batch, SPAWN}, o.Method):
		return fmt.Errorf("there is no method %q: choose auto, bpmf, batch or spawn", o.Method)
	case !(o.RangeSigma >= 1e-9 && o.RangeSigma <= network.MaxLength):
		return fmt.Errorf("the range sigma is %v: give the standard deviation of a good range, from 1e-9 to %g m", o.RangeSigma, network.MaxLength)
	case o.MotionSigma != nil && !(*o.MotionSigma >= 0 && *o.MotionSigma <= network.MaxLength):
		return fmt.Errorf("the motion sigma is %v: give 0 or more metres per root second, or leave it out to have it estimated", *o.MotionSigma)
	case o.Particles != 0 && (o.Particles < MinParticles || o.Particles > MaxParticles):
		return fmt.Errorf("%d particles: there must be from %d to %d", o.Particles, MinParticles, MaxParticles)
	}
	return nil
}

// Result is every node at every time.
type Result struct {
	// Timeline has the nodes, the times, and the motion sigma that was used.
	*network.Timeline
	// Beliefs and Status are indexed by step*len(Nodes) + node. A mean is
	// [geom.Nowhere] if nothing is known. Without Ellipses, the covariances are zero.
	Beliefs  []geom.Gaussian
	Status   []status.Status
	Ellipses bool

	Method Method // never Auto
	Radio  calibrate.Result
	// Notes say what was chosen or estimated, and Warnings what deserves a look.
	Notes, Warnings []string
	// Seconds is the whole of Solve.
	Seconds float64
	// Sent is the numbers that a node broadcasts in a step, on average. It is 0 for Batch.
	Sent float64
}

// Solve locates a network. The result depends neither on the order of the input
// nor on the number of threads.
func Solve(ctx context.Context, n *network.Network, o Options) (*Result, error) {
	began := time.Now()
	if err := o.Check(); err != nil {
		return nil, err
	}
	if o.Progress == nil {
		o.Progress = func(string, int, int) {}
	}
	line, err := network.Arrange(n)
	if err != nil {
		return nil, err
	}
	line.Typical = max(line.Typical, 6*o.RangeSigma)
	r := &Result{Timeline: line, Method: o.Method, Ellipses: !o.PositionsOnly, Radio: calibrate.Result{Ranging: model.Nominal(o.RangeSigma)}}
	if err := r.solve(ctx, o); err != nil {
		return nil, err
	}
	r.finish(o)
	r.Seconds = time.Since(began).Seconds()
	return r, nil
}

func (r *Result) solve(ctx context.Context, o Options) error {
	if err := r.setMotionSigma(ctx, o); err != nil {
		return err
	}
	var p *pass
	if !o.Uncalibrated {
		var err error
		if p, err = r.calibrate(ctx, o); err != nil {
			return err
		}
	}
	ellipses := r.Ellipses && o.Method == BPMF
	if p == nil || ellipses {
		var err error
		if p, err = r.follow(ctx, o, "tracking", ellipses); err != nil {
			return err
		}
	}
	switch o.Method {
	case BPMF:
	case SPAWN:
		if err := p.spawn(ctx, o); err != nil {
			return err
		}
	case Batch:
		if err := p.smooth(ctx, o, r.Radio, batch.MaxWork); errors.Is(err, batch.ErrTooLarge) {
			return fmt.Errorf("%w for the batch method: use bpmf, or split the recording", err)
		} else if err != nil {
			return err
		}
	default:
		const quick = 1e10 // multiplications: a few seconds for each factoring
		r.Method = Batch
		if err := p.smooth(ctx, o, r.Radio, quick); errors.Is(err, batch.ErrTooLarge) {
			r.Method = BPMF
			r.Notes = append(r.Notes, "method: bpmf, since the network is too large for batch")
			if p, err = r.follow(ctx, o, "tracking", r.Ellipses); err != nil {
				return err
			}
		} else if err != nil {
			return err
		} else {
			r.Notes = append(r.Notes, "method: batch, the most accurate")
		}
	}
	p.addDoubts()
	r.Beliefs, r.Status, r.Sent = p.beliefs, p.status, float64(p.sent)/float64(len(p.beliefs))
	return nil
}

func (r *Result) setMotionSigma(ctx context.Context, o Options) error {
	if o.MotionSigma != nil {
		r.MotionSigma = *o.MotionSigma
		return nil
	}
	moving := false
	for i := range r.Nodes {
		moving = moving || r.Moves(i)
	}
	if !moving || len(r.Times) == 1 {
		return nil
	}
	r.MotionSigma = max(o.RangeSigma, r.Typical/20) / math.Sqrt(r.Interval()) // generous, so that the pass keeps up
	p, err := r.follow(ctx, o, "measuring motion", false)
	if err != nil {
		return err
	}
	track, _ := p.track()
	sigma, ok := calibrate.MotionSigma(r.Timeline, o.RangeSigma, track)
	if !ok {
		return errors.New("no pair of nodes has ranges at two times, so the motion sigma cannot be estimated: give it, as 0 if the nodes stay still")
	}
	r.MotionSigma = sigma
	r.Notes = append(r.Notes, fmt.Sprintf("no motion sigma was given: estimated %.3g m per root second", sigma))
	return nil
}

// calibrate sets the radio. It returns its pass if that is still valid.
func (r *Result) calibrate(ctx context.Context, o Options) (*pass, error) {
	for attempt := 0; ; attempt++ {
		p, err := r.follow(ctx, o, "calibrating", false)
		if err != nil {
			return nil, err
		}
		track, _ := p.track()
		if large := len(r.Nodes) > 1000; large && attempt == 0 && p.placedCold < len(r.Nodes)/10 && calibrate.Plain(r.Timeline, o.RangeSigma, track) {
			return p, nil
		}
		if r.Radio, err = calibrate.Ranges(ctx, r.Timeline, o.RangeSigma, track); err != nil {
			return nil, err
		}
		// A cold start under a model that was far off may have folded, and misled the fit.
		farOff := math.Abs(r.Radio.Scale-1)*r.Typical+math.Abs(r.Radio.Offset) > o.RangeSigma || r.Radio.Long > 0.1 || r.Radio.Sigma > o.RangeSigma
		if attempt > 0 || p.placedCold == 0 || !farOff {
			return nil, nil
		}
	}
}
