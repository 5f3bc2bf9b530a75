package nn

import (
	"encoding/binary"
	"errors"
	"fmt"
	"maps"
	"math"
	"slices"
	"strings"

	"github.com/nlpodyssey/safetensors"
)

// Weights are the tensors of a model file, or of a safetensors file with
// PyTorch's names and layouts, for a new model to start from.
type Weights struct {
	spec    *Spec
	tensors map[string]safetensors.TensorView
}

// OpenWeights reads the bytes of either kind of file. It keeps data, which must
// not change afterwards.
func OpenWeights(data []byte) (*Weights, error) {
	file, err := safetensors.Deserialize(data)
	if err != nil {
		return nil, fmt.Errorf("not a safetensors file, or one that is cut short (%w): copy it again, "+
			"or convert PyTorch's own format with safetensors.torch.save_file", err)
	}
	w := &Weights{tensors: map[string]safetensors.TensorView{}}
	if h, err := readHeader(data); err == nil {
		if w.spec = &h.Spec; h.Validate() != nil {
			return nil, h.Validate()
		}
	} else if !errors.Is(err, errForeign) {
		return nil, err
	}
	for _, name := range file.Names() {
		if !strings.HasSuffix(name, ".num_batches_tracked") && !strings.HasPrefix(name, "optimizer.") {
			w.tensors[strings.TrimPrefix(name, "module.")], _ = file.Tensor(name) // the prefix of PyTorch's parallel wrappers
		}
	}
	return w, nil
}

// Spec describes the model that the weights are of, if Quell wrote them.
func (w *Weights) Spec() (spec Spec, known bool) {
	if w.spec == nil {
		return spec, false
	}
	return w.spec.clone(), true
}

// Transfer says, by layer, what became of some [Weights] in a new model.
type Transfer struct {
	Loaded  []string `json:"loaded"`
	Adapted []string `json:"adapted"` // those of Loaded that went between grey and colour
	New     []string `json:"new"`     // not in the file, or the head for other classes
	Unused  []string `json:"unused"`  // in the file alone, or its head for other classes
	all     []string
}

// String gives the account in a few lines.
func (t Transfer) String() string {
	var lines []string
	for _, row := range []struct {
		title       string
		layers, all []string
	}{
		{"loaded", t.Loaded, t.all}, {"adapted between grey and colour", t.Adapted, nil},
		{"new, with random values", t.New, t.all}, {"in the file and not used", t.Unused, nil},
	} {
		if len(row.layers) > 0 {
			lines = append(lines, fmt.Sprintf("  %s (%d): %s", row.title, len(row.layers), outline(row.layers, row.all)))
		}
	}
	return strings.Join(lines, "\n")
}

// NewModel returns a model of spec that has these weights. Two parts may start
// as [NewModel] starts them: the head, if the weights are for other classes, and
// a denoiser that they lack. Any other tensor that is missing, left over or of
// another shape is an error, except that the layers which touch the image are
// adapted between grey and colour.
func (w *Weights) NewModel(spec Spec, seed uint64) (*Model, Transfer, error) {
	fresh, err := NewModel(spec, seed)
	if err != nil {
		return nil, Transfer{}, err
	}
	l, other := fresh.layout, spec.otherChannels()
	left := w.renamedFor(l)
	hasDenoiser := slices.ContainsFunc(slices.Collect(maps.Keys(left)), func(name string) bool { return within(name, Denoiser) })
	sameHead := w.spec == nil || slices.Equal(w.spec.Classes, spec.Classes)
	found, adapted := map[string][]byte{}, map[string]bool{}
	for _, p := range l.parameters {
		t, ok := left[p.name]
		if p.layer() == l.head() && (!ok || !sameHead || isOtherHead(t.Shape(), p.fileShape())) || within(p.name, Denoiser) && !hasDenoiser {
			continue
		}
		if ok && other != nil && !slices.Equal(t.Shape(), p.fileShape()) && slices.Equal(t.Shape(), other.parameters[p.index].fileShape()) && !p.flat {
			if t, err = adaptChannels(t, p.fileShape()); err != nil {
				return nil, Transfer{}, err
			}
			adapted[p.name] = true
		}
		if err := checkTensor(p.name, t, ok, p.fileShape()); err != nil {
			return nil, Transfer{}, fmt.Errorf("the weights do not fit %s: %w", spec.Architecture.Name, err)
		}
		found[p.name] = t.Data()
		delete(left, p.name)
	}
	account := Transfer{
		Loaded: l.layers(func(p *parameter) bool { return found[p.name] != nil }), Adapted: l.layers(func(p *parameter) bool { return adapted[p.name] }),
		New: l.layers(func(p *parameter) bool { return found[p.name] == nil }), all: l.layers(func(*parameter) bool { return true }),
	}
	if account.Unused, err = unused(left, l); err != nil {
		return nil, Transfer{}, fmt.Errorf("the weights do not fit %s: %w", spec.Architecture.Name, err)
	}
	source := func(dst []float32, p *parameter, of part, first int) {
		if data := found[p.name]; data != nil {
			fromFile(dst, data, p, first)
		} else {
			fresh.source(dst, p, of, first)
		}
	}
	return &Model{spec: fresh.spec, layout: l, source: source}, account, nil
}

