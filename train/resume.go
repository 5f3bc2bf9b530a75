package train

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"slices"

	"github.com/quell/quell/kernels/cpu"
)

// Changes lists what a resumed run may do differently. A zero field changes nothing.
type Changes struct {
	Data   string // where the same images are now
	Device string
	// Epochs is the new total. The schedule is stretched to it, and goes on from
	// the share of it that has passed.
	Epochs       int
	LearningRate float64
	Batch        int
}

// Resume goes on with the run in dir from its newest intact checkpoint, and
// records each change in it. A finished run is left as it is, unless
// changes.Epochs extends it.
func Resume(ctx context.Context, dir string, changes Changes, o Options) (Result, error) {
	return resume(ctx, dir, o, func(*state) (Changes, error) { return changes, nil })
}

// StartOrResume is for a job that is run again and again with one command: it
// starts the run, goes on with it or does nothing, as fits. Where c differs from
// the time before, it may do so only in what [Changes] allows.
func StartOrResume(ctx context.Context, root, dir string, c Config, o Options) (Result, error) {
	var occupied uint64
	if folder(dir).occupied() {
		occupied = 1
	}
	if occupied, err := o.World.Any(occupied); err != nil {
		return Result{}, err
	} else if occupied == 0 {
		return Start(ctx, root, dir, c, o)
	}
	return resume(ctx, dir, o, func(s *state) (Changes, error) {
		before := s.Asked
		changes := Changes{
			Data: root, Device: ifChanged(before.Device, c.Device), Epochs: ifChanged(before.Epochs, c.Epochs),
			LearningRate: ifChanged(before.LearningRate, c.LearningRate), Batch: ifChanged(before.Batch, c.Batch),
		}
		before.Device, before.Epochs, before.LearningRate, before.Batch = c.Device, c.Epochs, c.LearningRate, c.Batch
		if before != c {
			return Changes{}, fmt.Errorf("%s was started with other settings (see %s), and only --device, --epochs, --lr and --batch can change: "+
				"repeat the first command, or give another --out", dir, folder(dir).path(RunFile))
		}
		s.Asked = c
		return changes, nil
	})
}

func ifChanged[T comparable](before, now T) (changed T) {
	if now != before {
		changed = now
	}
	return changed
}

func resume(ctx context.Context, dir string, o Options, decide func(*state) (Changes, error)) (result Result, err error) {
	s := newSession(dir, o)
	defer func() { err = s.close(err) }()
	if err := s.check(); err != nil {
		return Result{}, err
	}
	if !s.folder.occupied() {
		return Result{}, fmt.Errorf("%s holds no run: give the folder that `quell train --out` made, "+
			"or repeat that command if it was stopped before its first checkpoint", dir)
	}
	if err := s.onLeader(s.lock); err != nil {
		return Result{}, err
	}
	saved, err := s.folder.load(s.monitor)
	if err != nil {
		return Result{}, err
	}
	if err := s.world.Same("checkpoint, on a file system that they share", fmt.Sprint("step ", saved.Step)); err != nil {
		return Result{}, err
	}
	s.state, s.best = saved.state, saved.best
	changes, err := decide(&s.state)
	if err != nil {
		return Result{}, err
	}
	if err := s.apply(changes); err != nil {
		return Result{}, err
	}
	if saved.Finished() && s.Finished() {
		s.monitor.Note(fmt.Sprintf("the run has already finished its %d epochs; a larger --epochs extends it", s.Epoch))
		if s.world.Leads() {
			err = s.folder.restore(saved, s.monitor)
		}
		return Result{Stop: Finished, Dir: dir, Run: saved.Run}, err
	}

	if err := s.reopen(ctx, saved, changes); err != nil {
		return Result{}, err
	}
	s.monitor.Note(fmt.Sprintf("resuming at step %d", s.Step))
	if s.world.Leads() && (len(s.Changes) > len(saved.Changes) || s.Asked != saved.Asked) {
		if err := s.saveOpening(); err != nil {
			return Result{}, err
		}
	}
	return s.run(ctx)
}

// apply changes the configuration.
func (s *session) apply(changes Changes) error {
	before, c, drawn := s.Config, &s.Config, s.epochsDrawn()
	c.Device, c.Epochs = cmp.Or(changes.Device, c.Device), cmp.Or(changes.Epochs, c.Epochs)
	c.LearningRate, c.Batch = cmp.Or(changes.LearningRate, c.LearningRate), cmp.Or(changes.Batch, c.Batch)
	if err := c.Validate(); err != nil {
		return err
	}
	if c.Epochs < drawn {
		return fmt.Errorf("--epochs is the run's total, and it has done %d already: give at least that", drawn)
	}
	s.record("device", before.Device, c.Device)
	s.record("epochs", before.Epochs, c.Epochs)
	s.record("lr", before.LearningRate, c.LearningRate)
	s.record("batch", before.Batch, c.Batch)
	return nil
}

func (s *session) record(setting string, from, to any) {
	if from != to {
		s.Changes = append(s.Changes, Change{Step: s.Step, Setting: setting, From: fmt.Sprint(from), To: fmt.Sprint(to)})
		s.monitor.Note(fmt.Sprintf("%s changes from %v to %v", setting, from, to))
	}
}

// keepISA holds a CPU to the instruction set that the run has used, if it has
// that one and the user has not asked for another.
func (s *session) keepISA(isa string) error {
	if info := s.device.Info(); info.ID != "cpu" || info.ISA == isa || os.Getenv("QUELL_ISA") != "" || !slices.Contains(cpu.ISAs(), isa) {
		return nil
	}
	device, err := cpu.New(cpu.Options{ISA: isa, Threads: s.world.Threads()})
	if err != nil {
		return err
	}
	s.device = device
	s.onClose(device.Close)
	s.monitor.Note(fmt.Sprintf("keeping to %s, as the run has so far; `resume --device cpu` takes the fastest instead", isa))
	return nil
}

// reopen finds the run's images and puts its weights back on a device.
func (s *session) reopen(ctx context.Context, saved *snapshot, changes Changes) (err error) {
	root := changes.Data
	if root == "" {
		if root, err = s.folder.findData(saved.Data); err != nil {
			return err
		}
	}
	if err := s.openDevice(); err != nil {
		return err
	}
	if changes.Device == "" {
		if err := s.keepISA(saved.ISA); err != nil {
			return err
		}
	}
	if err := s.openData(ctx, root); err != nil {
		return err
	}
	if s.Data.Fingerprint != saved.Data.Fingerprint {
		manifest, err := s.folder.readManifest()
		if err == nil {
			err = manifest.Compare(s.set.Manifest)
		}
		return errors.Join(fmt.Errorf("%s does not hold the images that the run began with; --data says where they are", root), err)
	}

	precision := saved.Precision
	if precision == BF16 && !s.device.Info().BF16 {
		precision = FP32
	}
	if err := s.prepare(saved.latest, precision); err != nil {
		return err
	}
	if s.Precision != saved.Precision || s.ISA != saved.ISA {
		s.monitor.Warn(fmt.Sprintf("the run used %s on %s and goes on with %s on %s, so it will not be bit-identical to one that never moved",
			saved.Precision, saved.ISA, s.Precision, s.ISA))
	}
	s.record("data", saved.Data.Path, s.Data.Path)
	s.record("precision", saved.Precision, s.Precision)
	s.record("isa", saved.ISA, s.ISA)
	s.record("ranks", max(saved.Ranks, 1), s.Ranks)
	return nil
}
