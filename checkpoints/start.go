package checkpoints

import (
	"errors"
	"fmt"
	"io"
	"os"
)

// ReadStart returns up to n bytes from the start of a regular file. By them a
// command tells its own earlier output, which it may replace, from a user's file.
func ReadStart(path string, n int) ([]byte, error) {
	info, err := os.Stat(path)
	if err != nil {
		return nil, err
	}
	if !info.Mode().IsRegular() {
		return nil, fmt.Errorf("%s exists and is not a regular file: give the output another name", path)
	}
	file, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	start, err := io.ReadAll(io.LimitReader(file, int64(n)))
	return start, errors.Join(err, file.Close())
}
