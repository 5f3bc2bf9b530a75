package nn

import (
	"errors"
	"fmt"
	"slices"

	"gorgonia.org/gorgonia"
	"gorgonia.org/tensor"

	"github.com/quell/quell/kernels"
	"github.com/quell/quell/nn/plan"
)

// Predicted asks [Explainer.Explain] for the class that the model chooses.
const Predicted = -1

// Explanation is where in an image a model found a class.
type Explanation struct {
	Class  int // the one explained
	Logits []float32
	// Heat is [Rows, Cols], over the whole image. Its largest value is 1, unless
	// nothing speaks for the class and all are 0. It is empty if the
	// architecture does not set [Outputs.Features].
	Heat       []float32
	Rows, Cols int
	// Input is the image with its noise, and Restored the denoiser's result, if
	// there is one. Both are [height, width, channels], on [0, 1].
	Input, Restored []float32
}

// Explainer makes class-activation maps by Grad-CAM (Selvaraju et al., 2017):
// the last feature map's channels, each weighted by the mean gradient of the
// class's logit in it, summed, and cut off at zero. Any number of goroutines may
// call it; they take turns.
type Explainer struct {
	predictor                *Predictor
	program                  *program
	seed, features, gradient kernels.Tensor
}

// NewExplainer copies model to a device. The options' Batch and Concurrency are not used.
func NewExplainer(model *Model, options PredictOptions) (*Explainer, error) {
	predictor, err := NewPredictor(model, PredictOptions{Device: options.Device, Precision: options.Precision, Batch: 1})
	if err != nil {
		return nil, err
	}
	e := &Explainer{predictor: predictor}
	if err := e.compile(); err != nil {
		e.Close()
		return nil, err
	}
	return e, nil
}

func (e *Explainer) compile() error {
	c, err := e.predictor.network.newCompiler(1)
	if err != nil {
		return err
	}
	c.augment(1)
	g := c.graph
	nodes, results := gorgonia.Nodes{g.Logits, g.images}, []*kernels.Tensor{&c.logits, &c.input}
	if g.Restored != nil {
		nodes, results = append(nodes, g.Restored), append(results, &c.restored)
	}
	// The seed is the gradient in the logits: 1 for the class, and 0 for the others.
	seed := g.input("seed", tensor.Float32, g.Logits.Shape()...)
	e.seed = c.InputActivation(kernels.Shape{N: 1, H: 1, W: 1, C: len(c.spec.Classes)})
	c.inputs[seed] = e.seed
	if g.Features != nil {
		gradMutex.Lock()
		gradients, err := gorgonia.Backpropagate(gorgonia.Nodes{g.Logits}, gorgonia.Nodes{seed}, gorgonia.Nodes{g.Features})
		gradMutex.Unlock()
		if err != nil {
			return fmt.Errorf("the logits must depend on the last feature map: %w", err)
		}
		nodes, results = append(nodes, g.Features, gradients[0]), append(results, &e.features, &e.gradient)
	}
	e.program, err = c.finish(nodes, results)
	return err
}

// finish compiles a program that keeps the value of each node in its result.
func (c *compiler) finish(nodes gorgonia.Nodes, results []*kernels.Tensor) (*program, error) {
	tensors, err := c.Lower(c.inputs, nodes...)
	if err != nil {
		return nil, err
	}
	for i, t := range tensors {
		*results[i] = t
		c.Keep(results[i])
	}
	c.Plan = c.Compile(0)
	return c.program, nil
}

// Explain returns the map of a class, or of [Predicted], for a batch of one image.
func (e *Explainer) Explain(b Batch, class int) (x Explanation, err error) {
	spec := e.predictor.network.spec
	if n, err := b.size(spec); err != nil {
		return x, err
	} else if n != 1 || class < Predicted || class >= len(spec.Classes) {
		return x, fmt.Errorf("an explanation is for one image and one of %d classes, not %d images and class %d", len(spec.Classes), n, class)
	}
	x = Explanation{Class: class, Rows: e.features.H, Cols: e.features.W}
	err = e.predictor.use(func(r *runner) error {
		if err := e.run(r, b, &x); err != nil {
			return err
		}
		if chosen := spec.Decide(x.Logits); chosen < 0 {
			return errDamaged
		} else if class == Predicted {
			x.Class = chosen
			if err := e.run(r, b, &x); err != nil {
				return err
			}
		}
		err := errors.Join(r.appendPixels(&x.Input, e.program.input, 1), r.appendPixels(&x.Restored, e.program.restored, 1))
		if err != nil || !e.features.Present() {
			return err
		}
		var features, gradient []float32
		err = errors.Join(r.appendFrom(&features, e.features, e.features.Len()), r.appendFrom(&gradient, e.gradient, e.gradient.Len()))
		x.Heat = gradCAM(features, gradient, e.features.C)
		return err
	})
	return x, err
}

// run takes the gradient of x's class, if it has one yet, and reads its logits.
func (e *Explainer) run(r *runner, b Batch, x *Explanation) error {
	seed := make([]float32, e.seed.C)
	if x.Class != Predicted {
		seed[x.Class] = 1
	}
	r.stage(e.program)
	r.putImages(e.program, b)
	plan.Put(r.input, e.seed, seed)
	if err := r.run(e.program); err != nil {
		return err
	}
	x.Logits = x.Logits[:0]
	return r.appendFrom(&x.Logits, e.program.logits, len(seed))
}

func gradCAM(features, gradient []float32, channels int) []float32 {
	weights, heat := make([]float32, channels), make([]float32, len(features)/channels)
	for i, value := range gradient {
		weights[i%channels] += value
	}
	for i, value := range features {
		heat[i/channels] += weights[i%channels] * value
	}
	top := slices.Max(heat)
	for i, value := range heat {
		if heat[i] = max(value, 0); top > 0 {
			heat[i] /= top
		}
	}
	return heat
}

// Close releases the explainer's memory, as [Predictor.Close] does.
func (e *Explainer) Close() { e.predictor.Close() }
