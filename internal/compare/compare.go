// Package compare trains several models, with and without the denoiser and with
// and without noise on their inputs, over several seeds, and tabulates their scores.
//
// Every run has the same input size, validation images, test images and test noise.
// Each is an ordinary run in a folder of its own, so a comparison resumes by
// resuming those.
package compare

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/quell/quell/data"
	"github.com/quell/quell/kernels/collective"
	"github.com/quell/quell/nn"
	"github.com/quell/quell/report"
	"github.com/quell/quell/train"
)

// MaxSeeds is the most seeds in a comparison.
const MaxSeeds = 1000

// Plan says what is compared.
type Plan struct {
	// Recipes has one for each model. Those without a Size get the largest that
	// is usual for any of the models, since noise means something else at another size.
	Recipes []train.Config
	// Denoiser and TrainNoise hold a switch on or off. By default it is tried both ways.
	Denoiser, TrainNoise train.Choice
	Seeds                int          // they count up from the first recipe's
	Noises               []data.Noise // to score under, beside clean
	Score                string       // see [report.Comparison]
}

// Result is how a session left a comparison.
type Result struct {
	Finished bool `json:"finished"`
	Done     int  `json:"runs_done"` // trained and scored by this call
	Runs     int  `json:"runs"`
	// Comparison is nil unless it is finished.
	*report.Comparison
}

// Run starts or goes on with the comparison in dir, on the data set at root.
// Once every run has finished it writes the tables there. Cancelling ctx, or
// reaching o.MaxTime, is a pause and not an error.
//
// Each rank of o.World takes the next run that nobody has, and trains it alone.
// It needs a Monitor of its own.
func Run(ctx context.Context, root, dir string, plan Plan, o train.Options) (result Result, err error) {
	if plan, err = plan.settled(); err != nil {
		return result, err
	}
	if o.MaxTime.Duration > 0 {
		var cancel context.CancelFunc
		ctx, cancel = context.WithCancel(ctx) // ranks would take a deadline for a failure
		defer cancel()
		defer time.AfterFunc(o.MaxTime.Duration, cancel).Stop()
	}
	world, runs := o.World, plan.runs()
	if err := world.Same("comparison", fmt.Sprint(dir, " with runs ", namesOf(runs), " under ", plan.Noises)); err != nil {
		return result, err
	}
	w := worker{root: root, folder: folder(dir), noises: plan.Noises, monitor: newBrief(o.Monitor)}
	w.options = train.Options{World: world.Alone(), Monitor: w.monitor, CheckpointEvery: o.CheckpointEvery}
	release := func() error { return nil }
	defer func() { err = errors.Join(err, release()) }()
	err = world.InTurn(func() error {
		set, err := openData(ctx, root, plan.Recipes[0], w.monitor)
		if err != nil {
			return err
		}
		if world.Leads() {
			err = w.folder.open(root, set, plan.Recipes, &release)
		}
		return errors.Join(err, set.Close())
	})
	if err != nil {
		return Result{Runs: len(runs)}, unlessStopped(ctx, err)
	}

	own, err := w.work(ctx, runs)
	if err := world.Settle(err); err != nil {
		return result, err
	}
	all, err := collective.Gather(world, own)
	if err != nil {
		return result, err
	}
	outcomes := slices.Concat(all...)
	result = Result{Finished: len(outcomes) == len(runs), Done: len(outcomes), Runs: len(runs)}
	if !result.Finished {
		return result, nil
	}
	result.Comparison = new(tabulate(root, plan, outcomes))
	if world.Leads() {
		err = w.folder.publish(*result.Comparison)
	}
	return result, err
}

// unlessStopped drops an error that only says that ctx has ended.
func unlessStopped(ctx context.Context, err error) error {
	if ctx.Err() != nil && errors.Is(err, ctx.Err()) {
		return nil
	}
	return err
}

