// Package wire builds protocol buffer messages field by field, for the two
// formats that Quell writes but has no generated types for.
package wire

import (
	"math"

	"google.golang.org/protobuf/encoding/protowire"
)

// Message is an encoded message. Each method appends a field, like append.
type Message []byte

// Int appends an integer or an enumeration.
func (m Message) Int(field protowire.Number, value int) Message {
	return protowire.AppendVarint(protowire.AppendTag(m, field, protowire.VarintType), uint64(value))
}

// Ints appends a repeated integer.
func (m Message) Ints(field protowire.Number, values []int) Message {
	for _, value := range values {
		m = m.Int(field, value)
	}
	return m
}

// Float appends a float.
func (m Message) Float(field protowire.Number, value float32) Message {
	return protowire.AppendFixed32(protowire.AppendTag(m, field, protowire.Fixed32Type), math.Float32bits(value))
}

// Double appends a double.
func (m Message) Double(field protowire.Number, value float64) Message {
	return protowire.AppendFixed64(protowire.AppendTag(m, field, protowire.Fixed64Type), math.Float64bits(value))
}

// Text appends a string.
func (m Message) Text(field protowire.Number, value string) Message {
	return m.Bytes(field, []byte(value))
}

// Bytes appends bytes or a nested message.
func (m Message) Bytes(field protowire.Number, value []byte) Message {
	return append(m.Open(field, len(value)), value...)
}

// Open appends the start of a field whose bytes the caller writes after it.
func (m Message) Open(field protowire.Number, length int) Message {
	return protowire.AppendVarint(protowire.AppendTag(m, field, protowire.BytesType), uint64(length))
}
