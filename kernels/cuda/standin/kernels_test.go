package standin_test

import (
	"errors"
	"fmt"
	"regexp"
	"slices"
	"testing"

	"github.com/quell/quell/kernels"
	"github.com/quell/quell/kernels/cuda/driver"
	"github.com/quell/quell/kernels/cuda/standin"
)

// problem is a launch of a test kernel, and what it should leave at out.
type problem struct {
	launch *driver.Launch
	out    driver.Pointer
	want   []float32
}

// solve reports whether the kernel gave the right result.
func (r *rig) solve(p problem) (bool, error) {
	r.ok(r.stream.Launch(p.launch))
	got, err := r.download(p.out, len(p.want))
	return slices.Equal(got, p.want), err
}

func (r *rig) problem(kernel string, f fault) problem {
	const n = 256
	a := integers(n, 1)
	p := probe{A: upload(r, a), B: upload(r, []uint32{0}), Out: must(driver.Alloc(4 * n)), N: n, Fault: f}
	switch kernel {
	case "increment":
		return problem{r.launch(kernel, 2, 64, p), p.Out, plus(a, 1)}
	case "reverse_static", "reverse_dynamic":
		for run := range slices.Chunk(a, 64) {
			slices.Reverse(run)
		}
		l := r.launch(kernel, 1, 64, p)
		l.Shared = 4 * 64
		return problem{l, p.Out, a}
	case "sum":
		var total float32
		for _, v := range a {
			total += v
		}
		return problem{r.launch(kernel, n/32, 32, p), p.Out, []float32{total}}
	case "rectify":
		l := r.launch(kernel, 1, 32, p)
		l.Shared = 512
		return problem{l, p.Out, each(a, func(v float32) float32 { return max(2*v, 0) })}
	case "multiply", "multiply_mma":
		return r.product(kernel, 128, f)
	default:
		return r.product(kernel, 200, f) // four steps, and boxes that overhang
	}
}

func (r *rig) product(kernel string, n int, f fault) problem {
	a, b, want := integers(n*n, 1), integers(n*n, 2), make([]float32, n*n)
	row, column := n, 1
	if kernel == "multiply_wgmma_transposed" {
		row, column = 1, n
	}
	for i := range want {
		for k := range n {
			want[i] += a[i/n*row+k*column] * b[i%n*row+k*column]
		}
	}
	p := probe{
		A: upload(r, each(a, kernels.ToBF16)), B: upload(r, each(b, kernels.ToBF16)),
		Out: must(driver.Alloc(4 * n * n)), N: int32(n), Fault: f,
	}
	tile, threads, shared := 64, 160, 4*64*128+32
	switch kernel {
	case "multiply":
		p.A, p.B, threads, shared = upload(r, a), upload(r, b), 256, 0
	case "multiply_mma":
		tile, threads, shared = 16, 32, 1024
	default:
		p.MapA, p.MapB = must(square(p.A, n).Encode()), must(square(p.B, n).Encode())
	}
	l := r.launch(kernel, kernels.CeilDiv(n, tile), threads, p)
	l.Grid[1], l.Shared = l.Grid[0], shared
	return problem{l, p.Out, want}
}

func square(base driver.Pointer, n int) driver.Tiling {
	return driver.Tiling{
		Type: driver.BFloat16, Base: base, Dims: []int{n, n, 1, 1}, Strides: []int{2 * n, 2 * n * n, 2 * n * n},
		Box: []int{64, 64, 1, 1}, Swizzle: driver.Swizzle128,
	}
}

func wantError(t testing.TB, err error, code driver.Code, pattern string) {
	t.Helper()
	if !errors.Is(err, code) || !regexp.MustCompile(pattern).MatchString(err.Error()) {
		t.Errorf("got error %v, want %v matching %q", err, code, pattern)
	}
}

func TestRightKernelsAreRightInEveryOrder(t *testing.T) {
	plain := []string{"increment", "reverse_static", "reverse_dynamic", "sum", "multiply"}
	tensor := []string{"multiply_mma", "multiply_wgmma", "multiply_wgmma_transposed", "rectify"}
	for card, names := range map[standin.Card][]string{standin.GTX1080(): plain, standin.H100(): append(tensor, plain...)} {
		for _, kernel := range names {
			t.Run(card.Name+"/"+kernel, func(t *testing.T) {
				r := newRig(t, card)
				p := r.problem(kernel, none)
				for launch := range 4 {
					r.ok(r.stream.Memset(p.out, 0xff, 4*len(p.want)))
					if right, err := r.solve(p); !right || err != nil {
						t.Fatalf("launch %d: right is %v, error %v", launch, right, err)
					}
				}
			})
		}
	}
}

