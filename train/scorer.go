package train

import (
	"cmp"
	"context"
	"runtime"
	"slices"

	"golang.org/x/sync/errgroup"

	"github.com/quell/quell/data"
	"github.com/quell/quell/kernels/collective"
	"github.com/quell/quell/metrics"
	"github.com/quell/quell/nn"
)

// scorer runs a model over labelled images.
type scorer struct {
	spec      nn.Spec
	predictor *nn.Predictor
	set       *data.Set
	split     Split
	batch     data.Batch
	watched   int // the class that gets a precision-recall curve, or -1

	world       *collective.World
	monitor     Monitor
	done, total int // images, over all passes
}

// watchedClass returns the class of the model's threshold, or else the rarer of two.
func watchedClass(spec nn.Spec, set *data.Set) int {
	switch counts := set.Counts(); {
	case spec.Decision != nil:
		return slices.Index(spec.Classes, spec.Decision.Class)
	case len(counts) == 2:
		return slices.Index(counts, slices.Min(counts))
	}
	return -1
}

// outcome is a model's result for one image. Ranks exchange its fields.
type outcome struct {
	Index, Truth, Predicted int
	Probability, Watched    float64 // of the predicted and of the watched class
	// Lead is the predicted class's logit less the true one's. It orders
	// mistakes whose probabilities round to 1.
	Lead            float32
	Input, Restored *Quality // nil as in [Restoration]
}

// pass is the outcomes under one noise.
type pass struct {
	noise    data.Noise
	outcomes []outcome
}

// spread returns up to count numbers below n, evenly spaced.
func spread(n, count int) []int {
	indices := make([]int, min(n, count))
	for i := range indices {
		indices[i] = (2*i + 1) * n / (2 * len(indices))
	}
	return indices
}

// evaluate scores every image: clean, then under each noise.
func (s *scorer) evaluate(ctx context.Context, noises []data.Noise) (Evaluation, []pass, error) {
	passes := []pass{{}}
	for _, noise := range noises {
		if !slices.ContainsFunc(passes, func(p pass) bool { return p.noise == noise }) {
			passes = append(passes, pass{noise: noise})
		}
	}
	e, all := Evaluation{Split: s.split, Decision: s.spec.Decision}, spread(s.set.Len(), s.set.Len())
	s.total += len(passes) * len(all)
	for i := range passes {
		p := &passes[i]
		if err := s.run(ctx, p, all); err != nil {
			return Evaluation{}, nil, err
		}
		scores := Scores{Noise: p.noise, Scores: s.scores(p), Restoration: p.restoration(), Mistakes: []Answer{}}
		for _, o := range p.mistakes(MaxMistakes) {
			scores.Mistakes = append(scores.Mistakes, s.answer(o))
		}
		e.Results = append(e.Results, scores)
	}
	return e, passes, nil
}

// run fills p with the outcomes of the images with the given indices.
func (s *scorer) run(ctx context.Context, p *pass, indices []int) (err error) {
	p.outcomes, err = collective.Map(s.world, len(indices), func(first, count int) ([]outcome, error) {
		outcomes, out := make([]outcome, count), nn.Evaluation{Restore: true}
		for done := 0; done < count; done += len(s.batch.Samples) {
			s.monitor.Count("scoring", s.done+done*len(indices)/count, s.total)
			some := indices[first+done : first+min(done+len(s.batch.Samples), count)]
			if err := cmp.Or(ctx.Err(), s.runBatch(outcomes[done:], &out, p.noise, some)); err != nil {
				return nil, err
			}
		}
		return outcomes, nil
	})
	s.done += len(indices)
	s.monitor.Count("scoring", s.done, s.total)
	return err
}

