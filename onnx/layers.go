package onnx

import (
	"fmt"

	"github.com/quell/quell/internal/wire"
	"github.com/quell/quell/kernels"
	"github.com/quell/quell/nn"
	"github.com/quell/quell/nn/ops"
)

// standardised names the images as the first layer takes them.
const standardised = "standardised"

func translate(model *nn.Model) (*graph, error) {
	logits, restored, err := model.Layers()
	if err != nil {
		return nil, err
	}
	spec := model.Spec()
	g := &graph{body: wire.Message{}.Text(graphName, spec.Architecture.Name), results: map[*nn.Layer]string{}, scope: "images"}
	g.declare(graphInput, "images", spec.Channels, spec.Height, spec.Width)
	mean, std := g.perChannel(spec.Mean), g.perChannel(spec.Std)
	g.named(standardised, "Div", []string{g.node("Sub", []string{"images", mean}), std})

	x, err := g.result(logits)
	if err != nil {
		return nil, err
	}
	g.declare(graphOutput, g.named("logits", "Flatten", []string{x}), len(spec.Classes))
	if restored == nil {
		return g, nil
	}
	if x, err = g.result(restored); err != nil {
		return nil, err
	}
	g.scope = "denoised"
	x = g.node("Add", []string{g.node("Mul", []string{x, std}), mean})
	g.declare(graphOutput, g.named("denoised", "Clip", g.upTo(x, 1)), spec.Channels, spec.Height, spec.Width)
	return g, nil
}

func (g *graph) perChannel(values []float64) string {
	narrow := make([]float32, len(values))
	for c, value := range values {
		narrow[c] = float32(value)
	}
	return constant(g, narrow, 1, len(values), 1, 1)
}

// upTo returns the inputs of a Clip of x to [0, top].
func (g *graph) upTo(x string, top float32) []string {
	return []string{x, constant(g, []float32{0}), constant(g, []float32{top})}
}

// result adds a layer, after those that it needs, unless it is there already.
func (g *graph) result(l *nn.Layer) (result string, err error) {
	if result, ok := g.results[l]; ok {
		return result, nil
	}
	var inputs []string
	for _, input := range l.Inputs {
		x, err := g.result(input)
		if err != nil {
			return "", err
		}
		if input.Flat && !l.Flat { // Quell takes a vector for an image of one pixel
			x = g.node("Unsqueeze", []string{x, constant(g, []int64{2, 3}, 2)})
		}
		inputs = append(inputs, x)
	}
	for _, t := range l.Tensors {
		inputs, g.weights = append(inputs, t.Name), append(g.weights, t)
	}
	g.scope = l.Name
	g.results[l], err = g.layer(l, inputs)
	return g.results[l], err
}

func (g *graph) layer(l *nn.Layer, inputs []string) (string, error) {
	switch l.Kind {
	case "Input":
		return standardised, nil
	case "Dropout":
		return inputs[0], nil
	case "Conv":
		if l.Flat {
			inputs[0] = g.node("Flatten", inputs[:1])
			return g.node("Gemm", inputs, integer("transB", 1)), nil
		}
		groups := 1
		if l.Depthwise {
			groups = l.Shape.C
		}
		return g.node("Conv", inputs, append(window(l.Window), integer("group", groups))...), nil
	case "ConvTranspose":
		return g.node("ConvTranspose", inputs, window(l.Window)...), nil
	case "BatchNorm":
		return g.node("BatchNormalization", inputs, float("epsilon", ops.NormEpsilon)), nil
	case "ReLU":
		if l.Ceiling > 0 {
			return g.node("Clip", g.upTo(inputs[0], l.Ceiling)), nil
		}
		return g.node("Relu", inputs), nil
	case "Add":
		return g.node("Add", inputs), nil
	case "Concat":
		return g.node("Concat", inputs, integer("axis", 1)), nil
	case "Pad":
		in := l.Inputs[0].Shape
		return g.node("Pad", append(inputs, constant(g, []int64{6: int64(l.Shape.H - in.H), 7: int64(l.Shape.W - in.W)}, 8))), nil
	case "Pool":
		return g.pool(l, inputs[0]), nil
	}
	return "", fmt.Errorf("%s: a layer of the kind %s cannot be exported", l.Name, l.Kind)
}

func window(w kernels.Window) []wire.Message {
	return []wire.Message{
		integers("kernel_shape", w.Rows.Size, w.Cols.Size), integers("strides", w.Rows.Stride, w.Cols.Stride),
		integers("pads", w.Rows.Pad, w.Cols.Pad, w.Rows.Pad, w.Cols.Pad),
	}
}

func (g *graph) pool(l *nn.Layer, x string) string {
	in, out, operator := l.Inputs[0].Shape, l.Shape, "MaxPool"
	if l.Average {
		operator = "AveragePool"
	}
	even := func(inputs, outputs int) kernels.Axis {
		return kernels.Axis{Size: inputs / outputs, Stride: inputs / outputs}
	}
	switch {
	case !l.Adaptive:
		return g.node(operator, []string{x}, window(l.Window)...)
	case out.H == 1 && out.W == 1:
		return g.node("Global"+operator, []string{x})
	case in.H%out.H == 0 && in.W%out.W == 0:
		return g.node(operator, []string{x}, window(kernels.Window{Rows: even(in.H, out.H), Cols: even(in.W, out.W)})...)
	}
	// ONNX has no pooling over uneven windows. Pool the last axis, then the other.
	for _, axis := range [][2]int{{in.W, out.W}, {in.H, out.H}} {
		x = g.node("Transpose", []string{g.poolLastAxis(l.Pooling, x, axis[0], axis[1])}, integers("perm", 0, 1, 3, 2))
	}
	return x
}

// poolLastAxis takes means as a matrix product, and maxima over gathered
// windows, in which a short one repeats its last element.
func (g *graph) poolLastAxis(p kernels.Pooling, x string, inputs, outputs int) string {
	longest := kernels.CeilDiv(inputs, outputs) + 1
	shares, indices := make([]float32, inputs*outputs), make([]int64, 0, outputs*longest)
	for o := range outputs {
		from, to := p.Span(kernels.Axis{}, o, inputs, outputs)
		for i := range longest {
			at := min(from+i, to-1)
			shares[at*outputs+o], indices = 1/float32(to-from), append(indices, int64(at))
		}
	}
	if p.Average {
		return g.node("MatMul", []string{x, constant(g, shares, inputs, outputs)})
	}
	windows := g.node("Gather", []string{x, constant(g, indices, outputs, longest)}, integer("axis", 3))
	return g.node("ReduceMax", []string{windows}, integers("axes", 4), integer("keepdims", 0))
}
