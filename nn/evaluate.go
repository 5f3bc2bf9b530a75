package nn

import (
	"math"
	"math/bits"
	"slices"

	"github.com/quell/quell/kernels"
)

// Evaluation receives a network's outputs for a batch. Its slices are reused.
type Evaluation struct {
	// Restore asks for Restored.
	Restore bool
	// Logits is [N, classes].
	Logits []float32
	// MSE is, for each image, the mean squared error of its restoration against
	// the image before its noise, in standardised units. Like Restored, it is
	// empty if the architecture does not restore.
	MSE []float32
	// Restored is [N, height, width, channels], on [0, 1].
	Restored []float32
}

// evaluate runs b through the network in passes of at most limit images.
func (r *runner) evaluate(b Batch, out *Evaluation, limit int) error {
	n, err := b.size(r.spec)
	if err != nil {
		return err
	}
	out.Logits, out.MSE, out.Restored = out.Logits[:0], out.MSE[:0], out.Restored[:0]
	each := r.spec.images(1).Len()
	for first := 0; first < n; first += limit {
		count := min(limit, n-first)
		p, err := r.load(evaluating, passSize(count, limit))
		if err != nil {
			return err
		}
		pass := Batch{Images: b.Images[first*each:][:count*each]}
		if b.Samples != nil {
			pass.Samples = b.Samples[first:][:count]
		}
		r.putImages(p, pass)
		if err := r.run(p); err != nil {
			return err
		}
		if err := r.collect(p, count, out); err != nil {
			return err
		}
	}
	for i, value := range out.Restored {
		c := i % r.spec.Channels
		out.Restored[i] = min(max(value*float32(r.spec.Std[c])+float32(r.spec.Mean[c]), 0), 1)
	}
	return nil
}

// passSize rounds count up to a power of two, so that few programs serve all
// sizes. In inference the images that fill the rest affect no other's result.
func passSize(count, limit int) int { return min(1<<bits.Len(uint(count-1)), limit) }

// collect appends the results for the first count images of p's last run.
func (r *runner) collect(p *program, count int, out *Evaluation) error {
	err := r.appendFrom(&out.Logits, p.logits, count*p.logits.C)
	if err != nil || !p.mse.Present() {
		return err
	}
	mse := p.mse
	mse.C, mse.Stride = 1, 1
	if err := r.appendFrom(&out.MSE, mse, count); err != nil || !out.Restore {
		return err
	}
	return r.appendFrom(&out.Restored, p.restored, r.spec.images(count).Len())
}

func (r *runner) appendFrom(values *[]float32, t kernels.Tensor, length int) error {
	had := len(*values)
	*values = slices.Grow(*values, length)[:had+length]
	return r.workspace.Read((*values)[had:], t)
}

// Softmax turns one image's logits into probabilities.
func Softmax(logits []float32) []float64 {
	probabilities := make([]float64, len(logits))
	largest, sum := float64(slices.Max(logits)), 0.0
	for i, logit := range logits {
		probabilities[i] = math.Exp(float64(logit) - largest)
		sum += probabilities[i]
	}
	for i := range probabilities {
		probabilities[i] /= sum
	}
	return probabilities
}
