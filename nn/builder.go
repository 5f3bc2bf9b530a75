package nn

import (
	"errors"
	"fmt"
	"math"
	"slices"
	"strings"

	"gorgonia.org/gorgonia"
	"gorgonia.org/tensor"

	"github.com/quell/quell/kernels"
	"github.com/quell/quell/nn/ops"
)

// maxTensorLen bounds one parameter, far above any that can be trained.
const maxTensorLen = math.MaxInt32

// Builder adds layers to a network, with their parameters. A layer with the
// name "a.b" has the parameters "a.b.weight" and "a.b.bias", as in PyTorch, and
// they start from PyTorch's default distributions, unless an [Init] says
// otherwise. The first error is kept and reported when the network is built;
// after it, each layer returns its input.
type Builder struct {
	// ConvInit and DenseInit apply to the layers that are added next.
	ConvInit, DenseInit Init

	prefix     string // of the layers' names
	graph      *gorgonia.ExprGraph
	parameters []*parameter
	nodes      gorgonia.Nodes // of the parameters
	dropouts   uint32
	err        error
}

// Bias says whether a layer adds a bias, which is of no use before a batch norm.
type Bias bool

// The two choices.
const (
	WithBias Bias = true
	NoBias   Bias = false
)

// Conv adds a convolution.
func (b *Builder) Conv(name string, x *gorgonia.Node, outputs int, window kernels.Window, bias Bias) *gorgonia.Node {
	shape := tensor.Shape{outputs, window.Rows.Size, window.Cols.Size, channelsOf(x)}
	w, offset := b.weights(name, shape, false, outputs, bias)
	return b.named(name, x, func() (*gorgonia.Node, error) { return ops.Conv(x, w, offset, window) })
}

// DepthwiseConv adds a convolution of each channel alone.
func (b *Builder) DepthwiseConv(name string, x *gorgonia.Node, window kernels.Window, bias Bias) *gorgonia.Node {
	channels := channelsOf(x)
	w, offset := b.weights(name, tensor.Shape{channels, window.Rows.Size, window.Cols.Size, 1}, false, channels, bias)
	return b.named(name, x, func() (*gorgonia.Node, error) { return ops.DepthwiseConv(x, w, offset, window) })
}

// ConvTranspose adds a transposed convolution.
func (b *Builder) ConvTranspose(name string, x *gorgonia.Node, outputs int, window kernels.Window, bias Bias) *gorgonia.Node {
	shape := tensor.Shape{channelsOf(x), window.Rows.Size, window.Cols.Size, outputs}
	w, offset := b.weights(name, shape, false, outputs, bias)
	return b.named(name, x, func() (*gorgonia.Node, error) { return ops.ConvTranspose(x, w, offset, window) })
}

// Dense adds a fully connected layer over all of each sample. In a model file
// it is PyTorch's flatten followed by Linear.
func (b *Builder) Dense(name string, x *gorgonia.Node, outputs int, bias Bias) *gorgonia.Node {
	w, offset := b.weights(name, append(tensor.Shape{outputs}, x.Shape()[1:]...), true, outputs, bias)
	return b.named(name, x, func() (*gorgonia.Node, error) { return ops.Dense(x, w, offset) })
}

// BatchNorm adds a batch normalisation, which also has "running_mean" and
// "running_var".
func (b *Builder) BatchNorm(name string, x *gorgonia.Node) *gorgonia.Node {
	shape := tensor.Shape{channelsOf(x)}
	gamma := b.declare(parameter{name: name + ".weight", kind: undecayed, distribution: distribution{centre: 1}}, shape)
	beta := b.declare(parameter{name: name + ".bias", kind: undecayed}, shape)
	mean := b.declare(parameter{name: name + ".running_mean", kind: statistic}, shape)
	variance := b.declare(parameter{name: name + ".running_var", kind: statistic, distribution: distribution{centre: 1}}, shape)
	return b.named(name, x, func() (*gorgonia.Node, error) { return ops.BatchNorm(x, gamma, beta, mean, variance) })
}

