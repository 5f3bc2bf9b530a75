package nn

import (
	"bytes"
	"encoding/binary"
	"io"
	"slices"
	"testing"
)

// FuzzModelHeader changes the JSON at the start of a model file, and keeps its tensors.
func FuzzModelHeader(f *testing.F) {
	file := stateOf(zooModel())
	end := 8 + binary.LittleEndian.Uint64(file)
	text, tensors := file[8:end], file[end:]
	f.Add(text)
	for _, change := range [][2]string{
		{`zoo`, `small`}, {`zoo`, `vgg16`}, {`\"width\":4`, `\"width\":4000000000000`}, {`\"height\":9`, `\"height\":8192`},
		{`"shape":[`, `"shape":[4294967296,4294967296,`}, {`"data_offsets":[0`, `"data_offsets":[18446744073709551615`},
	} {
		if !bytes.Contains(text, []byte(change[0])) {
			f.Fatalf("the header has no %s", change[0])
		}
		f.Add(bytes.Replace(text, []byte(change[0]), []byte(change[1]), 1))
	}
	f.Fuzz(func(t *testing.T, text []byte) {
		_, _ = ReadModel(text) // as a whole file, with any length in front
		model, err := ReadModel(slices.Concat(binary.LittleEndian.AppendUint64(nil, uint64(len(text))), text, tensors))
		if err == nil {
			check(t, model.Spec().Validate())
			check(t, model.WriteState(io.Discard))
		}
	})
}
