package report

import (
	"io"

	"github.com/quell/quell/kernels/devices"
)

// Ranks writes where each rank runs, and how their sum went.
func Ranks(w io.Writer, t devices.Trial) error {
	var p sheet
	for rank, seat := range t.Ranks {
		p.line("rank %d\t%s\t%s\t%s", rank, plain(seat.Host), seat.Device, seat.Name)
	}
	for _, warning := range t.Warnings {
		p.line("warning: %s", warning)
	}
	if t.Bytes == 0 {
		p.line("one process, with nothing to sum: start it with mpirun, mpiexec or srun")
	} else {
		p.line("a sum of %d MiB through %s is right, and takes %.2f ms (%.1f GB/s)", t.Bytes>>20, t.Library, 1e3*t.Seconds, float64(t.Bytes)/t.Seconds/1e9)
	}
	return p.writeTo(w)
}