func TestRacesGiveWrongResults(t *testing.T) {
	for _, c := range []struct {
		kernel string
		fault  fault
	}{
		{"reverse_static", noBarrier}, {"reverse_static", noSecondBarrier}, {"reverse_static", uninitialised},
		{"reverse_dynamic", noBarrier}, {"reverse_dynamic", noSecondBarrier}, {"reverse_dynamic", uninitialised},
		{"sum", noSyncwarp}, {"multiply_mma", noCopyWait}, {"multiply_mma", shortCopyWait},
		{"multiply_wgmma", earlyRelease}, {"multiply_wgmma", earlyRead},
	} {
		t.Run(fmt.Sprint(c.kernel, "/", c.fault), func(t *testing.T) {
			r := newRig(t, standin.H100())
			// Values that a right launch left in shared memory must not hide the fault.
			must(r.solve(r.problem(c.kernel, none)))
			for launch := range 4 {
				if must(r.solve(r.problem(c.kernel, c.fault))) {
					t.Errorf("launch %d gave the right result", launch)
				}
			}
		})
	}
}

func TestFaultsAreReported(t *testing.T) {
	for _, c := range []struct {
		kernel  string
		fault   fault
		code    driver.Code
		pattern string
	}{
		{"increment", readPastEnd, driver.IllegalAddress, `kernel increment at plain.cu:8.*read .* offset 10\d\d of an allocation of 1024 bytes`},
		{"increment", writeBeforeStart, driver.IllegalAddress, `write .* offset -\d+ of`},
		{"increment", misaligned, driver.MisalignedAddress, `only a multiple of 4`},
		{"increment", divideByZero, driver.LaunchFailed, `thread 0: integer division by zero`},
		{"reverse_static", staticOverrun, driver.IllegalAddress, `overruns a __shared__ variable`},
		{"reverse_dynamic", dynamicOverrun, driver.IllegalAddress, `offset 256 of 256 bytes of dynamic shared`},
		{"reverse_static", stuckBarrier, driver.LaunchFailed, `deadlock.*threads 1-63 wait at __syncthreads`},
		{"sum", stuckShuffle, driver.LaunchFailed, `deadlock.*threads 4-31 wait at a shuffle`},
		{"multiply_wgmma", wrongByteCount, driver.LaunchFailed, `deadlock.*wait at an mbarrier`},
		{"multiply_wgmma", noFullWait, driver.LaunchFailed, `got more in one phase`},
		{"multiply_wgmma", noEmptyWait, driver.LaunchFailed, `got more in one phase`},
		{"multiply_wgmma", noProxyFence, driver.LaunchFailed, `no fence.proxy.async`},
		{"multiply_wgmma", copiedMap, driver.IllegalAddress, `the tensor map is a copy`},
		{"multiply_wgmma", unfencedTile, driver.LaunchFailed, `wgmma reads shared memory that a thread wrote`},
		{"multiply_wgmma", noWgmmaFence, driver.LaunchFailed, `before any wgmma.fence`},
		{"multiply_wgmma", earlyWrite, driver.LaunchFailed, `an accumulator was written`},
		{"multiply_wgmma", noWgmmaWait, driver.LaunchFailed, `a wgmma that it never waited for`},
		{"multiply_wgmma", idleWarp, driver.LaunchFailed, `ran different wgmmas`},
	} {
		t.Run(fmt.Sprint(c.kernel, "/", c.fault), func(t *testing.T) {
			r := newRig(t, standin.H100())
			_, err := r.solve(r.problem(c.kernel, c.fault))
			wantError(t, err, c.code, c.pattern)
			_, err = driver.Alloc(1)
			wantError(t, err, c.code, c.pattern)
		})
	}
}

func TestGTX1080LacksNewInstructions(t *testing.T) {
	for kernel, instruction := range map[string]string{"multiply_mma": "cp.async", "rectify": "bfloat16"} {
		t.Run(kernel, func(t *testing.T) {
			r := newRig(t, standin.GTX1080())
			p := r.problem(kernel, none)
			_, err := square(p.out, 8).Encode()
			wantError(t, err, driver.NotSupported, "compute capability 9.0")
			_, err = r.solve(p)
			wantError(t, err, driver.IllegalInstruction, "6.1 has no "+instruction)
		})
	}
}

func TestCorruptSpoilsOnlyItsKernel(t *testing.T) {
	r := newRig(t, standin.H100())
	names := []string{"increment", "sum", "multiply_wgmma"}
	for _, corrupted := range names {
		standin.Corrupt(t, corrupted)
		for _, kernel := range names {
			if right := must(r.solve(r.problem(kernel, none))); right == (kernel == corrupted) {
				t.Errorf("with %s corrupted, %s is right: %v", corrupted, kernel, right)
			}
		}
	}
}

func BenchmarkProducts(b *testing.B) {
	const n = 256
	for _, kernel := range []string{"multiply", "multiply_mma", "multiply_wgmma"} {
		b.Run(kernel, func(b *testing.B) {
			r := newRig(b, standin.H100())
			p := r.product(kernel, n, none)
			for b.Loop() {
				r.ok(r.stream.Launch(p.launch))
				r.ok(r.stream.Synchronize())
			}
			b.ReportMetric(2*n*n*n*float64(b.N)/float64(b.Elapsed().Nanoseconds()), "GFLOP/s")
		})
	}
}
