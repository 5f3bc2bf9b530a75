//go:build unix

package train

import (
	"runtime"
	"syscall"
)

// peakResidentBytes returns the most memory that this process has held.
func peakResidentBytes() (int, error) {
	var usage syscall.Rusage
	err := syscall.Getrusage(syscall.RUSAGE_SELF, &usage)
	if runtime.GOOS == "darwin" {
		return int(usage.Maxrss), err
	}
	return int(usage.Maxrss) << 10, err
}
