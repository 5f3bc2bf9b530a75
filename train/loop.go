package train

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/quell/quell/data"
	"github.com/quell/quell/kernels/collective"
	"github.com/quell/quell/nn"
)

// pollEvery is how often the loop waits for the device, to hear of its losses
// and of a NaN. In between it only queues steps.
const pollEvery = 250 * time.Millisecond

// restPerRow spaces the rewritings of the metrics file by its length, or a run of
// very many short epochs would spend a core on them. A checkpoint always has one.
const restPerRow = 200 * time.Microsecond

// run trains until there is a reason to stop, and leaves every file up to date.
func (s *session) run(ctx context.Context) (Result, error) {
	// Rows that a killed session wrote after its last checkpoint will come again.
	s.save(files{history: append([]Epoch{}, s.History...)})
	stop, err := s.loop(ctx)
	if err == nil {
		_, err = s.collectLosses()
	}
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

// save queues files, if this is the rank that writes them.
func (s *session) save(contents files) {
	if s.world.Leads() {
		s.saver.queue(contents)
	}
}

// What a rank may call for before a step. Clocks and signals differ from rank to
// rank, so they meet, and all do what any has called for.
const (
	stepLimit uint64 = 1 << iota
	interruption
	timeLimit
	polling
)

func (s *session) loop(ctx context.Context) (Stop, error) {
	now := time.Now()
	meter := meter{began: now, from: s.Position}
	polled, saved := now, now
	for {
		if s.rowDue() {
			if err := s.endEpoch(ctx, meter); errors.Is(err, errInterrupted) {
				return Interrupted, nil // the row is still due when the run resumes
			} else if err != nil {
				return "", err
			}
		}
		if s.Finished() {
			return Finished, nil
		}
		// The batch comes before the meeting, which is where the others hear of a failure.
		if err := s.fill(); err != nil {
			return "", err
		}
		switch due, err := s.world.Any(s.calls(ctx, polled)); {
		case err != nil:
			return "", err
		case due&stepLimit != 0:
			return StepLimit, nil
		case due&interruption != 0:
			return Interrupted, nil
		case due&timeLimit != 0:
			return TimeLimit, nil
		case due&polling != 0:
			if err := s.poll(meter, &saved); err != nil {
				return "", err
			}
			polled = time.Now()
		}
		if err := s.step(); err != nil {
			return "", err
		}
	}
}

// calls returns what this rank calls for now.
func (s *session) calls(ctx context.Context, polled time.Time) (due uint64) {
	o, now := s.options, time.Now()
	if o.MaxSteps > 0 && s.Step >= o.MaxSteps {
		due |= stepLimit
	}
	if ctx.Err() != nil {
		due |= interruption
	}
	if o.MaxTime.Duration > 0 && now.Sub(s.began) >= o.MaxTime.Duration {
		due |= timeLimit
	}
	if now.Sub(polled) >= min(pollEvery, o.CheckpointEvery.Duration) {
		due |= polling
	}
	return due
}

// fill loads this rank's part of the next batch.
func (s *session) fill() error { return s.loader.Fill(s.batch, s.Position+int64(s.part.first)) }

// step queues one optimizer step on the batch. It neither allocates nor waits for a result.
func (s *session) step() error {
	numbers := s.numbersFor(s.Step)
	numbers.FirstSample = uint32(s.part.first)
	if err := s.trainer.Step(inputs(s.batch), numbers); err != nil {
		return err
	}
	s.Step++
	s.Position += int64(s.Config.Batch)
	return nil
}

func inputs(b data.Batch) nn.Batch {
	return nn.Batch{Images: b.Images, Clean: b.Clean, Samples: b.Samples, Labels: b.Labels}
}

// collectLosses adds all ranks' losses since the last call to Sums, and returns them.
func (s *session) collectLosses() (recent nn.Losses, err error) {
	own, err := s.trainer.Losses()
	if err != nil {
		return recent, err
	}
	parts, err := collective.Gather(s.world, own)
	for _, part := range parts {
		recent = plus(recent, part)
	}
	s.Sums = plus(s.Sums, recent)
	return recent, err
}

func plus(a, b nn.Losses) nn.Losses {
	return nn.Losses{Samples: a.Samples + b.Samples, CrossEntropy: a.CrossEntropy + b.CrossEntropy, MSE: a.MSE + b.MSE}
}

// meanLoss returns the quantity that training lowers.
func (c Config) meanLoss(sums nn.Losses) float64 {
	return (sums.CrossEntropy + c.MSEWeight*sums.MSE) / float64(max(sums.Samples, 1))
}

// poll reports progress, and takes a checkpoint if the last, at *saved, is old enough.
func (s *session) poll(m meter, saved *time.Time) error {
	recent, err := s.collectLosses()
	if err != nil {
		return err
	}
	if recent.Samples > 0 {
		s.monitor.Progress(m.read(&s.Run, s.Config.meanLoss(recent)))
	}
	backlog, err := s.saver.status()
	if err == nil && !backlog && time.Since(*saved) >= s.options.CheckpointEvery.Duration {
		err = s.checkpoint()
		*saved = time.Now()
	}
	return s.world.Settle(err)
}

// checkpoint has the leader queue a checkpoint, and the model file that goes with it.
func (s *session) checkpoint() error {
	if !s.world.Leads() {
		return nil
	}
	now, err := s.snapshot()
	if err != nil {
		return err
	}
	contents := files{checkpoint: now, history: s.History}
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
		s.Best = &row
	}
	if s.Best == &row && s.world.Leads() {
		if err := s.makeRoom(1); err != nil {
			return err
		}
		if contents.model, err = s.trainer.Snapshot(false); err != nil {
			return err
		}
		if contents.model, err = s.Config.decide(contents.model, validation); err != nil {
			return err
		}
		s.best, s.published = contents.model, contents.model
	}
	s.Epoch, s.Sums, s.History = row.Epoch, nn.Losses{}, append(s.History, row)
	if time.Since(s.listed) >= time.Duration(len(s.History))*restPerRow {
		contents.history, s.listed = s.History, time.Now()
	}
	s.save(contents)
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
