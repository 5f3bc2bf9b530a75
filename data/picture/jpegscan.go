package picture

import (
	"bytes"
	"cmp"
	"image"
	"math/bits"
	"slices"
)

// scan is one pass over some components. In a progressive file it holds the
// coefficients from first to last, down to bit low.
type scan struct {
	coded
	components       []*component
	progressive      bool
	first, last, low uint
	refines          bool
	idle             int   // blocks that are yet to pass with no new coefficients
	scratch          block // of a sequential file
}

func (r *jpegReader) readScan(body []byte) bool {
	if len(body) < 6 || body[0] < 1 || body[0] > 3 || len(body) < 4+2*int(body[0]) {
		return false
	}
	specs, band, data := body[1:][:2*body[0]], body[1+2*body[0]:], body[4+2*body[0]:]
	s := scan{progressive: r.progressive, last: 63}
	if r.progressive {
		s.first, s.last, s.low, s.refines = uint(band[0]), uint(band[1]), uint(band[2]&15), band[2]>>4 != 0
		if s.first > s.last || s.last > 63 || s.first == 0 && s.last > 0 || s.first > 0 && len(specs) > 2 {
			return false
		}
	}
	for spec := range slices.Chunk(specs, 2) {
		i := slices.IndexFunc(r.components, func(c component) bool { return c.id == spec[0] })
		if i < 0 || spec[1]&^0x33 != 0 || slices.Contains(s.components, &r.components[i]) {
			return false
		}
		c := &r.components[i]
		c.dc, c.ac = r.huffmans[0][spec[1]>>4], r.huffmans[1][spec[1]&3]
		if c.dc == nil && s.first == 0 && !s.refines || c.ac == nil && s.last > 0 {
			return false
		}
		if !c.seen {
			for k, step := range r.quantisers[c.table] {
				c.steps[k] = int64(step)
			}
		}
		c.seen, s.components = true, append(s.components, c)
	}
	units := r.units
	if c := s.components[0]; len(s.components) == 1 {
		if s.first > 0 && c.side == 1 {
			return true // most of a progressive file is never looked at
		}
		units = cover(c.size, c.block.Mul(c.side))
	}
	r.buffer = slices.Grow(r.buffer[:0], len(data)+overrun)
	return s.read(data, r.buffer, units, r.interval)
}

func (s *scan) read(data, buffer []byte, units image.Point, interval int) bool {
	interval = cmp.Or(interval, units.X*units.Y)
	left := 0 // units before the next restart
	for y := range units.Y {
		for x := range units.X {
			if left == 0 {
				data, left = s.restart(data, buffer), interval
			}
			if left--; !s.readUnit(x, y) {
				return false
			}
		}
	}
	return true
}

// restart takes the data up to the next restart marker, without its stuffed
// zeros, and returns the rest.
func (s *scan) restart(data, buffer []byte) []byte {
	for len(data) > 0 {
		i := bytes.IndexByte(data, 0xff)
		if i < 0 || i+1 == len(data) {
			buffer, data = append(buffer, data...), nil
			break
		}
		stuffed := data[i+1] == 0
		if buffer, data = append(buffer, data[:i]...), data[i+2:]; !stuffed {
			break
		}
		buffer = append(buffer, 0xff)
	}
	s.coded, s.idle = coded{bytes: buffer[:len(buffer)+overrun], end: 8 * uint(len(buffer))}, 0
	for _, c := range s.components {
		c.previous = 0
	}
	return data
}

func (s *scan) readUnit(x, y int) bool {
	if len(s.components) == 1 {
		return s.readBlock(s.components[0], x, y)
	}
	for _, c := range s.components {
		for down := range c.sampling.Y {
			for across := range c.sampling.X {
				if !s.readBlock(c, x*c.sampling.X+across, y*c.sampling.Y+down) {
					return false
				}
			}
		}
	}
	return true
}

