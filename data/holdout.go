package data

import (
	"cmp"
	"encoding/binary"
	"math"
	"slices"
)

// DefaultHoldOut is the usual share of the images to validate on.
const DefaultHoldOut = 0.1

// minToHoldOut is the size below which a class needs all its images for training.
const minToHoldOut = 3

// HoldOut chooses the validation images of a data set that has no val/. Each
// class of three images or more gives Share of them, and at least one. Copies
// of one file stay on the same side.
type HoldOut struct {
	Share float64 // from 0, for no validation, to 0.5
	Seed  uint64
}

// split ranks each class's images by a seeded function of their content, so the
// choice depends on no file's name or place.
func (h HoldOut) split(s *Set) (train, val *Set) {
	held := map[Sum]bool{}
	for _, class := range s.byClass() {
		type ranked struct {
			rank    uint32
			content Sum
		}
		order := make([]ranked, len(class))
		for i, index := range class {
			sum := s.members[index].Content
			words := draw(h.Seed, forHoldOut, binary.LittleEndian.Uint64(sum[:]), binary.LittleEndian.Uint32(sum[8:]))
			order[i] = ranked{words[0], sum}
		}
		slices.SortFunc(order, func(a, b ranked) int {
			return cmp.Or(cmp.Compare(a.rank, b.rank), slices.Compare(a.content[:], b.content[:]))
		})
		order = slices.Compact(order)
		if h.Share == 0 || len(order) < minToHoldOut {
			continue
		}
		for _, r := range order[:max(int(math.Round(h.Share*float64(len(order)))), 1)] {
			held[r.content] = true
		}
	}
	return s.filter(func(m member) bool { return !held[m.Content] }), s.filter(func(m member) bool { return held[m.Content] })
}
