package nn

import (
	"bytes"
	"errors"
	"math"
	"slices"
	"strings"
	"testing"

	"gorgonia.org/gorgonia"

	"github.com/quell/quell/kernels"
	"github.com/quell/quell/kernels/reference"
)

func expectError(t *testing.T, err error, want string) {
	t.Helper()
	if err == nil || !strings.Contains(err.Error(), want) {
		t.Errorf("got the error %v, want one with %q", err, want)
	}
}

func TestResumeIsBitIdentical(t *testing.T) {
	model, device := must(NewModel(testSpec("small", 2, "batch", 17, 19), 5)), newCPU(t)
	train := func(model *Model, from, to int) []byte {
		trainer := newTrainer(t, device, model, adam(3))
		for step := from; step < to; step++ {
			check(t, trainer.Step(randomBatch(model.spec, 3+step%2, uint64(step)), adamStep(step)))
		}
		return stateOf(must(trainer.Snapshot(true)))
	}
	paused := train(model, 0, 3)
	if whole := train(model, 0, 5); !bytes.Equal(whole, train(must(ReadModel(paused)), 3, 5)) || bytes.Equal(whole, paused) {
		t.Error("the resumed run differs from the whole one, or the last steps changed nothing")
	}
	_, err := NewTrainer(device, must(ReadModel(paused)), TrainOptions{Batch: 3})
	expectError(t, err, "another optimizer")
}

// More batch sizes than stay loaded, with an arena that has to grow.
func TestBatchSizesShareParametersAndMemory(t *testing.T) {
	model, device := zooModel(), pose("cpu", 16, 1<<30)
	trainer, fresh := newTrainer(t, device, model, adam(1)), model
	for step, size := range []int{1, 5, 2, 9, 3, 4, 6, 7, 8, 1, 9, 2} {
		batch := randomBatch(model.spec, size, uint64(step))
		check(t, trainer.Step(batch, adamStep(step)))
		alone := newTrainer(t, reference.New(), fresh, adam(size))
		check(t, alone.Step(batch, adamStep(step)))
		fresh = must(alone.Snapshot(true))
	}
	if !bytes.Equal(stateOf(must(trainer.Snapshot(true))), stateOf(fresh)) {
		t.Error("one trainer for all sizes differs from a trainer for each")
	}
	if trainer.Close(); device.Memory().Used != 0 {
		t.Errorf("%d bytes are left on the device", device.Memory().Used)
	}
	expectError(t, trainer.Step(Batch{}, kernels.Step{}), "closed")
}

func TestStepDoesNotAllocate(t *testing.T) {
	model := must(NewModel(testSpec("small", 2, "batch", 17, 19), 1))
	trainer, batch := newTrainer(t, newCPU(t), model, adam(2)), randomBatch(model.spec, 2, 1)
	if allocations := testing.AllocsPerRun(5, func() { check(t, trainer.Step(batch, adamStep(0))) }); allocations != 0 {
		t.Errorf("%v allocations a step", allocations)
	}
}

func TestLossesAddUpSinceTheLastRead(t *testing.T) {
	model := zooModel()
	trainer, batch := newTrainer(t, reference.New(), model, adam(2)), randomBatch(model.spec, 2, 1)
	still := kernels.Step{Correction1: 1, Correction2: 1}
	check(t, trainer.Step(batch, still))
	one := must(trainer.Losses())
	check(t, trainer.Step(batch, still))
	timings := must(trainer.Profile(batch, still))
	two := must(trainer.Losses())
	expectClose(t, "losses", []float64{float64(two.Samples), two.CrossEntropy, two.MSE}, []float64{4, 2 * one.CrossEntropy, 2 * one.MSE}, 1e-12)

	if stem := timings[1]; stem.Layer != "stem" || stem.Op != "Conv" || stem.Work.FLOP != 2*2*9*7*4*27 || stem.Shape.C != 4 {
		t.Errorf("the first layer's timing is %+v", stem)
	}
}

func TestDivergenceIsReported(t *testing.T) {
	model := zooModel()
	trainer := newTrainer(t, reference.New(), model, adam(2))
	for step := range 4 {
		batch := randomBatch(model.spec, 2, 1)
		if step == 2 {
			batch.Weights[0] = float32(math.NaN())
		}
		check(t, trainer.Step(batch, adamStep(step)))
	}
	_, lossesErr := trainer.Losses()
	_, snapshotErr := trainer.Snapshot(true)
	for _, err := range []error{lossesErr, snapshotErr} {
		if diverged, ok := errors.AsType[*DivergedError](err); !ok || diverged.Step != 2 {
			t.Errorf("got the error %v, want a divergence at index 2", err)
		}
	}
}

