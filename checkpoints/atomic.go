package checkpoints

import (
	"bufio"
	"crypto/rand"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"runtime"
	"syscall"
)

// A temporary file's name is these around a random text. It is no user's file,
// and no other writer's.
const temporaryPrefix, temporarySuffix = ".quell-", ".partial"

// WriteFile replaces the file at path with what write produces, and keeps its
// permissions. After a crash, an error or a race with another writer, path holds
// either its old contents or all of some writer's new ones.
func WriteFile(path string, write func(io.Writer) error) error {
	file, err := createTemporary(filepath.Dir(path))
	if err != nil {
		return WriteError(path, err)
	}
	if old, err := os.Stat(path); err == nil {
		_ = file.Chmod(old.Mode().Perm()) // some file systems have no permissions
	}
	err = writeAndClose(file, write)
	if err == nil {
		err = os.Rename(file.Name(), path)
	}
	if err == nil {
		err = syncDir(filepath.Dir(path))
	}
	if err != nil {
		_ = os.Remove(file.Name())
		return WriteError(path, err)
	}
	return nil
}

// CheckWritable reports whether [WriteFile] could make path once its folder
// exists, so that a command can fail before its work. It leaves nothing behind.
func CheckWritable(path string) error {
	dir := filepath.Dir(path)
	file, err := createTemporary(dir)
	for errors.Is(err, fs.ErrNotExist) && dir != filepath.Dir(dir) {
		dir = filepath.Dir(dir)
		file, err = createTemporary(dir)
	}
	if err == nil {
		_, err = file.WriteString("a full disk can still make an empty file")
		err = errors.Join(err, file.Close(), os.Remove(file.Name()))
	}
	return WriteError(path, err)
}

// WriteError words a failure to write path, with the remedy if the system
// refused. It leaves out the name of any temporary file, and returns nil for nil.
func WriteError(path string, err error) error {
	cause, refused := errors.AsType[syscall.Errno](err)
	switch {
	case err == nil:
		return nil
	case !refused:
		return fmt.Errorf("cannot write %s: %w", path, err)
	case cause == syscall.ENOSPC, cause == syscall.EDQUOT, cause == syscall.EFBIG:
		return fmt.Errorf("cannot write %s: %w: make room, or use another disk", path, cause)
	}
	return fmt.Errorf("cannot write %s: %w: check that its folder exists, has room and can be written to", path, cause)
}

// createTemporary is not os.CreateTemp, whose files are for their owner alone whatever the umask.
func createTemporary(dir string) (*os.File, error) {
	return os.OpenFile(filepath.Join(dir, temporaryPrefix+rand.Text()+temporarySuffix), os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o666)
}

// IsTemporary reports whether a file's name is one that [WriteFile] uses until it is done.
func IsTemporary(name string) bool {
	matched, _ := filepath.Match(temporaryPrefix+"*"+temporarySuffix, name) // the pattern is well formed
	return matched
}

// sweep removes what killed writers left in dir, which must have no live one.
func sweep(dir string) {
	entries, _ := os.ReadDir(dir)
	for _, entry := range entries {
		if IsTemporary(entry.Name()) {
			_ = os.Remove(filepath.Join(dir, entry.Name())) // one that stays does no harm
		}
	}
}

func writeAndClose(file *os.File, write func(io.Writer) error) (err error) {
	defer func() { err = errors.Join(err, file.Close()) }()
	buffered := bufio.NewWriter(file)
	if err := write(buffered); err != nil {
		return err
	}
	if err := buffered.Flush(); err != nil {
		return err
	}
	return file.Sync()
}

// syncDir makes a rename in dir durable. Windows and some network file systems have no such call.
func syncDir(dir string) error {
	if runtime.GOOS == "windows" {
		return nil
	}
	file, err := os.Open(dir)
	if err != nil {
		return err
	}
	if err = file.Sync(); errors.Is(err, syscall.EINVAL) || errors.Is(err, errors.ErrUnsupported) {
		err = nil
	}
	return errors.Join(err, file.Close())
}
