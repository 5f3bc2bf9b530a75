package cpu_test

import (
	"errors"
	"math"
	"runtime"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/quell/quell/kernels"
	"github.com/quell/quell/kernels/cases"
	"github.com/quell/quell/kernels/cpu"
)

func wantError(t *testing.T, err error, text string) {
	t.Helper()
	if err == nil || !strings.Contains(err.Error(), text) {
		t.Errorf("got error %v, want one that says %q", err, text)
	}
}

// upload returns a tensor of the given shape that is filled with value.
func upload(device kernels.Device, s kernels.Shape, value float32) kernels.Tensor {
	t := kernels.Dense(must(device.Alloc(4*s.Len())), 0, kernels.F32, s)
	return must(t, device.Write(t.Buffer, 0, kernels.AsBytes(slices.Repeat([]float32{value}, s.Len()))))
}

func download(device kernels.Device, t kernels.Tensor) []float32 {
	values := make([]float32, t.Len())
	return must(values, device.Read(kernels.AsBytes(values), t.Buffer, 0))
}

func TestOptions(t *testing.T) {
	t.Setenv("QUELL_ISA", "generic")
	if info := open(t, cpu.Options{}).Info(); !strings.HasPrefix(info.ISA, "generic") || info.BF16 {
		t.Errorf("QUELL_ISA=generic gave %+v", info)
	}
	if best := cpu.ISAs()[0]; !strings.HasPrefix(open(t, cpu.Options{ISA: best}).Info().ISA, best) {
		t.Error("QUELL_ISA overrode Options.ISA")
	}
	_, err := cpu.New(cpu.Options{ISA: "mmx"})
	wantError(t, err, `"mmx"`)
	_, err = cpu.New(cpu.Options{Threads: -1})
	wantError(t, err, "-1 threads")
}

func TestMemory(t *testing.T) {
	device := open(t, cpu.Options{})
	x := upload(device, kernels.Vector(1000), 1)
	program := must(device.Compile([]kernels.Op{&kernels.ChannelSum{X: x, Sum: upload(device, x.Shape, 0)}}))
	used := device.Memory().Used
	program.Close()
	x.Buffer.Free()
	if now := device.Memory(); used <= 8000 || now.Used != 4000 || now.Peak != used || now.Free <= 0 {
		t.Errorf("used %d, and then %+v", used, now)
	}
	for _, bytes := range []int{min(device.Memory().Free, math.MaxInt/2) * 2, math.MaxInt} {
		var shortage *kernels.OutOfMemoryError
		if _, err := device.Alloc(bytes); !errors.As(err, &shortage) || shortage.Need != bytes {
			t.Errorf("Alloc(%d): %v", bytes, err)
		}
	}
}

func TestMisuseIsRefused(t *testing.T) {
	device, other := open(t, cpu.Options{ISA: "generic"}), open(t, cpu.Options{})
	x, y := upload(device, kernels.Vector(8), 1), upload(device, kernels.Vector(8), 0)
	compile := func(x kernels.Tensor) error {
		_, err := device.Compile([]kernels.Op{&kernels.Copy{X: x, Y: y}})
		return err
	}
	wantError(t, compile(upload(other, x.Shape, 1)), "another device")
	wantError(t, compile(x.Channels(1, 8)), "outside a buffer")
	wantError(t, compile(x.Channels(0, 0)), "empty")
	wantError(t, compile(kernels.Dense(x.Buffer, 0, kernels.BF16, x.Shape)), "use fp32")
	wantError(t, device.Write(x.Buffer, 30, make([]byte, 4)), "outside a buffer")

	program := must(device.Compile([]kernels.Op{&kernels.Copy{X: x, Y: y}}))
	x.Buffer.Free()
	wantError(t, program.Run(false), "released")
	wantError(t, errors.Join(device.Close(), device.Read(make([]byte, 4), y.Buffer, 0)), "released")
	_, err := device.Alloc(4)
	wantError(t, err, "released")
}