func (s *scorer) runBatch(outcomes []outcome, out *nn.Evaluation, noise data.Noise, indices []int) error {
	for slot, i := range indices {
		s.batch.Samples[slot] = noise.Sample(i)
		if err := s.set.Read(s.batch.Images[slot*s.set.Format.Len():], i); err != nil {
			return err
		}
	}
	// A last batch keeps its size, so that one program serves all.
	if err := s.predictor.Evaluate(nn.Batch{Images: s.batch.Images, Samples: s.batch.Samples}, out); err != nil {
		return err
	}
	var group errgroup.Group
	group.SetLimit(runtime.GOMAXPROCS(0))
	for slot, i := range indices {
		group.Go(func() (err error) {
			outcomes[slot], err = s.judge(noise, out, slot, i)
			return err
		})
	}
	return group.Wait()
}

// judge returns the outcome of image i, which had a slot in the batch behind out.
func (s *scorer) judge(noise data.Noise, out *nn.Evaluation, slot, i int) (outcome, error) {
	classes, f := len(s.spec.Classes), s.set.Format
	logits := out.Logits[slot*classes:][:classes]
	if !finite(crossEntropy(logits, 0)) {
		return outcome{}, errNotFinite
	}
	o, probabilities := outcome{Index: i, Truth: s.set.Label(i), Predicted: s.spec.Decide(logits)}, nn.Softmax(logits)
	o.Probability, o.Lead = probabilities[o.Predicted], logits[o.Predicted]-logits[o.Truth]
	if s.watched >= 0 {
		o.Watched = probabilities[s.watched]
	}
	if len(out.Restored) == 0 {
		return o, nil
	}
	pixels, clean := make([]uint8, f.Len()), make([]float32, f.Len())
	if err := s.set.ReadClean(pixels, i); err != nil {
		return o, err
	}
	for j, value := range pixels {
		clean[j] = float32(value) / 255
	}
	quality := func(images []float32) *Quality {
		image := images[slot*f.Len():][:f.Len()]
		return &Quality{metrics.PSNR(image, clean), metrics.SSIM(image, clean, f.Width, f.Channels)}
	}
	if o.Restored = quality(out.Restored); s.corrupted(noise) {
		o.Input = quality(out.Input)
	}
	if !finite(o.Restored.PSNR) {
		return o, errNotFinite
	}
	return o, nil
}

// corrupted reports whether the model's input under a noise differs from the clean image.
func (s *scorer) corrupted(noise data.Noise) bool { return noise.Level > 0 || s.set.Paired() }

func (s *scorer) scores(p *pass) metrics.Scores {
	confusion := metrics.NewConfusion(len(s.spec.Classes))
	for _, o := range p.outcomes {
		confusion.Add(o.Truth, o.Predicted)
	}
	return confusion.Scores(s.spec.Classes)
}

func (p *pass) restoration() *Restoration {
	mean := func(of func(outcome) *Quality) *Quality {
		if of(p.outcomes[0]) == nil {
			return nil
		}
		var sum Quality
		for _, o := range p.outcomes {
			sum.PSNR, sum.SSIM = sum.PSNR+of(o).PSNR, sum.SSIM+of(o).SSIM
		}
		return &Quality{sum.PSNR / float64(len(p.outcomes)), sum.SSIM / float64(len(p.outcomes))}
	}
	restored := mean(func(o outcome) *Quality { return o.Restored })
	if restored == nil {
		return nil
	}
	return &Restoration{*restored, mean(func(o outcome) *Quality { return o.Input })}
}

func (s *scorer) answer(o outcome) Answer {
	return Answer{s.set.Path(o.Index), s.spec.Classes[o.Truth], s.spec.Classes[o.Predicted], o.Probability}
}

// mistakes returns up to count of them, the most confident first.
func (p *pass) mistakes(count int) []outcome {
	wrong := slices.DeleteFunc(slices.Clone(p.outcomes), func(o outcome) bool { return o.Predicted == o.Truth })
	slices.SortStableFunc(wrong, func(a, b outcome) int {
		return cmp.Or(cmp.Compare(b.Probability, a.Probability), cmp.Compare(b.Lead, a.Lead))
	})
	return wrong[:min(len(wrong), count)]
}
