package ops

import (
	"strings"

	"gorgonia.org/gorgonia"

	"github.com/quell/quell/kernels"
)

// Attributes is what a layer's inputs and shape leave unsaid.
type Attributes struct {
	kernels.Pooling         // of a pool; a convolution has just the Window
	Depthwise       bool    // of a convolution
	Ceiling         float32 // of a ReLU: 6, or 0 for none
}

// Layer is a node of a graph, for a caller that translates it.
type Layer struct {
	// Kind is Conv (which a dense layer is too), ConvTranspose, BatchNorm, ReLU,
	// Dropout, Pool, Concat, Pad or Add, or the name of a loss or a gradient.
	Kind string
	// Inputs are in the order of the arguments of the function that made the
	// node, without a bias that was nil.
	Inputs gorgonia.Nodes
	Attributes
}

// Describe returns what node computes. It reports false for an input of the
// graph, and for an op that this package did not make.
func Describe(node *gorgonia.Node) (Layer, bool) {
	if o, ok := node.Op().(*op); ok {
		return Layer{Kind: o.name, Inputs: children(node), Attributes: o.Attributes}, true
	}
	if isSum(node) {
		return Layer{Kind: "Add", Inputs: children(node)}, true
	}
	return Layer{}, false
}

// isSum knows gorgonia's sum by how it prints, since its type is not exported.
func isSum(node *gorgonia.Node) bool {
	return node.Op() != nil && strings.HasPrefix(node.Op().String(), "+ ")
}