// ReLU adds [ops.ReLU].
func (b *Builder) ReLU(x *gorgonia.Node) *gorgonia.Node {
	return b.after(x, "relu", func() (*gorgonia.Node, error) { return ops.ReLU(x) })
}

// ReLU6 adds [ops.ReLU6].
func (b *Builder) ReLU6(x *gorgonia.Node) *gorgonia.Node {
	return b.after(x, "relu6", func() (*gorgonia.Node, error) { return ops.ReLU6(x) })
}

// MaxPool adds [ops.MaxPool].
func (b *Builder) MaxPool(x *gorgonia.Node, window kernels.Window) *gorgonia.Node {
	return b.after(x, "pool", func() (*gorgonia.Node, error) { return ops.MaxPool(x, window) })
}

// AvgPool adds [ops.AvgPool].
func (b *Builder) AvgPool(x *gorgonia.Node, window kernels.Window) *gorgonia.Node {
	return b.after(x, "pool", func() (*gorgonia.Node, error) { return ops.AvgPool(x, window) })
}

// AdaptiveMaxPool adds [ops.AdaptiveMaxPool].
func (b *Builder) AdaptiveMaxPool(x *gorgonia.Node, rows, cols int) *gorgonia.Node {
	return b.after(x, "adapt", func() (*gorgonia.Node, error) { return ops.AdaptiveMaxPool(x, rows, cols) })
}

// AdaptiveAvgPool adds [ops.AdaptiveAvgPool].
func (b *Builder) AdaptiveAvgPool(x *gorgonia.Node, rows, cols int) *gorgonia.Node {
	return b.after(x, "adapt", func() (*gorgonia.Node, error) { return ops.AdaptiveAvgPool(x, rows, cols) })
}

// Dropout adds [ops.Dropout], with a random stream of its own.
func (b *Builder) Dropout(x *gorgonia.Node, p float32) *gorgonia.Node {
	b.dropouts++
	return b.after(x, "dropout", func() (*gorgonia.Node, error) { return ops.Dropout(x, p, dropoutPurpose+b.dropouts) })
}

// Concat adds [ops.Concat].
func (b *Builder) Concat(x *gorgonia.Node, more ...*gorgonia.Node) *gorgonia.Node {
	return b.after(x, "concat", func() (*gorgonia.Node, error) { return ops.Concat(append(gorgonia.Nodes{x}, more...)...) })
}

// Add adds [ops.Add], as for a residual connection.
func (b *Builder) Add(x, y *gorgonia.Node) *gorgonia.Node {
	return b.after(x, "add", func() (*gorgonia.Node, error) { return ops.Add(x, y) })
}

// PadLike adds an [ops.Pad] that brings x to the height and width of like.
func (b *Builder) PadLike(x, like *gorgonia.Node) *gorgonia.Node {
	size := ops.ShapeOf(like.Shape())
	return b.after(x, "pad", func() (*gorgonia.Node, error) { return ops.Pad(x, size.H, size.W) })
}

// Fail records an error of the definition's own, such as an option out of range.
func (b *Builder) Fail(err error) {
	if b.err == nil {
		b.err = err
	}
}

// after adds a layer that is named after the last one with parameters.
func (b *Builder) after(x *gorgonia.Node, kind string, add func() (*gorgonia.Node, error)) *gorgonia.Node {
	return b.layer(owner(x)+"/"+kind, x, add)
}

func channelsOf(x *gorgonia.Node) int { return ops.ShapeOf(x.Shape()).C }

// owner returns the name of the last layer with parameters on the way to x.
func owner(x *gorgonia.Node) string {
	name, _, _ := strings.Cut(x.Name(), "/")
	return name
}

