package train

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"slices"

	"github.com/quell/quell/data"
	"github.com/quell/quell/nn"
)

// Stop is the reason that a session ended.
type Stop string

// The reasons. After any but the first, the run can be resumed.
const (
	Finished    Stop = "finished"
	StepLimit   Stop = "max-steps"
	TimeLimit   Stop = "max-time"
	Interrupted Stop = "interrupted" // the context was cancelled
)

// Result is how a session left its run.
type Result struct {
	Stop Stop   `json:"stop"`
	Dir  string `json:"run"`
	Run
}

// ModelPath returns the file that holds the run's weights for use.
func (r Result) ModelPath() string { return folder(r.Dir).path(ModelFile) }

// Start trains a new model on the data set at root, into the folder dir. It
// refuses a folder that holds a run, and writes nothing until the data and the
// model are known to be usable. Cancelling ctx from then on is a pause, not an
// error.
func Start(ctx context.Context, root, dir string, c Config, o Options) (result Result, err error) {
	s := newSession(dir, o)
	defer func() { err = errors.Join(err, s.close()) }()
	if err := errors.Join(c.Validate(), o.check(), s.folder.checkVacant()); err != nil {
		return Result{}, err
	}
	s.Version, s.Asked, s.Changes = Version, c, []Change{}
	if c, err = c.suitedTo(root, s.monitor); err != nil {
		return Result{}, err
	}
	// A model that cannot be built is refused before the images are decoded.
	if _, err := c.spec([]string{"a", "b"}, []float64{0}, []float64{1}); err != nil {
		return Result{}, err
	}
	s.Config = c
	if err := s.openDevice(); err != nil {
		return Result{}, err
	}
	if err := s.openData(ctx, root); err != nil {
		return Result{}, err
	}
	s.Config = c.withLengthFor(s.Data.Images)
	model, err := s.newModel()
	if err != nil {
		return Result{}, err
	}
	if err := s.prepare(model, c.Precision); err != nil {
		return Result{}, err
	}

	if err := s.lock(); err != nil {
		return Result{}, err
	}
	if err := s.folder.checkVacant(); err != nil {
		return Result{}, err
	}
	if err := s.saveOpening(); err != nil {
		return Result{}, err
	}
	return s.run(ctx)
}

// origin is kept in a model file, so that the images it was trained on can be
// recognised without its run folder.
type origin struct {
	Fingerprint string  `json:"fingerprint"`
	HoldOut     float64 `json:"hold_out"`
	Seed        uint64  `json:"seed"`
}

func (s *session) newModel() (*nn.Model, error) {
	spec, err := s.Config.spec(s.set.Train.Classes, s.set.Mean, s.set.Std)
	if err != nil {
		return nil, err
	}
	if spec.Origin, err = json.Marshal(origin{s.Data.Fingerprint, s.Config.HoldOut, s.Config.Seed}); err != nil {
		return nil, err
	}
	return nn.NewModel(spec, s.Config.Seed)
}

func (s *session) openData(ctx context.Context, root string) (err error) {
	holdOut := data.HoldOut{Share: s.Config.HoldOut, Seed: s.Config.Seed}
	if s.set, err = data.OpenTraining(ctx, root, holdOut, dataOptions(s.Config.Size, s.monitor)); err != nil {
		return err
	}
	s.onClose(s.set.Close)
	if s.Data, err = s.folder.source(root, s.set); err != nil {
		return err
	}
	counts, val := s.set.Train.Counts(), "in val/"
	if s.set.HeldOut {
		val = "held out"
	}
	s.monitor.Note(fmt.Sprintf("data: %d classes, %d training images (%d to %d a class), %d %s for validation",
		len(counts), s.set.Train.Len(), slices.Min(counts), slices.Max(counts), s.set.Val.Len(), val))
	if s.set.Val.Len() == 0 {
		s.monitor.Warn("without validation images the model file holds the latest weights, not the best; add val/ or more images")
	}
	return nil
}
