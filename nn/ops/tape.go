package ops

import (
	"fmt"
	"slices"
	"sync"
	"unsafe"

	"gorgonia.org/gorgonia"
	"gorgonia.org/tensor"

	"github.com/quell/quell/kernels"
	"github.com/quell/quell/kernels/cpu"
	"github.com/quell/quell/nn/plan"
)

// hostDevice runs ops for gorgonia's machines, and lasts as long as the process.
var hostDevice = sync.OnceValues(func() (kernels.Device, error) { return cpu.New(cpu.Options{}) })

// hostCall is one op's work on values in Go's memory.
type hostCall struct {
	Lowering
	workspace *plan.Workspace
	fills     []func(input []byte)
}

func newHostCall() (*hostCall, error) {
	device, err := hostDevice()
	if err != nil {
		return nil, err
	}
	return &hostCall{
		Lowering:  Lowering{List: plan.NewList(kernels.F32, device.Info().Align)},
		workspace: plan.NewWorkspace(device, nil),
	}, nil
}

func (c *hostCall) activation(shape kernels.Shape, values []float32) value {
	t := c.InputActivation(shape)
	c.fills = append(c.fills, func(input []byte) { plan.Put(input, t, values) })
	return value{Tensor: t}
}

func (c *hostCall) dense(dtype kernels.DType, shape kernels.Shape, data []byte) value {
	t := c.InputDense(dtype, shape)
	c.fills = append(c.fills, func(input []byte) { copy(input[t.Offset:], data) })
	return value{Tensor: t}
}

// run executes what was emitted and reads result into values.
func (c *hostCall) run(values []float32, result kernels.Tensor) error {
	c.Keep(&result)
	p := c.Compile(0)
	input := make([]byte, p.Bytes[plan.Input])
	for _, fill := range c.fills {
		fill(input)
	}
	if err := c.workspace.Run(p, 0, input); err != nil {
		return err
	}
	return c.workspace.Read(values, result)
}

// Do computes the op for a TapeMachine.
func (o *op) Do(values ...gorgonia.Value) (gorgonia.Value, error) {
	c, err := newHostCall()
	if err != nil {
		return nil, err
	}
	defer c.workspace.Close()
	if c.Training = !o.evaluating; c.Training && o.draws != nil {
		if o.gradients != nil {
			*o.draws++
		}
		c.Step = c.dense(kernels.U8, kernels.Vector(int(unsafe.Sizeof(kernels.Step{}))), kernels.AsBytes([]kernels.Step{{Index: *o.draws}})).Tensor
	}
	in := make([]value, len(values))
	for i, v := range values {
		if in[i], err = c.input(o, i, v); err != nil {
			return nil, fmt.Errorf("%s: %s: %w", o.name, o.inputs[i].node.Name(), err)
		}
	}
	result, err := o.lower(&c.Lowering, in)
	if err != nil {
		return nil, err
	}
	data := make([]float32, result.Len())
	if err := c.run(data, result.Tensor); err != nil {
		return nil, err
	}
	for i, v := range values {
		if c.Training && o.inputs[i].role&updated != 0 {
			if err := c.workspace.Read(v.(*tensor.Dense).Float32s(), in[i].Tensor); err != nil {
				return nil, err
			}
		}
	}
	if len(o.shape) > 0 {
		return tensor.New(tensor.WithShape(o.shape...), tensor.WithBacking(data)), nil
	}
	var sum float64
	for _, term := range data {
		sum += float64(term)
	}
	return gorgonia.NewF32(result.factor * float32(sum)), nil
}

// input checks v, the value of o's input i, and adds it to the call.
func (c *hostCall) input(o *op, i int, v gorgonia.Value) (value, error) {
	if v == nil {
		return value{}, fmt.Errorf("the node has no value")
	}
	in := o.inputs[i]
	if scalar, ok := v.Data().(float32); ok && in.node.IsScalar() {
		return value{factor: scalar}, nil
	}
	t, ok := v.(*tensor.Dense)
	if !ok || t.Dtype() != in.node.Dtype() || t.Size() != in.node.DataSize() {
		return value{}, fmt.Errorf("the value is not a dense %v tensor of shape %v", in.node.Dtype(), []int(in.node.Shape()))
	}
	if t.DataOrder().IsColMajor() || in.role&updated != 0 && t.IsMaterializable() {
		return value{}, fmt.Errorf("the value must be a row-major tensor of its own")
	}
	t, shape := t.Materialize().(*tensor.Dense), ShapeOf(in.node.Shape())
	switch {
	case in.role&integer != 0:
		classes := ShapeOf(o.inputs[0].node.Shape()).C
		if labels := t.Int32s(); slices.Min(labels) < 0 || int(slices.Max(labels)) >= classes {
			return value{}, fmt.Errorf("labels must be from 0 to %d", classes-1)
		}
		return c.dense(kernels.I32, shape, kernels.AsBytes(t.Int32s())), nil
	case in.role&dense != 0:
		return c.dense(kernels.F32, shape, kernels.AsBytes(t.Float32s())), nil
	}
	return c.activation(shape, t.Float32s()), nil
}
