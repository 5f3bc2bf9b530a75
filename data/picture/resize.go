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
		height := func(i int) float64 {
			share := float64(min(block, pixels-i*block)) / float64(block) // the last sample may cover less
			return float64(max(radius-math.Abs(float64(i)+0.5-centre), 0) * share)
		}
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

// resize returns the plane's kept channels at a new size. It blends rows into a
// strip of output rows, which it holds transposed, so that the same loop can
// then blend the strip's columns.
func (p plane) resize(width, height int) []uint8 {
	const strip = 8
	out := make([]uint8, width*height*p.channels)
	if p.size == image.Pt(width, height) && p.step == 1 && max(p.block.X, p.block.Y) <= 1 {
		for y := range height {
			copy(out[y*width:][:width], p.pix[y*p.stride:])
		}
		return out
	}
	columns, rows := triangle(p.size.X, p.block.X, width), triangle(p.size.Y, p.block.Y, height)
	last := columns[width-1]
	row := make([]uint8, (last.first+len(last.weights))*p.step)
	turned, column := make([]uint8, strip*len(row)), make([]uint8, strip*p.channels)
	line := width * p.channels
	for top := 0; top < height; top += strip {
		count := min(strip, height-top)
		for y, t := range rows[top : top+count] {
			blendRows(row, p.pix[t.first*p.stride:], p.stride, t.weights)
			scatter(turned[y:], strip, row)
		}
		for x, t := range columns {
			blendRows(column, turned[t.first*p.step*strip:], p.step*strip, t.weights)
			for c := range p.channels {
				scatter(out[top*line+x*p.channels+c:], line, column[c*strip:][:count])
			}
		}
	}
	return out
}

func scatter(dst []uint8, stride int, src []uint8) {
	for i, v := range src {
		dst[i*stride] = v
	}
}

// blendRows sets dst to the weighted sum of rows that lie stride apart. It takes
// eight columns at a time, two in the halves of each sum.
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
		sum := uint32(half)
		for i, weight := range weights {
			sum += weight * uint32(src[x+i*stride])
		}
		dst[x] = uint8(sum >> weightBits)
	}
}
