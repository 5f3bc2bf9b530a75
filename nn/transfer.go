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
	Frozen  []string `json:"frozen"`  // of Loaded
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
		{"new, with random values", t.New, t.all}, {"in the file and not used", t.Unused, nil}, {"frozen", t.Frozen, t.all},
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
//
// Training leaves the frozen parts exactly as they were loaded. A part is
// [Denoiser], [Backbone], or the start of some layers' names up to a dot, such as
// "layer1" or "features.0". A frozen batch norm uses its running statistics, as
// in inference. [Model.WriteState] keeps what is frozen, and [Model.Write] does not.
func (w *Weights) NewModel(spec Spec, seed uint64, frozen ...string) (*Model, Transfer, error) {
	fresh, err := NewModel(spec, seed)
	if err != nil {
		return nil, Transfer{}, err
	}
	head, err := spec.Head()
	if err != nil {
		return nil, Transfer{}, err
	}
	found, account, err := w.match(spec, fresh.layout, head)
	if err != nil {
		return nil, account, fmt.Errorf("the weights do not fit %s: %w; check the preset, and the denoiser's width and norm", spec.Architecture.Name, err)
	}
	m := &Model{spec: fresh.spec, layout: fresh.layout, source: func(dst []float32, p *parameter, of part, first int) {
		if data := found[p.name]; data != nil {
			fromFile(dst, data, p, first)
		} else {
			fresh.source(dst, p, of, first)
		}
	}}
	if m, err = m.freeze(head, frozen); err != nil {
		return nil, account, err
	}
	account.Frozen = m.layout.layers((*parameter).frozen)
	if random := m.layout.layers(func(p *parameter) bool { return p.frozen() && found[p.name] == nil }); len(random) > 0 {
		return nil, account, fmt.Errorf("nothing was loaded for %s, so freezing would keep random values: freeze other parts", outline(random, account.all))
	}
	return m, account, nil
}

// match returns the bytes of each of l's tensors that the weights have.
func (w *Weights) match(spec Spec, l *layout, head string) (found map[string][]byte, account Transfer, err error) {
	left, hasDenoiser := w.renamedFor(spec.Architecture)
	newDenoiser := spec.Architecture.Denoiser && !hasDenoiser
	otherClasses := w.spec != nil && !slices.Equal(w.spec.Classes, spec.Classes)
	found, other := map[string][]byte{}, spec.otherChannels()
	for _, p := range l.parameters {
		t, ok := left[p.name]
		if p.layer() == head && (!ok || otherClasses || isOtherHead(t.Shape(), p.fileShape())) || newDenoiser && within(p.name, Denoiser) {
			continue
		}
		if ok && other != nil && !p.flat && !slices.Equal(t.Shape(), p.fileShape()) && slices.Equal(t.Shape(), other.parameters[p.index].fileShape()) {
			if t, err = adaptChannels(t, p.fileShape()); err != nil {
				return nil, account, err
			}
			account.Adapted = slices.Compact(append(account.Adapted, p.layer()))
		}
		if err := checkTensor(p.name, t, ok, p.fileShape()); err != nil {
			return nil, account, err
		}
		found[p.name] = t.Data()
		delete(left, p.name)
	}
	account.Loaded = l.layers(func(p *parameter) bool { return found[p.name] != nil })
	account.New, account.all = l.layers(func(p *parameter) bool { return found[p.name] == nil }), l.layers(every)
	account.Unused, err = unused(left, head, hasDenoiser && !spec.Architecture.Denoiser)
	return found, account, err
}

// isOtherHead reports whether two shapes differ in their number of outputs alone.
func isOtherHead(a, b []uint64) bool {
	return len(a) == len(b) && a[0] != b[0] && slices.Equal(a[1:], b[1:])
}

// renamedFor returns the tensors under a's names, which for the classifier depend
// on whether it has a denoiser, and reports whether the weights have one.
func (w *Weights) renamedFor(a Architecture) (renamed map[string]safetensors.TensorView, denoiser bool) {
	var own Architecture
	for name := range w.tensors {
		own.Denoiser = own.Denoiser || within(name, Denoiser)
	}
	if w.spec != nil {
		own = w.spec.Architecture
	}
	renamed = map[string]safetensors.TensorView{}
	for name, t := range w.tensors {
		if !own.Denoiser || !within(name, Denoiser) {
			name = a.ClassifierPrefix() + strings.TrimPrefix(name, own.ClassifierPrefix())
		}
		renamed[name] = t
	}
	return renamed, own.Denoiser
}

// unused names the parts that are left over. Any but a head and a whole denoiser
// shows that the weights are of a larger network with the same first layers.
func unused(left map[string]safetensors.TensorView, head string, spareDenoiser bool) ([]string, error) {
	var parts []string
	for _, name := range slices.Sorted(maps.Keys(left)) {
		switch {
		case within(name, head):
			parts = append(parts, head)
		case spareDenoiser && within(name, Denoiser):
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
