package onnx

import (
	"encoding/binary"
	"fmt"

	"google.golang.org/protobuf/encoding/protowire"

	"github.com/quell/quell/internal/wire"
	"github.com/quell/quell/nn"
)

// Field numbers from onnx.proto.
const (
	modelIRVersion, modelProducer, modelGraph, modelOperatorSet, modelMetadata = 1, 2, 7, 8, 14
	operatorSetVersion                                                         = 2
	entryKey, entryValue                                                       = 1, 2

	graphNode, graphName, graphInitializer, graphInput, graphOutput = 1, 2, 5, 11, 12
	nodeInput, nodeOutput, nodeName, nodeOperator, nodeAttribute    = 1, 2, 3, 4, 5

	attributeName, attributeFloat, attributeInt, attributeInts, attributeType = 1, 2, 3, 8, 20
	tensorDims, tensorType, tensorName, tensorRaw                             = 1, 2, 8, 9

	valueName, valueType, typeTensor, typeElement, typeShape, shapeDim, dimSize, dimName = 1, 2, 1, 1, 2, 1, 1, 2
)

// The types of tensors and attributes. An attribute's type 7 is a list of integers.
const typeFloat, typeInt, typeInt64, typeInts = 1, 2, 7, 7

// graph is a GraphProto in the making. Values are known by their names.
type graph struct {
	body    wire.Message // all but the weights
	weights []nn.Tensor
	values  int // named so far
	results map[*nn.Layer]string
	scope   string // the layer that is being added
}

func (g *graph) newName(kind string) string {
	g.values++
	return fmt.Sprintf("%s/%s_%d", g.scope, kind, g.values)
}

// node adds an operator and returns its result.
func (g *graph) node(operator string, inputs []string, attributes ...wire.Message) string {
	return g.named(g.newName(operator), operator, inputs, attributes...)
}

func (g *graph) named(result, operator string, inputs []string, attributes ...wire.Message) string {
	node := wire.Message{}.Text(nodeOutput, result).Text(nodeName, result).Text(nodeOperator, operator)
	for _, input := range inputs {
		node = node.Text(nodeInput, input)
	}
	for _, attribute := range attributes {
		node = node.Bytes(nodeAttribute, attribute)
	}
	g.body = g.body.Bytes(graphNode, node)
	return result
}

// constant adds a small tensor. Without a shape it is a scalar.
func constant[T float32 | int64](g *graph, values []T, shape ...int) string {
	name, element := g.newName("Constant"), typeInt64
	if _, ok := any(values).([]float32); ok {
		element = typeFloat
	}
	raw, _ := binary.Append(nil, binary.LittleEndian, values) // fails only for other types
	g.body = g.body.Bytes(graphInitializer, append(tensorHeader(name, element, shape, len(raw)), raw...))
	return name
}

func tensorHeader(name string, element int, shape []int, bytes int) wire.Message {
	return wire.Message{}.Ints(tensorDims, shape).Int(tensorType, element).Text(tensorName, name).Open(tensorRaw, bytes)
}

// declare makes a value an input or an output, with a free batch before shape.
func (g *graph) declare(as protowire.Number, name string, shape ...int) {
	dims := wire.Message{}.Bytes(shapeDim, wire.Message{}.Text(dimName, "batch"))
	for _, size := range shape {
		dims = dims.Bytes(shapeDim, wire.Message{}.Int(dimSize, size))
	}
	tensor := wire.Message{}.Int(typeElement, typeFloat).Bytes(typeShape, dims)
	g.body = g.body.Bytes(as, wire.Message{}.Text(valueName, name).Bytes(valueType, wire.Message{}.Bytes(typeTensor, tensor)))
}

func attribute(name string, kind int) wire.Message {
	return wire.Message{}.Text(attributeName, name).Int(attributeType, kind)
}

func integer(name string, value int) wire.Message {
	return attribute(name, typeInt).Int(attributeInt, value)
}

func integers(name string, values ...int) wire.Message {
	return attribute(name, typeInts).Ints(attributeInts, values)
}

func float(name string, value float32) wire.Message {
	return attribute(name, typeFloat).Float(attributeFloat, value)
}
