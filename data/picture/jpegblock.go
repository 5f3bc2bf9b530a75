package picture

import (
	"math/bits"
	"sync"
)

// block is the AC coefficients of 8x8 samples, in zigzag order.
type block struct {
	nonzero uint64 // a bit for each value that counts
	values  [64]int16
}

// zigzag gives each coefficient's frequencies, in octal: down, then across.
var zigzag = [64]uint8{
	0o00, 0o01, 0o10, 0o20, 0o11, 0o02, 0o03, 0o12, 0o21, 0o30, 0o40, 0o31, 0o22, 0o13, 0o04, 0o05,
	0o14, 0o23, 0o32, 0o41, 0o50, 0o60, 0o51, 0o42, 0o33, 0o24, 0o15, 0o06, 0o07, 0o16, 0o25, 0o34,
	0o43, 0o52, 0o61, 0o70, 0o71, 0o62, 0o53, 0o44, 0o35, 0o26, 0o17, 0o27, 0o36, 0o45, 0o54, 0o63,
	0o72, 0o73, 0o64, 0o55, 0o46, 0o37, 0o47, 0o56, 0o65, 0o74, 0o75, 0o66, 0o57, 0o67, 0o76, 0o77,
}

// A wave has waveBits after the point, so a sample has twice that and fits 32 bits.
const (
	waveBits   = 11
	sampleBits = 2 * waveBits
	raise      = 384 // levels added to a sample, so that it cannot borrow from the other in its number
)

// waves is the DCT's basis averaged over each cell of a side, by frequency.
type waves struct {
	down   [4][8]int64 // the first half of the cells, which the rest mirror
	across [8][4]int64 // all cells, two in the halves of each number
	matter uint64      // the coefficients, in zigzag order, that do not average to nothing
	clip   [1024]uint8 // by a raised level
}

// wavesBySide holds those for 2, 4 and 8 cells. Integers give every CPU the same pixels.
var wavesBySide = sync.OnceValue(func() *[9]waves {
	cosines := [9]int64{32768, 32138, 30274, 27246, 23170, 18205, 12540, 6393, 0} // 2¹⁵ cos(iπ/16)
	wave := func(frequency, x int) int64 {
		angle := (2*x + 1) * frequency % 32
		switch angle = min(angle, 32-angle); {
		case frequency == 0:
			return cosines[4]
		case angle > 8:
			return -cosines[16-angle]
		}
		return cosines[angle]
	}
	all := new([9]waves)
	for _, side := range []int{2, 4, 8} {
		for i := range all[side].clip {
			all[side].clip[i] = uint8(min(max(i-raise, 0), 255))
		}
		for frequency := range 8 {
			for cell := range side {
				var sum int64
				for x := cell * 8 / side; x < (cell+1)*8/side; x++ {
					sum += wave(frequency, x) * int64(side)
				}
				const shift = 15 + 3 + 1 - waveBits // the cosines' scale, the mean, and the DCT's half
				mean := (sum + 1<<(shift-1)) >> shift
				if all[side].across[frequency][cell/2] += mean << (cell % 2 * 32); cell < side/2 {
					all[side].down[cell][frequency] = mean
				}
			}
		}
		for k, place := range zigzag {
			if all[side].across[place>>3] != [4]int64{} && all[side].across[place&7] != [4]int64{} {
				all[side].matter |= 1 << k
			}
		}
	}
	return all
})

// paint writes the block at (x, y) to the plane, as the means of its cells.
func (c *component) paint(x, y int, dc int16, b *block) {
	side, eighths := c.side, int64(dc)*c.steps[0]+128*8+4 // the level, with a half to round it
	pix := c.pix[(y*c.stride+x)*side:]
	if b.nonzero != 0 {
		c.transform(pix, eighths, b)
		return
	}
	level := uint8(min(max(eighths>>3, 0), 255))
	for down := range side {
		row := pix[down*c.stride:][:side]
		for i := range row {
			row[i] = level
		}
	}
}

func (c *component) transform(pix []uint8, eighths int64, b *block) {
	side, w := c.side, c.waves
	var rows [4][8]int64 // by pair of cells across, then by frequency down
	for places := b.nonzero & c.waves.matter; places != 0; places &= places - 1 {
		k := bits.TrailingZeros64(places) & 63
		value, down, wave := int64(b.values[k])*c.steps[k], zigzag[k]>>3&7, &w.across[zigzag[k]&7]
		rows[0][down] += value * wave[0]
		rows[1][down] += value * wave[1]
		if side < 8 {
			continue
		}
		rows[2][down] += value * wave[2]
		rows[3][down] += value * wave[3]
	}
	level := (eighths + raise*8) << (sampleBits - 3) * (1<<32 + 1)
	for y := range side / 2 {
		wave, top, bottom := &w.down[y], pix[y*c.stride:][:side], pix[(side-1-y)*c.stride:][:side]
		for x := 0; x+1 < side; x += 2 {
			r := &rows[x>>1&3]
			even := r[0]*wave[0] + r[2]*wave[2] + r[4]*wave[4] + r[6]*wave[6] + level
			odd := r[1]*wave[1] + r[3]*wave[3] + r[5]*wave[5] + r[7]*wave[7]
			upper, lower := uint64(even+odd), uint64(even-odd)
			top[x], top[x+1] = w.clip[uint32(upper)>>sampleBits], w.clip[upper>>(32+sampleBits)]
			bottom[x], bottom[x+1] = w.clip[uint32(lower)>>sampleBits], w.clip[lower>>(32+sampleBits)]
		}
	}
}
