package checkpoints

import (
	"bufio"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"runtime"
)

// WriteFile replaces the file at path with what write produces. After a crash
// or an error, path holds either its old contents or all of the new ones.
// Writers of one path must take turns, since they share a temporary file.
func WriteFile(path string, write func(io.Writer) error) error {
	// A fixed name, so that the leftover of a killed process is reused.
	temporary := path + ".tmp"
	err := writeAndSync(temporary, write)
	if err == nil {
		err = os.Rename(temporary, path)
	}
	if err == nil {
		err = syncDir(filepath.Dir(path))
	}
	if err != nil {
		_ = os.Remove(temporary) // it may never have been made
		return fmt.Errorf("writing %s: %w", path, err)
	}
	return nil
}

func writeAndSync(path string, write func(io.Writer) error) (err error) {
	file, err := os.Create(path)
	if err != nil {
		return err
	}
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

// syncDir makes a rename in dir durable. Windows has no such call.
func syncDir(dir string) error {
	if runtime.GOOS == "windows" {
		return nil
	}
	file, err := os.Open(dir)
	if err != nil {
		return err
	}
	return errors.Join(file.Sync(), file.Close())
}
