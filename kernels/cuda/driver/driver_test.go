package driver_test

import (
	"bytes"
	"errors"
	"runtime"
	"slices"
	"strings"
	"testing"

	"github.com/quell/quell/kernels"
	"github.com/quell/quell/kernels/cuda/driver"
	"github.com/quell/quell/kernels/cuda/standin"
)

// fatbin is the headers of a fatbin with machine code for sm_90.
const fatbin = "\x50\xed\x55\xba\x01\x00\x10\x00\x20\x00\x00\x00\x00\x00\x00\x00" +
	"\x02\x00\x01\x01\x20\x00\x00\x00\x00\x00\x00\x00\x00\x00\x00\x00\x00\x00\x00\x00\x00\x00\x00\x00\x00\x00\x00\x00\x5a\x00\x00\x00"

// elements is the number of threads in a launch of scale.
const elements = 2 * 3 * 4 * 5 * 6 * 7

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func ok(t *testing.T, errs ...error) {
	t.Helper()
	if err := errors.Join(errs...); err != nil {
		t.Fatal(err)
	}
}

func wantError(t *testing.T, err error, code driver.Code, text string) {
	t.Helper()
	if !errors.Is(err, code) || !strings.Contains(err.Error(), text) {
		t.Errorf("got error %v, want %v with %q", err, code, text)
	}
}

// open makes the card's context current, and returns a stream and the kernel scale.
func open(t *testing.T, card standin.Card) (driver.Stream, driver.Function) {
	t.Helper()
	standin.Use(t, card, "testdata")
	runtime.LockOSThread()
	ok(t, driver.Init())
	device := must(driver.GetDevice(0))
	ok(t, must(device.RetainContext()).SetCurrent())
	stream, module := must(driver.NewStream()), must(driver.LoadModule([]byte(fatbin)))
	t.Cleanup(func() {
		ok(t, stream.Destroy(), module.Unload(), device.ReleaseContext())
		runtime.UnlockOSThread()
	})
	return stream, must(module.Function("scale"))
}

func scale(f driver.Function, x driver.Pointer, factor, shift float32) *driver.Launch {
	type params struct {
		X             driver.Pointer
		Factor, Shift float32
	}
	return &driver.Launch{
		Func: f, Grid: [3]int{2, 3, 4}, Block: [3]int{5, 6, 7}, Shared: 4 * 5 * 6 * 7,
		Params: kernels.AsBytes([]params{{x, factor, shift}}),
	}
}

func zeros(t *testing.T, s driver.Stream) driver.Pointer {
	t.Helper()
	x := must(driver.Alloc(4 * elements))
	ok(t, s.Memset(x, 0, 4*elements))
	return x
}

func wantAll(t *testing.T, s driver.Stream, x driver.Pointer, want float32) {
	t.Helper()
	got := make([]float32, elements)
	ok(t, s.CopyToHost(kernels.AsBytes(got), x))
	if i := slices.IndexFunc(got, func(v float32) bool { return v != want }); i >= 0 {
		t.Errorf("element %d is %v, want %v", i, got[i], want)
	}
}

func TestDeviceDescribesItself(t *testing.T) {
	want := standin.H100()
	want.Count, want.Minor, want.Driver = 3, 1, 12040
	open(t, want)
	d := must(driver.GetDevice(2))
	got := standin.Card{
		Name: must(d.Name()), Major: must(d.Attribute(driver.ComputeMajor)), Minor: must(d.Attribute(driver.ComputeMinor)),
		Multiprocessors: must(d.Attribute(driver.Multiprocessors)), Shared: must(d.Attribute(driver.SharedMemoryOptIn)),
		Memory: must(d.TotalMemory()), Driver: must(driver.Version()), Count: must(driver.DeviceCount()),
	}
	if got != want {
		t.Errorf("got %+v, want %+v", got, want)
	}
	for _, ordinal := range []int{-1, 3, 1 << 32} {
		_, err := driver.GetDevice(ordinal)
		wantError(t, err, driver.InvalidDevice, "CUDA_ERROR_INVALID_DEVICE")
	}
}

func TestNoDevice(t *testing.T) {
	card := standin.H100()
	card.Count = 0
	standin.Use(t, card, "")
	wantError(t, driver.Init(), driver.NoDevice, "cuInit: no CUDA-capable device is detected (CUDA_ERROR_NO_DEVICE)")
}

func TestOutOfMemory(t *testing.T) {
	card := standin.H100()
	card.Memory = 1000
	open(t, card)
	p := must(driver.Alloc(600))
	if free, total, err := driver.MemoryInfo(); free != 400 || total != 1000 || err != nil {
		t.Errorf("got %d of %d bytes free, and error %v", free, total, err)
	}
	_, err := driver.Alloc(600)
	wantError(t, err, driver.OutOfMemory, "CUDA_ERROR_OUT_OF_MEMORY")
	ok(t, driver.Free(p))
	must(driver.Alloc(1000))
}

func TestCopies(t *testing.T) {
	s, _ := open(t, standin.H100())
	a, b, pinned := must(driver.Alloc(8)), must(driver.Alloc(8)), must(driver.AllocPinned(8))
	text := []byte("abcd")
	ok(t, s.CopyToDevice(a, text), s.CopyToDevice(0, nil), s.Memset(b, '-', 8))
	clear(text)
	ok(t, s.Copy(b+2, a+1, 3), s.CopyToHost(pinned, b), driver.Synchronize())
	if !bytes.Equal(pinned, []byte("--bcd---")) {
		t.Errorf("got %q", pinned)
	}
	wantError(t, s.CopyToDevice(a+1, pinned), driver.InvalidValue, "offset 1 of an allocation of 8 bytes")
	ok(t, driver.FreePinned(pinned))
}

