package checkpoints

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
)

// Keep is how many checkpoints a [Store] holds.
const Keep = 2

const namePattern = "step-%09d.ckpt"

// ErrNone reports a store without checkpoints.
var ErrNone = errors.New("no checkpoint")

// Store is a folder of checkpoints, numbered by step. It has one writer.
type Store struct{ Dir string }

// Path returns the file of a step's checkpoint.
func (s Store) Path(step int) string { return filepath.Join(s.Dir, fmt.Sprintf(namePattern, step)) }

// Steps lists the steps that have a file, newest first.
func (s Store) Steps() ([]int, error) {
	entries, err := os.ReadDir(s.Dir)
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return nil, err
	}
	var steps []int
	for _, entry := range entries {
		var step int
		if _, err := fmt.Sscanf(entry.Name(), "step-%d.ckpt", &step); err == nil && entry.Name() == filepath.Base(s.Path(step)) {
			steps = append(steps, step)
		}
	}
	slices.Sort(steps)
	slices.Reverse(steps)
	return steps, nil
}

// Save writes d as the checkpoint of step. Only then does it remove all but the
// last [Keep]. Files of later steps are set aside: they are the damaged ones that
// [Store.Latest] passed over.
func (s Store) Save(step int, d Draft) error {
	if err := os.MkdirAll(s.Dir, 0o777); err != nil {
		return WriteError(s.Dir, err)
	}
	sweep(s.Dir) // first, since what a killed writer left may be what fills the disk
	if err := WriteFile(s.Path(step), d.Encode); err != nil {
		return err
	}
	steps, err := s.Steps()
	if err != nil {
		return err
	}
	newest := slices.Index(steps, step)
	for i, other := range steps {
		switch {
		case i < newest:
			err = errors.Join(err, os.Rename(s.Path(other), s.Path(other)+".damaged"))
		case i >= newest+Keep:
			err = errors.Join(err, os.Remove(s.Path(other)))
		}
	}
	return err
}

// Latest returns the newest intact checkpoint, and an error for each damaged
// one that it passed over. It changes no file.
func (s Store) Latest() (c Checkpoint, skipped []error, err error) {
	steps, err := s.Steps()
	if err != nil {
		return c, nil, err
	}
	if len(steps) == 0 {
		return c, nil, fmt.Errorf("%w in %s", ErrNone, s.Dir)
	}
	for _, step := range steps {
		if c, err = Read(s.Path(step)); !errors.Is(err, ErrDamaged) {
			return c, skipped, err
		}
		skipped = append(skipped, err)
	}
	return c, nil, errors.Join(skipped...)
}
