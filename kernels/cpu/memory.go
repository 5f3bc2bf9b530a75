package cpu

import (
	"fmt"
	"os"
	"sync"
	"sync/atomic"
	"unsafe"

	"github.com/edsrzf/mmap-go"

	"github.com/quell/quell/internal/hostmem"
	"github.com/quell/quell/kernels"
	"github.com/quell/quell/kernels/cpu/internal/micro"
)

// buffer is memory outside Go's heap: the collector would let a heap grow to
// twice the size of its tensors, and could not free them on demand.
type buffer struct {
	region
	device  *Device
	mapping mmap.MMap
	size    int
	freed   atomic.Bool
}

// host makes the process's devices take memory in turn.
var host sync.Mutex

// mapMemory returns zeroed pages that the system has really handed over, so
// that a shortage is an error now and not a killed process later.
func mapMemory(bytes int) (mmap.MMap, error) {
	host.Lock()
	defer host.Unlock()
	free := hostmem.FreeFor(bytes)
	shortage := &kernels.OutOfMemoryError{Device: "cpu", Need: bytes, Free: free}
	if bytes > free {
		return nil, shortage
	}
	mapping, err := mmap.MapRegion(nil, bytes+micro.Slack, mmap.COPY, mmap.ANON, 0)
	if err != nil {
		return nil, fmt.Errorf("%w: %w", shortage, err)
	}
	hostmem.PreferHugePages(mapping)
	for i := 0; i < len(mapping); i += os.Getpagesize() {
		mapping[i] = 0
	}
	hostmem.Mapped(bytes)
	return mapping, nil
}

// Alloc returns zeroed memory, or a [*kernels.OutOfMemoryError] if the machine
// or the container has too little.
func (d *Device) Alloc(bytes int) (kernels.Buffer, error) {
	b, err := d.alloc(bytes)
	if err != nil {
		return nil, err
	}
	return b, nil
}

func (d *Device) alloc(bytes int) (*buffer, error) {
	if bytes < 0 {
		return nil, fmt.Errorf("cpu: cannot allocate %d bytes", bytes)
	}
	d.mu.Lock()
	defer d.mu.Unlock()
	if d.closed {
		return nil, errClosed
	}
	mapping, err := mapMemory(bytes)
	if err != nil {
		return nil, err
	}
	b := &buffer{region: region{unsafe.Pointer(&mapping[0])}, device: d, mapping: mapping, size: bytes}
	d.buffers[b] = true
	d.used += bytes
	d.peak = max(d.peak, d.used)
	return b, nil
}

// Memory reports the device's memory now.
func (d *Device) Memory() kernels.Memory {
	d.mu.Lock()
	defer d.mu.Unlock()
	return kernels.Memory{Used: d.used, Peak: d.peak, Free: hostmem.Free()}
}

// window returns bytes of b, after checking that they exist on this device.
func (d *Device) window(b kernels.Buffer, offset, bytes int) ([]byte, error) {
	own, ok := b.(*buffer)
	switch {
	case !ok || own.device != d:
		return nil, fmt.Errorf("cpu: the buffer, a %T, belongs to another device", b)
	case own.freed.Load():
		return nil, errClosed
	case offset < 0 || bytes < 0 || bytes > own.size-offset:
		return nil, fmt.Errorf("cpu: %d bytes at offset %d lie outside a buffer of %d", bytes, offset, own.size)
	}
	return own.mapping[offset : offset+bytes], nil
}

func (b *buffer) Size() int { return b.size }

func (b *buffer) Free() {
	if b.freed.Swap(true) {
		return
	}
	b.device.mu.Lock()
	defer b.device.mu.Unlock()
	_ = b.mapping.Unmap() // fails only for memory that is not mapped
	delete(b.device.buffers, b)
	b.device.used -= b.size
	hostmem.Mapped(-b.size)
}
