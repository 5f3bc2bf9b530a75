package nn

import (
	"encoding/binary"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"math"
	"slices"
	"strings"

	"github.com/nlpodyssey/safetensors"
)

// FormatVersion is the version of the model files that this package writes, and
// the latest that it reads.
const FormatVersion = 1

const metadataKey = "quell"

// header is the JSON under metadataKey.
type header struct {
	Format int `json:"format"`
	Spec
	Frozen []string `json:"frozen,omitempty"` // layers without moments, in a file that has them
}

// Write writes a model file: safetensors with PyTorch's names and layouts, and
// the Spec under the metadata key "quell". Equal models give equal bytes.
func (m *Model) Write(w io.Writer) error { return m.write(w, values) }

// WriteState writes a model file that also has the optimizer's moments, if m
// does, as "optimizer.m.NAME" and "optimizer.v.NAME". Nothing in it depends on
// the device or the precision.
func (m *Model) WriteState(w io.Writer) error { return m.write(w, m.last) }

func (m *Model) write(w io.Writer, last part) error {
	h := header{Format: FormatVersion, Spec: m.spec}
	if last != values {
		h.Frozen = m.layout.layers((*parameter).frozen)
	}
	metadata, err := json.Marshal(h)
	if err != nil {
		return err
	}
	tensors := map[string]fileTensor{}
	for p, of := range m.layout.entries(last) {
		tensors[p.fileName(of)] = fileTensor{m, p, of}
	}
	return safetensors.SerializeToWriter(tensors, map[string]string{metadataKey: string(metadata)}, w)
}

// fileTensor converts a parameter only when its turn comes to be written.
type fileTensor struct {
	model     *Model
	parameter *parameter
	of        part
}

func (t fileTensor) DType() safetensors.DType { return safetensors.F32 }
func (t fileTensor) Shape() []uint64          { return t.parameter.fileShape() }
func (t fileTensor) DataLen() uint64          { return 4 * uint64(t.parameter.shape.Len()) }

func (t fileTensor) Data() []byte {
	s := t.parameter.shape
	data, row := make([]byte, t.DataLen()), make([]float32, s.Len()/s.N)
	for first := 0; first < s.Len(); first += len(row) {
		t.model.source(row, t.parameter, t.of, first)
		for pixel := range s.H * s.W {
			for c, value := range row[pixel*s.C:][:s.C] {
				binary.LittleEndian.PutUint32(data[4*(first+c*s.H*s.W+pixel):], math.Float32bits(value))
			}
		}
	}
	return data
}

func (p *parameter) fileName(of part) string {
	return [...]string{values: "", firstMoment: "optimizer.m.", secondMoment: "optimizer.v."}[of] + p.name
}

// fileShape has the channels before the pixels, as PyTorch does.
func (p *parameter) fileShape() []uint64 {
	n, h, w, c := uint64(p.shape.N), uint64(p.shape.H), uint64(p.shape.W), uint64(p.shape.C)
	switch {
	case p.rank == 1:
		return []uint64{c}
	case p.flat:
		return []uint64{n, c * h * w}
	}
	return []uint64{n, c, h, w}
}

// ReadModel returns the model in the bytes of a model file. It keeps data,
// which must not change afterwards.
func ReadModel(data []byte) (*Model, error) {
	h, err := readHeader(data)
	if err != nil {
		return nil, err
	}
	return readTensors(h, data)
}

var errForeign = fmt.Errorf("not a Quell model: the safetensors file has no %q metadata", metadataKey)

func readHeader(data []byte) (h header, err error) {
	_, metadata, err := safetensors.ReadMetadata(data)
	if err != nil {
		return h, damaged(err)
	}
	text, ok := metadata.Metadata()[metadataKey]
	if !ok {
		return h, errForeign
	}
	// A newer format may fail to parse, and still says which it is.
	err = json.Unmarshal([]byte(text), &h)
	switch {
	case h.Format > FormatVersion:
		return h, fmt.Errorf("the model has format %d, and this version of Quell reads up to %d: upgrade Quell", h.Format, FormatVersion)
	case err != nil:
		return h, damaged(err)
	case h.Format < 1:
		return h, damaged(errors.New("it has no format version"))
	}
	return h, nil
}

// ReadWeights is [ReadModel] for a safetensors file without Quell's metadata,
// such as a state dict saved from PyTorch. It must have spec's tensors and no
// others; [Weights] is for a model that differs.
func ReadWeights(spec Spec, data []byte) (*Model, error) {
	return readTensors(header{Spec: spec}, data)
}

func readTensors(h header, data []byte) (*Model, error) {
	l, err := h.layout()
	if err != nil {
		return nil, err
	}
	file, err := safetensors.Deserialize(data)
	if err != nil {
		return nil, damaged(err)
	}
	m := &Model{spec: h.clone(), layout: l.withFrozen(h.Frozen)}
	for p, of := range m.layout.entries(secondMoment) {
		if _, ok := file.Tensor(p.fileName(of)); ok {
			m.last = of
		}
	}
	tensors := map[string][]byte{}
	for p, of := range m.layout.entries(m.last) {
		name := p.fileName(of)
		t, ok := file.Tensor(name)
		if err := checkTensor(name, t, ok, p.fileShape()); err != nil {
			return nil, err
		}
		tensors[name] = t.Data()
	}
	for _, name := range file.Names() {
		if tensors[name] == nil && !strings.HasSuffix(name, ".num_batches_tracked") {
			return nil, fmt.Errorf("the file has the tensor %s, which its architecture lacks", name)
		}
	}
	m.source = func(dst []float32, p *parameter, of part, first int) {
		fromFile(dst, tensors[p.fileName(of)], p, first)
	}
	return m, nil
}

func checkTensor(name string, t safetensors.TensorView, found bool, shape []uint64) error {
	switch {
	case !found:
		return fmt.Errorf("the file lacks the tensor %s, which its architecture has", name)
	case t.DType() != safetensors.F32:
		return fmt.Errorf("the tensor %s is %v: save it as float32", name, t.DType())
	case !slices.Equal(t.Shape(), shape):
		return fmt.Errorf("the tensor %s has the shape %v, where its architecture has %v", name, t.Shape(), shape)
	}
	return nil
}

// fromFile is a [source] for p's tensor in a file.
func fromFile(dst []float32, data []byte, p *parameter, first int) {
	data, pixels, channels := data[4*first:], p.shape.H*p.shape.W, p.shape.C
	for row := 0; row < len(dst); row += pixels * channels {
		for pixel := range pixels {
			for c := range channels {
				dst[row+pixel*channels+c] = math.Float32frombits(binary.LittleEndian.Uint32(data[4*(row+c*pixels+pixel):]))
			}
		}
	}
}

func damaged(cause error) error {
	return fmt.Errorf("not a model file, or one that is cut short or damaged (%w): copy it again from its run", cause)
}
