package picture

import (
	"bytes"
	"encoding/binary"
	"image"
	"image/jpeg"
	"iter"
)

// The jpeg* files read a JPEG straight to the size that a resize needs, which
// image/jpeg cannot. They cover Huffman-coded grey and YCbCr files (ITU-T T.81),
// and report no errors: whatever is unusual or damaged is left to image/jpeg.

// Markers, without their leading 0xff.
const (
	markBaseline    = 0xc0
	markExtended    = 0xc1
	markProgressive = 0xc2
	markLossless    = 0xc3
	markHuffman     = 0xc4
	markArithmetic  = 0xc9 // sequential; the next is progressive
	markRestart     = 0xd0 // the first of eight
	markEnd         = 0xd9
	markScan        = 0xda
	markQuantiser   = 0xdb
	markInterval    = 0xdd
	markApplication = 0xe0 // the first of sixteen, which only comments follow
	markEXIF        = 0xe1
	markAdobe       = 0xee
)

// cellsPerOutput is the fewest samples that a plane keeps for each resized pixel,
// along each side. Averaging cells first then moves a pixel at an edge from black
// to white by at most 255/(8 cellsPerOutput²), or two levels.
const cellsPerOutput = 4

// jpegSegments yields each marker with what follows it: its parameters and,
// after those of a scan, the coded data.
func jpegSegments(content []byte) iter.Seq2[byte, []byte] {
	return func(yield func(byte, []byte) bool) {
		for rest := content[2:]; len(rest) >= 2 && rest[0] == 0xff; {
			marker := rest[1]
			if marker == 0xff { // padding
				rest = rest[1:]
				continue
			}
			if marker == markEnd || len(rest) < 4 {
				yield(marker, nil)
				return
			}
			end := min(max(2+int(binary.BigEndian.Uint16(rest[2:])), 4), len(rest))
			if marker == markScan {
				end += codedLength(rest[end:])
			}
			if !yield(marker, rest[4:end]) {
				return
			}
			rest = rest[end:]
		}
	}
}

// codedLength returns the bytes before the first marker that is not a restart.
func codedLength(data []byte) int {
	for at := 0; ; at++ {
		next := bytes.IndexByte(data[at:], 0xff)
		if at += next; next < 0 || at+1 == len(data) {
			return len(data)
		}
		if marker := data[at+1]; marker != 0 && marker&^7 != markRestart {
			return at
		}
	}
}

// decodeJPEG returns a file's image at its full size.
func decodeJPEG(content []byte, size image.Point) (image.Image, error) {
	p, bounds := jpegPlanes(content, size, size), image.Rectangle{Max: size}
	if len(p) == 1 {
		return &image.Gray{Pix: p[0].pix, Stride: p[0].stride, Rect: bounds}, nil
	}
	for ratio, block := range chromaBlocks {
		if len(p) == 3 && p[1].block == block && p[2].block == block {
			return &image.YCbCr{Y: p[0].pix, Cb: p[1].pix, Cr: p[2].pix, YStride: p[0].stride, CStride: p[1].stride, SubsampleRatio: ratio, Rect: bounds}, nil
		}
	}
	return jpeg.Decode(bytes.NewReader(content))
}

// component is one plane of a JPEG file.
type component struct {
	plane
	id, table byte
	sampling  image.Point // blocks in a coded unit
	grid      image.Point // blocks in whole units
	side      int         // samples kept along a block: 1, 2, 4 or 8
	waves     *waves      // for that side
	steps     [64]int64   // of its quantiser, in zigzag order
	seen      bool        // in a scan

	// A progressive file's coefficients. With one sample a block, only dcs is kept.
	dcs []int16
	acs []block

	dc, ac   *huffman // of the current scan
	previous int16    // DC coefficient
}

// jpegReader holds the tables that are in force.
type jpegReader struct {
	target      image.Point
	components  []component
	units       image.Point // across and down the image
	progressive bool
	interval    int // units between restarts, or 0
	quantisers  [4][64]uint16
	huffmans    [2][4]*huffman // DC, then AC
	buffer      []byte
}

