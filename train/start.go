package train

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/quell/quell/data"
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
	defer func() { err = s.close(err) }()
	if err := s.check(); err != nil {
		return Result{}, err
	}
	if err := errors.Join(checkShares(s.world, max(c.Batch, 1)), s.folder.checkVacant()); err != nil {
		return Result{}, err
	}
	s.Version, s.Asked, s.Changes = Version, c, []Change{}
	weights, err := s.configure(root, c)
	if err != nil {
		return Result{}, err
	}
	if err := s.openDevice(); err != nil {
		return Result{}, err
	}
	if err := s.openData(ctx, root); err != nil {
		return Result{}, err
	}
	model, err := s.newModel(weights)
	if err != nil {
		return Result{}, err
	}
	if err := s.prepare(model, c.Precision); err != nil {
		return Result{}, err
	}

	if err := s.onLeader(s.occupy); err != nil {
		return Result{}, err
	}
	return s.run(ctx)
}

// occupy takes the folder for a new run.
func (s *session) occupy() error {
	if err := s.lock(); err != nil {
		return err
	}
	if err := s.folder.checkVacant(); err != nil {
		return err
	}
	return s.saveOpening()
}

func (s *session) openData(ctx context.Context, root string) error {
	err := s.world.InTurn(func() (err error) {
		if s.set, err = data.OpenTraining(ctx, root, s.origin().holdOut(), dataOptions(s.Config.Size, s.monitor)); err == nil {
			s.onClose(s.set.Close)
		}
		return err
	})
	if err != nil {
		return err
	}
	if s.Data, err = s.folder.source(root, s.set); err != nil {
		return err
	}
	if err := s.world.Same("images", "fingerprint "+s.Data.Fingerprint); err != nil {
		return err
	}
	counts, val := s.set.Train.Counts(), "given"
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

// CheckModel reports a setting that is out of range, or a model that cannot be
// built, without reading any image.
func (c Config) CheckModel() error {
	c, _, err := c.openWeights()
	if err == nil {
		err = c.Validate()
	}
	if err == nil {
		_, err = c.spec([]string{"a", "b"}, []float64{0}, []float64{1})
	}
	return err
}