func TestProgramsRunAtOnce(t *testing.T) {
	device := open(t, cpu.Options{Threads: 3})
	layer := cases.Layer{Input: kernels.Shape{N: 3, H: 20, W: 20, C: 16}, Outputs: 16, Window: kernels.Square(3, 1, 1), Options: cases.Bias | cases.Sums}
	var runs sync.WaitGroup
	for _, c := range layer.Cases() {
		expected := must(cases.Expect(c, kernels.F32))
		for range 3 {
			runs.Go(func() {
				if _, err := expected.Check(device); err != nil {
					t.Error(err)
				}
			})
		}
	}
	runs.Wait()
}

// helpers counts the goroutines that serve programs, and those of them asleep.
func helpers() (all, asleep int) {
	stacks := make([]byte, 1<<20)
	for stack := range strings.SplitSeq(string(stacks[:runtime.Stack(stacks, true)]), "\n\n") {
		if strings.Contains(stack, "cpu.newTeam") {
			all++
			asleep += strings.Count(stack, "[chan receive")
		}
	}
	return all, asleep
}

func TestHelpersSleepWhenIdleAndEndOnClose(t *testing.T) {
	await := func(want int) {
		t.Helper()
		for deadline := time.Now().Add(time.Minute); ; time.Sleep(time.Millisecond) {
			all, asleep := helpers()
			if all == want && asleep == want {
				return
			}
			if time.Now().After(deadline) {
				t.Fatalf("%d helpers, %d asleep; want %d", all, asleep, want)
			}
		}
	}
	device, s := open(t, cpu.Options{Threads: 4}), kernels.Shape{N: 8, H: 32, W: 32, C: 32}
	program := must(device.Compile([]kernels.Op{&kernels.Copy{X: upload(device, s, 1), Y: upload(device, s, 0)}}))
	if times := must(program.Profile()); len(times) != 1 {
		t.Errorf("the profile of one op is %v", times)
	}
	await(3)
	program.Close()
	await(0)
}

func TestDenormalsAreFlushedOnlyInsideARun(t *testing.T) {
	if runtime.GOARCH != "amd64" {
		t.Skip("denormal numbers are slow only on amd64")
	}
	runtime.LockOSThread()
	defer runtime.UnlockOSThread()
	device, s := open(t, cpu.Options{Threads: 3}), kernels.Shape{N: 8, H: 64, W: 64, C: 32}
	x, y := upload(device, s, 1e-40), upload(device, s, 1)
	program := must(device.Compile([]kernels.Op{&kernels.Copy{X: x, Y: y, Epilogue: kernels.Epilogue{Add: x}}}))
	if sum := slices.Max(download(device, must(y, program.Run(false)))); sum != 0 {
		t.Errorf("the kernels added denormal numbers, to %g", sum)
	}
	if tiny := download(device, x)[0]; math.Float32bits(tiny+tiny) == 0 {
		t.Error("the caller's thread still flushes denormal numbers")
	}
}

func TestInferenceKeepsPackedWeights(t *testing.T) {
	device, s := open(t, cpu.Options{}), kernels.Shape{N: 1, H: 4, W: 4, C: 8}
	op := &kernels.Conv{X: upload(device, s, 1), W: upload(device, kernels.Shape{N: 8, H: 1, W: 1, C: 8}, 1), Y: upload(device, s, 0), Window: kernels.Square(1, 1, 0)}
	program := must(device.Compile([]kernels.Op{op}))
	var got []float32
	for _, weightsChanged := range []bool{false, false, true} {
		got = append(got, download(device, must(op.Y, program.Run(weightsChanged)))[0])
		must(0, device.Write(op.W.Buffer, 0, make([]byte, op.W.Bytes())))
	}
	if want := []float32{8, 8, 0}; !slices.Equal(got, want) {
		t.Errorf("got %v, want %v", got, want)
	}
}

func TestPeakFLOPS(t *testing.T) {
	device := open(t, cpu.Options{}).(*cpu.Device)
	for _, dtype := range []kernels.DType{kernels.F32, kernels.BF16, kernels.F64} {
		if peak := device.PeakFLOPS(dtype); (peak > 0) != slices.Contains(types(device), dtype) {
			t.Errorf("the peak in %v is %g", dtype, peak)
		}
	}
}
