package nn

import (
	"errors"
	"fmt"
	"slices"
	"sync"
	"unsafe"

	"gorgonia.org/gorgonia"

	"github.com/quell/quell/kernels"
	"github.com/quell/quell/nn/ops"
	"github.com/quell/quell/nn/plan"
)

// mode is what a program does.
type mode int

const (
	training     mode = iota // uint8 images and labels in; the parameters change
	pairTraining             // the same, with other images as the denoiser's target
	evaluating               // uint8 images in; logits, errors and restored images out
	predicting               // standardised images in; logits out
)

// program is a network compiled for one mode and batch size.
type program struct {
	*plan.Plan
	images, clean, samples, labels, weights, step kernels.Tensor // in the Input region
	logits, mse, restored, input                  kernels.Tensor // in the arena, after a run
}

// compiler holds what is needed while one program is compiled.
type compiler struct {
	*network
	*program
	ops.Lowering
	graph  *graph
	inputs map[*gorgonia.Node]kernels.Tensor
}

// newCompiler builds the graph, with the parameters as its only inputs so far.
func (n *network) newCompiler(batch int) (*compiler, error) {
	g, err := build(n.spec, batch)
	if err != nil {
		return nil, err
	}
	if !slices.EqualFunc(g.parameters, n.layout.parameters, func(a, b *parameter) bool { return a.name == b.name && a.shape == b.shape }) {
		return nil, fmt.Errorf("the %s architecture has other parameters at batch %d than at batch 1", n.spec.Architecture.Name, batch)
	}
	c := &compiler{network: n, program: &program{}, graph: g, inputs: map[*gorgonia.Node]kernels.Tensor{}}
	c.List = plan.NewList(n.precision, n.device.Info().Align)
	for i, p := range n.layout.parameters {
		c.inputs[g.nodes[i]] = n.layout.tensor(p, values)
	}
	return c, nil
}

// compile needs no device memory, so it can also say how much would be needed.
func (n *network) compile(m mode, batch int) (*program, error) {
	c, err := n.newCompiler(batch)
	if err != nil {
		return nil, err
	}
	g := c.graph
	switch m {
	case training, pairTraining:
		if op := c.augment(batch); m == pairTraining && g.Restored != nil {
			c.pair(op)
		}
		if err = c.gradients(batch); err == nil {
			c.update()
		}
	case evaluating:
		c.augment(batch)
		err = c.outputs(g.Restored != nil)
	case predicting:
		c.images = c.InputActivation(n.spec.images(batch))
		c.inputs[g.images] = c.images
		err = c.outputs(false)
	}
	if err != nil {
		return nil, err
	}
	c.Plan = c.Compile(n.spare())
	if c.Training {
		c.Calls = n.options.Share.among(c.Calls, batch, n.layout.whole(n.gradientPart()))
	}
	return c.program, nil
}

// augment turns the stored images into the network's input and its target.
func (c *compiler) augment(batch int) *kernels.Augment {
	shape := c.spec.images(batch)
	c.images, c.samples = c.InputDense(kernels.U8, shape), inputOf[kernels.Sample](c.List, batch)
	op := &kernels.Augment{Images: c.images, Samples: c.samples, Input: c.Activation(shape)}
	if c.graph.Restored != nil {
		op.Target = c.Activation(shape)
	}
	for channel := range shape.C {
		op.Mean[channel], op.Std[channel] = float32(c.spec.Mean[channel]), float32(c.spec.Std[channel])
	}
	c.inputs[c.graph.images], c.inputs[c.graph.target] = op.Input, op.Target
	c.Layer, c.input = "input", op.Input
	c.Emit(op)
	return op
}

// pair takes op's target from other images, under the same warp and tone.
func (c *compiler) pair(op *kernels.Augment) {
	c.clean = c.InputDense(kernels.U8, op.Images.Shape)
	partner := *op
	partner.Images, partner.Input, op.Target = c.clean, c.Activation(op.Images.Shape), kernels.Tensor{} // its noisy result is not read
	c.Emit(&partner)
}

// inputOf adds the bytes of count structs to the Input region.
func inputOf[T any](list *plan.List, count int) kernels.Tensor {
	var value T
	return list.InputDense(kernels.U8, kernels.Vector(count*int(unsafe.Sizeof(value))))
}

