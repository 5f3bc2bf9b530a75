package nn

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	"gorgonia.org/tensor"

	"github.com/quell/quell/kernels"
	"github.com/quell/quell/nn/ops"
	"github.com/quell/quell/nn/plan"
)

// Parts of a model that [Weights.NewModel] knows by name.
const (
	Denoiser = "denoiser"
	Backbone = "backbone" // the classifier without its last layer, the head
)

// layer returns the name of the layer that has p.
func (p *parameter) layer() string { return p.name[:strings.LastIndexByte(p.name, '.')] }

// running reports whether p is one of a batch norm's statistics.
func (p *parameter) running() bool { return strings.HasPrefix(p.name[len(p.layer()):], ".running_") }

// frozen reports whether p could be trained and is not. It then lies among the
// statistics, which have no gradient, no moments and no weight decay.
func (p *parameter) frozen() bool { return p.kind == statistic && !p.running() }

// within reports whether a layer is the named one or lies inside it.
func within(layer, name string) bool { return strings.HasPrefix(layer+".", name+".") }

// layers returns the names of the layers that have a chosen parameter.
func (l *layout) layers(chosen func(*parameter) bool) []string {
	var names []string
	for _, p := range l.parameters {
		if chosen(p) {
			names = append(names, p.layer())
		}
	}
	return slices.Compact(names)
}

func every(*parameter) bool { return true }

// withFrozen returns a copy of l in which the given layers are frozen too.
func (l *layout) withFrozen(layers []string) *layout {
	parameters := make([]*parameter, len(l.parameters))
	for i, p := range l.parameters {
		if parameters[i] = new(*p); slices.Contains(layers, p.layer()) {
			parameters[i].kind = statistic
		}
	}
	return newLayout(parameters)
}

// freeze returns m, whose source goes by name or index and not by offset, with some parts frozen.
func (m *Model) freeze(head string, parts []string) (*Model, error) {
	var layers []string
	for _, name := range parts {
		matches := m.layout.layers(func(p *parameter) bool {
			if name == Backbone {
				return p.layer() != head && !within(p.layer(), Denoiser)
			}
			return within(p.layer(), name) || within(p.layer(), m.spec.Architecture.ClassifierPrefix()+name)
		})
		if len(matches) == 0 {
			all := m.layout.layers(every)
			return nil, fmt.Errorf("the model has no part %q to freeze: give %s, or the start of layers' names, which are %s", name, Backbone, outline(all, all))
		}
		layers = append(layers, matches...)
	}
	l := m.layout.withFrozen(layers)
	if l.trained() == 0 {
		return nil, errors.New("every layer is frozen, so there is nothing to train: freeze fewer parts")
	}
	return &Model{spec: m.spec, layout: l, source: m.source}, nil
}

// zerosLen is the length of the zeros that the gradient through a frozen batch
// norm reads. They end a trainer's state.
func (l *layout) zerosLen() (length int) {
	for _, p := range l.parameters {
		if p.frozen() && p.rank == 1 {
			length = max(length, kernels.RoundUp(p.shape.C, parameterAlign))
		}
	}
	return length
}

// freezeNorms holds the frozen batch norms to their running statistics.
func (c *compiler) freezeNorms() {
	for i, p := range c.layout.parameters {
		if p.frozen() && p.name == p.layer()+".weight" && p.rank == 1 {
			zeros := c.graph.input(p.layer()+"/zeros", tensor.Float32, p.shape.C)
			c.inputs[zeros] = kernels.Dense(plan.State, c.zerosOffset(), kernels.F32, p.shape)
			ops.FreezeNorm(c.graph.nodes[i], zeros)
		}
	}
}

// outline lists some of a model's layers, in its order, briefly: each run of
// neighbours among all as its first and its last, and at most a few runs.
func outline(layers, all []string) string {
	const mostRuns = 6
	var runs []string
	for first := 0; first < len(layers); {
		last, at := first, slices.Index(all, layers[first])
		for last+1 < len(layers) && at+1 < len(all) && layers[last+1] == all[at+1] {
			last, at = last+1, at+1
		}
		if len(runs) == mostRuns {
			return fmt.Sprintf("%s and %d more", strings.Join(runs, ", "), len(layers)-first)
		}
		run := layers[first]
		if last > first {
			run += " to " + layers[last]
		}
		runs, first = append(runs, run), last+1
	}
	return strings.Join(runs, ", ")
}
