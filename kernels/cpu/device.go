package cpu

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"os"
	"runtime"
	"slices"
	"sync"

	features "golang.org/x/sys/cpu"

	"github.com/quell/quell/kernels"
	"github.com/quell/quell/kernels/cpu/internal/micro"
	"github.com/quell/quell/kernels/cpu/internal/neon"
	"github.com/quell/quell/kernels/cpu/internal/x86"
)

// MaxThreads is the most threads that a device uses.
const MaxThreads = 1024

// Options configures a device. The zero value is the fastest choice.
type Options struct {
	// ISA is "avx512", "avx2", "neon" or "generic". If it is empty, the
	// environment variable QUELL_ISA decides, and failing that the processor.
	ISA string
	// Threads is how many threads run each program; 0 means GOMAXPROCS.
	Threads int
}

// Device is the host's processor and memory. Its calls finish their work before
// they return.
type Device struct {
	info    kernels.Info
	set     *micro.Set
	threads int

	mu         sync.Mutex
	closed     bool
	used, peak int
	buffers    map[*buffer]bool
	programs   map[*program]bool
}

var errClosed = errors.New("cpu: the device, program or buffer has been released")

var instructionSets = map[string]func() *micro.Set{"avx512": x86.AVX512, "avx2": x86.AVX2, "neon": neon.Set, "generic": micro.Generic}

// ISAs returns the instruction sets that this processor can run, fastest first.
func ISAs() []string {
	return slices.DeleteFunc([]string{"avx512", "avx2", "neon", "generic"}, func(isa string) bool { return instructionSets[isa]() == nil })
}

// New returns a [*Device].
func New(options Options) (kernels.Device, error) {
	available := ISAs()
	isa := cmp.Or(options.ISA, os.Getenv("QUELL_ISA"), available[0])
	if !slices.Contains(available, isa) {
		return nil, fmt.Errorf("cpu: this processor cannot run instruction set %q: set QUELL_ISA to one of %v, or leave it unset", isa, available)
	}
	if options.Threads < 0 || options.Threads > MaxThreads {
		return nil, fmt.Errorf("cpu: cannot run on %d threads: ask for 1 to %d", options.Threads, MaxThreads)
	}
	d := &Device{
		set:      instructionSets[isa](),
		threads:  cmp.Or(options.Threads, min(runtime.GOMAXPROCS(0), MaxThreads)),
		buffers:  map[*buffer]bool{},
		programs: map[*program]bool{},
	}
	d.info = kernels.Info{
		ID:    "cpu",
		Name:  fmt.Sprintf("%d-thread %s CPU", d.threads, runtime.GOARCH),
		ISA:   isa,
		Align: 4,
		BF16:  isa == "avx512" && features.X86.HasAVX512BF16,
	}
	if isa == "generic" && runtime.GOARCH != "amd64" {
		d.info.ISA += "-" + runtime.GOARCH // Go fuses multiplications and additions there
	}
	return d, nil
}

// Info describes the device.
func (d *Device) Info() kernels.Info { return d.info }

// Write copies src to dst at offset.
func (d *Device) Write(dst kernels.Buffer, offset int, src []byte) error {
	window, err := d.window(dst, offset, len(src))
	copy(window, src)
	return err
}

// Read fills dst from src at offset.
func (d *Device) Read(dst []byte, src kernels.Buffer, offset int) error {
	window, err := d.window(src, offset, len(dst))
	copy(dst, window)
	return err
}

// Wait returns at once, since no work is ever pending.
func (d *Device) Wait() error { return nil }

// Close releases the device's programs and buffers.
func (d *Device) Close() error {
	d.mu.Lock()
	d.closed = true
	programs, buffers := slices.Collect(maps.Keys(d.programs)), slices.Collect(maps.Keys(d.buffers))
	d.mu.Unlock()
	for _, p := range programs {
		p.Close()
	}
	for _, b := range buffers {
		b.Free()
	}
	return nil
}