// jpegPlanes returns Y, or Y, Cb and Cr, in no more detail than a resize to
// target needs. It returns nil for a file that it cannot read. The caller has
// checked the file's size.
func jpegPlanes(content []byte, size, target image.Point) []plane {
	r := jpegReader{target: target}
	for marker, body := range jpegSegments(content) {
		var ok bool
		switch marker {
		case markBaseline, markExtended, markProgressive:
			r.progressive = marker == markProgressive
			ok = r.readFrame(body, size)
		case markHuffman:
			ok = r.readHuffmans(body)
		case markQuantiser:
			ok = r.readQuantisers(body)
		case markInterval:
			if ok = len(body) == 2; ok {
				r.interval = int(binary.BigEndian.Uint16(body))
			}
		case markAdobe: // which may say that the planes are RGB
			ok = len(body) < 12 || body[11] != 0
		case markScan:
			ok = r.readScan(body)
		case markEnd:
			return r.finish()
		default:
			ok = marker >= markApplication
		}
		if !ok {
			break
		}
	}
	return nil
}

func (r *jpegReader) readFrame(body []byte, size image.Point) bool {
	if r.components != nil || len(body) != 9 && len(body) != 15 || body[0] != 8 || len(body) != 6+3*int(body[5]) || body[6] == 'R' ||
		size != image.Pt(int(binary.BigEndian.Uint16(body[3:])), int(binary.BigEndian.Uint16(body[1:]))) {
		return false
	}
	r.components = make([]component, body[5])
	for i := range r.components {
		c, spec := &r.components[i], body[6+3*i:]
		c.id, c.sampling, c.table = spec[0], image.Pt(int(spec[1]>>4), int(spec[1]&15)), spec[2]
		if len(r.components) == 1 {
			c.sampling = image.Pt(1, 1)
		}
		luma := r.components[0].sampling
		if !c.sampling.In(image.Rect(1, 1, 5, 5)) || luma.X%c.sampling.X != 0 || luma.Y%c.sampling.Y != 0 || c.table > 3 {
			return false
		}
		r.units = cover(size, luma.Mul(8))
		c.grid, c.side = image.Pt(r.units.X*c.sampling.X, r.units.Y*c.sampling.Y), 1
		cell := image.Pt(8*luma.X/c.sampling.X, 8*luma.Y/c.sampling.Y)
		for c.side < 8 && (cell.X*cellsPerOutput*r.target.X > size.X || cell.Y*cellsPerOutput*r.target.Y > size.Y) {
			c.side, cell = 2*c.side, cell.Div(2)
		}
		c.waves = &wavesBySide()[c.side]
		blocks := c.grid.X * c.grid.Y
		c.plane = plane{pix: make([]uint8, blocks*c.side*c.side), stride: c.grid.X * c.side, size: size, block: cell, step: 1, channels: 1}
		if r.progressive {
			if c.dcs = make([]int16, blocks); c.side > 1 {
				c.acs = make([]block, blocks)
			}
		}
	}
	return true
}

// cover returns how many tiles cover size, across and down.
func cover(size, tile image.Point) image.Point {
	return image.Pt((size.X+tile.X-1)/tile.X, (size.Y+tile.Y-1)/tile.Y)
}

func (r *jpegReader) readQuantisers(body []byte) bool {
	for len(body) > 0 {
		width, table := 1+int(body[0]>>4), body[0]&15
		if width > 2 || table > 3 || len(body) <= 64*width {
			return false
		}
		for k := range 64 {
			if r.quantisers[table][k] = uint16(body[1+k]); width == 2 {
				r.quantisers[table][k] = binary.BigEndian.Uint16(body[1+2*k:])
			}
		}
		body = body[1+64*width:]
	}
	return true
}

func (r *jpegReader) readHuffmans(body []byte) bool {
	for len(body) > 0 {
		if len(body) < 17 || body[0]&^0x13 != 0 {
			return false
		}
		class, slot := body[0]>>4, body[0]&3
		h := recentHuffmans[class][slot].Load()
		if h == nil || !bytes.HasPrefix(body[1:], h.definition) {
			if h = newHuffman(body[1:]); h == nil {
				return false
			}
			recentHuffmans[class][slot].Store(h)
		}
		r.huffmans[class][slot], body = h, body[1+len(h.definition):]
	}
	return true
}

func (r *jpegReader) finish() (planes []plane) {
	for i := range r.components {
		c := &r.components[i]
		if !c.seen {
			return nil
		}
		var flat block
		for at, dc := range c.dcs {
			b := &flat
			if c.acs != nil {
				b = &c.acs[at]
			}
			c.paint(at%c.grid.X, at/c.grid.X, dc, b)
		}
		planes = append(planes, c.plane)
	}
	return planes
}
