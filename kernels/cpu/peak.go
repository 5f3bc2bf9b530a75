package cpu

import (
	"sync"
	"time"
	"unsafe"

	"github.com/quell/quell/kernels"
	"github.com/quell/quell/kernels/cpu/internal/micro"
)

// PeakFLOPS measures, in about a tenth of a second, how many floating-point
// operations a second the device's threads reach when they multiply matrices of
// the given type within their first caches. It is 0 for a type that the device
// does not compute in.
func (d *Device) PeakFLOPS(dtype kernels.DType) float64 {
	if dtype != kernels.F32 && (dtype != kernels.BF16 || !d.info.BF16) {
		return 0
	}
	const depth, batch, trials = 64, 64, 5
	widest := len(d.set.TileRows) - 1
	rows, cols := d.set.TileRows[widest], d.set.Lanes*(widest+1)
	flop := float64(2 * rows * cols * depth * batch * 4 / dtype.Size())
	multiply := func() (rate float64) {
		memory := make([]byte, 4*cols*(depth+rows)+cacheLine)
		at := unsafe.Pointer(&memory[-uintptr(unsafe.Pointer(&memory[0]))%cacheLine])
		g := &micro.Gemm{
			A: at, B: at, C: micro.Strided{At: unsafe.Add(at, 4*cols*depth), Stride: 4 * cols},
			Rows: &evenRows(rows, 4*depth)[0], Tiles: 1, AStep: 4, BStep: 4 * cols, Depth: depth, Segments: batch, Batch: 1,
		}
		start, calls := time.Now(), 0
		for ; time.Since(start) < 20*time.Millisecond; calls++ {
			d.set.Gemm[dtype][widest](g)
		}
		return flop * float64(calls) / time.Since(start).Seconds()
	}
	best := 0.0
	for range trials {
		rates := make([]float64, d.threads)
		var threads sync.WaitGroup
		for i := range rates {
			threads.Go(func() { rates[i] = multiply() })
		}
		threads.Wait()
		total := 0.0
		for _, rate := range rates {
			total += rate
		}
		best = max(best, total)
	}
	return best
}
