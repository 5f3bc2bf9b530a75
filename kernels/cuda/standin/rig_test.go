package standin_test

import (
	"encoding/binary"
	"runtime"
	"testing"

	"github.com/quell/quell/kernels"
	"github.com/quell/quell/kernels/cuda/driver"
	"github.com/quell/quell/kernels/cuda/standin"
)

// fault is Fault of testdata/kernels/probe.cuh.
type fault int32

const (
	none fault = iota
	noBarrier
	noSecondBarrier
	noSyncwarp
	uninitialised
	readPastEnd
	writeBeforeStart
	misaligned
	staticOverrun
	dynamicOverrun
	stuckBarrier
	stuckShuffle
	divideByZero
	noCopyWait
	shortCopyWait
	noFullWait
	wrongByteCount
	noEmptyWait
	earlyRelease
	earlyRead
	noProxyFence
	copiedMap
	unfencedTile
	noWgmmaFence
	earlyWrite
	noWgmmaWait
	idleWarp
)

// probe is Probe of testdata/kernels/probe.cuh.
type probe struct {
	MapA, MapB driver.TensorMap
	A, B, Out  driver.Pointer
	N          int32
	Fault      fault
	_          [32]byte
}

// rig is a current context with the test kernels and a stream.
type rig struct {
	testing.TB
	module driver.Module
	stream driver.Stream
}

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

// fatbin returns the headers of a fatbin with machine code for each architecture.
func fatbin(architectures ...uint32) []byte {
	type entry struct {
		Kind, Version uint16
		HeaderSize    uint32
		_             [20]byte
		Architecture  uint32
	}
	image := must(binary.Append([]byte{0x50, 0xed, 0x55, 0xba, 1, 0, 16, 0}, binary.LittleEndian, uint64(32*len(architectures))))
	for _, architecture := range architectures {
		image = must(binary.Append(image, binary.LittleEndian, entry{Kind: 2, HeaderSize: 32, Architecture: architecture}))
	}
	return image
}

func newRig(t testing.TB, card standin.Card) *rig {
	t.Helper()
	standin.Use(t, card, "testdata/kernels")
	runtime.LockOSThread()
	t.Cleanup(runtime.UnlockOSThread)
	r := &rig{TB: t}
	r.ok(driver.Init())
	r.ok(must(must(driver.GetDevice(0)).RetainContext()).SetCurrent())
	t.Cleanup(func() { r.ok(driver.Context(0).SetCurrent()) })
	r.module, r.stream = must(driver.LoadModule(fatbin(61, 90))), must(driver.NewStream())
	return r
}

func (r *rig) ok(err error) {
	r.Helper()
	if err != nil {
		r.Fatal(err)
	}
}

func upload[T any](r *rig, values []T) driver.Pointer {
	bytes := kernels.AsBytes(values)
	p := must(driver.Alloc(len(bytes)))
	r.ok(r.stream.CopyToDevice(p, bytes))
	return p
}

func (r *rig) download(p driver.Pointer, n int) ([]float32, error) {
	values := make([]float32, n)
	return values, r.stream.CopyToHost(kernels.AsBytes(values), p)
}

// launch returns a launch of one row of blocks.
func (r *rig) launch(kernel string, blocks, threads int, p probe) *driver.Launch {
	return &driver.Launch{
		Func: must(r.module.Function(kernel)), Grid: [3]int{blocks, 1, 1}, Block: [3]int{threads, 1, 1},
		Params: kernels.AsBytes([]probe{p}),
	}
}

// integers returns small whole numbers, on which arithmetic is exact in bfloat16 too.
func integers(n int, seed uint32) []float32 {
	values := make([]float32, n)
	for i := range values {
		values[i] = float32(kernels.Philox([2]uint32{seed}, [4]uint32{uint32(i)})[0]%17) - 8
	}
	return values
}

func each[T any](values []float32, f func(float32) T) []T {
	results := make([]T, len(values))
	for i, v := range values {
		results[i] = f(v)
	}
	return results
}

func plus(values []float32, step float32) []float32 {
	return each(values, func(v float32) float32 { return v + step })
}