// openData fills the image cache for all of a machine's runs.
func openData(ctx context.Context, root string, c train.Config, monitor train.Monitor) (*data.Training, error) {
	return data.OpenTraining(ctx, root, data.HoldOut{Share: c.HoldOut, Group: c.Group}, data.Options{
		Width: c.Size.Width, Height: c.Size.Height, Progress: func(done, total int) { monitor.Count("decoding", done, total) },
	})
}

// settled checks p, and fills in what its runs have in common.
func (p Plan) settled() (Plan, error) {
	if p.Seeds < 1 || p.Seeds > MaxSeeds {
		return p, fmt.Errorf("--seeds is %d and must be from 1 to %d", p.Seeds, MaxSeeds)
	}
	if len(p.Recipes) == 0 {
		return p, errors.New("there is nothing to compare: name at least one model in --models")
	}
	var size train.Size
	for i, c := range p.Recipes {
		usual, err := nn.Preset(c.Preset)
		if err != nil {
			return p, err
		}
		if slices.ContainsFunc(p.Recipes[:i], func(other train.Config) bool { return other.Preset == c.Preset }) {
			return p, fmt.Errorf("--models names %s twice", c.Preset)
		}
		size.Width, size.Height = max(size.Width, usual.Width), max(size.Height, usual.Height)
	}
	p.Recipes = slices.Clone(p.Recipes)
	for i := range p.Recipes {
		c, first := &p.Recipes[i], &p.Recipes[0]
		if c.SameSplit = true; c.Size == (train.Size{}) {
			c.Size = size
		}
		if c.Size != first.Size || c.HoldOut != first.HoldOut || c.Group != first.Group {
			return p, fmt.Errorf("%s and %s differ in their size or their validation images, so they cannot be compared fairly", first.Preset, c.Preset)
		}
	}
	noises := []data.Noise{{}}
	for _, noise := range p.Noises {
		if !slices.Contains(noises, noise) {
			noises = append(noises, noise)
		}
	}
	p.Noises = noises
	// A model that cannot be built is refused now, and not hours in.
	for _, r := range p.runsOf(0) {
		if err := r.config.CheckModel(); err != nil {
			return p, fmt.Errorf("%v: %w", r.Variant, err)
		}
	}
	return p, nil
}

// run is one variant with one seed.
type run struct {
	report.Variant
	config train.Config
}

// name is that of the run's folder.
func (r run) name() string {
	denoiser := map[bool]string{true: "denoiser", false: "alone"}[r.Denoiser]
	inputs := map[bool]string{true: "noise", false: "clean"}[r.TrainNoise]
	return fmt.Sprintf("%s-%s-%s-seed%d", r.Model, denoiser, inputs, r.config.Seed)
}

func namesOf(runs []run) (names []string) {
	for _, r := range runs {
		names = append(names, r.name())
	}
	return names
}

func ways(c train.Choice) []bool {
	if c == train.Default {
		return []bool{false, true}
	}
	return []bool{c == train.Yes}
}

func (p Plan) seeds() []uint64 {
	seeds := make([]uint64, p.Seeds)
	for i := range seeds {
		seeds[i] = p.Recipes[0].Seed + uint64(i)
	}
	return seeds
}

// runsOf returns the runs with one seed, in the order of the table's rows.
func (p Plan) runsOf(seed uint64) (runs []run) {
	for _, c := range p.Recipes {
		for _, noise := range ways(p.TrainNoise) {
			for _, denoiser := range ways(p.Denoiser) {
				c.Denoiser, c.TrainNoise, c.Seed = train.Choose(denoiser), train.Choose(noise), seed
				runs = append(runs, run{report.Variant{Model: c.Preset, Denoiser: denoiser, TrainNoise: noise}, c})
			}
		}
	}
	return runs
}

// runs goes seed by seed, so that a paused comparison has whole tables for a smaller --seeds.
func (p Plan) runs() (runs []run) {
	for _, seed := range p.seeds() {
		runs = append(runs, p.runsOf(seed)...)
	}
	return runs
}
