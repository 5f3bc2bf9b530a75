package nn

import (
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/quell/quell/kernels"
	"github.com/quell/quell/nn/plan"
)

// Batch is some images, and what to do with each.
type Batch struct {
	// Images is [N, height, width, channels].
	Images []uint8
	// Clean, unless nil, has a partner for each image, as the denoiser's target.
	// Both get the same warp and tone. Only training reads it.
	Clean []uint8
	// Samples says how to warp and corrupt each image; nil leaves all unchanged.
	Samples []kernels.Sample
	// Labels are indices into the classes. Only training reads them.
	Labels []int32
	// Weights scale each image's cross-entropy in training; nil stands for ones.
	Weights []float32
}

// size returns N, if the images and the samples agree on it.
func (b Batch) size(spec Spec) (int, error) {
	each := spec.images(1).Len()
	n := len(b.Images) / each
	if n == 0 || len(b.Images)%each != 0 {
		return 0, fmt.Errorf("a batch has %d bytes, and must be one or more %dx%d images of %d channels", len(b.Images), spec.Width, spec.Height, spec.Channels)
	}
	if b.Samples != nil && len(b.Samples) != n {
		return 0, fmt.Errorf("a batch has %d images and %d samples", n, len(b.Samples))
	}
	return n, nil
}

// Timing is one kernel call of a profile.
type Timing struct {
	Layer string        // a gradient counts towards the layer that it goes through
	Op    string        // the kernel's name
	Shape kernels.Shape // of its first output
	Work  kernels.Work
	Time  time.Duration
}

// runner runs a network's programs, one at a time.
type runner struct {
	*network
	workspace *plan.Workspace
	programs  map[programKey]*program
	input     []byte  // the host's copy of the current program's Input region
	images    []uint8 // the caller's, sent in place of the start of input to spare a copy
}

type programKey struct {
	mode  mode
	batch int
}

func newRunner(n *network) *runner {
	return &runner{network: n, workspace: plan.NewWorkspace(n.device, n.state), programs: map[programKey]*program{}}
}

// load returns a program that is ready to run, and sizes the input for it.
func (r *runner) load(m mode, batch int) (*program, error) {
	p, err := r.tryLoad(m, batch)
	if err != nil {
		return nil, r.explain(err, p, m, batch)
	}
	r.stage(p)
	return p, nil
}

// stage sizes the input for p.
func (r *runner) stage(p *program) {
	r.images = nil
	r.input = slices.Grow(r.input[:0], p.Bytes[plan.Input])[:p.Bytes[plan.Input]]
}

// tryLoad returns the program even if it does not fit.
func (r *runner) tryLoad(m mode, batch int) (p *program, err error) {
	if p = r.programs[programKey{m, batch}]; p == nil {
		if err := checkBatchSize(batch); err != nil {
			return nil, err
		}
		if p, err = r.compile(m, batch); err != nil {
			return nil, err
		}
		r.programs[programKey{m, batch}] = p
	}
	return p, r.workspace.Load(p.Plan)
}

// explain turns a lack of memory into a [MemoryError]. It estimates the batch
// that fits, with a tenth to spare, and on a GPU then tries it.
func (r *runner) explain(err error, p *program, m mode, batch int) error {
	cause, full := errors.AsType[*kernels.OutOfMemoryError](err)
	if !full {
		return err
	}
	defer r.workspace.Close()
	e := r.shortage(cause, p, batch)
	share := 0.9 * float64(e.Free-r.stateBytes()) / float64(e.Need-r.stateBytes())
	if r.device.Info().ID == "cpu" {
		// A trial would fill the host's memory, slowly and at other programs' expense.
		e.Fits = min(batch-1, max(0, int(share*float64(batch))))
		return e
	}
	for e.Fits = min(batch-1, max(1, int(share*float64(batch)))); e.Fits > 0; e.Fits /= 2 {
		if _, err := r.tryLoad(m, e.Fits); err == nil {
			break
		}
	}
	return e
}

// putImages fills in p's images, which come first in its input, and its samples.
func (r *runner) putImages(p *program, b Batch) {
	r.images = b.Images
	put(r.input, p.samples, b.Samples, kernels.Unchanged())
}

// put copies values into t, and repeats filler over what they leave of it.
func put[T any](input []byte, t kernels.Tensor, values []T, filler T) {
	rest := input[t.Offset:][:t.Bytes()]
	rest = rest[copy(rest, kernels.AsBytes(values)):]
	for len(rest) > 0 {
		rest = rest[copy(rest, kernels.AsBytes([]T{filler})):]
	}
}

func (r *runner) run(p *program) error {
	return r.workspace.Run(p.Plan, r.version, r.images, r.input[len(r.images):])
}

func (r *runner) profile(p *program) ([]Timing, error) {
	times, err := r.workspace.Profile(p.Plan, r.version, r.images, r.input[len(r.images):])
	if err != nil {
		return nil, err
	}
	timings := make([]Timing, len(p.Calls))
	for i, call := range p.Calls {
		operands := kernels.Operands(call.Op)
		output := operands[slices.IndexFunc(operands, func(o kernels.Operand) bool { return o.Written })]
		timings[i] = Timing{Layer: call.Layer, Op: kernels.Name(call.Op), Shape: output.Tensor.Shape, Work: kernels.WorkOf(call.Op), Time: times[i]}
	}
	return timings, nil
}