// isOtherHead reports whether two shapes differ in their number of outputs alone.
func isOtherHead(a, b []uint64) bool {
	return len(a) == len(b) && a[0] != b[0] && slices.Equal(a[1:], b[1:])
}

// renamedFor returns the tensors under l's names. A classifier's have a prefix
// in some models and none in others, so it takes the spelling that fits best.
func (w *Weights) renamedFor(l *layout) map[string]safetensors.TensorView {
	var best map[string]safetensors.TensorView
	most := -1
	for _, prefixes := range [][2]string{{"", ""}, {"", classifierPrefix}, {classifierPrefix, ""}} {
		renamed, matches := map[string]safetensors.TensorView{}, 0
		for name, t := range w.tensors {
			if !within(name, Denoiser) {
				name = prefixes[1] + strings.TrimPrefix(name, prefixes[0])
			}
			renamed[name] = t
		}
		for _, p := range l.parameters {
			if _, ok := renamed[p.name]; ok {
				matches++
			}
		}
		if matches > most {
			best, most = renamed, matches
		}
	}
	return best
}

// unused names the parts that are left over. Any but a head and a whole denoiser
// shows that the weights are of a larger network with the same first layers.
func unused(left map[string]safetensors.TensorView, l *layout) ([]string, error) {
	var parts []string
	for _, name := range slices.Sorted(maps.Keys(left)) {
		switch {
		case within(name, l.head()):
			parts = append(parts, l.head())
		case within(name, Denoiser) && !within(l.parameters[0].name, Denoiser):
			parts = append(parts, Denoiser)
		default:
			return nil, fmt.Errorf("the file has the tensor %s, which the architecture lacks", name)
		}
	}
	return slices.Compact(parts), nil
}

// otherChannels returns the layout for colour if s is for grey, and the other
// way round, or nil if there is no such twin.
func (s Spec) otherChannels() *layout {
	own, err := s.layout()
	if err != nil || s.Channels != 1 && s.Channels != 3 {
		return nil
	}
	s.Channels = 4 - s.Channels
	s.Mean, s.Std = make([]float64, s.Channels), slices.Repeat([]float64{1}, s.Channels)
	if other, err := s.layout(); err == nil && len(other.parameters) == len(own.parameters) {
		return other
	}
	return nil
}

// adaptChannels brings the one axis in which t differs from shape from 3 to 1 or
// from 1 to 3, so that the layer treats a grey image as it did before. Weights on
// the image's channels add up to the same; those that make its channels are
// averaged or repeated.
func adaptChannels(t safetensors.TensorView, shape []uint64) (safetensors.TensorView, error) {
	if t.DType() != safetensors.F32 {
		return t, nil // checkTensor names the type
	}
	axis, inner, length := 0, 1, 1
	for i, size := range shape {
		if inner, length = inner*int(size), length*int(size); size != t.Shape()[i] {
			axis, inner = i, 1
		}
	}
	from, to := int(t.Shape()[axis]), int(shape[axis])
	divisor := float32(to)
	if axis == 0 {
		divisor = float32(from)
	}
	data := make([]byte, 0, 4*length)
	for i := range length {
		var sum float32
		for c := range from {
			sum += math.Float32frombits(binary.LittleEndian.Uint32(t.Data()[4*((i/(to*inner)*from+c)*inner+i%inner):]))
		}
		data = binary.LittleEndian.AppendUint32(data, math.Float32bits(sum/divisor))
	}
	return safetensors.NewTensorView(safetensors.F32, shape, data)
}