// named adds a layer with parameters.
func (b *Builder) named(name string, x *gorgonia.Node, add func() (*gorgonia.Node, error)) *gorgonia.Node {
	return b.layer(b.prefix+name, x, add)
}

func (b *Builder) layer(name string, x *gorgonia.Node, add func() (*gorgonia.Node, error)) *gorgonia.Node {
	if b.err != nil {
		return x
	}
	y, err := add()
	if err != nil {
		b.Fail(fmt.Errorf("%s: %w", name, err))
		return x
	}
	if y != x {
		gorgonia.WithName(name)(y)
	}
	return y
}

// weights declares a layer's weight and its bias, if it has one.
func (b *Builder) weights(layer string, shape tensor.Shape, flat bool, outputs int, bias Bias) (w, offset *gorgonia.Node) {
	choice := b.ConvInit
	if flat {
		choice = b.DenseInit
	}
	ofWeight, ofBias := choice.distributions(ops.ShapeOf(shape))
	w = b.declare(parameter{name: layer + ".weight", kind: decayed, flat: flat, distribution: ofWeight}, shape)
	if bias {
		offset = b.declare(parameter{name: layer + ".bias", kind: undecayed, distribution: ofBias}, tensor.Shape{outputs})
	}
	return w, offset
}

func (b *Builder) declare(p parameter, shape tensor.Shape) *gorgonia.Node {
	p.name = b.prefix + p.name
	length := 1.0
	for _, size := range shape {
		length *= float64(max(size, 0))
	}
	if length < 1 || length > maxTensorLen {
		b.Fail(fmt.Errorf("%s would have the shape %v, and must hold 1 to %d values", p.name, []int(shape), maxTensorLen))
	}
	if slices.ContainsFunc(b.parameters, func(other *parameter) bool { return other.name == p.name }) {
		b.Fail(fmt.Errorf("two layers have the parameter %s: give each layer its own name", p.name))
	}
	if b.err != nil {
		return nil
	}
	p.shape, p.rank, p.index = ops.ShapeOf(shape), len(shape), len(b.parameters)
	b.parameters, b.nodes = append(b.parameters, &p), append(b.nodes, b.input(p.name, tensor.Float32, shape...))
	return b.nodes[p.index]
}

func (b *Builder) input(name string, dtype tensor.Dtype, shape ...int) *gorgonia.Node {
	return gorgonia.NewTensor(b.graph, dtype, len(shape), gorgonia.WithShape(shape...), gorgonia.WithName(name))
}

// graph is a network for one batch size, with its losses' inputs.
type graph struct {
	Builder
	Outputs
	images, target, labels, sampleWeights *gorgonia.Node
}

func build(spec Spec, batch int) (*graph, error) {
	definition, err := lookUp(spec.Architecture.Name)
	if err != nil {
		return nil, err
	}
	g := &graph{Builder: Builder{graph: gorgonia.NewGraph()}}
	shape := []int{batch, spec.Height, spec.Width, spec.Channels}
	g.images, g.target = g.input("images", tensor.Float32, shape...), g.input("target", tensor.Float32, shape...)
	g.labels, g.sampleWeights = g.input("labels", tensor.Int32, batch), g.input("sample weights", tensor.Float32, batch)
	g.Outputs = definition.assemble(&g.Builder, g.images, spec.clone())
	switch {
	case g.err != nil:
		return nil, g.err
	case len(g.parameters) == 0:
		return nil, errors.New("the network has no parameters")
	case g.Logits == nil || ops.ShapeOf(g.Logits.Shape()) != kernels.Shape{N: batch, H: 1, W: 1, C: len(spec.Classes)}:
		return nil, fmt.Errorf("the logits must have the shape [N, %d]", len(spec.Classes))
	case g.Restored != nil && !slices.Equal(g.Restored.Shape(), shape):
		return nil, fmt.Errorf("the restored images have the shape %v, and must be %v", []int(g.Restored.Shape()), shape)
	}
	return g, nil
}
