package dual

import (
	"math"
	"slices"
)

// chooser is the memory with which a level chooses its working sets.
type chooser struct {
	kept   []int32 // the new variables of the last working set
	chosen []bool
	sides  [2]lowest
}

// chooseWorst narrows l.set to a working set of at most size: the last set's
// newcomers that are still free, so that they adapt to the next ones, and the
// variables with the steepest descent each way.
func (l *level) chooseWorst(size int) {
	if len(l.set) <= size {
		return
	}
	l.chosen = slices.Grow(l.chosen[:0], len(l.vars))[:len(l.vars)]
	clear(l.chosen)
	rising, falling := &l.sides[0], &l.sides[1]
	kept := slices.DeleteFunc(l.kept, func(i int32) bool { return !l.vars[i].free() })
	kept = kept[:min(len(kept), size/2, size-2)]
	for _, i := range kept {
		l.chosen[i] = true
	}
	rising.reset((size - len(kept)) / 2)
	falling.reset((size - len(kept)) / 2)
	for _, i := range l.set {
		v := &l.vars[i]
		if slope := v.output + v.up; slope < rising.limit && !l.chosen[i] {
			rising.add(slope, i)
		}
		if slope := -(v.output + v.down); slope < falling.limit && !l.chosen[i] {
			falling.add(slope, i)
		}
	}
	l.set, l.kept = append(l.set[:0], kept...), l.kept[:0]
	for side := range l.sides {
		for _, c := range l.sides[side].trim() {
			if !l.chosen[c.index] {
				l.chosen[c.index], l.kept = true, append(l.kept, c.index)
			}
		}
	}
	l.set = append(l.set, l.kept...)
}

type candidate struct {
	key   float64
	index int32
}

// lowest keeps the k candidates with the lowest keys. Only one below limit needs adding.
type lowest struct {
	k     int
	limit float64
	list  []candidate
}

func (b *lowest) reset(k int) { b.k, b.limit, b.list = k, math.Inf(1), b.list[:0] }

func (b *lowest) add(key float64, index int32) {
	if b.list = append(b.list, candidate{key, index}); len(b.list) == 3*b.k {
		b.trim()
	}
}

// trim drops all but the lowest k, by quickselect, and returns them.
func (b *lowest) trim() []candidate {
	list, last := b.list, b.k-1
	if len(list) <= b.k {
		return list
	}
	for low, high := 0, len(list)-1; low < high; {
		pivot, i, j := list[(low+high)/2].key, low, high
		for i <= j {
			for list[i].key < pivot {
				i++
			}
			for list[j].key > pivot {
				j--
			}
			if i <= j {
				list[i], list[j] = list[j], list[i]
				i, j = i+1, j-1
			}
		}
		if j < last {
			low = i
		}
		if last < i {
			high = j
		}
	}
	b.list, b.limit = list[:b.k], list[last].key
	return b.list
}
