package train

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"slices"
	"strconv"
	"time"

	"github.com/quell/quell/data"
	"github.com/quell/quell/kernels"
	"github.com/quell/quell/kernels/collective"
	"github.com/quell/quell/nn"
)

// MaxBenchSteps is the most steps that [Bench] times.
const MaxBenchSteps = 1_000_000

const (
	benchClasses  = 26
	gpuWarmUp     = 10 // steps; a CPU takes one
	profileRounds = 3
)

// BenchOptions says what [Bench] times.
type BenchOptions struct {
	Steps     int
	Inference bool    // the forward pass alone, with its results read back
	Profile   bool    // also time each op
	Monitor   Monitor // optional
	// World shares the batch among its ranks, as a run does. The times and the memory are this rank's.
	World *collective.World
}

// Benchmark is the speed of one step.
type Benchmark struct {
	// SecondsPerStep is the median, with each step waited for.
	SecondsPerStep float64 `json:"seconds_per_step"`
	// PipelinedSecondsPerStep is the mean when steps are queued as in a run. It
	// is zero for inference and on a CPU, where nothing is queued.
	PipelinedSecondsPerStep float64 `json:"pipelined_seconds_per_step,omitempty"`
	ImagesPerSecond         float64 `json:"images_per_second"` // from SecondsPerStep
	// PeakBytes is the process's resident memory on a CPU, else the device's.
	PeakBytes int `json:"peak_bytes"`

	Preset     string    `json:"preset"`
	Denoiser   bool      `json:"denoiser"`
	Size       Size      `json:"size"`
	Width      int       `json:"width"`
	Norm       string    `json:"norm"`
	Parameters int       `json:"parameters"`
	Batch      int       `json:"batch"`
	Ranks      int       `json:"ranks"`
	Steps      int       `json:"steps"`
	Inference  bool      `json:"inference"`
	Precision  Precision `json:"precision"`
	Device     string    `json:"device"`
	DeviceName string    `json:"device_name"`
	ISA        string    `json:"isa"`

	PeakGFLOPS float64    `json:"peak_gflops,omitempty"` // if profiled, and the device can measure it
	Profile    []OpTiming `json:"profile,omitempty"`
}

// OpTiming is the speed of one op. Its arithmetic is counted as that of a direct
// convolution, so a method that needs less can pass the peak.
type OpTiming struct {
	Layer       string  `json:"layer"`
	Op          string  `json:"op"`
	Shape       string  `json:"shape"`
	Seconds     float64 `json:"seconds"`
	GFLOPS      float64 `json:"gflops"`
	GBPS        float64 `json:"gb_per_second"`
	ShareOfPeak float64 `json:"share_of_peak,omitempty"`
}

// workload is what is timed: a trainer's step or a predictor's pass.
type workload struct {
	step    func() error
	profile func() ([]nn.Timing, error)
	finish  func() error
}

// Bench times the step that a run of c takes, from the upload of its input to
// the optimizer, on random 3-channel images of 26 classes.
func Bench(ctx context.Context, c Config, o BenchOptions) (b Benchmark, err error) {
	if o.Steps < 1 || o.Steps > MaxBenchSteps {
		return b, fmt.Errorf("--steps is %d and must be from 1 to %d", o.Steps, MaxBenchSteps)
	}
	if o.Inference && o.World.Size() > 1 {
		return b, errors.New("--inference has nothing to share among ranks: time it in one process")
	}
	if err := c.Validate(); err != nil {
		return b, err
	}
	model, err := benchModel(c)
	if err != nil {
		return b, err
	}
	device, err := openDeviceFor(o.World, c.Device, o.Monitor)
	if err != nil {
		return b, err
	}
	defer func() { err = errors.Join(o.World.Settle(err), device.Close()) }()
	info, spec := device.Info(), model.Spec()
	dtype, err := c.Precision.On(info, !o.Inference)
	if err != nil {
		return b, err
	}
	var work workload
	if o.Inference {
		work, err = inferenceWorkload(device, model, c, dtype)
	} else {
		work, err = trainingWorkload(device, model, c, dtype, o)
	}
	if err != nil {
		return b, err
	}
	defer func() { err = errors.Join(o.World.Settle(err), work.finish()) }()

	b = Benchmark{
		Preset: c.Preset, Denoiser: spec.Architecture.Denoiser, Size: Size{spec.Width, spec.Height}, Width: c.Width, Norm: c.Norm, Parameters: model.Parameters(),
		Batch: c.Batch, Ranks: o.World.Size(), Steps: o.Steps, Inference: o.Inference, Precision: Precision(dtype.String()),
		Device: info.ID, DeviceName: info.Name, ISA: info.ISA,
	}
	if err := b.measure(ctx, o.World, device, work); err != nil || !o.Profile {
		return b, err
	}
	err = b.profile(device, dtype, work)
	return b, err
}

