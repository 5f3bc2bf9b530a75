// Package parallel shares independent pieces of work among the processors.
package parallel

import (
	"runtime"
	"sync"
)

// For calls do on consecutive parts of [0, n), each of at least grain items. The
// parts depend on the number of threads, so no item's result may depend on its part.
func For(n, grain int, do func(from, to int)) {
	parts := n / max(grain, 1)
	if parts < 2 {
		do(0, n)
		return
	}
	parts = min(parts, runtime.GOMAXPROCS(0))
	var group sync.WaitGroup
	for p := 1; p < parts; p++ {
		group.Go(func() { do(p*n/parts, (p+1)*n/parts) })
	}
	do(0, n/parts)
	group.Wait()
}
