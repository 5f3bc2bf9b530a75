package morse

import (
	"bytes"
	"image"
	"math"

	"github.com/quell/quell/kernels"
)

// codes are the letters A to Z, as in ITU-R M.1677.
var codes = [...]string{
	".-", "-...", "-.-.", "-..", ".", "..-.", "--.", "....", "..", ".---", "-.-", ".-..", "--",
	"-.", "---", ".--.", "--.-", ".-.", "...", "-", "..-", "...-", ".--", "-..-", "-.--", "--..",
}

// margin is the share of each side that stays blank, so that a training run's
// rotations and shifts seldom push a mark out of view.
const margin = 0.1

// mark is a dot or a dash. Lengths are shares of the image's side.
type mark struct {
	dot          bool
	x, y         float64 // centre
	halfW, halfH float64
	tilt         float64 // radians
}

// dice is the stream of random numbers for one image.
type dice struct {
	key     [2]uint32
	counter [4]uint32
}

func (d *dice) between(low, high float64) float64 {
	d.counter[0]++
	return low + (high-low)*float64(kernels.Unit(kernels.Philox(d.key, d.counter)[0]))
}

// arrange lays a code out along a line. Size, proportions, spacing, tilt and
// position are drawn for the letter, and then varied a little for each mark.
func arrange(code string, d *dice) []mark {
	unit := d.between(0.05, 0.085) // a dot's diameter
	dash, stroke, gap := d.between(2.2, 3.2), d.between(0.6, 1.05), d.between(0.6, 1.2)
	marks := make([]mark, len(code))
	var length float64
	for i := range marks {
		m := mark{dot: code[i] == '.', halfW: unit / 2 * d.between(0.9, 1.1), y: unit * d.between(-0.15, 0.15)}
		m.halfH = m.halfW
		if !m.dot {
			m.halfW, m.halfH = m.halfW*dash, unit/2*stroke*d.between(0.9, 1.1)
		}
		if i > 0 {
			length += unit * gap * d.between(0.85, 1.15)
		}
		m.x = length + m.halfW
		length += 2 * m.halfW
		marks[i] = m
	}

	room, tilt := 1-2*margin, d.between(-5, 5)*math.Pi/180
	shrink := min(1, room/length)
	x, y := 0.5+(room-length*shrink)*d.between(-0.5, 0.5), d.between(0.25, 0.75)
	sin, cos := math.Sincos(tilt)
	for i, m := range marks {
		along, across := (m.x-length/2)*shrink, m.y*shrink
		marks[i] = mark{
			dot: m.dot, x: x + along*cos - across*sin, y: y + along*sin + across*cos,
			halfW: m.halfW * shrink, halfH: m.halfH * shrink, tilt: tilt,
		}
	}
	return marks
}

// render draws one image of the set, dark on light.
func render(seed uint64, at place, size int) *image.Gray {
	d := &dice{key: [2]uint32{uint32(seed), uint32(seed >> 32)}, counter: [4]uint32{0, uint32(at.number), uint32(at.letter), 0}}
	if at.test {
		d.counter[3] = 1
	}
	paper, ink := math.Round(d.between(230, 255)), d.between(0, 50)
	img := &image.Gray{Pix: bytes.Repeat([]byte{uint8(paper)}, size*size), Stride: size, Rect: image.Rect(0, 0, size, size)}
	for _, m := range arrange(codes[at.letter], d) {
		m.paint(img, ink)
	}
	return img
}

// paint blends ink into each pixel by its distance from the mark's edge, which
// smooths the outline.
func (m mark) paint(img *image.Gray, ink float64) {
	side := float64(img.Rect.Dx())
	cx, cy, halfW, halfH := m.x*side, m.y*side, m.halfW*side, m.halfH*side
	sin, cos := math.Sincos(m.tilt)
	reachX, reachY := halfW+halfH*math.Abs(sin)+2, halfH+halfW*math.Abs(sin)+2
	box := image.Rect(int(cx-reachX), int(cy-reachY), int(cx+reachX), int(cy+reachY)).Intersect(img.Rect)
	for y := box.Min.Y; y < box.Max.Y; y++ {
		for x := box.Min.X; x < box.Max.X; x++ {
			dx, dy := float64(x)+0.5-cx, float64(y)+0.5-cy
			outside := max(math.Abs(dx*cos+dy*sin)-halfW, math.Abs(dy*cos-dx*sin)-halfH)
			if m.dot {
				outside = math.Sqrt(dx*dx+dy*dy) - halfW
			}
			p := &img.Pix[y*img.Stride+x]
			*p = uint8(float64(*p) + (ink-float64(*p))*min(max(0.5-outside, 0), 1) + 0.5)
		}
	}
}
