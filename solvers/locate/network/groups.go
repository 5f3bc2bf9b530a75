package network

// Groups is a partition of nodes, for finding which are connected.
type Groups []int32

// NewGroups returns n nodes, each alone.
func NewGroups(n int) Groups {
	g := make(Groups, n)
	for i := range g {
		g[i] = int32(i)
	}
	return g
}

// Find returns the lowest node of i's group.
func (g Groups) Find(i int32) int32 {
	for g[i] != i {
		g[i] = g[g[i]]
		i = g[i]
	}
	return i
}

// Join unites the groups of a and b.
func (g Groups) Join(a, b int32) {
	a, b = g.Find(a), g.Find(b)
	g[max(a, b)] = min(a, b)
}