// outputs is the forward pass of inference.
func (c *compiler) outputs(restore bool) error {
	nodes, results := gorgonia.Nodes{c.graph.Logits}, []*kernels.Tensor{&c.logits}
	if restore {
		nodes, results = append(nodes, c.graph.Restored, c.restorationLoss()), append(results, &c.restored, &c.mse)
		c.Keep(&c.input)
	}
	if c.graph.err != nil {
		return c.graph.err
	}
	tensors, err := c.Lower(c.inputs, nodes...)
	for i, t := range tensors {
		*results[i] = t
		c.Keep(results[i])
	}
	return err
}

func (c *compiler) restorationLoss() *gorgonia.Node {
	g := c.graph
	return g.layer("mse", g.Restored, func() (*gorgonia.Node, error) { return ops.MSE(g.Restored, g.target, c.options.MSEWeight) })
}

// gradMutex guards gorgonia.Grad, which adds one shared constant to every graph.
var gradMutex sync.Mutex

// gradients is the first part of a step. It fills the gradient buffer and adds
// the losses to their totals.
func (c *compiler) gradients(batch int) error {
	g := c.graph
	c.labels, c.weights = c.InputDense(kernels.I32, kernels.Vector(batch)), c.InputDense(kernels.F32, kernels.Vector(batch))
	c.inputs[g.labels], c.inputs[g.sampleWeights] = c.labels, c.weights
	c.step, c.Training = inputOf[kernels.Step](c.List, 1), true
	if !c.options.NoDropout {
		c.Step = c.step
	}
	c.freezeNorms()

	cost := g.layer("cross-entropy", g.Logits, func() (*gorgonia.Node, error) { return ops.CrossEntropy(g.Logits, g.labels, g.sampleWeights) })
	losses := gorgonia.Nodes{cost}
	if g.Restored != nil {
		losses = append(losses, c.restorationLoss())
		cost = g.Add(cost, losses[1])
	}
	if g.err != nil {
		return g.err
	}
	var trained gorgonia.Nodes
	var destinations []kernels.Tensor
	for i, p := range c.layout.parameters {
		if p.kind != statistic {
			trained, destinations = append(trained, g.nodes[i]), append(destinations, c.layout.tensor(p, c.gradientPart()))
		}
	}
	gradMutex.Lock()
	gradients, err := gorgonia.Grad(cost, trained...)
	gradMutex.Unlock()
	if unused, ok := errors.AsType[gorgonia.SymDiffError](err); ok {
		return fmt.Errorf("every layer must lead to an output, and each output depend on a layer: %w", unused)
	} else if err != nil {
		return err
	}

	results, err := c.Lower(c.inputs, slices.Concat(losses, gradients)...)
	if err != nil {
		return err
	}
	for i, gradient := range results[len(losses):] {
		c.Layer = trained[i].Name()
		c.Emit(&kernels.Copy{X: gradient, Y: destinations[i]}) // fused into the gradient's own call
	}
	for i, loss := range results[:len(losses)] {
		c.Layer = losses[i].Name()
		c.Emit(&kernels.Tally{X: loss, Total: c.statusField(kernels.F64, unsafe.Offsetof(status{}.losses)+uintptr(i)*unsafe.Sizeof(total{}))})
	}
	return nil
}

// update is the second part of a step, which needs nothing but the gradient
// buffer from the first.
func (c *compiler) update() {
	op := c.options.Update
	op.Params, op.Grads, op.M, op.V = c.layout.whole(values), c.layout.whole(c.gradientPart()), c.layout.whole(firstMoment), kernels.Tensor{}
	if c.last == secondMoment {
		op.V = c.layout.whole(secondMoment)
	}
	op.Halted = c.statusField(kernels.I32, unsafe.Offsetof(status{}.halted))
	op.Step, op.Decayed = c.step, c.layout.ends[decayed]
	c.Layer = "optimizer"
	op.SquaredNorm = kernels.Tensor{}
	if op.MaxNorm > 0 {
		op.SquaredNorm = c.statusField(kernels.F64, unsafe.Offsetof(status{}.squaredNorm))
		c.Emit(&kernels.SquaredNorm{X: op.Grads, Sum: op.SquaredNorm})
	}
	c.Emit(&op)
}
