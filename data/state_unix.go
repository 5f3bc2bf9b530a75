//go:build unix

package data

import "golang.org/x/sys/unix"

// fileState returns a file's size and times. The status-change time catches
// what the modification time misses: a rewrite by cp -p, rsync -t or tar.
func fileState(path string) (size int64, times [2]int64) {
	var stat unix.Stat_t
	err := unix.Stat(path, &stat)
	for err == unix.EINTR { //nolint:errorlint // a bare errno
		err = unix.Stat(path, &stat)
	}
	return stat.Size, [2]int64{stat.Mtim.Nano(), stat.Ctim.Nano()}
}
