package train

import (
	"cmp"
	"errors"
	"fmt"
	"math"
	"slices"
	"time"

	"github.com/quell/quell/data"
	"github.com/quell/quell/kernels"
	"github.com/quell/quell/nn"
)

// session is a run with the resources that take it further.
type session struct {
	state
	best      *nn.Model // the weights behind Best
	published *nn.Model // best, once it has been sent to the model file

	options Options
	monitor Monitor
	began   time.Time
	folder  folder
	saver   saver
	closers []func() error

	device  kernels.Device
	set     *data.Training
	loader  *data.Loader
	spec    nn.Spec
	trainer *nn.Trainer
	batch   data.Batch
}

func newSession(dir string, o Options) *session {
	o.CheckpointEvery = cmp.Or(o.CheckpointEvery, Duration{DefaultCheckpointEvery})
	return &session{options: o, monitor: withEvents(orSilent(o.Monitor), dir), began: time.Now(), folder: folder(dir), saver: saver{folder: folder(dir)}}
}

func (s *session) onClose(release func() error) { s.closers = append(s.closers, release) }

func (s *session) close() (err error) {
	for _, release := range slices.Backward(s.closers) {
		err = errors.Join(err, release())
	}
	return err
}

func (s *session) lock() error {
	unlock, err := s.folder.lock()
	if err == nil {
		s.onClose(unlock)
	}
	return err
}

func (s *session) openDevice() (err error) {
	if s.device, err = OpenDevice(s.Config.Device, s.monitor); err == nil {
		s.onClose(s.device.Close)
	}
	return err
}

// prepare makes all that a step needs, once the device and the data are open.
func (s *session) prepare(model *nn.Model, precision Precision) error {
	c := s.Config
	if steps := s.Steps(); steps >= math.MaxInt32 {
		return fmt.Errorf("the run would take %d steps and the limit is %d: lower --epochs or raise --batch", steps, math.MaxInt32-1)
	}
	dtype, err := precision.On(s.device.Info(), true)
	if err != nil {
		return err
	}
	s.Precision, s.ISA = Precision(dtype.String()), s.device.Info().ISA
	if s.trainer, err = nn.NewTrainer(s.device, model, c.trainOptions(dtype)); err != nil {
		return err
	}
	s.onClose(func() error { s.trainer.Close(); return nil })
	s.loader, err = data.NewLoader(s.set.Train, data.LoaderOptions{Seed: c.Seed, Balanced: c.Balanced, Augmentation: c.Augmentation})
	if err != nil {
		return err
	}
	s.onClose(func() error { s.loader.Close(); return nil })
	s.batch = data.NewBatch(c.Batch, s.set.Train.Format)
	if s.set.Train.Paired() {
		s.batch.Clean = make([]uint8, len(s.batch.Images))
	}
	s.spec = model.Spec()
	s.monitor.Note(fmt.Sprintf("model %s, input %vx%d, %s; %d epochs, %d steps of batch %d",
		describe(model), c.Size, s.spec.Channels, s.Precision, c.Epochs, s.Steps(), c.Batch))
	return nil
}

// snapshot copies the run to the host. It fails if the run has seen a NaN.
func (s *session) snapshot() (*snapshot, error) {
	if _, err := s.collectLosses(); err != nil {
		return nil, err
	}
	latest, err := s.trainer.Snapshot(true)
	if err != nil {
		return nil, err
	}
	return &snapshot{state: s.state, latest: latest, best: s.best}, nil
}

// saveOpening writes the checkpoint that a new or changed run starts from. It
// waits, so that a folder which cannot take it is noticed at once.
func (s *session) saveOpening() error {
	opening, err := s.snapshot()
	if err != nil {
		return err
	}
	if err := writeJSON(s.folder.manifestPath(), s.set.Manifest); err != nil {
		return err
	}
	return s.folder.save(opening)
}
