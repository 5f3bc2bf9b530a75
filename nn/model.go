package nn

import (
	"runtime"

	"golang.org/x/sync/errgroup"

	"github.com/quell/quell/kernels"
)

// The last word of a Philox counter tells a seed's uses apart.
const (
	initPurpose    = 0x494e0000
	dropoutPurpose = 0x44520000 // plus the layer's number
)

// Model is a network with values for its parameters, and perhaps an optimizer's
// moments. It never changes, so any number of goroutines may use it.
type Model struct {
	spec   Spec
	layout *layout
	last   part // of those that it has
	source source
}

// source fills dst with p's channels-last values in a part, from element first.
// Both first and len(dst) are whole entries of p's outermost axis. Values are
// made on demand so that a large model is not held twice while it is uploaded.
type source func(dst []float32, p *parameter, of part, first int)

// NewModel returns an untrained model. Its values depend only on spec and seed.
func NewModel(spec Spec, seed uint64) (*Model, error) {
	l, err := spec.layout()
	if err != nil {
		return nil, err
	}
	key := [2]uint32{uint32(seed), uint32(seed >> 32)}
	draw := func(dst []float32, p *parameter, _ part, first int) {
		for i := 0; i < len(dst); {
			words := kernels.Philox(key, [4]uint32{uint32((first + i) / 4), uint32(p.index), 0, initPurpose})
			for lane := (first + i) % 4; lane < 4 && i < len(dst); lane, i = lane+1, i+1 {
				dst[i] = p.draw(words[lane])
			}
		}
	}
	return &Model{spec: spec.clone(), layout: l, source: draw}, nil
}

// Spec returns what the model is and what it is for.
func (m *Model) Spec() Spec { return m.spec.clone() }

// Parameters returns the number of values that are learnt, frozen ones included.
func (m *Model) Parameters() int { return m.count(func(p *parameter) bool { return !p.running() }) }

// FrozenParameters returns how many of those training leaves alone.
func (m *Model) FrozenParameters() int { return m.count((*parameter).frozen) }

func (m *Model) count(chosen func(*parameter) bool) int {
	count := 0
	for _, p := range m.layout.parameters {
		if chosen(p) {
			count += p.shape.Len()
		}
	}
	return count
}

// pieceLen is about how many values are converted at a time: 256 KiB, which
// stays in a core's cache.
const pieceLen = 1 << 16

// piece is a run of a parameter's values in one part.
type piece struct {
	*parameter
	of            part
	first, length int
}

// upload writes the parts up to last into state, on all cores.
func (m *Model) upload(device kernels.Device, state kernels.Buffer, last part) error {
	var pieces []piece
	longest := 0
	for p, of := range m.layout.entries(min(last, m.last)) {
		step := kernels.RoundUp(pieceLen, p.shape.Len()/p.shape.N)
		for first := 0; first < p.shape.Len(); first += step {
			pieces = append(pieces, piece{p, of, first, min(step, p.shape.Len()-first)})
		}
		longest = max(longest, min(step, p.shape.Len()))
	}
	var group errgroup.Group
	workers := min(runtime.GOMAXPROCS(0), len(pieces))
	for worker := range workers {
		group.Go(func() error {
			scratch := make([]float32, longest)
			for i := worker; i < len(pieces); i += workers {
				p := pieces[i]
				m.source(scratch[:p.length], p.parameter, p.of, p.first)
				offset := m.layout.tensor(p.parameter, p.of).Offset + 4*p.first
				if err := device.Write(state, offset, kernels.AsBytes(scratch[:p.length])); err != nil {
					return err
				}
			}
			return nil
		})
	}
	return group.Wait()
}
