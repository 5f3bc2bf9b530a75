package checkpoints

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"

	"github.com/gofrs/flock"
)

// LockFile is the file by which [Lock] claims a folder.
const LockFile = ".lock"

// ErrMoved marks a locked folder that is no longer where it was.
var ErrMoved = errors.New("was moved or removed while in use, or its " + LockFile + " was")

// Claim is one process's hold on a folder.
type Claim struct {
	lock *flock.Flock
	file fs.FileInfo
}

// Lock makes a folder if need be, and claims it until [Claim.Release] or the end
// of the process. It removes the temporary files of holders that were killed.
func Lock(dir string) (*Claim, error) {
	if err := os.MkdirAll(dir, 0o777); err != nil {
		return nil, WriteError(dir, err)
	}
	c := &Claim{lock: flock.New(filepath.Join(dir, LockFile), flock.SetFlag(os.O_CREATE|os.O_RDWR), flock.SetPermissions(0o666))}
	locked, err := c.lock.TryLock()
	if err != nil {
		return nil, fmt.Errorf("%s cannot be locked: %w: use a folder that can be written to, on a file system with locks", dir, err)
	}
	if !locked {
		return nil, fmt.Errorf("%s is in use by another process: wait for that to end, or stop it", dir)
	}
	if c.file, err = os.Stat(c.lock.Path()); err != nil {
		return nil, errors.Join(err, c.Release())
	}
	sweep(dir)
	return c, nil
}

// Check returns [ErrMoved] if the folder's path now leads to nothing, or to a
// folder that may be another process's.
func (c *Claim) Check() error {
	now, err := os.Stat(c.lock.Path())
	if errors.Is(err, fs.ErrNotExist) || err == nil && !os.SameFile(now, c.file) {
		return fmt.Errorf("%s %w", filepath.Dir(c.lock.Path()), ErrMoved)
	}
	return err
}

// Release lets another process claim the folder.
func (c *Claim) Release() error { return c.lock.Unlock() }

// unfinished is where [FillFolder] works.
const unfinished = ".unfinished"

// FillFolder has fill write into a hidden folder, and then moves all that it made
// to dir, which must be absent or empty. So half a data set is never taken for a
// whole one, and after an error or a kill the same call starts afresh.
func FillFolder(dir string, fill func(staging string) error) (err error) {
	if err := checkEmpty(dir); err != nil {
		return err
	}
	work := filepath.Join(dir, unfinished)
	claim, err := Lock(work)
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, claim.Release(), os.RemoveAll(work)) }()
	if err := checkEmpty(dir); err != nil { // another process may have just finished
		return err
	}
	staging := filepath.Join(work, "files")
	if err := errors.Join(os.RemoveAll(staging), os.Mkdir(staging, 0o777)); err != nil {
		return WriteError(dir, err)
	}
	if err := fill(staging); err != nil {
		return WriteError(dir, err)
	}
	parts, err := os.ReadDir(staging)
	for _, part := range parts {
		err = errors.Join(err, os.Rename(filepath.Join(staging, part.Name()), filepath.Join(dir, part.Name())))
	}
	return WriteError(dir, err)
}

func checkEmpty(dir string) error {
	entries, err := os.ReadDir(dir)
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return WriteError(dir, err)
	}
	for _, entry := range entries {
		if entry.Name() != unfinished {
			return fmt.Errorf("%s is not empty (it holds %s): name a new folder, or empty this one", dir, entry.Name())
		}
	}
	return nil
}
