package train

import (
	"cmp"
	"errors"
	"fmt"
	"math"
	"os"
	"slices"
	"time"

	"github.com/quell/quell/checkpoints"
	"github.com/quell/quell/data"
	"github.com/quell/quell/internal/hostmem"
	"github.com/quell/quell/kernels"
	"github.com/quell/quell/kernels/collective"
	"github.com/quell/quell/nn"
)

// session is a run with the resources that take it further. Every rank has
// one, with the same state, and the leader's also has the folder and the best model.
type session struct {
	state
	best      *nn.Model // the weights behind Best
	published *nn.Model // best, once it has been sent to the model file

	options Options
	world   *collective.World
	monitor Monitor
	began   time.Time
	listed  time.Time // when the metrics were last sent to their file
	folder  folder
	saver   saver
	closers []func() error

	device     kernels.Device
	set        *data.Training
	loader     *data.Loader
	spec       nn.Spec
	modelBytes int
	trainer    *nn.Trainer
	part       part
	batch      data.Batch // of the part
}

func newSession(dir string, o Options) *session {
	o.CheckpointEvery = cmp.Or(o.CheckpointEvery, Duration{DefaultCheckpointEvery})
	s := &session{options: o, world: o.World, monitor: orSilent(o.Monitor), began: time.Now(), folder: folder(dir), saver: saver{folder: folder(dir)}}
	if s.world.Leads() {
		s.monitor = withEvents(s.monitor, dir)
	}
	return s
}

// check is the first meeting of a session's ranks.
func (s *session) check() error {
	if err := s.options.check(); err != nil {
		return err
	}
	return s.world.Same("run folder (unless "+collective.LibraryEnv+"=off)", string(s.folder))
}

func (s *session) onClose(release func() error) { s.closers = append(s.closers, release) }

// close takes the session's error, and returns that of all its ranks. They meet
// first, since a device cannot be closed while another rank leaves it waiting.
func (s *session) close(err error) error {
	err = s.world.Settle(err)
	for _, release := range slices.Backward(s.closers) {
		err = errors.Join(err, release())
	}
	return err
}

func (s *session) lock() error {
	claim, err := checkpoints.Lock(string(s.folder))
	if err == nil {
		s.saver.claim = claim
		s.onClose(claim.Release)
	}
	return err
}

func (s *session) openDevice() (err error) {
	if s.device, err = openDeviceFor(s.world, s.Config.Device, s.monitor); err == nil {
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
	s.Precision, s.ISA, s.Ranks = Precision(dtype.String()), s.device.Info().ISA, s.world.Size()
	if s.trainer, s.part, err = c.newTrainer(s.world, s.device, model, dtype, s.monitor); err != nil {
		return err
	}
	s.onClose(func() error { s.trainer.Close(); return nil })
	s.loader, err = data.NewLoader(s.set.Train, data.LoaderOptions{Seed: c.Seed, Balanced: c.Balanced, Augmentation: c.Augmentation})
	if err != nil {
		return err
	}
	s.onClose(func() error { s.loader.Close(); return nil })
	s.batch = data.NewBatch(s.part.count, s.set.Train.Format)
	if s.set.Train.Paired() {
		s.batch.Clean = make([]uint8, len(s.batch.Images))
	}
	s.spec, s.modelBytes = model.Spec(), 4*model.Parameters()
	s.monitor.Note(fmt.Sprintf("model %s, input %vx%d, %s; %d epochs, %d steps of batch %d",
		describe(model), c.Size, s.spec.Channels, s.Precision, c.Epochs, s.Steps(), c.Batch))
	return nil
}

// stateCopies is the memory for saving a run, in copies of its weights: the
// latest, their two moments, the best, the next best, and one not yet collected.
const stateCopies = 6

// makeRoom comes before copies of the weights are made. If memory is short, it
// waits until the earlier ones are written; if that is not enough, it refuses a
// run that has not begun.
func (s *session) makeRoom(copies int) error {
	bytes := copies * s.modelBytes
	if hostmem.Free() >= bytes {
		return nil
	}
	s.saver.writer.Wait()
	if free := hostmem.FreeFor(bytes); free < bytes && s.Step == 0 {
		return fmt.Errorf("%w, to copy the model for its checkpoints: allow more memory, or lower --batch or --size",
			&kernels.OutOfMemoryError{Device: "the host", Need: bytes, Free: free})
	}
	return nil
}

// snapshot copies the run to the host, once its losses have been collected. It
// fails if the run has seen a NaN.
func (s *session) snapshot() (*snapshot, error) {
	if err := s.makeRoom(stateCopies); err != nil {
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
	if err := os.MkdirAll(s.folder.store().Dir, 0o777); err != nil {
		return checkpoints.WriteError(string(s.folder), err)
	}
	if err := checkpoints.WriteFile(s.folder.manifestPath(), s.set.Manifest.Write); err != nil {
		return err
	}
	return s.folder.save(opening)
}
