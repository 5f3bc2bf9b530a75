package micro

// Pairwise is the inner loops of the kernel methods.
type Pairwise struct{}

func genericPairwise() Pairwise { return Pairwise{} }
