// Package ops holds Quell's layers as gorgonia ops. They can be put into any
// gorgonia graph, differentiated by gorgonia.Grad and run by its TapeMachine,
// which executes each one on Quell's CPU kernels. A graph of nothing else can
// be lowered to kernel calls for any device instead; see [Lowering].
//
// All values are float32. An activation is channels-last, [N, H, W, C], or
// [N, C] where it has one pixel. Convolution weights are
// [outputs, kernel height, kernel width, inputs].
package ops

import (
	"errors"
	"fmt"
	"hash"
	"hash/fnv"
	"slices"

	"github.com/chewxy/hm"
	"gorgonia.org/gorgonia"
	"gorgonia.org/tensor"

	"github.com/quell/quell/kernels"
)

// role says how an op treats an input. The zero role is an activation that has
// a gradient.
type role uint8

const (
	activation role = 0
	dense      role = 1 // stored as it is, like a parameter
	fixed      role = 2 // has no gradient
	updated    role = 4 // the op changes it in training
	integer    role = 8 // int32
)

type input struct {
	node *gorgonia.Node
	role role
}

// lowerFunc emits the kernel calls that compute a result from nothing but in.
type lowerFunc func(l *Lowering, in []value) (value, error)

// op is a graph node's operation, for inputs of fixed shapes. Every layer and
// every gradient is one, and differs only in the two functions.
type op struct {
	name string
	Attributes
	inputs []input
	shape  tensor.Shape
	lower  lowerFunc
	// gradients returns an op for each input that is not fixed, in order, given
	// the node y of this op and its gradient. It is nil in a gradient's op.
	gradients func(y, dy *gorgonia.Node) []*op

	id         int     // unique in its graph; gorgonia merges nodes whose hashes agree
	evaluating bool    // on a TapeMachine
	draws      *uint32 // on a TapeMachine: the runs of a dropout, shared with its gradient
}

// apply adds o to its inputs' graph.
func (o *op) apply() (*gorgonia.Node, error) {
	children := make(gorgonia.Nodes, len(o.inputs))
	for i, in := range o.inputs {
		want := tensor.Float32
		if in.role&integer != 0 {
			want = tensor.Int32
		}
		if in.node.Dtype() != want {
			return nil, fmt.Errorf("%s: %s is %v, and must be %v", o.name, in.node.Name(), in.node.Dtype(), want)
		}
		if in.node.Graph() != nil {
			o.id = len(in.node.Graph().AllNodes())
		}
		children[i] = in.node
	}
	node, err := gorgonia.ApplyOp(o, children...)
	if err != nil {
		return nil, fmt.Errorf("%s: %w", o.name, err)
	}
	if node.Op() != gorgonia.Op(o) {
		return nil, fmt.Errorf("%s: gorgonia merged the node with %s", o.name, node.Name())
	}
	return node, nil
}

func (o *op) String() string       { return o.name }
func (o *op) Arity() int           { return len(o.inputs) }
func (o *op) ReturnsPtr() bool     { return false }
func (o *op) CallsExtern() bool    { return false }
func (o *op) OverwritesInput() int { return -1 }

func (o *op) InferShape(...gorgonia.DimSizer) (tensor.Shape, error) { return o.shape.Clone(), nil }

// Type builds its result anew each time, since gorgonia recycles it.
func (o *op) Type() hm.Type {
	var types []hm.Type
	for _, in := range o.inputs {
		types = append(types, in.node.Type())
	}
	if len(o.shape) == 0 {
		return hm.NewFnType(append(types, tensor.Float32)...)
	}
	return hm.NewFnType(append(types, gorgonia.TensorType{Dims: len(o.shape), Of: tensor.Float32})...)
}

func (o *op) WriteHash(h hash.Hash) { _, _ = fmt.Fprintf(h, "quell %s %d", o.name, o.id) }

func (o *op) Hashcode() uint32 {
	h := fnv.New32a()
	o.WriteHash(h)
	return h.Sum32()
}

// SetTraining is how a TapeMachine announces gorgonia.EvalMode.
func (o *op) SetTraining(training bool) error {
	o.evaluating = !training
	return nil
}

func (o *op) DiffWRT(int) []bool {
	differentiable := make([]bool, len(o.inputs))
	for i, in := range o.inputs {
		differentiable[i] = in.role&fixed == 0
	}
	return differentiable
}

// SymDiff adds the gradients in the order of the inputs. Lowering keeps that
// order, so an input's gradient, which the next layer waits for, comes first.
func (o *op) SymDiff(_ gorgonia.Nodes, y, dy *gorgonia.Node) (gorgonia.Nodes, error) {
	if o.gradients == nil {
		return nil, errors.New("second derivatives are not supported")
	}
	gradients := o.gradients(y, dy)
	nodes := make(gorgonia.Nodes, len(o.inputs))
	for i, in := range o.inputs {
		if in.role&fixed != 0 {
			continue
		}
		node, err := gradients[0].apply()
		if err != nil {
			return nil, err
		}
		gorgonia.WithName(y.Name())(node)
		nodes[i], gradients = node, gradients[1:]
	}
	return nodes, nil
}

// ShapeOf returns the kernels' view of a shape of rank 1, 2 or 4.
func ShapeOf(s tensor.Shape) kernels.Shape {
	switch len(s) {
	case 4:
		return kernels.Shape{N: s[0], H: s[1], W: s[2], C: s[3]}
	case 2:
		return kernels.Shape{N: s[0], H: 1, W: 1, C: s[1]}
	}
	return kernels.Vector(s.TotalSize())
}

// activationShape returns x's shape if it is that of an activation.
func activationShape(x *gorgonia.Node) (kernels.Shape, error) {
	s := x.Shape()
	if len(s) != 2 && len(s) != 4 || slices.Min(s) < 1 {
		return kernels.Shape{}, fmt.Errorf("%s has the shape %v, and must be [N, H, W, C] or [N, C]", x.Name(), []int(s))
	}
	return ShapeOf(s), nil
}

// expectShape compares exactly; tensor.Shape.Eq takes [1, 3] for [3].
func expectShape(node *gorgonia.Node, want ...int) error {
	if !slices.Equal(node.Shape(), want) {
		return fmt.Errorf("%s has the shape %v, and must be %v", node.Name(), []int(node.Shape()), want)
	}
	return nil
}

// Add returns the sum of two activations of one shape. It is gorgonia's own
// sum, which is also what joins gradients.
func Add(a, b *gorgonia.Node) (*gorgonia.Node, error) {
	if err := expectShape(b, a.Shape()...); err != nil {
		return nil, err
	}
	return gorgonia.Add(a, b)
}
