package cuda

import (
	"bytes"
	"errors"
	"math"
	"math/rand/v2"
	"testing"

	"github.com/quell/quell/kernels"
	"github.com/quell/quell/kernels/cpu"
	"github.com/quell/quell/kernels/cuda/standin"
	"github.com/quell/quell/nn"
	"github.com/quell/quell/solvers/optim"
	"gorgonia.org/gorgonia"
)

// The presets have too many layers to tune under the stand-in. This has
// each of their ops once, and a dense layer large enough for an update of its own.
func init() {
	nn.Register(nn.Definition{
		Architecture: nn.Architecture{Name: "miniature", Width: 32},
		Size:         8,
		Build: func(b *nn.Builder, images *gorgonia.Node, spec nn.Spec) nn.Outputs {
			width, same, halve := spec.Architecture.Width, kernels.Square(3, 1, 1), kernels.Square(2, 2, 0)
			skip := b.ReLU(b.BatchNorm("norm", b.Conv("first", images, width, same, nn.NoBias)))
			x := b.ReLU(b.Conv("middle", b.MaxPool(skip, halve), width, same, nn.WithBias))
			x = b.ReLU(b.Add(x, b.BatchNorm("residual", b.ReLU6(b.DepthwiseConv("each", x, same, nn.NoBias)))))
			x = b.Concat(skip, b.ConvTranspose("up", x, width, halve, nn.WithBias))
			restored := b.Conv("head", x, spec.Channels, kernels.Square(1, 1, 0), nn.WithBias)
			x = b.Dropout(b.ReLU(b.Dense("wide", x, ownUpdate/(8*8*2*width), nn.WithBias)), 0.2)
			return nn.Outputs{Restored: restored, Logits: b.Dense("logits", x, len(spec.Classes), nn.WithBias)}
		},
	})
}

const (
	trainingBatch = 4
	trainingSteps = 6
)

func miniature(t *testing.T) *nn.Model {
	t.Helper()
	spec, err := nn.Preset("miniature")
	if err != nil {
		t.Fatal(err)
	}
	spec.Classes, spec.Channels, spec.Mean, spec.Std = []string{"a", "b"}, 1, []float64{0.5}, []float64{0.3}
	model, err := nn.NewModel(spec, 1)
	if err != nil {
		t.Fatal(err)
	}
	return model
}

// trainSteps takes steps [from, to), and returns each one's loss and the state at the end.
func trainSteps(t *testing.T, d kernels.Device, model *nn.Model, dtype kernels.DType, config optim.Config, from, to int) (losses []float64, state []byte) {
	t.Helper()
	trainer, err := nn.NewTrainer(d, model, nn.TrainOptions{Batch: trainingBatch, Precision: dtype, Update: config.Update(), MSEWeight: 1})
	if err != nil {
		t.Fatal(err)
	}
	defer trainer.Close()
	batch := nn.Batch{Images: make([]uint8, trainingBatch*8*8), Labels: []int32{0, 1, 1, 0}}
	random := rand.New(rand.NewPCG(1, 2))
	for i := range batch.Images {
		batch.Images[i] = uint8(random.IntN(256))
	}
	for step := from; step < to; step++ {
		if step == 3 && from > 0 { // a profiled step is a step like any other
			_, err = trainer.Profile(batch, config.Step(7, step, trainingSteps))
		} else {
			err = trainer.Step(batch, config.Step(7, step, trainingSteps))
		}
		if err != nil {
			t.Fatal(err)
		}
		// Reading the losses writes to the weights' buffer, after which the next step
		// packs them all afresh. The steps in between rely on the optimizer's copies.
		if step%3 == 2 || step == to-1 {
			sums, err := trainer.Losses()
			if err != nil {
				t.Fatal(err)
			}
			losses = append(losses, (sums.CrossEntropy+sums.MSE)/float64(sums.Samples))
		}
	}
	trained, err := trainer.Snapshot(true)
	if err != nil {
		t.Fatal(err)
	}
	var file bytes.Buffer
	if err := trained.WriteState(&file); err != nil {
		t.Fatal(err)
	}
	return losses, file.Bytes()
}