func (s *scan) readBlock(c *component, x, y int) bool {
	if s.first == 0 && !s.refines {
		c.previous += s.signed(s.symbol(c.dc) & 15)
	}
	switch at := y*c.grid.X + x; {
	case !s.progressive:
		if s.scratch.nonzero = 0; c.side == 1 {
			s.skipAC(c.ac)
		} else {
			s.readAC(c.ac, &s.scratch, 1)
		}
		c.paint(x, y, c.previous, &s.scratch)
	case s.first == 0 && s.refines:
		c.dcs[at] |= int16(s.take(1)) << s.low
	case s.first == 0:
		c.dcs[at] = c.previous << s.low
	case s.refines:
		s.refineAC(c.ac, &c.acs[at])
	case s.idle > 0:
		s.idle--
	default:
		s.readAC(c.ac, &c.acs[at], s.first)
	}
	return s.at <= s.end && !s.damaged
}

// An AC symbol is a run of zeros in its high half, and in its low half the bits
// of the value that follows. No bits end the block, unless the run is the longest.
const longestRun = 15

// readAC reads coefficients from k on. It looks each code up in what was left of
// the window before, so that the look-up and the next load overlap.
func (s *scan) readAC(h *huffman, b *block, k uint) {
	data, at, nonzero := s.bytes, s.at, b.nonzero
	for head := window(data, at); k <= s.last; k++ {
		code := h.short[head>>(64-shortBits)]
		if code.length == 0 {
			code = s.long(h, head)
		}
		run, size := uint(code.symbol>>4), uint(code.symbol&15)
		rest := window(data, at) << (code.length & 63)
		head, at = rest<<size, at+uint(code.total)
		if size == 0 && run != longestRun {
			s.at, b.nonzero = at, nonzero
			if s.progressive {
				s.idle = 1<<run + int(s.take(run)) - 1
			}
			return
		}
		if k += run; size > 0 {
			b.values[k&63] = extend(rest, size) << (s.low & 15)
			nonzero |= 1 << (k & 63)
		}
	}
	s.at, b.nonzero = at, nonzero
}

// skipAC is readAC for a sequential block whose values are not wanted.
func (s *scan) skipAC(h *huffman) {
	data, at := s.bytes, s.at
	for head, k := window(data, at), uint8(1); k < 64; {
		code := h.short[head>>(64-shortBits)]
		if code.length == 0 {
			code = s.long(h, head)
		}
		head = window(data, at) << (code.total & 63)
		at, k = at+uint(code.total), k+code.advance
	}
	s.at = at
}

// refineAC adds one bit to the band's coefficients (T.81, G.1.2.3).
func (s *scan) refineAC(h *huffman, b *block) {
	bit := int16(1) << s.low
	left := ^uint64(0) << s.first & (^uint64(0) >> (63 - s.last))
	for s.idle == 0 && left != 0 {
		symbol := s.symbol(h)
		run, size := symbol>>4, symbol&15
		if size == 0 && run != longestRun {
			s.idle = 1<<run + int(s.take(run))
			break
		}
		value, zeros := s.signed(min(size, 1))*bit, left&^b.nonzero
		for range run {
			zeros &= zeros - 1
		}
		place := zeros & -zeros
		s.correct(b, left&(place-1), bit)
		if left &^= place | (place - 1); value != 0 {
			b.values[bits.TrailingZeros64(place)&63], b.nonzero = value, b.nonzero|place
		}
	}
	if s.idle > 0 {
		s.correct(b, left, bit)
		s.idle--
	}
}

// correct reads a bit for each coefficient among places that is not zero, and
// adds it to the magnitude.
func (s *scan) correct(b *block, places uint64, bit int16) {
	for places &= b.nonzero; places != 0; places &= places - 1 {
		value := &b.values[bits.TrailingZeros64(places)&63]
		*value += int16(s.take(1)) * bit * (*value>>15 | 1)
	}
}
