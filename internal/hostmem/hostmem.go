// Package hostmem keeps a process within the memory of its machine or container.
package hostmem

import (
	"math"
	"os"
	"runtime/debug"
	"runtime/metrics"
	"sync"

	"github.com/KimMachineGun/automemlimit/memlimit"
	"github.com/shirou/gopsutil/v4/mem"
)

// headroom is memory left for Go's heap to grow into.
const headroom = 32 << 20

// Limit returns the most bytes that the process may use: the machine's memory,
// or less if its control group says so. A budget should be a share of it.
func Limit() int { return limit() }

var limit = sync.OnceValue(func() int {
	bytes := uint64(math.MaxInt)
	if machine, err := mem.VirtualMemory(); err == nil {
		bytes = min(bytes, machine.Total)
	}
	if container, err := memlimit.FromCgroup(); err == nil && container > 0 {
		bytes = min(bytes, container)
	}
	return int(bytes)
})

var outside struct {
	sync.Mutex
	bytes  int  // mapped outside Go's heap
	pacing bool // whether the collector follows that
}

// Mapped records that bytes were taken outside Go's heap, or if negative, given back.
func Mapped(bytes int) {
	outside.Lock()
	defer outside.Unlock()
	outside.bytes += bytes
	if outside.pacing {
		// A tenth is left for the program's code and for what the kernel charges to it.
		debug.SetMemoryLimit(int64(max(Limit()/10*9-outside.bytes, headroom)))
	}
}

// PaceCollector makes Go collect garbage before the process reaches [Limit], and
// not only once its heap has doubled. GOMEMLIMIT wins over it. The setting is the
// whole process's, so it is for main to call.
func PaceCollector() {
	outside.Lock()
	outside.pacing = os.Getenv("GOMEMLIMIT") == ""
	outside.Unlock()
	Mapped(0)
}

// Free returns how many more bytes the process can take now.
func Free() int {
	own := []metrics.Sample{{Name: "/memory/classes/total:bytes"}, {Name: "/memory/classes/heap/released:bytes"}}
	metrics.Read(own)
	outside.Lock()
	free := Limit() - outside.bytes - int(own[0].Value.Uint64()-own[1].Value.Uint64())
	outside.Unlock()
	if machine, err := mem.VirtualMemory(); err == nil {
		free = int(min(uint64(max(free, 0)), machine.Available))
	}
	return max(free-headroom, 0)
}

// FreeFor is [Free], after a collection if there would be less than bytes without one.
func FreeFor(bytes int) int {
	if free := Free(); free >= bytes {
		return free
	}
	debug.FreeOSMemory()
	return Free()
}
