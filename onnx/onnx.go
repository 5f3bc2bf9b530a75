// Package onnx writes models in the ONNX format, operator set 17.
//
// The input "images" is float32 [batch, channels, height, width] on the [0, 1]
// scale, at the model's size, with any batch. The output "logits" is
// [batch, classes]. A model with a denoiser also has "denoised", which is like
// the input. The metadata key "classes" holds the class names as a JSON list,
// and "quell" the model's [nn.Spec], with any threshold for the caller to apply.
package onnx

import (
	"encoding/json"
	"fmt"
	"io"
	"math"

	"github.com/quell/quell/internal/wire"
	"github.com/quell/quell/nn"
)

const (
	irVersion   = 8
	operatorSet = 17
)

// Write writes model to w, holding one of its tensors in memory at a time.
// Equal models give equal bytes.
func Write(w io.Writer, model *nn.Model) error {
	g, err := translate(model)
	if err != nil {
		return err
	}
	header, err := modelHeader(model.Spec())
	if err != nil {
		return err
	}
	size := len(g.body)
	for _, t := range g.weights {
		size += len(weightHeader(t)) + byteCount(t)
	}
	if header = header.Open(modelGraph, size); len(header)+size > math.MaxInt32 {
		return fmt.Errorf("the model takes %d MiB, and one ONNX file holds at most 2048: use a smaller width", size>>20)
	}
	if _, err := w.Write(append(header, g.body...)); err != nil {
		return err
	}
	for _, t := range g.weights {
		for _, part := range [][]byte{weightHeader(t), t.Bytes()} {
			if _, err := w.Write(part); err != nil {
				return err
			}
		}
	}
	return nil
}

// modelHeader returns all of a ModelProto but its graph.
func modelHeader(spec nn.Spec) (wire.Message, error) {
	m := wire.Message{}.Int(modelIRVersion, irVersion).Text(modelProducer, "quell").
		Bytes(modelOperatorSet, wire.Message{}.Int(operatorSetVersion, operatorSet))
	for _, entry := range []struct {
		key   string
		value any
	}{{"classes", spec.Classes}, {"quell", spec}} {
		text, err := json.Marshal(entry.value)
		if err != nil {
			return nil, err
		}
		m = m.Bytes(modelMetadata, wire.Message{}.Text(entryKey, entry.key).Bytes(entryValue, text))
	}
	return m, nil
}

// weightHeader returns an initializer of the graph, up to where its values start.
func weightHeader(t nn.Tensor) wire.Message {
	header := tensorHeader(t.Name, typeFloat, t.Shape, byteCount(t))
	return append(wire.Message{}.Open(graphInitializer, len(header)+byteCount(t)), header...)
}

func byteCount(t nn.Tensor) int {
	count := 4
	for _, size := range t.Shape {
		count *= size
	}
	return count
}
