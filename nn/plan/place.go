package plan

import (
	"cmp"
	"slices"

	"github.com/quell/quell/kernels"
)

// longestRest is how many calls a freed block stays unused, memory permitting:
// about two layers of the backward pass, over which a weight gradient may run
// beside the input gradients that follow it.
const longestRest = 8

// tenancy is a block's stay in the arena.
type tenancy struct {
	first, last   int // positions of the calls that use it
	offset, bytes int
}

// place gives every tensor its address and returns the sizes of the two regions.
func (l *List) place(free int) (arena, derived int) {
	stays := map[*block]*tenancy{}
	var tenants []*tenancy
	use := func(t *kernels.Tensor, at int) {
		b, ok := t.Buffer.(*block)
		if !ok {
			return
		}
		if stays[b] == nil {
			stays[b] = &tenancy{first: at, bytes: footprint(b.whole)}
			if b.Region == Arena {
				tenants = append(tenants, stays[b])
			} else {
				stays[b].offset = derived
				derived += stays[b].bytes
			}
		}
		stays[b].last = at
	}
	for at, call := range l.calls {
		for _, operand := range call.operands {
			use(operand.Tensor, at)
		}
	}
	for _, t := range l.kept {
		use(t, len(l.calls))
	}

	tenants = bestOrder(tenants)
	arena = pack(tenants, 0)
	if spare := min(arena/2, (free-arena)/8); spare > 0 {
		budget := arena + spare
		for rest := longestRest; ; rest /= 2 {
			if arena = pack(tenants, rest); arena <= budget {
				break
			}
		}
	}

	for t := range l.tensors {
		if b, ok := t.Buffer.(*block); ok {
			t.Buffer = b.Region
			t.Offset += stays[b].offset
		}
	}
	return arena, derived
}

// bestOrder returns the tenants largest first. Among equals it starts with the
// earliest or with the latest, whichever packs more tightly: a backward pass
// leaves fewer gaps when it is placed from its end.
func bestOrder(tenants []*tenancy) []*tenancy {
	sorted := func(tie func(a, b *tenancy) int) []*tenancy {
		return slices.SortedStableFunc(slices.Values(tenants), func(a, b *tenancy) int { return cmp.Or(cmp.Compare(b.bytes, a.bytes), tie(a, b)) })
	}
	orders := [][]*tenancy{
		sorted(func(a, b *tenancy) int { return cmp.Compare(a.first, b.first) }),
		sorted(func(a, b *tenancy) int { return cmp.Compare(b.last, a.last) }),
	}
	return slices.MinFunc(orders, func(a, b []*tenancy) int { return cmp.Compare(pack(a, 0), pack(b, 0)) })
}

// pack puts each tenant, in order, at the lowest offset that is free from rest
// calls before its stay until rest calls after. It returns the bytes used.
func pack(tenants []*tenancy, rest int) (bytes int) {
	var placed []*tenancy // by offset
	for _, t := range tenants {
		t.offset = 0
		for _, other := range placed {
			if other.first > t.last+rest || t.first > other.last+rest {
				continue
			}
			if t.offset+t.bytes <= other.offset {
				break
			}
			t.offset = max(t.offset, other.offset+other.bytes)
		}
		at, _ := slices.BinarySearchFunc(placed, t, func(a, b *tenancy) int { return cmp.Compare(a.offset, b.offset) })
		placed = slices.Insert(placed, at, t)
		bytes = max(bytes, t.offset+t.bytes)
	}
	return bytes
}
