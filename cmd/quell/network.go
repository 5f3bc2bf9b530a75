package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"math"
	"path/filepath"

	"github.com/quell/quell/internal/locatestudy"
	"github.com/quell/quell/report"
	"github.com/quell/quell/report/page"
	"github.com/quell/quell/solvers/locate"
	"github.com/quell/quell/solvers/locate/files"
	"github.com/quell/quell/solvers/locate/score"
	"github.com/quell/quell/solvers/locate/simulate"
)

type networkCommands struct {
	Locate      locateCommand      `cmd:"" help:"Locate a sensor network from ranges."`
	LocateStudy locateStudyCommand `cmd:"" help:"Repeat the three published comparisons of cooperative localization."`
}

type networkGenerators struct {
	Network networkCommand `cmd:"" help:"A sensor network with ranges, odometry and the truth."`
}

type locateCommand struct {
	Dir           string        `arg:"" help:"A folder with nodes.csv and ranges.csv, and perhaps motion.csv and truth.csv."`
	Method        locate.Method `placeholder:"auto|bpmf|batch|spawn" help:"The method (default: auto, which is batch unless the network is too large, then bpmf)."`
	RangeSigma    float64       `required:"" placeholder:"S" help:"Standard deviation of a good range, in metres."`
	MotionSigma   *float64      `placeholder:"Q" help:"Noise of motion on each axis, in metres per root second; 0 if the nodes stay still (default: estimated)."`
	PositionsOnly bool          `help:"Leave the covariances empty, which is faster."`
	NoCalibration bool          `help:"Estimate neither the ranges' scale and offset nor how many are too long."`
	Particles     int           `placeholder:"N" help:"Particles that a node broadcasts in spawn (default: 100)."`
	Seed          uint64        `placeholder:"N" help:"Seed of spawn's particles (default: 0)."`
	ScoreFrom     *float64      `placeholder:"TIME" help:"Score against truth.csv from this time on (default: all times)."`
	Summary       bool          `help:"Print a summary in place of the positions."`
	Report        string        `placeholder:"FILE.html" help:"Also write a page with the map, tracks, ellipses and errors."`
}

func (*locateCommand) Help() string {
	return `Prints time,id,x,y,sxx,sxy,syy,status for every node at every time; in 3-D also z,sxz,syz,szz.
Trust only the rows whose status is ok. The tables in the folder:

    nodes.csv    id,x,y,sigma,anchor   (x and y empty where unknown; add z for 3-D)
    ranges.csv   time,from,to,range
    motion.csv   time,id,dx,dy         (optional: the move since the step before)
    truth.csv    time,id,x,y           (optional: for scoring only)

Example:

    quell generate network net
    quell locate net --range-sigma 1 --motion-sigma 1 --report net.html > tracks.csv`
}

func (c *locateCommand) Run(ctx context.Context, out *output) error {
	o := locate.Options{Method: c.Method, RangeSigma: c.RangeSigma, MotionSigma: c.MotionSigma, PositionsOnly: c.PositionsOnly,
		Uncalibrated: c.NoCalibration, Particles: c.Particles, Seed: c.Seed, Progress: out.Count}
	if err := o.Check(); err != nil {
		return err
	}
	if c.Report != "" {
		if err := page.CheckPath(c.Report); err != nil {
			return err
		}
	}
	folder, err := files.Read(c.Dir)
	if err != nil {
		return err
	}
	for _, note := range folder.Notes {
		out.Warn(note)
	}
	result, err := locate.Solve(ctx, folder.Network, o)
	if err != nil {
		return fmt.Errorf("%s: %w", c.Dir, err)
	}
	for _, note := range result.Notes {
		out.Note(note)
	}
	for _, warning := range result.Warnings {
		out.Warn(warning)
	}
	located := report.NewLocated(result, nil)
	if from := math.Inf(-1); folder.Truth != nil {
		override(&from, c.ScoreFrom)
		located.Score = new(score.Of(result, folder.Network.Nodes, folder.Truth, from))
	}
	text := report.LocatedSummary
	if !c.Summary {
		text = func(w io.Writer, _ *report.Located) error { return files.WriteResult(w, result) }
		if out.json {
			located.ListPositions()
		}
	}
	if c.Report != "" { // first, since a reader that leaves early ends the process
		err = located.Page(filepath.Base(c.Dir)).Save(c.Report)
	}
	err = errors.Join(err, show(out, located, text))
	if located.Score != nil && !c.Summary {
		out.Note("against the truth: " + located.ScoreLine())
	}
	return err
}

