package standin_test

import (
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"runtime/debug"
	"slices"
	"strings"
	"testing"
	"unsafe"

	"github.com/quell/quell/kernels"
	"github.com/quell/quell/kernels/cuda/driver"
	"github.com/quell/quell/kernels/cuda/standin"
)

func TestLaunchLimits(t *testing.T) {
	r := newRig(t, standin.H100())
	p := r.problem("reverse_dynamic", none)
	for pattern, change := range map[string]func(*driver.Launch){
		"bounded to 64 threads":     func(l *driver.Launch) { l.Block[0] = 65 },
		"grid of 1 x 65536":         func(l *driver.Launch) { l.Grid[1] = 1 << 16 },
		"is allowed 49152":          func(l *driver.Launch) { l.Shared = 48<<10 + 1 },
		"takes 320 bytes .* not 28": func(l *driver.Launch) { l.Params = l.Params[:288] },
	} {
		l := *p.launch
		change(&l)
		wantError(t, r.stream.Launch(&l), driver.InvalidValue, pattern)
		_, err := must(driver.NewGraph()).AddKernel(&l, nil)
		wantError(t, err, driver.InvalidValue, pattern)
	}

	wantError(t, p.launch.Func.SetMaxShared(227<<10+1), driver.InvalidValue, "the card has 232448")
	r.ok(p.launch.Func.SetMaxShared(227 << 10))
	p.launch.Shared = 227 << 10
	if !must(r.solve(p)) {
		t.Error("wrong result with all of the shared memory")
	}

	p = r.problem("reverse_static", none)
	p.launch.Shared = 48 << 10
	_, err := r.solve(p)
	wantError(t, err, driver.LaunchFailed, "256 bytes of static shared memory do not fit")
}

func TestHostCannotReadDeviceMemory(t *testing.T) {
	r := newRig(t, standin.H100())
	p := upload(r, []float32{1})
	r.ok(r.stream.Synchronize())
	defer debug.SetPanicOnFault(debug.SetPanicOnFault(true))
	defer func() { _ = recover() }()
	t.Errorf("the host read %v", **(**float32)(unsafe.Pointer(&p)))
}

func TestKernelCannotReadHostOrFreedMemory(t *testing.T) {
	for pattern, source := range map[string]func(*rig) driver.Pointer{
		"0, which is not device memory": func(*rig) driver.Pointer { return 0 },
		"not device memory": func(*rig) driver.Pointer {
			return driver.Pointer(uintptr(unsafe.Pointer(&must(driver.AllocPinned(16))[0])))
		},
		"which is free": func(r *rig) driver.Pointer {
			p := must(driver.Alloc(16))
			r.ok(driver.Free(p))
			return p
		},
	} {
		r := newRig(t, standin.H100())
		r.ok(r.stream.Launch(r.launch("increment", 1, 1, probe{A: source(r), Out: must(driver.Alloc(16)), N: 4})))
		wantError(t, r.stream.Synchronize(), driver.IllegalAddress, pattern)
	}
}

func TestCallsNeedTheirContext(t *testing.T) {
	card := standin.H100()
	card.Count = 2
	r := newRig(t, card)
	p := must(driver.Alloc(16))

	elsewhere := make(chan error)
	go func() { elsewhere <- r.stream.Synchronize() }()
	wantError(t, <-elsewhere, driver.InvalidContext, "no current context")

	r.ok(must(must(driver.GetDevice(1)).RetainContext()).SetCurrent())
	if err := r.stream.Synchronize(); err == nil || !strings.Contains(err.Error(), "another context") {
		t.Errorf("a stream of another context gave %v", err)
	}
	wantError(t, must(driver.NewStream()).Memset(p, 0, 16), driver.InvalidValue, "do not fit an allocation")
}