func TestSnapshotRefusesOverflowedWeights(t *testing.T) {
	model, step := zooModel(), adamStep(6)
	step.LearningRate = float32(math.Inf(1))
	trainer := newTrainer(t, reference.New(), model, adam(2))
	check(t, trainer.Step(randomBatch(model.spec, 2, 1), step))
	_, err := trainer.Snapshot(false)
	expectError(t, err, "diverged at step 7")
}

func TestOutOfMemoryNamesABatchThatFits(t *testing.T) {
	model := must(NewModel(testSpec("small", 8, "batch", 96, 96), 1))
	device := pose("cuda:0", 16, 64<<20)
	_, err := NewTrainer(device, model, adam(64))
	e, ok := errors.AsType[*MemoryError](err)
	if !ok || e.Fits < 6 || e.Free != device.capacity || device.Memory().Used != 0 {
		t.Fatalf("got the error %v, and %d bytes are left on the device", err, device.Memory().Used)
	}
	expectError(t, err, "fits")
	newTrainer(t, device, model, adam(e.Fits))
	newTrainer(t, pose("cuda:0", 16, e.Need), model, adam(64))

	_, err = NewTrainer(pose("cuda:0", 16, 1<<20), model, adam(64))
	if tiny, ok := errors.AsType[*MemoryError](err); !ok || tiny.Need != e.Need {
		t.Errorf("got the error %v, want a need of %d bytes", err, e.Need)
	}
	expectError(t, err, "no batch fits")
}

func TestBadBatchesAreRefused(t *testing.T) {
	model := zooModel()
	trainer := newTrainer(t, reference.New(), model, adam(2))
	for want, spoil := range map[string]func(*Batch){
		"7x9 images":          func(b *Batch) { b.Images = b.Images[1:] },
		"2 images and 1 samp": func(b *Batch) { b.Samples = make([]kernels.Sample, 1) },
		"1 labels":            func(b *Batch) { b.Labels = b.Labels[1:] },
		"1 weights":           func(b *Batch) { b.Weights = b.Weights[1:] },
		"from 0 to 4":         func(b *Batch) { b.Labels[1] = 5 },
	} {
		batch := randomBatch(model.spec, 2, 1)
		spoil(&batch)
		expectError(t, trainer.Step(batch, adamStep(0)), want)
	}
	_, err := NewTrainer(reference.New(), model, adam(0))
	expectError(t, err, "batch size is 0")
	_, err = NewTrainer(reference.New(), model, TrainOptions{Batch: 1, Precision: kernels.F64})
	expectError(t, err, "use fp32")
}

func init() {
	Register(Definition{Architecture: Architecture{Name: "faulty"}, Build: func(b *Builder, x *gorgonia.Node, spec Spec) Outputs {
		hidden := b.Dense("hidden", x, 3, WithBias)
		name, classes := "logits", len(spec.Classes)
		switch spec.Architecture.Norm {
		case "foreign":
			hidden = must(gorgonia.Tanh(hidden))
		case "unused":
			b.Dense("spare", x, 3, WithBias)
		case "twice":
			name = "hidden"
		case "classes":
			classes++
		}
		return Outputs{Logits: b.Dense(name, hidden, classes, WithBias)}
	}})
}

func TestFaultyDefinitionsAreExplained(t *testing.T) {
	for fault, want := range map[string]string{"foreign": `"tanh" has no kernel`, "unused": "spare.weight", "twice": "its own name", "classes": "[N, 5]"} {
		model, err := NewModel(testSpec("faulty", 0, fault, 4, 4), 1)
		if err == nil {
			_, err = NewTrainer(reference.New(), model, adam(2))
		}
		expectError(t, err, want)
	}
}

func TestClassifierAloneLearns(t *testing.T) {
	model := must(NewModel(testSpec("faulty", 0, "", 4, 4), 1))
	trainer, batch := newTrainer(t, newCPU(t), model, adam(6)), randomBatch(model.spec, 6, 1)
	for step := range 100 {
		check(t, trainer.Step(batch, adamStep(step)))
	}
	out := Evaluation{Restore: true}
	check(t, trainer.Evaluate(batch, &out))
	for i, label := range batch.Labels {
		if logits := out.Logits[5*i:][:5]; logits[label] != slices.Max(logits) {
			t.Errorf("image %d of class %d has the logits %v", i, label, logits)
		}
	}
	if len(out.MSE)+len(out.Restored) > 0 {
		t.Error("a network that restores nothing has restored images")
	}
}
