package train

import (
	"context"
	"image"
	"slices"

	"github.com/quell/quell/data"
	"github.com/quell/quell/data/picture"
	"github.com/quell/quell/kernels"
	"github.com/quell/quell/nn"
)

// Pictures are a few images that show a model at work.
type Pictures struct {
	Noisy    []Picture // under each noise, if the model has a denoiser
	Classes  []Picture // spread over the classes, without added noise
	Mistakes []Picture // the most confident ones, under each noise
}

// Picture is one image on its way through a model, at the model's size.
type Picture struct {
	Answer
	Noise        data.Noise
	Clean, Input image.Image
	Restored     image.Image // nil without a denoiser
	Map          image.Image // of the predicted class; nil if the architecture gives none
}

// How many pictures there are. Only the first noises get any.
const (
	picturedNoises   = 3
	picturesPerNoise = 3
	classPictures    = 8
	cleanMistakes    = 12
	noisyMistakes    = 4
)

func (s *scorer) pictures(ctx context.Context, model *nn.Model, passes []pass) (p Pictures, err error) {
	explainer, err := nn.NewExplainer(model, s.predictor.Options())
	if err != nil {
		return p, err
	}
	defer explainer.Close()
	add := func(list *[]Picture, noise data.Noise, indices []int) {
		for _, i := range indices {
			var one Picture
			if err == nil {
				one, err = s.picture(ctx, explainer, noise, i)
			}
			*list = append(*list, one)
		}
	}
	add(&p.Classes, data.Noise{}, s.overClasses(classPictures))
	passes = passes[:min(len(passes), 1+picturedNoises)]
	var noises []data.Noise
	for i, pass := range passes {
		var indices []int
		for _, o := range pass.mistakes([]int{cleanMistakes, noisyMistakes}[min(i, 1)]) {
			indices = append(indices, o.Index)
		}
		add(&p.Mistakes, pass.noise, indices)
		if s.corrupted(pass.noise) {
			noises = append(noises, pass.noise)
		}
	}
	if noises == nil {
		noises = HeavyNoises()
	}
	if passes[0].outcomes[0].Restored != nil {
		indices := s.overClasses(picturesPerNoise * len(noises))
		for i := range picturesPerNoise * len(noises) {
			add(&p.Noisy, noises[i/picturesPerNoise], indices[i%len(indices):][:1])
		}
	}
	return p, err
}

// overClasses chooses up to count images, evenly over the classes whatever
// their sizes, and without regard to how the model does on them.
func (s *scorer) overClasses(count int) (indices []int) {
	members := make([][]int, len(s.spec.Classes))
	for i := range s.set.Len() {
		members[s.set.Label(i)] = append(members[s.set.Label(i)], i)
	}
	members = slices.DeleteFunc(members, func(class []int) bool { return len(class) == 0 })
	classes := spread(len(members), count)
	for i, class := range classes {
		for _, member := range spread(len(members[class]), (count+i)/len(classes)) {
			indices = append(indices, members[class][member])
		}
	}
	return indices
}

func (s *scorer) picture(ctx context.Context, explainer *nn.Explainer, noise data.Noise, i int) (p Picture, err error) {
	if err := ctx.Err(); err != nil {
		return p, err
	}
	f := s.set.Format
	pixels := make([]uint8, f.Len())
	if err := s.set.Read(pixels, i); err != nil {
		return p, err
	}
	x, err := explainer.Explain(nn.Batch{Images: pixels, Samples: []kernels.Sample{noise.Sample(i)}}, nn.Predicted)
	if err != nil {
		return p, err
	}
	if err := s.set.ReadClean(pixels, i); err != nil {
		return p, err
	}
	p.Answer = s.answer(outcome{Index: i, Truth: s.set.Label(i), Predicted: x.Class, Probability: nn.Softmax(x.Logits)[x.Class]})
	p.Noise, p.Clean, p.Input = noise, picture.Image(pixels, f), picture.FromFloats(x.Input, f)
	if x.Restored != nil {
		p.Restored = picture.FromFloats(x.Restored, f)
	}
	if x.Heat != nil {
		p.Map = picture.Overlay(p.Clean, x.Heat, x.Cols)
	}
	return p, nil
}