type locateStudyCommand struct {
	Runs      int     `default:"10" placeholder:"N" help:"Networks to pool (default: 10)."`
	Seed      uint64  `placeholder:"N" help:"Seed of the first network (default: 0)."`
	Steps     int     `default:"20" placeholder:"N" help:"Time steps, of which the second half is scored (default: 20)."`
	Outliers  float64 `placeholder:"SHARE" help:"Share of the ranges that are too long, by 5 m on average (default: 0)."`
	Particles int     `placeholder:"N" help:"Particles that a node broadcasts in spawn (default: 100)."`
	Report    string  `placeholder:"FILE.html" help:"Also write a page with the distributions of the errors."`
}

func (*locateStudyCommand) Help() string {
	return `On the standard scenario: anchor uncertainty modelled or ignored, several anchor errors, and bpmf
against spawn, with the time and the numbers sent for each node.

Example:

    quell locate-study --report study.html`
}

func (c *locateStudyCommand) Run(ctx context.Context, out *output) error {
	if c.Report != "" {
		if err := page.CheckPath(c.Report); err != nil {
			return err
		}
	}
	s := simulate.Standard()
	s.Seed, s.Steps, s.Outliers = c.Seed, c.Steps, c.Outliers
	comparisons, err := locatestudy.Run(ctx, locatestudy.Options{Scenario: s, Runs: c.Runs, Particles: c.Particles, Progress: out.Count})
	if err != nil {
		return err
	}
	if c.Report != "" {
		err = report.LocateComparisonPage(comparisons, c.Runs).Save(c.Report)
	}
	return errors.Join(err, show(out, comparisons, report.LocateComparisons))
}

type networkCommand struct {
	Out         string   `arg:"" help:"A new or empty folder."`
	Agents      int      `default:"100" placeholder:"N" help:"Moving nodes (default: 100)."`
	Anchors     *int     `placeholder:"N" help:"Anchors, on a grid (default: 13 for each 100 agents)."`
	Dim         int      `default:"2" placeholder:"2|3" help:"Dimensions (default: 2)."`
	Side        *float64 `placeholder:"M" help:"Side of the square or cube (default: 100 m for 100 agents in 2-D, and the same density for others)."`
	Steps       *int     `placeholder:"N" help:"Time steps, a second apart (default: 20)."`
	Radius      *float64 `placeholder:"M" help:"Radio range (default: 20)."`
	Speed       *float64 `placeholder:"M/S" help:"Speed of the agents (default: 1)."`
	RangeSigma  *float64 `placeholder:"M" help:"Noise of a range (default: 1)."`
	MotionSigma *float64 `placeholder:"Q" help:"Noise of the odometry, in metres per root second (default: 1)."`
	AnchorSigma *float64 `placeholder:"M" help:"Error of the anchors' survey (default: 1)."`
	AgentSigma  *float64 `placeholder:"M" help:"Error of the agents' first positions (default: 3)."`
	Cold        bool     `help:"Give no first positions of agents."`
	Outliers    float64  `placeholder:"SHARE" help:"Share of the ranges that are too long (default: 0)."`
	Excess      *float64 `placeholder:"M" help:"Their mean excess (default: 5)."`
	Scale       *float64 `placeholder:"X" help:"Scale of the ranges (default: 1)."`
	Offset      float64  `placeholder:"M" help:"Offset of the ranges (default: 0)."`
	Seed        uint64   `placeholder:"N" help:"Seed of the network (default: 0)."`
}

func (*networkCommand) Help() string {
	return `Example:

    quell generate network net --agents 1000 --outliers 0.2 --cold`
}

func (c *networkCommand) Run(ctx context.Context, out *output) error {
	s := simulate.Resized(c.Dim, c.Agents)
	s.Cold, s.Outliers, s.Offset, s.Seed = c.Cold, c.Outliers, c.Offset, c.Seed
	override(&s.Anchors, c.Anchors)
	override(&s.Steps, c.Steps)
	for field, flag := range map[*float64]*float64{&s.Side: c.Side, &s.Radius: c.Radius, &s.Speed: c.Speed, &s.RangeSigma: c.RangeSigma, &s.MotionSigma: c.MotionSigma,
		&s.AnchorSigma: c.AnchorSigma, &s.AgentSigma: c.AgentSigma, &s.Excess: c.Excess, &s.Scale: c.Scale} {
		override(field, flag)
	}
	n, truth, err := simulate.Generate(ctx, s)
	if err != nil {
		return err
	}
	if err := files.Write(c.Out, n, truth); err != nil {
		return err
	}
	summary := map[string]any{"out": c.Out, "anchors": s.Anchors, "agents": s.Agents, "steps": s.Steps, "ranges": len(n.Ranges)}
	return show(out, summary, func(w io.Writer, _ map[string]any) error {
		_, err := fmt.Fprintf(w, "wrote %d anchors, %d agents and %d ranges to %s\ntry: quell locate %[4]s --range-sigma %g --motion-sigma %g --summary\n",
			s.Anchors, s.Agents, len(n.Ranges), c.Out, max(s.RangeSigma, 1e-3), s.MotionSigma)
		return err
	})
}
