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
	content Sum // the least of its images'
	held    bool
	counts  []classCount // of its distinct images, by rising class
}

type classCount struct{ class, count int32 }

// find returns the place of a class among the counts, or where it would go.
func (u *unit) find(class int32) (int, bool) {
	return slices.BinarySearchFunc(u.counts, class, func(c classCount, class int32) int { return cmp.Compare(c.class, class) })
}

// count returns the images of a class that the unit has.
func (u *unit) count(class int32) int {
	i, _ := u.find(class)
	return int(u.counts[i].count)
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
	firsts := make(map[Sum]int32, s.Len())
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
				parents[root(i)] = root(int(first))
			} else {
				firsts[tie] = int32(i)
			}
		}
	}
	type image struct {
		content Sum
		class   int32
	}
	units, counted := make([]*unit, s.Len()), map[image]bool{}
	for i, m := range s.members {
		r := root(i)
		if units[r] == nil {
			units[r] = &unit{content: m.Content}
		}
		u := units[r]
		if units[i] = u; slices.Compare(m.Content[:], u.content[:]) <= 0 {
			u.content = m.Content
			u.rank = draw(h.Seed, forHoldOut, binary.LittleEndian.Uint64(u.content[:]), binary.LittleEndian.Uint32(u.content[8:]))[0]
		}
		first := s.members[firsts[m.Content]]
		if key := (image{m.Content, m.label}); first.item != m.item { // a copy counts only in another class
			if first.label == m.label || counted[key] {
				continue
			}
			counted[key] = true
		}
		at, found := u.find(m.label)
		if !found {
			u.counts = slices.Insert(u.counts, at, classCount{class: m.label})
		}
		u.counts[at].count++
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
			sizes[class] += u.count(int32(class))
		}
	}
	spares := func(u *unit) bool {
		for _, c := range u.counts {
			if sizes[c.class] < minToHoldOut || 2*(held[c.class]+int(c.count)) > sizes[c.class]+1 {
				return false
			}
		}
		return true
	}
	slices.SortStableFunc(order, func(a, b int32) int { return cmp.Compare(sizes[a], sizes[b]) })
	for _, class := range order {
		wanted := max(int(math.Round(h.Share*float64(sizes[class]))), 1)
		for _, u := range candidates[class] {
			nearer := held[class] == 0 || 2*held[class]+u.count(class) < 2*wanted
			if h.Share > 0 && !u.held && nearer && spares(u) {
				u.held = true
				for _, c := range u.counts {
					held[c.class] += int(c.count)
				}
			}
		}
	}
	return s.filter(func(i int) bool { return !units[i].held }), s.filter(func(i int) bool { return units[i].held })
}
