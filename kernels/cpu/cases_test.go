package cpu_test

import (
	"flag"
	"fmt"
	"hash/crc32"
	"strings"
	"testing"

	"github.com/quell/quell/kernels"
	"github.com/quell/quell/kernels/cases"
	"github.com/quell/quell/kernels/cpu"
)

var large = flag.Bool("large", false, "check the large cases too")

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func open(t testing.TB, options cpu.Options) kernels.Device {
	device := must(cpu.New(options))
	t.Cleanup(func() {
		if err := device.Close(); err != nil {
			t.Error(err)
		}
	})
	return device
}

func types(device kernels.Device) []kernels.DType {
	if device.Info().BF16 {
		return []kernels.DType{kernels.F32, kernels.BF16}
	}
	return []kernels.DType{kernels.F32}
}

// witness sums up every byte that is read from its device.
type witness struct {
	kernels.Device
	sum uint32
}

func (w *witness) Read(dst []byte, src kernels.Buffer, offset int) error {
	err := w.Device.Read(dst, src, offset)
	w.sum += crc32.ChecksumIEEE(dst)
	return err
}

// checker holds two devices for each instruction set, with different threads.
type checker [][2]kernels.Device

func newChecker(t *testing.T) checker {
	var c checker
	for i, isa := range cpu.ISAs() {
		c = append(c, [2]kernels.Device{open(t, cpu.Options{ISA: isa, Threads: 1}), open(t, cpu.Options{ISA: isa, Threads: 7 - 2*i})})
	}
	return c
}

// check compares a case with the reference on each device and in each of its
// types, and the bits of the two thread counts. It lists the errors it measured.
func (devices checker) check(c cases.Case) (report string, err error) {
	for _, dtype := range types(devices[0][0]) {
		expected, err := cases.Expect(c, dtype)
		if err != nil {
			return report, err
		}
		for _, pair := range devices {
			info := pair[0].Info()
			if dtype == kernels.BF16 && !info.BF16 {
				continue
			}
			var relative float64
			witnesses := []*witness{{Device: pair[0]}, {Device: pair[1]}}
			for _, w := range witnesses {
				if relative, err = expected.Check(w); err != nil {
					return report, fmt.Errorf("%s, %s: %w", info.ISA, w.Info().Name, err)
				}
			}
			if witnesses[0].sum != witnesses[1].sum {
				return report, fmt.Errorf("%s in %v on %s: the bits depend on the number of threads", c.Name, dtype, info.ISA)
			}
			report += fmt.Sprintf(" %s/%v %.1e", info.ISA, dtype, relative)
		}
	}
	return report, nil
}

func (devices checker) run(t *testing.T, c cases.Case) {
	t.Run(c.Name, func(t *testing.T) {
		report, err := devices.check(c)
		if err != nil {
			t.Fatal(err)
		}
		t.Log(c.Name + report)
	})
}

func TestCases(t *testing.T) {
	devices := newChecker(t)
	for _, c := range cases.All() {
		if !c.Large || *large {
			devices.run(t, c)
		}
	}
}

