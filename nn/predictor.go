package nn

import (
	"cmp"
	"errors"
	"fmt"
	"image"
	"slices"
	"sync"

	"gorgonia.org/tensor"

	"github.com/quell/quell/data/picture"
	"github.com/quell/quell/kernels"
	"github.com/quell/quell/kernels/cpu"
	"github.com/quell/quell/nn/plan"
)

// PredictOptions says how a [Predictor] works. The zero value is fp32 on the CPU.
type PredictOptions struct {
	// Device is where the network runs; nil opens the CPU.
	Device kernels.Device
	// Precision is the type of the activations, F32 or BF16.
	Precision kernels.DType
	// Batch is the most images in one pass, 32 by default. A call with more
	// takes several passes.
	Batch int
	// Concurrency is how many calls run at once, each with working memory of its
	// own; the others wait. It is 1 by default, as a pass can use every core.
	Concurrency int
}

const defaultPredictBatch = 32

var errDamaged = errors.New("the model's output is NaN: its weights are damaged")

// Predictor runs a model. Any number of goroutines may call it at once.
type Predictor struct {
	network   *network
	batch     int
	ownDevice bool
	idle      chan *runner // closed by Close
	closing   sync.Once
}

// NewPredictor copies model to a device. The network is compiled for each batch
// size when that first comes.
func NewPredictor(model *Model, options PredictOptions) (*Predictor, error) {
	n := &network{device: options.Device, precision: options.Precision}
	p := &Predictor{network: n, batch: cmp.Or(options.Batch, defaultPredictBatch), ownDevice: n.device == nil}
	if p.ownDevice {
		device, err := cpu.New(cpu.Options{})
		if err != nil {
			return nil, err
		}
		n.device = device
	}
	if err := n.open(model, evaluating, p.batch); err != nil {
		p.closeDevice()
		return nil, err
	}
	p.idle = make(chan *runner, max(options.Concurrency, 1))
	for range cap(p.idle) {
		p.idle <- newRunner(n)
	}
	return p, nil
}

// Spec returns the model's input size and classes.
func (p *Predictor) Spec() Spec { return p.network.spec.clone() }

// Options returns what the predictor works with, its defaults filled in.
func (p *Predictor) Options() PredictOptions {
	return PredictOptions{Device: p.network.device, Precision: p.network.precision, Batch: p.batch, Concurrency: cap(p.idle)}
}

// use lends a runner to work.
func (p *Predictor) use(work func(*runner) error) error {
	r, open := <-p.idle
	if !open {
		return errClosed
	}
	defer func() { p.idle <- r }()
	return work(r)
}

// Evaluate runs a batch of any size through the network.
func (p *Predictor) Evaluate(b Batch, out *Evaluation) error {
	return p.use(func(r *runner) error { return r.evaluate(b, out, p.batch) })
}

// Predict returns the probabilities of the classes as a float32 [N, classes]
// tensor. The images are [N, height, width, channels], and either uint8, or
// float32 on [0, 1].
func (p *Predictor) Predict(images *tensor.Dense) (*tensor.Dense, error) {
	spec, shape := p.network.spec, images.Shape()
	if len(shape) != 4 || shape[0] < 1 || !slices.Equal(shape[1:], []int{spec.Height, spec.Width, spec.Channels}) || images.DataOrder().IsColMajor() {
		return nil, fmt.Errorf("the images have the shape %v, and must be [N %d %d %d] in row-major order", []int(shape), spec.Height, spec.Width, spec.Channels)
	}
	var out Evaluation
	var err error
	switch pixels := images.Materialize().Data().(type) {
	case []uint8:
		err = p.Evaluate(Batch{Images: pixels}, &out)
	case []float32:
		err = p.use(func(r *runner) error { return r.predict(pixels, &out, p.batch) })
	default:
		err = fmt.Errorf("the images are %v, and must be uint8 or float32", images.Dtype())
	}
	if err != nil {
		return nil, err
	}
	for logits := range slices.Chunk(out.Logits, len(spec.Classes)) {
		for class, probability := range Softmax(logits) {
			logits[class] = float32(probability)
		}
	}
	return tensor.New(tensor.WithShape(shape[0], len(spec.Classes)), tensor.WithBacking(out.Logits)), nil
}

// predict is evaluate for pixels on [0, 1], which the host standardises.
func (r *runner) predict(pixels []float32, out *Evaluation, limit int) error {
	each := r.spec.images(1).Len()
	for pass := range slices.Chunk(pixels, limit*each) {
		standard := make([]float32, len(pass))
		for i, value := range pass {
			if valid := value >= 0 && value <= 1; !valid {
				return fmt.Errorf("a pixel is %g: float32 images must be on [0, 1]", value)
			}
			c := i % r.spec.Channels
			standard[i] = (value - float32(r.spec.Mean[c])) / float32(r.spec.Std[c])
		}
		p, err := r.load(predicting, passSize(len(pass)/each, limit))
		if err != nil {
			return err
		}
		clear(r.input)
		plan.Put(r.input, p.images, standard)
		if err := r.run(p); err != nil {
			return err
		}
		if err := r.collect(p, len(pass)/each, out); err != nil {
			return err
		}
	}
	return nil
}

// Classify resizes an image as training did, and returns the class that
// [Spec.Decide] chooses and the probability of each. [picture.Decode] reads a
// file as training did.
func (p *Predictor) Classify(img image.Image) (class string, probabilities []float64, err error) {
	spec := p.network.spec
	format := picture.Format{Width: spec.Width, Height: spec.Height, Channels: spec.Channels}
	if err := format.Check(); err != nil {
		return "", nil, err
	}
	if img.Bounds().Empty() {
		return "", nil, fmt.Errorf("the image has no pixels")
	}
	pixels := make([]uint8, format.Len())
	picture.Fit(pixels, img, format)
	var out Evaluation
	if err := p.Evaluate(Batch{Images: pixels}, &out); err != nil {
		return "", nil, err
	}
	best := spec.Decide(out.Logits)
	if best < 0 {
		return "", nil, errDamaged
	}
	return spec.Classes[best], Softmax(out.Logits), nil
}

// Profile runs b in one pass, call by call, and returns the time of each.
func (p *Predictor) Profile(b Batch) (timings []Timing, err error) {
	n, err := b.size(p.network.spec)
	if err != nil {
		return nil, err
	}
	err = p.use(func(r *runner) error {
		program, err := r.load(evaluating, n)
		if err != nil {
			return err
		}
		r.putImages(program, b)
		timings, err = r.profile(program)
		return err
	})
	return timings, err
}

// Close waits for calls in progress and releases the predictor's memory. It
// closes the device only if the predictor opened it.
func (p *Predictor) Close() {
	p.closing.Do(func() {
		for range cap(p.idle) {
			(<-p.idle).workspace.Close()
		}
		close(p.idle)
		p.network.state.Free()
		p.closeDevice()
	})
}

func (p *Predictor) closeDevice() {
	if p.ownDevice {
		_ = p.network.device.Close() // nothing is left on it to lose
	}
}
