//go:build !unix

package data

import "os"

// fileState returns a file's size and modification time.
func fileState(path string) (size int64, times [2]int64) {
	info, err := os.Stat(path)
	if err != nil {
		return 0, times
	}
	return info.Size(), [2]int64{info.ModTime().UnixNano()}
}