func benchModel(c Config) (*nn.Model, error) {
	classes := make([]string, benchClasses)
	for i := range classes {
		classes[i] = strconv.Itoa(i)
	}
	spec, err := c.spec(classes, []float64{0.5, 0.5, 0.5}, []float64{0.29, 0.29, 0.29}) // of uniform pixels
	if err != nil {
		return nil, err
	}
	return nn.NewModel(spec, c.Seed)
}

func randomBatch(c Config, spec nn.Spec) nn.Batch {
	batch, random := data.NewBatch(c.Batch, formatOf(spec)), rand.New(rand.NewPCG(c.Seed, 0))
	for i := range batch.Images {
		batch.Images[i] = uint8(random.Uint32())
	}
	for i := range batch.Labels {
		batch.Labels[i], batch.Samples[i] = random.Int32N(benchClasses), c.Augmentation.Sample(c.Seed, uint64(i), formatOf(spec))
	}
	return inputs(batch)
}

func trainingWorkload(device kernels.Device, model *nn.Model, c Config, dtype kernels.DType, o BenchOptions) (workload, error) {
	trainer, own, err := c.newTrainer(o.World, device, model, dtype, orSilent(o.Monitor))
	if err != nil {
		return workload{}, err
	}
	c.Batch = own.count
	batch, index := randomBatch(c, model.Spec()), -1
	next := func() kernels.Step {
		index++
		return c.Step(c.Seed, index, MaxBenchSteps)
	}
	return workload{
		step:    func() error { return trainer.Step(batch, next()) },
		profile: func() ([]nn.Timing, error) { return trainer.Profile(batch, next()) },
		finish: func() error {
			defer trainer.Close()
			_, err := trainer.Losses() // after a NaN the optimizer does no work, and the times are void
			return err
		},
	}, nil
}

func inferenceWorkload(device kernels.Device, model *nn.Model, c Config, dtype kernels.DType) (workload, error) {
	predictor, err := nn.NewPredictor(model, nn.PredictOptions{Device: device, Precision: dtype, Batch: c.Batch})
	if err != nil {
		return workload{}, err
	}
	batch, out := nn.Batch{Images: randomBatch(c, model.Spec()).Images}, new(nn.Evaluation)
	return workload{
		step:    func() error { return predictor.Evaluate(batch, out) },
		profile: func() ([]nn.Timing, error) { return predictor.Profile(batch) },
		finish:  func() error { predictor.Close(); return nil },
	}, nil
}

func (b *Benchmark) measure(ctx context.Context, world *collective.World, device kernels.Device, work workload) error {
	// timed returns the mean of some steps that are waited for only at the end.
	timed := func(steps int) (float64, error) {
		start := time.Now()
		for range steps {
			// Ranks meet before each step of a run too.
			if err := world.Settle(ctx.Err()); err != nil {
				return 0, err
			}
			if err := work.step(); err != nil {
				return 0, err
			}
		}
		err := device.Wait()
		return time.Since(start).Seconds() / float64(steps), err
	}
	onCPU, warmUp := b.Device == "cpu", gpuWarmUp
	if onCPU {
		warmUp = 1
	}
	_, err := timed(warmUp)
	seconds := make([]float64, b.Steps)
	for i := 0; i < b.Steps && err == nil; i++ {
		seconds[i], err = timed(1)
	}
	if err == nil && !onCPU && !b.Inference {
		b.PipelinedSecondsPerStep, err = timed(b.Steps)
	}
	if err != nil {
		return err
	}
	b.SecondsPerStep = median(seconds)
	b.ImagesPerSecond = float64(b.Batch) / b.SecondsPerStep
	b.PeakBytes = device.Memory().Peak
	if onCPU {
		b.PeakBytes, err = peakResidentBytes()
	}
	return err
}

func median(values []float64) float64 {
	sorted := slices.Sorted(slices.Values(values))
	return (sorted[(len(sorted)-1)/2] + sorted[len(sorted)/2]) / 2
}

// profile keeps each op's least time over a few rounds.
func (b *Benchmark) profile(device kernels.Device, dtype kernels.DType, work workload) error {
	var best []nn.Timing
	for range profileRounds {
		timings, err := work.profile()
		if err != nil {
			return err
		}
		for i := range best {
			timings[i].Time = min(timings[i].Time, best[i].Time)
		}
		best = timings
	}
	if meter, ok := device.(interface{ PeakFLOPS(kernels.DType) float64 }); ok {
		b.PeakGFLOPS = meter.PeakFLOPS(dtype) / 1e9
	}
	for _, t := range best {
		nanoseconds := float64(max(t.Time, 1))
		op := OpTiming{
			Layer: t.Layer, Op: t.Op, Shape: t.Shape.String(), Seconds: t.Time.Seconds(),
			GFLOPS: float64(t.Work.FLOP) / nanoseconds, GBPS: float64(t.Work.Bytes) / nanoseconds,
		}
		if b.PeakGFLOPS > 0 {
			op.ShareOfPeak = op.GFLOPS / b.PeakGFLOPS
		}
		b.Profile = append(b.Profile, op)
	}
	return nil
}