// These layers pass the sizes at which the kernels start to work in blocks.
func TestBlockedLayers(t *testing.T) {
	devices := newChecker(t)
	for _, l := range []cases.Layer{
		{Input: kernels.Shape{N: 1, H: 5, W: 7, C: 290}, Outputs: 282, Window: kernels.Square(3, 1, 1), Options: cases.Bias | cases.Sums},
		{Input: kernels.Shape{N: 1, H: 33, W: 30, C: 122}, Outputs: 116, Window: kernels.Square(3, 1, 1), Options: cases.Sums},
		{Input: kernels.Shape{N: 1, H: 4, W: 5, C: 1100}, Outputs: 22, Window: kernels.Square(3, 1, 1), Options: cases.Gate},
		{Input: kernels.Shape{N: 5, H: 100, W: 102, C: 6}, Outputs: 8, Window: kernels.Square(3, 1, 1), Options: cases.Bias | cases.Sums},
		{Input: kernels.Shape{N: 2, H: 9, W: 35, C: 13}, Outputs: 5, Window: kernels.Square(3, 1, 0), Options: cases.Bias | cases.ReLU | cases.Sliced},
		{Input: kernels.Shape{N: 3, H: 6, W: 67, C: 5}, Outputs: 11, Window: kernels.Square(3, 1, 2), Options: cases.Sums | cases.AddInPlace | cases.Gate},
		{Input: kernels.Shape{N: 2, H: 33, W: 37, C: 34}, Outputs: 40, Window: kernels.Square(3, 1, 1), Options: cases.Bias | cases.AddInPlace},
		{Input: kernels.Shape{N: 70, H: 29, W: 26, C: 2}, Outputs: 3, Window: kernels.Square(3, 1, 1), Options: cases.Bias | cases.Sums},
		{Input: kernels.Shape{N: 1, H: 18, W: 20, C: 138}, Outputs: 270, Window: kernels.Square(2, 2, 0), Options: cases.Bias | cases.Sums},
		{Input: kernels.Shape{N: 101, H: 3, W: 3, C: 130}, Outputs: 53, Window: kernels.Square(3, 1, 0), Options: cases.Bias | cases.Sums},
		{Input: kernels.Shape{N: 3, H: 9, W: 9, C: 1090}, Outputs: 20, Window: kernels.Square(1, 1, 0), Options: cases.Bias | cases.Sums},
		{Input: kernels.Shape{N: 3, H: 27, W: 29, C: 6}, Outputs: 300, Window: kernels.Square(1, 1, 0), Options: cases.Bias | cases.Sums},
		{Input: kernels.Shape{N: 2, H: 6, W: 7, C: 128}, Outputs: 70, Window: kernels.Square(3, 2, 1), Options: cases.AddInPlace | cases.Gate},
		{Input: kernels.Shape{N: 2, H: 45, W: 41, C: 120}, Outputs: 120, Window: kernels.Square(3, 1, 1), Options: cases.Depthwise | cases.Bias | cases.Sums},
		{Input: kernels.Shape{N: 3, H: 2, W: 2, C: 52}, Outputs: 101, Window: kernels.Square(2, 1, 0), Options: cases.Bias | cases.Sums},
	} {
		for _, c := range l.Cases() {
			devices.run(t, c)
		}
	}
}

// allocationCounter is a device whose programs fail if a run allocates.
type allocationCounter struct{ kernels.Device }

type countedProgram struct{ kernels.Program }

func (d allocationCounter) Compile(ops []kernels.Op) (kernels.Program, error) {
	program, err := d.Device.Compile(ops)
	return countedProgram{program}, err
}

func (p countedProgram) Run(weightsChanged bool) (err error) {
	if n := testing.AllocsPerRun(3, func() { err = p.Program.Run(weightsChanged) }); n > 0 {
		return fmt.Errorf("%v allocations in a run", n)
	}
	return err
}

func TestRunAllocatesNothing(t *testing.T) {
	device := allocationCounter{open(t, cpu.Options{Threads: 2})}
	for _, c := range cases.All() {
		if c.Large {
			continue
		}
		// The repeated runs make the ops that update their operands fail the comparison.
		if _, err := cases.Check(device, c, types(device)[len(types(device))-1]); err != nil && strings.Contains(err.Error(), "allocations in a run") {
			t.Error(err)
		}
	}
}

func BenchmarkCases(b *testing.B) {
	device := open(b, cpu.Options{})
	for _, c := range cases.All() {
		for _, dtype := range types(device) {
			if c.Large {
				b.Run(c.Name+"/"+dtype.String(), func(b *testing.B) {
					timing := must(cases.Time(device, c, dtype))
					b.ReportMetric(float64(timing.Duration), "ns/op")
					b.ReportMetric(float64(timing.FLOP)/float64(timing.Duration), "GFLOP/s")
					b.ReportMetric(float64(timing.Bytes)/float64(timing.Duration), "GB/s")
				})
			}
		}
	}
}
