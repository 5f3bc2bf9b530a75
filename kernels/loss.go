package kernels

// MSE is each sample's mean squared error, and the gradient of Scale·ΣLoss.
type MSE struct {
	X      Tensor `use:"in"`
	Target Tensor `use:"in"`  // an activation of X's shape
	Loss   Tensor `use:"out"` // F32 [X.N]
	DX     Tensor `use:"out"` // optional
	Scale  float32
}

// CrossEntropy is each sample's loss, Weights[n] · -log softmax(X[n])[Labels[n]],
// and the gradient of Scale·ΣLoss.
type CrossEntropy struct {
	X       Tensor `use:"in"`  // logits, [N, 1, 1, classes]
	Labels  Tensor `use:"in"`  // I32 [N], each in [0, classes)
	Weights Tensor `use:"in"`  // optional, F32 [N]
	Loss    Tensor `use:"out"` // F32 [N]
	DX      Tensor `use:"out"` // optional
	Scale   float32
}

// Tally adds the elements of X to Total, so that the host can read the losses
// of many steps at once.
type Tally struct {
	X     Tensor `use:"in"`    // dense F32
	Total Tensor `use:"inout"` // F64 [1]
}

func (*MSE) op()          {}
func (*CrossEntropy) op() {}
func (*Tally) op()        {}
