package cpu

import (
	"github.com/quell/quell/kernels"
	"github.com/quell/quell/kernels/cpu/internal/micro"
)

// partials holds two float64 sums a channel for each part of a reduction. Tasks
// may share a part if their channels start at multiples of a vector. The
// methods that tasks call do nothing on a nil partials.
type partials struct {
	place
	parts, channels, stride int
	totals                  []float64
}

// reducedPixels is how many pixels to reduce in one call: few enough for float32
// to hold their sum, and for the first cache to hold them whatever their stride.
func reducedPixels(channels int) int { return min(max(4<<10/channels, 6), 256) }

func (p *planner) partials(parts, channels int) *partials {
	stride := 8 * p.vectors(channels)
	return &partials{p.shared.take(2 * parts * stride), parts, channels, stride, make([]float64, 2*channels)}
}

func (s *partials) at(part, channel int) micro.Strided {
	return micro.Strided{At: s.ptr(2*part*s.stride + 8*channel), Stride: s.stride}
}

func (s *partials) reset(part int, channels span) {
	if s != nil {
		zero(s.at(part, channels.from).Row(0), 8*channels.len())
		zero(s.at(part, channels.from).Row(1), 8*channels.len())
	}
}

// add adds the moments of a run of x to a part.
func (s *partials) add(w *worker, part int, x *view, of run, step int) {
	if s == nil {
		return
	}
	const narrowPixels = 32 // a run is seldom as wide as x, but its width may depend on the threads
	r := &w.rows
	for pixels := range (span{0, of.count}).by(max(reducedPixels(s.channels), narrowPixels)).each {
		r.X, r.Sums = x.every(step, of.pixel+pixels.from*step, of.channels.from), s.at(part, of.channels.from)
		r.Pixels, r.Channels = pixels.len(), of.channels.len()
		w.set.Moments[x.dtype](r)
	}
}

// total adds up some parts, in order: each channel's first sum, then its second.
func (s *partials) total(parts span) []float64 {
	clear(s.totals)
	for part := parts.from; part < parts.to; part++ {
		for row := range 2 {
			totals := s.totals[row*s.channels:][:s.channels]
			for c, sum := range micro.Slice[float64](s.at(part, 0).Row(row), len(totals)) {
				totals[c] += sum
			}
		}
	}
	return s.totals
}

func (s *partials) all() []float64 { return s.total(span{0, s.parts}) }

// squares adds up the second sums of all channels of some parts.
func (s *partials) squares(parts span) (sum float64) {
	for _, v := range s.total(parts)[s.channels:] {
		sum += v
	}
	return sum
}

// summed splits the pixels of x into parts that outweigh their partial sums.
func summed(x *view) split {
	const leastPixels = 96
	return into(x.Pixels(), 1, min(byBytes(x.Pixels(), x.C*x.size).parts, even(x.Pixels()/leastPixels)))
}

// moments adds a stage that sums x and its squares.
func (p *planner) moments(x *view) *partials {
	pixels := summed(x)
	sums := p.partials(pixels.parts, x.C)
	p.parallel(pixels.parts, func(w *worker, i int) {
		part := pixels.part(i)
		sums.reset(i, span{0, x.C})
		sums.add(w, i, x, run{part.from, part.len(), span{0, x.C}}, 1)
	})
	return sums
}

// storeSums adds a stage that writes both totals to an F64 tensor.
func (p *planner) storeSums(sums *partials, to kernels.Tensor) {
	totals := values[float64](to)
	p.serial(func() { copy(totals, sums.all()) })
}

// storeFirstSums adds a stage that writes the first totals to an F32 tensor.
func (p *planner) storeFirstSums(sums *partials, to kernels.Tensor) {
	totals := values[float32](to)
	p.serial(func() {
		for c, sum := range sums.all()[:len(totals)] {
			totals[c] = float32(sum)
		}
	})
}

func (p *planner) channelSum(op *kernels.ChannelSum) {
	p.storeFirstSums(p.moments(viewOf(op.X)), op.Sum)
}
