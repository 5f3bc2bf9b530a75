package nn

import (
	"errors"
	"fmt"
	"math"
	"slices"

	"github.com/quell/quell/kernels"
)

// TrainOptions says how a [Trainer] works.
type TrainOptions struct {
	// Batch is the usual batch size. It is compiled at once, so that a lack of
	// memory shows early; other sizes are compiled when they first come.
	Batch int
	// Precision is the type of the activations, F32 or BF16. Parameters, their
	// gradients and the optimizer are always F32.
	Precision kernels.DType
	// Update has the optimizer's settings, as package optim gives them: Adam, or
	// SGD if Beta2 is zero. Its tensors and Decayed are ignored.
	Update kernels.Update
	// MSEWeight is the factor in the cost, which is the mean cross-entropy plus
	// MSEWeight times the mean squared error of the restored images.
	MSEWeight float32
	// NoDropout turns dropout layers off.
	NoDropout bool
	// Share, if it has Ranks, makes each batch a part of a larger one.
	Share Share
}

// Trainer trains a model on a device. It is for one goroutine at a time.
type Trainer struct {
	runner  *runner // nil once closed
	samples int     // behind the losses on the device
	latest  int     // index of the last step
}

var errClosed = errors.New("the network has been closed")

// NewTrainer copies model to the device. The optimizer goes on from the model's
// moments if it has them, and starts from zero otherwise. The error is a
// [*MemoryError] if a batch does not fit.
func NewTrainer(device kernels.Device, model *Model, options TrainOptions) (*Trainer, error) {
	n := &network{device: device, precision: options.Precision, options: options, last: secondMoment}
	if options.Update.Beta2 == 0 {
		n.last = firstMoment
	}
	if model.last != values && model.last != n.last {
		return nil, errors.New("the saved state is another optimizer's: go on with that optimizer, or start from the weights alone")
	}
	if err := n.open(model, training, options.Batch); err != nil {
		return nil, err
	}
	t := &Trainer{runner: newRunner(n)}
	if _, err := t.runner.load(training, options.Batch); err != nil {
		t.Close()
		return nil, err
	}
	return t, nil
}

// Step starts one optimizer step on b, which the caller may reuse at once. It
// neither waits for the device nor, after the first batch of its size,
// allocates. Once a gradient is not finite, no later step changes the parameters;
// [Trainer.Losses] reports that.
func (t *Trainer) Step(b Batch, step kernels.Step) error {
	p, err := t.stage(b, step)
	if err != nil {
		return err
	}
	err = t.runner.run(p)
	t.runner.version++
	return err
}

// Profile takes a step call by call, and returns the time of each.
func (t *Trainer) Profile(b Batch, step kernels.Step) ([]Timing, error) {
	p, err := t.stage(b, step)
	if err != nil {
		return nil, err
	}
	timings, err := t.runner.profile(p)
	t.runner.version++
	return timings, err
}

// stage checks b and packs it into the input of its program.
func (t *Trainer) stage(b Batch, step kernels.Step) (*program, error) {
	r := t.runner
	if r == nil {
		return nil, errClosed
	}
	n, err := b.size(r.spec)
	if err != nil {
		return nil, err
	}
	if len(b.Labels) != n || b.Weights != nil && len(b.Weights) != n {
		return nil, fmt.Errorf("a batch has %d images, %d labels and %d weights", n, len(b.Labels), len(b.Weights))
	}
	if least, most := slices.Min(b.Labels), slices.Max(b.Labels); least < 0 || int(most) >= len(r.spec.Classes) {
		return nil, fmt.Errorf("a batch has labels from %d to %d, and they must be from 0 to %d", least, most, len(r.spec.Classes)-1)
	}
	m := training
	if b.Clean != nil {
		if m = pairTraining; len(b.Clean) != len(b.Images) {
			return nil, fmt.Errorf("a batch has %d bytes of images and %d of their clean partners", len(b.Images), len(b.Clean))
		}
	}
	p, err := r.load(m, n)
	if err != nil {
		return nil, err
	}
	r.putImages(p, b)
	copy(r.input[p.clean.Offset:][:p.clean.Len()], b.Clean)
	put(r.input, p.labels, b.Labels, 0)
	put(r.input, p.weights, b.Weights, 1)
	put(r.input, p.step, nil, step)
	t.samples, t.latest = t.samples+n, int(step.Index)
	return p, nil
}

// Losses are sums over the images of some steps.
type Losses struct {
	Samples      int
	CrossEntropy float64 // with each image's weight
	MSE          float64 // without [TrainOptions].MSEWeight
}

// DivergedError reports a gradient or a parameter that is not finite.
type DivergedError struct {
	Step int // its [kernels.Step].Index
}

// Error names the step, counted from 1, and the remedy.
func (e *DivergedError) Error() string {
	return fmt.Sprintf("training diverged at step %d, where values became NaN or infinite: lower the learning rate", e.Step+1)
}

// Losses waits for the device and returns the losses since it was last called.
// The error is a [*DivergedError] if training has halted.
func (t *Trainer) Losses() (Losses, error) {
	s, err := t.status()
	if err != nil {
		return Losses{}, err
	}
	losses := Losses{Samples: t.samples, CrossEntropy: s.losses[0].sum, MSE: s.losses[1].sum}
	t.samples = 0
	return losses, t.runner.device.Write(t.runner.state, t.runner.statusOffset(), kernels.AsBytes([]status{{}}))
}

func (t *Trainer) status() (status, error) {
	if t.runner == nil {
		return status{}, errClosed
	}
	s := make([]status, 1)
	if err := t.runner.device.Read(kernels.AsBytes(s), t.runner.state, t.runner.statusOffset()); err != nil {
		return status{}, err
	}
	if s[0].halted != 0 {
		return status{}, &DivergedError{Step: int(uint32(s[0].halted)) - 1}
	}
	return s[0], nil
}

// Evaluate runs b through the network as it is now, in one pass, without
// dropout and with batch norm's running statistics.
func (t *Trainer) Evaluate(b Batch, out *Evaluation) error {
	if t.runner == nil {
		return errClosed
	}
	return t.runner.evaluate(b, out, len(b.Images)/t.runner.spec.images(1).Len())
}

// Snapshot returns the model as it is now, with the optimizer's moments if
// asked. It is one copy from the device; the conversion to a file's layouts is
// left to whichever goroutine writes it. If training has halted or a value is
// not finite, the error is a [*DivergedError].
func (t *Trainer) Snapshot(optimizer bool) (*Model, error) {
	if _, err := t.status(); err != nil {
		return nil, err
	}
	r := t.runner
	m := &Model{spec: r.spec, layout: r.layout}
	if optimizer {
		m.last = r.last
	}
	state := make([]float32, m.layout.start(m.last+1))
	if err := r.device.Read(kernels.AsBytes(state), r.state, 0); err != nil {
		return nil, err
	}
	if !allFinite(state) {
		return nil, &DivergedError{Step: t.latest}
	}
	m.source = func(dst []float32, p *parameter, of part, first int) {
		copy(dst, state[m.layout.start(of)+p.offset+first:])
	}
	return m, nil
}

// allFinite has no branch in its loop: adding one to an exponent of all ones
// carries into the sign.
func allFinite(values []float32) bool {
	var carries uint32
	for _, value := range values {
		carries |= math.Float32bits(value)&0x7f800000 + 0x00800000
	}
	return carries>>31 == 0
}

// Close releases the trainer's memory, and leaves the device open.
func (t *Trainer) Close() {
	if t.runner != nil {
		t.runner.workspace.Close()
		t.runner.state.Free()
		t.runner = nil
	}
}