func TestTrainingTracksTheCPUAndResumesExactly(t *testing.T) {
	host, err := cpu.New(cpu.Options{})
	if err != nil {
		t.Fatal(err)
	}
	defer func() { _ = host.Close() }()
	inEachPrecision(t, func(t *testing.T, d *Device, dtype kernels.DType) {
		for _, maxNorm := range []float64{0, 0.5} {
			config := optim.Default(optim.AdamW)
			config.LearningRate, config.MaxNorm = 3e-4, maxNorm
			want, _ := trainSteps(t, host, miniature(t), kernels.F32, config, 0, trainingSteps)
			got, whole := trainSteps(t, d, miniature(t), dtype, config, 0, trainingSteps)
			tolerance := map[kernels.DType]float64{kernels.F32: 1e-4, kernels.BF16: 2e-2}[dtype]
			for i := range want {
				if !(math.Abs(got[i]-want[i]) <= tolerance*want[i]) {
					t.Errorf("clipping at %v: the losses are %v, and on the CPU %v", maxNorm, got, want)
				}
			}
			if !(want[1] < 0.9*want[0]) {
				t.Fatalf("the losses %v fall too little to tell a stale weight from a fresh one", want)
			}

			_, paused := trainSteps(t, d, miniature(t), dtype, config, 0, 2)
			model, err := nn.ReadModel(paused)
			if err != nil {
				t.Fatal(err)
			}
			if _, resumed := trainSteps(t, d, model, dtype, config, 2, trainingSteps); !bytes.Equal(resumed, whole) {
				t.Errorf("clipping at %v: a resumed run ends in another state", maxNorm)
			}
		}
	})
}

func TestAStepAllocatesNothing(t *testing.T) {
	pose(t, smallH100())
	config := optim.Default(optim.Adam)
	trainer, err := nn.NewTrainer(open(t, nil), miniature(t), nn.TrainOptions{Batch: 1, Precision: kernels.BF16, Update: config.Update()})
	if err != nil {
		t.Fatal(err)
	}
	defer trainer.Close()
	batch := nn.Batch{Images: make([]uint8, 8*8), Labels: []int32{0}}
	step := func() { err = errors.Join(err, trainer.Step(batch, config.Step(1, 0, 1))) }
	step()
	if allocations := testing.AllocsPerRun(2, step); allocations != 0 || err != nil {
		t.Errorf("%v allocations a step, error %v", allocations, err)
	}
}

// paperTrainer starts a trainer for the paper's network, without tuning or running it.
func paperTrainer(t *testing.T, d *Device, batch int) (*nn.Trainer, error) {
	t.Helper()
	d.choose = func(_ kernels.Op, family []variant) (string, error) { return family[0].name, nil }
	spec, err := nn.Preset("paper")
	if err != nil {
		t.Fatal(err)
	}
	spec.Classes, spec.Channels, spec.Mean, spec.Std = []string{"a", "b"}, 3, []float64{0, 0, 0}, []float64{1, 1, 1}
	model, err := nn.NewModel(spec, 1)
	if err != nil {
		t.Fatal(err)
	}
	return nn.NewTrainer(d, model, nn.TrainOptions{Batch: batch, Update: optim.Default(optim.Adam).Update()})
}

func TestPaperFitsAGTX1080AndTooLargeABatchNamesOneThatDoes(t *testing.T) {
	pose(t, standin.GTX1080())
	d := open(t, nil)
	trainer, err := paperTrainer(t, d, 8)
	if err != nil {
		t.Fatal(err)
	}
	if used := d.Memory().Used; used > d.card.Memory/2 {
		t.Errorf("batch 8 takes %d MiB of %d", used>>20, d.card.Memory>>20)
	}
	trainer.Close()

	_, err = paperTrainer(t, d, 64)
	shortage, ok := errors.AsType[*nn.MemoryError](err)
	if !ok || shortage.Need <= d.card.Memory || shortage.Fits < 8 {
		t.Fatalf("batch 64 gives %v", err)
	}
	if _, err := paperTrainer(t, d, shortage.Fits); err != nil {
		t.Errorf("the batch of %d that should fit gives %v", shortage.Fits, err)
	}
}
