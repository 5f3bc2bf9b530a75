package ops

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"

	"gonum.org/v1/gonum/graph"
	"gorgonia.org/gorgonia"

	"github.com/quell/quell/kernels"
	"github.com/quell/quell/nn/plan"
)

// value is a node's result. A scalar is factor times the sum of the tensor's
// elements, or just factor if it is a constant, which has no tensor.
type value struct {
	kernels.Tensor
	factor float32
}

// Lowering turns graph nodes into kernel calls.
type Lowering struct {
	*plan.List
	// Training makes batch norm use the batch's statistics.
	Training bool
	// Step holds the [kernels.Step] behind dropout. Without it nothing is dropped.
	Step kernels.Tensor
}

// Lower emits the calls that the outputs need, and no others, given a tensor
// for each input node. It returns a tensor for each output; that of a loss
// holds each sample's term. Beside this package's ops, the outputs may depend
// on gorgonia's sum and its scalar constants.
func (l *Lowering) Lower(inputs map[*gorgonia.Node]kernels.Tensor, outputs ...*gorgonia.Node) ([]kernels.Tensor, error) {
	values := map[*gorgonia.Node]value{}
	for _, node := range ancestry(outputs) {
		if t, ok := inputs[node]; ok {
			values[node] = value{Tensor: t}
			continue
		}
		var in []value
		for _, child := range children(node) {
			in = append(in, values[child])
		}
		result, err := l.node(node, in)
		if err != nil {
			return nil, fmt.Errorf("%s: %w", node.Name(), err)
		}
		values[node] = result
	}
	tensors := make([]kernels.Tensor, len(outputs))
	for i, node := range outputs {
		tensors[i] = values[node].Tensor
	}
	return tensors, nil
}

func (l *Lowering) node(node *gorgonia.Node, in []value) (value, error) {
	if o, ok := node.Op().(*op); ok {
		l.Layer = node.Name()
		return o.lower(l, in)
	}
	if node.Op() == nil {
		return value{}, fmt.Errorf("the input has no value")
	}
	// gorgonia does not export the op's type, so it is known by how it prints.
	name := node.Op().String()
	if constant, ok := node.Value().(*gorgonia.F32); ok && strings.HasPrefix(name, "const ") {
		return value{factor: float32(*constant)}, nil
	}
	if isSum(node) && in[0].Present() && in[0].Shape == in[1].Shape && !node.IsScalar() {
		y := l.Like(in[0].Tensor)
		l.Emit(&kernels.Copy{X: in[0].Tensor, Y: y, Epilogue: kernels.Epilogue{Add: in[1].Tensor}})
		return value{Tensor: y}, nil
	}
	return value{}, fmt.Errorf("gorgonia's op %q has no kernel: use the layers of package ops, or run the graph on a TapeMachine", name)
}

// ancestry returns the nodes that the outputs depend on, themselves included,
// in the order of their creation, which puts inputs first.
func ancestry(outputs gorgonia.Nodes) gorgonia.Nodes {
	seen := map[*gorgonia.Node]bool{}
	for queue := slices.Clone(outputs); len(queue) > 0; queue = queue[1:] {
		if !seen[queue[0]] {
			seen[queue[0]] = true
			queue = append(queue, children(queue[0])...)
		}
	}
	return slices.SortedFunc(maps.Keys(seen), func(a, b *gorgonia.Node) int { return cmp.Compare(a.ID(), b.ID()) })
}

func children(node *gorgonia.Node) gorgonia.Nodes {
	var nodes gorgonia.Nodes
	for _, child := range graph.NodesOf(node.Graph().From(node.ID())) {
		nodes = append(nodes, child.(*gorgonia.Node))
	}
	return nodes
}

// produce emits op and returns its result y.
func (l *Lowering) produce(y kernels.Tensor, op kernels.Op) (value, error) {
	l.Emit(op)
	return value{Tensor: y}, nil
}

// optional returns in[i], or no tensor if the op has no such input.
func optional(in []value, i int) kernels.Tensor {
	if i < len(in) {
		return in[i].Tensor
	}
	return kernels.Tensor{}
}