func TestLaunchBetweenEvents(t *testing.T) {
	s, f := open(t, standin.H100())
	x, start, end := zeros(t, s), must(driver.NewEvent(true)), must(driver.NewEvent(true))
	l := scale(f, x, 2, 3)
	ok(t, s.Record(start), s.Launch(l), s.Launch(l), s.Record(end))
	clear(l.Params)
	ok(t, end.Synchronize())
	if elapsed := must(end.Since(start)); elapsed <= 0 {
		t.Errorf("the launches took %v", elapsed)
	}
	wantAll(t, s, x, 9)
	ok(t, start.Destroy(), end.Destroy())
}

func TestBadLaunches(t *testing.T) {
	s, f := open(t, standin.H100())
	for text, change := range map[string]func(*driver.Launch){
		"scale takes 16 bytes of parameters, not 12": func(l *driver.Launch) { l.Params = l.Params[:12] },
		"scale takes 16 bytes of parameters, not 24": func(l *driver.Launch) { l.Params = make([]byte, 24) },
		"grid [2 0 4]":          func(l *driver.Launch) { l.Grid[1] = 0 },
		"grid [4294967297 3 4]": func(l *driver.Launch) { l.Grid[0] = 1<<32 + 1 },
	} {
		l := scale(f, 0, 1, 0)
		change(l)
		wantError(t, s.Launch(l), driver.InvalidValue, text)
	}
	_, err := must(driver.LoadModule([]byte(fatbin))).Function("absent")
	wantError(t, err, driver.NotFound, "CUDA_ERROR_NOT_FOUND")
}

func TestGraphFollowsItsEdges(t *testing.T) {
	s, f := open(t, standin.H100())
	x, g := zeros(t, s), must(driver.NewGraph())
	first := must(g.AddKernel(scale(f, x, 1, 1), nil))
	second := must(g.AddKernel(scale(f, x, 2, 0), []driver.Node{first}))
	third := must(g.AddKernel(scale(f, x, 1, 5), nil))
	ok(t, g.AddProgrammaticEdge(second, third))
	wantError(t, g.AddProgrammaticEdge(first, second), driver.InvalidValue, "there already")
	e := must(g.Instantiate())
	ok(t, g.Destroy(), s.LaunchGraph(e), s.LaunchGraph(e), e.Destroy())
	wantAll(t, s, x, 21)
}

func TestOldDriverStillLaunches(t *testing.T) {
	card := standin.H100()
	card.Driver = 12000
	s, f := open(t, card)
	x, g := zeros(t, s), must(driver.NewGraph())
	first, second := must(g.AddKernel(scale(f, x, 1, 1), nil)), must(g.AddKernel(scale(f, x, 1, 1), nil))
	wantError(t, g.AddProgrammaticEdge(first, second), driver.DriverTooOld, "NEWER_DRIVER")
	ok(t, s.LaunchGraph(must(g.Instantiate())))
	wantAll(t, s, x, 2)
}

func TestBadTilings(t *testing.T) {
	open(t, standin.H100())
	good := driver.Tiling{Type: driver.BFloat16, Base: 256, Dims: []int{64, 3}, Strides: []int{128}, Box: []int{64, 8}}
	must(good.Encode())
	for text, change := range map[string]func(*driver.Tiling){
		"one rank":  func(t *driver.Tiling) { t.Strides = []int{2, 128} },
		"a base":    func(t *driver.Tiling) { t.Base = 8 },
		"strides":   func(t *driver.Tiling) { t.Strides = []int{130} },
		"a box":     func(t *driver.Tiling) { t.Box = []int{64, 257} },
		"swizzle":   func(t *driver.Tiling) { t.Swizzle = driver.Swizzle64 },
		"dimension": func(t *driver.Tiling) { t.Dims = []int{64, 0} },
	} {
		tiling := good
		change(&tiling)
		_, err := tiling.Encode()
		wantError(t, err, driver.InvalidValue, text)
	}
}

func TestHotCallsAllocateNothing(t *testing.T) {
	s, f := open(t, standin.H100())
	x, g, event := zeros(t, s), must(driver.NewGraph()), must(driver.NewEvent(false))
	l, host := scale(f, x, 1, 0), make([]byte, 64)
	must(g.AddKernel(l, nil))
	e, context := must(g.Instantiate()), must(driver.Device(0).RetainContext())
	for name, call := range map[string]func() error{
		"SetCurrent":   context.SetCurrent,
		"Launch":       func() error { return s.Launch(l) },
		"LaunchGraph":  func() error { return s.LaunchGraph(e) },
		"CopyToDevice": func() error { return s.CopyToDevice(x, host) },
		"CopyToHost":   func() error { return s.CopyToHost(host, x) },
		"Record":       func() error { return s.Record(event) },
		"Wait":         func() error { return s.Wait(event) },
		"Synchronize":  s.Synchronize,
	} {
		// The average is rounded down, which absorbs what the race detector makes sync.Pool drop.
		if allocations := testing.AllocsPerRun(100, func() { must(0, call()) }); allocations != 0 {
			t.Errorf("%s allocates %v times", name, allocations)
		}
	}
}
