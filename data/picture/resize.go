package picture

import (
	"encoding/binary"
	"image"
	"math"
)

// Filter weights are fixed-point numbers, so that 255 times their sum fits 32 bits.
const (
	weightBits = 23
	half       = 1 << (weightBits - 1)
)

// plane is a grid of interleaved samples.
type plane struct {
	pix      []uint8
	stride   int         // bytes from row to row
	size     image.Point // of the image, in pixels
	block    image.Point // pixels that one sample covers; zero means one
	step     int         // bytes from sample to sample
	channels int         // bytes of a sample that are kept
}

// taps are the weights of one output's inputs, from first on. They sum to exactly one.
type taps struct {
	first   int
	weights []uint32
}

// triangle returns the filter from samples of block pixels each, along an axis
// of the given pixels, to outputs.
func triangle(pixels, block, outputs int) []taps {
	block = max(block, 1)
	inputs := (pixels + block - 1) / block
	scale := float64(pixels) / float64(block*outputs)
	radius := max(scale, 1)
	filter := make([]taps, outputs)
	weights := make([]uint32, 0, outputs*int(2*radius+2))
	for o := range filter {
		// The conversion forbids a fused multiply-add, so that every CPU gives the same pixels.
		centre := float64((float64(o) + 0.5) * scale)
		first, end := max(int(centre-radius+0.5), 0), min(int(centre+radius+0.5), inputs)
		height := func(i int) float64 { return max(radius-math.Abs(float64(i)+0.5-centre), 0) }
		var total, running float64
		for i := first; i < end; i++ {
			total += height(i)
		}
		start, given := len(weights), uint32(0)
		for i := first; i < end; i++ {
			running += height(i)
			due := uint32(math.Round(running / total * (1 << weightBits)))
			weights = append(weights, due-given)
			given = due
		}
		for weights[len(weights)-1] == 0 {
			weights = weights[:len(weights)-1]
		}
		filter[o] = taps{first, weights[start:]}
	}
	return filter
}

// resize returns the plane's kept channels at a new size. Rows are blended
// first: that pass sees every input, and can take eight bytes at a time.
func (p plane) resize(width, height int) []uint8 {
	columns := triangle(p.size.X, p.block.X, width)
	last := columns[width-1]
	row := make([]uint8, (last.first+len(last.weights))*p.step)
	out := make([]uint8, width*height*p.channels)
	for y, rows := range triangle(p.size.Y, p.block.Y, height) {
		blendRows(row, p.pix[rows.first*p.stride:], p.stride, rows.weights)
		line := out[y*width*p.channels:]
		for x, t := range columns {
			for c := range p.channels {
				line[x*p.channels+c] = blend(row[t.first*p.step+c:], p.step, t.weights)
			}
		}
	}
	return out
}

// blend returns the weighted sum of bytes that lie stride apart.
func blend(src []uint8, stride int, weights []uint32) uint8 {
	sum := uint32(half)
	for i, w := range weights {
		sum += w * uint32(src[i*stride])
	}
	return uint8(sum >> weightBits)
}

// blendRows is blend for each column of dst, with two columns in the halves of each sum.
func blendRows(dst, src []uint8, stride int, weights []uint32) {
	const lanes, halves = 0xff<<32 | 0xff, half<<32 | half
	x := 0
	for ; x+8 <= len(dst); x += 8 {
		var a, b, c, d uint64 = halves, halves, halves, halves
		at := x
		for _, weight := range weights {
			v, w := binary.LittleEndian.Uint64(src[at:at+8]), uint64(weight)
			a += v & lanes * w
			b += v >> 8 & lanes * w
			c += v >> 16 & lanes * w
			d += v >> 24 & lanes * w
			at += stride
		}
		binary.LittleEndian.PutUint64(dst[x:],
			a>>weightBits&lanes|b>>weightBits&lanes<<8|c>>weightBits&lanes<<16|d>>weightBits&lanes<<24)
	}
	for ; x < len(dst); x++ {
		dst[x] = blend(src[x:], stride, weights)
	}
}
