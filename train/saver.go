package train

import (
	"bytes"
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"sync"

	"github.com/quell/quell/checkpoints"
	"github.com/quell/quell/nn"
)

// saver writes a run's files in the background. Training never waits for the
// disk: a file that is still queued gives way to a newer version of itself.
// After a failure it writes no more, so no checkpoint vouches for a missing file.
type saver struct {
	folder folder
	claim  *checkpoints.Claim
	writer sync.WaitGroup

	mutex   sync.Mutex
	queued  files
	running bool
	err     error
}

// files holds new contents for some of a run's files.
type files struct {
	model      *nn.Model
	history    []Epoch
	checkpoint *snapshot
}

func (s *saver) queue(f files) {
	s.mutex.Lock()
	defer s.mutex.Unlock()
	s.queued.model, s.queued.checkpoint = cmp.Or(f.model, s.queued.model), cmp.Or(f.checkpoint, s.queued.checkpoint)
	if f.history != nil {
		s.queued.history = f.history
	}
	if !s.running {
		s.running = true
		s.writer.Go(s.drain)
	}
}

func (s *saver) drain() {
	s.mutex.Lock()
	defer s.mutex.Unlock()
	for s.err == nil && (s.queued.model != nil || s.queued.history != nil || s.queued.checkpoint != nil) {
		f := s.queued
		s.queued = files{}
		s.mutex.Unlock()
		err := s.claim.Check()
		if err == nil {
			if err = s.folder.write(f); err != nil {
				err = cmp.Or(s.claim.Check(), err)
			}
		}
		s.mutex.Lock()
		s.err = err
	}
	s.running = false
}

// status reports whether a checkpoint is waiting its turn, and the first failure.
func (s *saver) status() (backlog bool, err error) {
	s.mutex.Lock()
	defer s.mutex.Unlock()
	if errors.Is(s.err, checkpoints.ErrMoved) {
		err = fmt.Errorf("%w\nthe run has stopped: give `quell resume` the folder where it is now", s.err)
	} else if s.err != nil {
		err = fmt.Errorf("%w\nthe last checkpoint is kept: once that is put right, go on with `quell resume %s`", s.err, s.folder)
	}
	return s.queued.checkpoint != nil, err
}

// wait returns when all that was queued is written.
func (s *saver) wait() error {
	s.writer.Wait()
	_, err := s.status()
	return err
}

// write puts the checkpoint last, so that one which says "finished" vouches for
// the other files.
func (f folder) write(contents files) error {
	if contents.model != nil {
		if err := checkpoints.WriteFile(f.path(ModelFile), contents.model.Write); err != nil {
			return err
		}
	}
	if contents.history != nil {
		err := checkpoints.WriteFile(f.path(MetricsFile), func(w io.Writer) error {
			_, err := w.Write(metricsTable(contents.history))
			return err
		})
		if err != nil {
			return err
		}
	}
	if contents.checkpoint != nil {
		return f.save(contents.checkpoint)
	}
	return nil
}

// restore rewrites the files of a finished run that were lost or damaged, or
// that a kill left behind its last checkpoint.
func (f folder) restore(saved *snapshot, monitor Monitor) error {
	var contents files
	if _, err := LoadModel(string(f)); err != nil {
		contents.model = saved.model()
		monitor.Note("writing " + f.path(ModelFile) + " again from the checkpoint")
	}
	if !exists(f.path(MetricsFile)) {
		contents.history = saved.History
	}
	var listed Run
	if text, err := os.ReadFile(f.path(RunFile)); err != nil || json.Unmarshal(text, &listed) != nil || !listed.Finished() || listed.Step != saved.Step {
		if err := writeJSON(f.path(RunFile), saved.Run); err != nil {
			return err
		}
	}
	return f.write(contents)
}

// metricsTable returns the whole metrics file. It is never appended to, so a
// kill can neither tear a row nor lead to its being repeated.
func metricsTable(history []Epoch) []byte {
	table := bytes.NewBufferString("epoch,step,lr,loss,cross_entropy,mse,val_loss,val_f1,val_clean_accuracy,val_noisy_accuracy\n")
	for _, e := range history {
		fmt.Fprintf(table, "%d,%d,%v,%v,%v,%v,", e.Epoch, e.Step, e.LearningRate, e.Loss, e.CrossEntropy, e.MSE)
		switch v := e.Validation; {
		case v == nil:
			table.WriteString(",,,\n")
		case v.NoisyAccuracy == nil:
			fmt.Fprintf(table, "%v,%v,%v,\n", v.Loss, v.F1, v.CleanAccuracy)
		default:
			fmt.Fprintf(table, "%v,%v,%v,%v\n", v.Loss, v.F1, v.CleanAccuracy, *v.NoisyAccuracy)
		}
	}
	return table.Bytes()
}
