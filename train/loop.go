package train

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/quell/quell/data"
	"github.com/quell/quell/nn"
)

// pollEvery is how often the loop waits for the device, to hear of its losses
// and of a NaN. In between it only queues steps.
const pollEvery = 250 * time.Millisecond

// run trains until there is a reason to stop, and leaves every file up to date.
func (s *session) run(ctx context.Context) (Result, error) {
	// Rows that a killed session wrote after its last checkpoint will come again.
	s.saver.queue(files{history: append([]Epoch{}, s.History...)})
	stop, err := s.loop(ctx)
	if err == nil {
		err = s.checkpoint()
	}
	if errSaving := s.saver.wait(); errSaving != nil {
		return Result{}, errSaving
	}
	if _, diverged := errors.AsType[*nn.DivergedError](err); diverged {
		return Result{}, fmt.Errorf("%w\nthe last good checkpoint is kept: go on at a lower rate, as in `quell resume %s --lr %.3g`",
			err, s.folder, s.Config.LearningRate/10)
	}
	if err != nil {
		return Result{}, err
	}
	if stop == Finished {
		s.review()
	}
	return Result{Stop: stop, Dir: string(s.folder), Run: s.Run}, nil
}

func (s *session) loop(ctx context.Context) (Stop, error) {
	now := time.Now()
	meter := meter{began: now, from: s.Position}
	polled, saved := now, now
	for {
		if s.rowDue() {
			if err := s.endEpoch(ctx, meter); ctx.Err() != nil && errors.Is(err, ctx.Err()) {
				return Interrupted, nil // the row is still due when the run resumes
			} else if err != nil {
				return "", err
			}
		}
		now = time.Now()
		if stop := s.reasonToStop(ctx, now); stop != "" {
			return stop, nil
		}
		if now.Sub(polled) >= min(pollEvery, s.options.CheckpointEvery.Duration) {
			if err := s.poll(meter); err != nil {
				return "", err
			}
			backlog, err := s.saver.status()
			if err == nil && !backlog && now.Sub(saved) >= s.options.CheckpointEvery.Duration {
				err = s.checkpoint()
				saved = time.Now()
			}
			if err != nil {
				return "", err
			}
			polled = time.Now()
		}
		if err := s.step(); err != nil {
			return "", err
		}
	}
}

// step queues one optimizer step. It neither allocates nor waits for a result.
func (s *session) step() error {
	if err := s.loader.Fill(s.batch, s.Position); err != nil {
		return err
	}
	if err := s.trainer.Step(inputs(s.batch), s.numbersFor(s.Step)); err != nil {
		return err
	}
	s.Step++
	s.Position += int64(s.Config.Batch)
	return nil
}

func inputs(b data.Batch) nn.Batch {
	return nn.Batch{Images: b.Images, Clean: b.Clean, Samples: b.Samples, Labels: b.Labels}
}

func (s *session) reasonToStop(ctx context.Context, now time.Time) Stop {
	switch o := s.options; {
	case s.Finished():
		return Finished
	case o.MaxSteps > 0 && s.Step >= o.MaxSteps:
		return StepLimit
	case ctx.Err() != nil:
		return Interrupted
	case o.MaxTime.Duration > 0 && now.Sub(s.began) >= o.MaxTime.Duration:
		return TimeLimit
	}
	return ""
}

// collectLosses adds the losses since the last call to Sums, and returns them.
func (s *session) collectLosses() (nn.Losses, error) {
	recent, err := s.trainer.Losses()
	if err != nil {
		return recent, err
	}
	s.Sums.Samples += recent.Samples
	s.Sums.CrossEntropy += recent.CrossEntropy
	s.Sums.MSE += recent.MSE
	return recent, nil
}

// meanLoss returns the quantity that training lowers.
func (c Config) meanLoss(sums nn.Losses) float64 {
	return (sums.CrossEntropy + c.MSEWeight*sums.MSE) / float64(max(sums.Samples, 1))
}

func (s *session) poll(m meter) error {
	recent, err := s.collectLosses()
	if err == nil && recent.Samples > 0 {
		s.monitor.Progress(m.read(&s.Run, s.Config.meanLoss(recent)))
	}
	return err
}

// checkpoint queues a checkpoint, and the model file that goes with it.
func (s *session) checkpoint() error {
	now, err := s.snapshot()
	if err != nil {
		return err
	}
	contents := files{checkpoint: now}
	if model := now.model(); model != s.published {
		contents.model, s.published = model, s.best
	}
	s.saver.queue(contents)
	return nil
}

// endEpoch validates, adds a row to the metrics and keeps the best model.
func (s *session) endEpoch(ctx context.Context, m meter) error {
	if _, err := s.collectLosses(); err != nil {
		return err
	}
	validation, err := s.validate(ctx)
	if err != nil {
		return err
	}
	samples, loss := float64(max(s.Sums.Samples, 1)), s.Config.meanLoss(s.Sums)
	row := Epoch{
		Epoch: s.epochsDrawn(), Step: s.Step, LearningRate: s.numbersFor(s.Step - 1).LearningRate, Validation: validation,
		Loss: float32(loss), CrossEntropy: float32(s.Sums.CrossEntropy / samples), MSE: float32(s.Sums.MSE / samples),
	}
	var contents files
	if validation != nil && (s.Best == nil || validation.beats(s.Best.Validation)) {
		if contents.model, err = s.trainer.Snapshot(false); err != nil {
			return err
		}
		if contents.model, err = s.Config.decide(contents.model, validation); err != nil {
			return err
		}
		s.Best, s.best, s.published = &row, contents.model, contents.model
	}
	s.Epoch, s.Sums, s.History = row.Epoch, nn.Losses{}, append(s.History, row)
	contents.history = s.History
	s.saver.queue(contents)
	s.monitor.Epoch(row, m.read(&s.Run, loss))
	return nil
}

// meter measures a session's speed.
type meter struct {
	began time.Time
	from  int64 // the run's position then
}

func (m meter) read(r *Run, loss float64) Progress {
	p := Progress{Step: r.Step, Steps: r.Steps(), Epoch: min(r.epochsDrawn()+1, r.Config.Epochs), Epochs: r.Config.Epochs, Loss: loss}
	if drawn := r.Position - m.from; drawn > 0 {
		p.ImagesPerSecond = float64(drawn) / time.Since(m.began).Seconds()
		p.Left = time.Duration(float64(max(r.plannedSamples()-r.Position, 0)) / p.ImagesPerSecond * float64(time.Second))
	}
	return p
}
