package train

import (
	"encoding/json"
	"fmt"

	"github.com/quell/quell/data"
	"github.com/quell/quell/nn"
)

// origin is kept in a model file, so that the images it was trained on can be
// recognised without its run folder.
type origin struct {
	Fingerprint string  `json:"fingerprint"`
	HoldOut     float64 `json:"hold_out"`
	Seed        uint64  `json:"seed"`
	Group       string  `json:"group,omitempty"`
}

func (o origin) holdOut() data.HoldOut {
	return data.HoldOut{Share: o.HoldOut, Seed: o.Seed, Group: o.Group}
}

func (s *session) origin() origin {
	o := origin{s.Data.Fingerprint, s.Config.HoldOut, s.Config.Seed, s.Config.Group}
	if s.Config.SameSplit {
		o.Seed = 0
	}
	return o
}

// configure suits c to the images at root as far as can be done before they are
// decoded, and so refuses early a model that cannot be built. It returns the
// weights to start from, or nil.
func (s *session) configure(root string, c Config) (*nn.Weights, error) {
	c, weights, err := c.openWeights()
	if err != nil {
		return nil, err
	}
	if err := c.Validate(); err != nil {
		return nil, err
	}
	if s.Config, err = c.suitedTo(root, weights, s.monitor); err != nil {
		return nil, err
	}
	_, err = s.Config.spec([]string{"a", "b"}, []float64{0}, []float64{1})
	return weights, err
}

// newModel completes the configuration once the images are open, and returns the
// model that the run starts from. weights may be nil.
func (s *session) newModel(weights *nn.Weights) (model *nn.Model, err error) {
	s.Config = s.Config.withLengthFor(s.set.Train.Counts())
	if s.Config.Recall > 0 {
		if s.Config.Positive, err = positiveClass(s.Config.Positive, s.Config.Recall, s.set, s.monitor); err != nil {
			return nil, err
		}
	}
	c := s.Config
	mean, std := c.standardising(weights, s.set)
	spec, err := c.spec(s.set.Train.Classes, mean, std)
	if err != nil {
		return nil, err
	}
	if spec.Origin, err = json.Marshal(s.origin()); err != nil {
		return nil, err
	}
	if weights == nil {
		return nn.NewModel(spec, c.Seed)
	}
	model, transfer, err := weights.NewModel(spec, c.Seed, c.frozenParts()...)
	if err != nil {
		return nil, fmt.Errorf("%s: %w", c.Init, err)
	}
	s.Transfer = &transfer
	s.monitor.Note(fmt.Sprintf("layers from %s:\n%v", c.Init, transfer))
	if earlier, err := folder(c.Init).readManifest(); err == nil {
		if seen := s.set.Val.Len() - s.set.Val.Without(earlier).Len(); seen > 0 {
			s.monitor.Warn(fmt.Sprintf("%s was trained on %d of the %d validation images, which flatters their scores", c.Init, seen, s.set.Val.Len()))
		}
	}
	return model, nil
}

// describe names a model and counts its parameters.
func describe(model *nn.Model) string {
	a := model.Spec().Architecture
	text := a.Name
	if usual, err := nn.Preset(a.Name); err == nil && usual.Architecture.Denoiser != a.Denoiser {
		text += map[bool]string{true: " behind the denoiser", false: " without the denoiser"}[a.Denoiser]
	}
	text += fmt.Sprintf(": %d parameters", model.Parameters())
	if frozen := model.FrozenParameters(); frozen > 0 {
		text += fmt.Sprintf(" (%d frozen)", frozen)
	}
	return text
}
