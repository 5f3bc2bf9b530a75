package nn

import (
	"bytes"
	"fmt"
	"math"
	"math/rand/v2"
	"testing"

	"gorgonia.org/gorgonia"

	"github.com/quell/quell/kernels"
	"github.com/quell/quell/kernels/cpu"
	"github.com/quell/quell/kernels/reference"
)

// The architecture "zoo" has every layer, and the joins that NANet lacks. Its
// option Norm is "none" to leave out dropout, whose masks differ on a TapeMachine.
func init() {
	Register(Definition{Architecture: Architecture{Name: "zoo", Width: 4}, Size: 9, Build: func(b *Builder, x *gorgonia.Node, spec Spec) Outputs {
		width, same := spec.Architecture.Width, kernels.Square(3, 1, 1)
		stem := b.ReLU(b.BatchNorm("stem.norm", b.Conv("stem", x, width, same, WithBias)))
		left := b.Conv("left", stem, width, kernels.Square(1, 1, 0), WithBias)
		right := b.BatchNorm("right.norm", b.ReLU(b.Conv("right", stem, width, same, NoBias)))
		joined := b.Add(b.ReLU(b.Add(left, right)), b.ReLU6(b.DepthwiseConv("apart", stem, same, WithBias)))

		tall := kernels.Window{Rows: kernels.Axis{Size: 3, Stride: 2, Pad: 1}, Cols: kernels.Axis{Size: 2, Stride: 2}}
		low := b.Add(b.MaxPool(joined, tall), b.AvgPool(joined, tall))
		up := b.PadLike(b.ReLU(b.ConvTranspose("up", low, 3, kernels.Square(2, 2, 0), WithBias)), joined)
		restored := b.Conv("head", b.Concat(b.Concat(joined, up), x, joined), spec.Channels, same, WithBias)

		features := b.Concat(b.AdaptiveAvgPool(restored, 2, 3), b.AdaptiveMaxPool(low, 2, 3))
		hidden := b.ReLU(b.Dense("hidden", features, 7, WithBias))
		if spec.Architecture.Norm != "none" {
			hidden = b.Dropout(hidden, 0.25)
		}
		return Outputs{Restored: restored, Logits: b.Dense("logits", hidden, len(spec.Classes), NoBias)}
	}})
}

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func testSpec(name string, width int, norm string, rows, cols int) Spec {
	return Spec{
		Architecture: Architecture{Name: name, Denoiser: must(Preset(name)).Architecture.Denoiser, Width: width, Norm: norm}, Height: rows, Width: cols, Channels: 3,
		Classes: []string{"a", "b", "c", "d", "e"}, Mean: []float64{0.5, 0.4, 0.6}, Std: []float64{0.3, 0.25, 0.2},
	}
}

func zooModel() *Model { return must(NewModel(testSpec("zoo", 4, "", 9, 7), 1)) }

func randomBatch(spec Spec, n int, seed uint64) Batch {
	random := rand.New(rand.NewPCG(seed, 1))
	b := Batch{Images: make([]uint8, spec.images(n).Len())}
	for i := range b.Images {
		b.Images[i] = uint8(random.Uint32())
	}
	for range n {
		b.Labels = append(b.Labels, random.Int32N(int32(len(spec.Classes))))
		b.Weights = append(b.Weights, 0.5+random.Float32())
	}
	return b
}

func adam(batch int) TrainOptions {
	return TrainOptions{Batch: batch, MSEWeight: 2, Update: kernels.Update{Beta2: 0.999, Epsilon: 1e-8}}
}

func adamStep(index int) kernels.Step {
	return kernels.Step{
		Key: [2]uint32{7, 8}, Index: uint32(index), LearningRate: 0.01, Beta1: 0.9,
		Correction1: float32(1 - math.Pow(0.9, float64(index+1))), Correction2: float32(1 - math.Pow(0.999, float64(index+1))),
	}
}

func newTrainer(t *testing.T, device kernels.Device, model *Model, options TrainOptions) *Trainer {
	t.Helper()
	trainer, err := NewTrainer(device, model, options)
	check(t, err)
	t.Cleanup(trainer.Close)
	return trainer
}

func newCPU(t *testing.T) kernels.Device {
	device := must(cpu.New(cpu.Options{}))
	t.Cleanup(func() { check(t, device.Close()) })
	return device
}

func valuesOf(m *Model, p *parameter, of part) []float32 {
	data := make([]float32, p.shape.Len())
	m.source(data, p, of, 0)
	return data
}

func stateOf(m *Model) []byte {
	var file bytes.Buffer
	if err := m.WriteState(&file); err != nil {
		panic(err)
	}
	return file.Bytes()
}

// expectClose allows an error of tolerance times the largest wanted value, or
// times 0.01 for values that are zero but for rounding.
func expectClose[T float32 | float64](t *testing.T, what string, got, want []T, tolerance float64) {
	t.Helper()
	if len(got) != len(want) || len(want) == 0 {
		t.Fatalf("%s: %d values, want %d", what, len(got), len(want))
	}
	worst, largest := 0.0, 0.01
	for i := range want {
		worst, largest = max(worst, math.Abs(float64(got[i]-want[i]))), max(largest, math.Abs(float64(want[i])))
	}
	if near := worst <= tolerance*largest; !near {
		t.Errorf("%s: off by %.3g where the largest value is %.3g", what, worst, largest)
	}
}

// poser is the reference device with another name, alignment and capacity. It
// holds activations to that alignment, and records its runs.
type poser struct {
	kernels.Device
	id              string
	align, capacity int
	runs            []string // each program's first op, and whether its weights had changed
}

func pose(id string, align, capacity int) *poser {
	return &poser{Device: reference.New(), id: id, align: align, capacity: capacity}
}

func (d *poser) Info() kernels.Info { return kernels.Info{ID: d.id, Align: d.align, BF16: true} }

func (d *poser) Memory() kernels.Memory {
	memory := d.Device.Memory()
	memory.Free = d.capacity - memory.Used
	return memory
}

func (d *poser) Alloc(bytes int) (kernels.Buffer, error) {
	if free := d.Memory().Free; bytes > free {
		return nil, &kernels.OutOfMemoryError{Device: d.id, Need: bytes, Free: free}
	}
	return d.Device.Alloc(bytes)
}

func (d *poser) Compile(ops []kernels.Op) (kernels.Program, error) {
	activations := map[string]bool{"X": true, "Y": true, "DX": true, "DY": true, "Add": true, "Gate": true, "Input": true, "Target": true}
	for _, op := range ops {
		name := kernels.Name(op)
		for _, operand := range kernels.Operands(op) {
			x := operand.Tensor
			aligned := x.Offset%16 == 0 && x.Stride == x.C
			if activations[operand.Name] && name != "Tally" && name != "SquaredNorm" {
				aligned = name == "Copy" || x.Offset%d.align == 0 && x.Stride*x.Type.Size()%d.align == 0
			}
			if !aligned {
				return nil, fmt.Errorf("%s.%s is misaligned: %+v", name, operand.Name, *x)
			}
		}
	}
	program, err := d.Device.Compile(ops)
	return &posedProgram{Program: program, device: d, first: kernels.Name(ops[0])}, err
}

type posedProgram struct {
	kernels.Program
	device *poser
	first  string
}

func (p *posedProgram) Run(weightsChanged bool) error {
	p.device.runs = append(p.device.runs, fmt.Sprint(p.first, " ", weightsChanged))
	return p.Program.Run(weightsChanged)
}