func TestStreamsRunLate(t *testing.T) {
	r := newRig(t, standin.H100())
	a := integers(4, 1)
	for _, wait := range []bool{true, false} {
		p, other, uploaded := upload(r, a), must(driver.NewStream()), must(driver.NewEvent(false))
		r.ok(r.stream.Record(uploaded))
		if wait {
			r.ok(other.Wait(uploaded))
		}
		got := make([]float32, len(a))
		r.ok(other.CopyToHost(kernels.AsBytes(got), p))
		if slices.Equal(got, a) != wait {
			t.Errorf("with wait %v, another stream read %v", wait, got)
		}
	}

	p, staging := must(driver.Alloc(16)), must(driver.AllocPinned(16))
	copy(staging, kernels.AsBytes(a))
	r.ok(r.stream.CopyToDevice(p, staging))
	clear(staging)
	if slices.Equal(must(r.download(p, len(a))), a) {
		t.Error("reusing pinned memory too soon did no harm")
	}
}

func TestMissingGraphEdges(t *testing.T) {
	const n, length = 4, 4
	r := newRig(t, standin.H100())
	a := integers(n, 1)
	for missing := range length { // node 0 has no edge to miss
		g, from, after := must(driver.NewGraph()), upload(r, a), []driver.Node(nil)
		for i := range length {
			if i == missing {
				after = nil
			}
			to := must(driver.Alloc(4 * n))
			after = []driver.Node{must(g.AddKernel(r.launch("increment", 1, 1, probe{A: from, Out: to, N: n}), after))}
			from = to
		}
		r.ok(r.stream.LaunchGraph(must(g.Instantiate())))
		if got := must(r.download(from, n)); slices.Equal(got, plus(a, length)) != (missing == 0) {
			t.Errorf("without the edge to node %d, the result is %v", missing, got)
		}
	}
}

func TestFatbinNeedsCodeForTheCard(t *testing.T) {
	newRig(t, standin.GTX1080())
	_, err := driver.LoadModule(fatbin(52, 62, 80))
	wantError(t, err, driver.NoKernelImage, "no kernel image")
	_, err = driver.LoadModule(nil)
	wantError(t, err, driver.InvalidImage, "not an aligned fatbin")
}

func TestBuildFollowsTheSources(t *testing.T) {
	newRig(t, standin.H100())
	folder := t.TempDir()
	write := func(name, text string) {
		if err := os.WriteFile(filepath.Join(folder, name), []byte(text), 0o600); err != nil {
			t.Fatal(err)
		}
	}
	write("a.cu", `#include "a.cuh"`)
	write("a.cuh", "")
	before := must(standin.Environ(t.Context(), standin.H100(), folder))
	write("unused.cuh", "#error")
	if after := must(standin.Environ(t.Context(), standin.H100(), folder)); !slices.Equal(before, after) {
		t.Errorf("a header that nothing includes changed the build from %q to %q", before, after)
	}
	write("a.cuh", "#error changed")
	if _, err := standin.Environ(t.Context(), standin.H100(), folder); err == nil || !strings.Contains(err.Error(), "#error changed") {
		t.Errorf("a broken header gave %v", err)
	}
}

func TestEnvironServesAnotherProcess(t *testing.T) {
	const marker = "QUELL_STANDIN_TEST_CHILD"
	if os.Getenv(marker) != "" {
		runtime.LockOSThread()
		must(0, driver.Init())
		device := must(driver.GetDevice(0))
		must(0, must(device.RetainContext()).SetCurrent())
		t.Log(must(device.Name()), must(must(driver.LoadModule(fatbin(61))).Function("sum")).Name())
		return
	}
	newRig(t, standin.H100())
	variables := must(standin.Environ(t.Context(), standin.GTX1080(), "testdata/kernels"))
	child := exec.CommandContext(t.Context(), os.Args[0], "-test.v", "-test.run", t.Name())
	child.Env = slices.Concat(os.Environ(), variables, []string{marker + "=1"})
	if output, err := child.CombinedOutput(); err != nil || !strings.Contains(string(output), "GTX 1080 sum") {
		t.Errorf("%v:\n%s", err, output)
	}
}
