package nn

import (
	"fmt"

	"gorgonia.org/gorgonia"

	"github.com/quell/quell/kernels"
	"github.com/quell/quell/nn/ops"
)

// Layer is a step of a model's forward pass, for writing it in another format.
type Layer struct {
	Kind string // as in [ops.Layer], or "Input" for the standardised images
	Name string // not always unique
	ops.Attributes
	Inputs  []*Layer
	Tensors []Tensor      // its parameters, in the order of the op's arguments
	Shape   kernels.Shape // of its result, for one image
	Flat    bool          // the result is [N, C]
}

// Tensor is a parameter as a model file has it.
type Tensor struct {
	Name  string
	Shape []int
	// Bytes returns the values as little-endian float32.
	Bytes func() []byte
}

// Layers returns the layers that give the logits and, if the model has them,
// the restored images. The others are found through their inputs.
func (m *Model) Layers() (logits, restored *Layer, err error) {
	g, err := build(m.spec, 1)
	if err != nil {
		return nil, nil, err
	}
	tensors := map[*gorgonia.Node]Tensor{}
	for i, p := range m.layout.parameters {
		t := Tensor{Name: p.name, Bytes: fileTensor{m, p, values}.Data}
		for _, size := range p.fileShape() {
			t.Shape = append(t.Shape, int(size))
		}
		tensors[g.nodes[i]] = t
	}
	layers := map[*gorgonia.Node]*Layer{nil: nil}
	var visit func(node *gorgonia.Node) *Layer
	visit = func(node *gorgonia.Node) *Layer {
		if layer, seen := layers[node]; seen {
			return layer
		}
		op, ours := ops.Describe(node)
		if node == g.images {
			op.Kind = "Input"
		} else if !ours {
			err = fmt.Errorf("%s is not one of Quell's layers", node.Name())
		}
		layer := &Layer{Kind: op.Kind, Name: node.Name(), Attributes: op.Attributes, Shape: ops.ShapeOf(node.Shape()), Flat: len(node.Shape()) == 2}
		for _, input := range op.Inputs {
			if t, ok := tensors[input]; ok {
				layer.Tensors = append(layer.Tensors, t)
			} else {
				layer.Inputs = append(layer.Inputs, visit(input))
			}
		}
		layers[node] = layer
		return layer
	}
	logits, restored = visit(g.Logits), visit(g.Restored)
	return logits, restored, err
}
