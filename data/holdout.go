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
// class of three images or more gives Share of them, and at least one, as nearly
// as its groups allow. A group stays on one side, as do copies of one file and
// images with one clean partner.
type HoldOut struct {
	Share float64 // from 0, for no validation, to 0.5
	Seed  uint64
	// Group says which images belong together, such as those of one part, patient
	// or day. For a list it is a column's name, by default "group" if there is
	// one. For folders it is a regular expression, whose first submatch, or else
	// whole match, in the path below the class folder names an image's group.
	Group string
}

// unit is some images that stay together.
type unit struct {
	rank    uint32
	content Sum           // the least of its images'
	counts  map[int32]int // distinct images, by class
	held    bool
}

// units returns the unit of each image of s. Units are ranked by a seeded
// function of their content, so the choice depends on no file's place.
func (h HoldOut) units(s *Set) []*unit {
	parents := make([]int, s.Len())
	root := func(i int) int {
		for ; parents[i] != i; i = parents[i] {
			parents[i] = parents[parents[i]]
		}
		return i
	}
	firsts := map[Sum]int{}
	for i, m := range s.members {
		parents[i] = i
		ties := append(make([]Sum, 0, 3), m.Content)
		if m.partner != nil {
			ties = append(ties, m.partner.Content)
		}
		if m.group != "" {
			ties = append(ties, sumOf([]byte(m.group)))
		}
		for _, tie := range ties {
			if first, seen := firsts[tie]; seen {
				parents[root(i)] = root(first)
			} else {
				firsts[tie] = i
			}
		}
	}
	units, counted := make([]*unit, s.Len()), map[Entry]bool{}
	for i, m := range s.members {
		r := root(i)
		if units[r] == nil {
			units[r] = &unit{content: m.Content, counts: map[int32]int{}}
		}
		u := units[r]
		if units[i] = u; slices.Compare(m.Content[:], u.content[:]) <= 0 {
			u.content = m.Content
			u.rank = draw(h.Seed, forHoldOut, binary.LittleEndian.Uint64(u.content[:]), binary.LittleEndian.Uint32(u.content[8:]))[0]
		}
		if image := (Entry{Class: m.class, Sum: m.Content}); !counted[image] {
			counted[image] = true
			u.counts[m.label]++
		}
	}
	return units
}

// split serves the rarest class first, since it has the fewest units to choose
// from. A unit is held out if that brings the class nearer its share, and leaves
// every class about half of its images.
func (h HoldOut) split(s *Set) (train, val *Set) {
	units := h.units(s)
	candidates, sizes, held := make([][]*unit, len(s.Classes)), make([]int, len(s.Classes)), make([]int, len(s.Classes))
	order := make([]int32, len(s.Classes))
	for class, images := range s.byClass() {
		for _, i := range images {
			candidates[class] = append(candidates[class], units[i])
		}
		slices.SortFunc(candidates[class], func(a, b *unit) int {
			return cmp.Or(cmp.Compare(a.rank, b.rank), slices.Compare(a.content[:], b.content[:]))
		})
		order[class], candidates[class] = int32(class), slices.Compact(candidates[class])
		for _, u := range candidates[class] {
			sizes[class] += u.counts[int32(class)]
		}
	}
	spares := func(u *unit) bool {
		for class, count := range u.counts {
			if sizes[class] < minToHoldOut || 2*(held[class]+count) > sizes[class]+1 {
				return false
			}
		}
		return true
	}
	slices.SortStableFunc(order, func(a, b int32) int { return cmp.Compare(sizes[a], sizes[b]) })
	for _, class := range order {
		wanted := max(int(math.Round(h.Share*float64(sizes[class]))), 1)
		for _, u := range candidates[class] {
			nearer := held[class] == 0 || 2*held[class]+u.counts[class] < 2*wanted
			if h.Share > 0 && !u.held && nearer && spares(u) {
				u.held = true
				for other, count := range u.counts {
					held[other] += count
				}
			}
		}
	}
	return s.filter(func(i int) bool { return !units[i].held }), s.filter(func(i int) bool { return units[i].held })
}
