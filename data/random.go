package data

import (
	"math/bits"

	"github.com/quell/quell/kernels"
)

// purpose keeps the random draws for different ends apart. The values lie far
// from the small ones that dropout uses under the same seed.
type purpose uint32

const (
	forHoldOut purpose = 0xda7a0000 + iota
	forImageOrder
	forClassOrder
	forWarp
	forTone
	forNoise
)

// draw returns four random words that depend on its arguments alone.
func draw(seed uint64, p purpose, position uint64, element uint32) [4]uint32 {
	return kernels.Philox([2]uint32{uint32(seed), uint32(seed >> 32)},
		[4]uint32{uint32(position), uint32(position >> 32), element, uint32(p)})
}

// shuffled returns element i of the random permutation of [0, n) that key
// chooses. It is a Feistel network on the next power of four, applied until the
// value falls below n, so that no table has to be built for each epoch.
func shuffled(key [4]uint32, i, n int) int {
	const rounds = 6
	width := max((bits.Len(uint(n-1))+1)/2, 3)
	mask := uint32(1)<<width - 1
	for {
		left, right := uint32(i>>width), uint32(i)&mask
		for round := range uint32(rounds) {
			left, right = right, left^kernels.Philox([2]uint32(key[:2]), [4]uint32{right, round, key[2], key[3]})[0]&mask
		}
		if i = int(left)<<width | int(right); i < n {
			return i
		}
	}
}
