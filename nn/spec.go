package nn

import (
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"math"
	"slices"
	"sort"
	"strings"
	"sync"

	"gorgonia.org/gorgonia"

	"github.com/quell/quell/data/picture"
	"github.com/quell/quell/kernels"
	"github.com/quell/quell/nn/ops"
)

// Architecture names a registered [Definition] and sets its options.
type Architecture struct {
	Name string `json:"name" toml:"name"`
	// Denoiser puts the U-Net before the definition's layers, which then see
	// only the restored image.
	Denoiser bool `json:"denoiser" toml:"denoiser"`
	// Width and Norm shape the U-Net. A definition may read them too; those of
	// this package do not.
	Width int    `json:"width" toml:"width"` // channels of the first layer
	Norm  string `json:"norm" toml:"norm"`   // "none" or "batch"
}

// DenoiserPrefix starts the name of each of the U-Net's tensors.
const DenoiserPrefix = "denoiser."

// ClassifierPrefix returns what a model puts before the names that its
// definition gives, such as torchvision's: "classifier." behind the denoiser,
// and nothing without it.
func (a Architecture) ClassifierPrefix() string {
	if a.Denoiser {
		return "classifier."
	}
	return ""
}

// Spec is everything about a model but its parameters' values.
type Spec struct {
	Architecture Architecture `json:"architecture"`
	Height       int          `json:"height"`
	Width        int          `json:"width"`
	Channels     int          `json:"channels"`
	// Resize is how images are brought to that size: [picture.ResizeRule],
	// which is also what the empty string stands for.
	Resize  string   `json:"resize"`
	Classes []string `json:"classes"` // in the order of the logits
	// Mean and Std standardise each channel, and are on the [0, 1] scale.
	Mean []float64 `json:"mean"`
	Std  []float64 `json:"std"`
	// Decision, if set, replaces the most probable class as the model's answer.
	Decision *Decision `json:"decision,omitempty"`
	// Origin is the caller's record of how the model was made. It is kept in
	// the model file and not otherwise used.
	Origin json.RawMessage `json:"origin,omitempty"`
}

// Definition is an architecture.
type Definition struct {
	// Architecture has the name, and the defaults of the options.
	Architecture Architecture
	// Size is the default height and width of the input.
	Size int
	// Build adds the layers that follow images, which are standardised. It is
	// called for each batch size, and must name the same parameters each time.
	Build func(b *Builder, images *gorgonia.Node, spec Spec) Outputs
}

// Outputs are the results of a network.
type Outputs struct {
	Logits   *gorgonia.Node // [N, classes]; the layer that gives them is the head
	Features *gorgonia.Node // optional: the last feature map, for class-activation maps
	Restored *gorgonia.Node // optional: the clean images, standardised
}

var registry = struct {
	sync.RWMutex
	definitions map[string]Definition
}{definitions: map[string]Definition{}}

// Register makes an architecture known by its name, to training and to
// [ReadModel]. It is meant for init functions, and panics if the definition is
// incomplete or its name is taken.
func Register(d Definition) {
	registry.Lock()
	defer registry.Unlock()
	name := d.Architecture.Name
	if _, taken := registry.definitions[name]; taken || name == "" || d.Build == nil {
		panic(fmt.Sprintf("nn: the architecture %q needs a name of its own and a Build function", name))
	}
	registry.definitions[name] = d
}

func lookUp(name string) (Definition, error) {
	registry.RLock()
	defer registry.RUnlock()
	d, ok := registry.definitions[name]
	if !ok {
		known := strings.Join(slices.Sorted(maps.Keys(registry.definitions)), ", ")
		return d, fmt.Errorf("unknown architecture %q: use one of %s, or add it with nn.Register", name, known)
	}
	return d, nil
}

// Preset returns the default options and input size of an architecture. The
// rest of the Spec depends on the data.
func Preset(name string) (Spec, error) {
	d, err := lookUp(name)
	return Spec{Architecture: d.Architecture, Height: d.Size, Width: d.Size, Resize: picture.ResizeRule}, err
}

// Validate reports whether the network can be built.
func (s Spec) Validate() error {
	_, err := s.layout()
	return err
}

// Head returns the name of the layer that gives the logits, which is the one
// that new classes replace: "fc" for the tensors "fc.weight" and "fc.bias".
func (s Spec) Head() (string, error) {
	g, err := build(s, 1)
	if err != nil {
		return "", err
	}
	return owner(g.Logits), nil
}

// layout checks s and returns its parameters.
func (s Spec) layout() (*layout, error) {
	if err := s.check(); err != nil {
		return nil, err
	}
	g, err := build(s, 1)
	if _, small := errors.AsType[*ops.TooSmallError](err); small {
		return nil, fmt.Errorf("%dx%d images are too small for the %s architecture (%w): use at least %[5]dx%[5]d",
			s.Width, s.Height, s.Architecture.Name, err, s.leastSize())
	}
	if err != nil {
		return nil, fmt.Errorf("the %s architecture: %w", s.Architecture.Name, err)
	}
	return newLayout(g.parameters), nil
}

func (s Spec) leastSize() int {
	return 1 + sort.Search(picture.MaxSide, func(below int) bool {
		s.Height, s.Width = below+1, below+1
		_, err := build(s, 1)
		_, small := errors.AsType[*ops.TooSmallError](err)
		return !small
	})
}

func (s Spec) check() error {
	if _, err := lookUp(s.Architecture.Name); err != nil {
		return err
	}
	switch {
	case min(s.Height, s.Width) < 1 || max(s.Height, s.Width) > picture.MaxSide:
		return fmt.Errorf("the image size is %dx%d: each side must be from 1 to %d", s.Width, s.Height, picture.MaxSide)
	case s.Channels < 1 || s.Channels > kernels.MaxImageChannels:
		return fmt.Errorf("images have %d channels, and must have 1 to %d", s.Channels, kernels.MaxImageChannels)
	case s.Resize != "" && s.Resize != picture.ResizeRule:
		return fmt.Errorf("unknown resize rule %q: this version of Quell has only %q", s.Resize, picture.ResizeRule)
	case len(s.Origin) > 0 && !json.Valid(s.Origin):
		return errors.New("the origin is not JSON")
	case len(s.Classes) < 2:
		return fmt.Errorf("a classifier needs at least 2 classes, not %d", len(s.Classes))
	case len(s.Mean) != s.Channels || len(s.Std) != s.Channels:
		return fmt.Errorf("mean and std have %d and %d values, and need one for each of %d channels", len(s.Mean), len(s.Std), s.Channels)
	}
	for c, std := range s.Std {
		if valid := float32(std) > 0 && max(std, math.Abs(s.Mean[c])) <= math.MaxFloat32; !valid {
			return fmt.Errorf("channel %d has mean %g and std %g: both must be finite, and std above 0", c, s.Mean[c], std)
		}
	}
	return s.Decision.check(s.Classes)
}

// clone returns a copy that shares nothing with s, with its default filled in.
func (s Spec) clone() Spec {
	s.Resize, s.Classes, s.Origin = picture.ResizeRule, slices.Clone(s.Classes), slices.Clone(s.Origin)
	s.Mean, s.Std = slices.Clone(s.Mean), slices.Clone(s.Std)
	if s.Decision != nil {
		s.Decision = new(*s.Decision)
	}
	return s
}

// images returns the shape of n input images.
func (s Spec) images(n int) kernels.Shape {
	return kernels.Shape{N: n, H: s.Height, W: s.Width, C: s.Channels}
}
