package nn

import (
	"errors"
	"math"
	"math/bits"
	"slices"

	"github.com/quell/quell/kernels"
)

// Evaluation receives a network's outputs for a batch. Its slices are reused.
type Evaluation struct {
	// Restore asks for Input and Restored.
	Restore bool
	// Logits is [N, classes].
	Logits []float32
	// MSE is, for each image, the mean squared error of its restoration against
	// the image before its noise, in standardised units. Like the images, it
	// is empty if the architecture does not restore.
	MSE []float32
	// Input is the images with their noise, and Restored the denoiser's result.
	// Both are [N, height, width, channels], on [0, 1].
	Input, Restored []float32
}

// evaluate runs b through the network in passes of at most limit images.
func (r *runner) evaluate(b Batch, out *Evaluation, limit int) error {
	n, err := b.size(r.spec)
	if err != nil {
		return err
	}
	out.Logits, out.MSE, out.Input, out.Restored = out.Logits[:0], out.MSE[:0], out.Input[:0], out.Restored[:0]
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
	return errors.Join(r.appendPixels(&out.Input, p.input, count), r.appendPixels(&out.Restored, p.restored, count))
}

// appendPixels appends the first count images of t, if there is a t, on [0, 1].
func (r *runner) appendPixels(pixels *[]float32, t kernels.Tensor, count int) error {
	if !t.Present() {
		return nil
	}
	had := len(*pixels)
	if err := r.appendFrom(pixels, t, count*t.H*t.W*t.C); err != nil {
		return err
	}
	added := (*pixels)[had:]
	for c := range t.C {
		mean, std := float32(r.spec.Mean[c]), float32(r.spec.Std[c])
		for i := c; i < len(added); i += t.C {
			added[i] = min(max(added[i]*std+mean, 0), 1)
		}
	}
	return nil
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
