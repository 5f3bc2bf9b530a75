package kernels

// Step holds what changes from one training step to the next. It lives in
// device memory, so that a recorded program can be replayed unchanged.
type Step struct {
	Key          [2]uint32 // the run's seed
	Index        uint32    // steps before this one
	FirstSample  uint32    // position of this device's first sample in the global batch
	LearningRate float32
	Beta1        float32 // Adam's first decay, or SGD's momentum
	Correction1  float32 // Adam: 1 - Beta1^(Index+1)
	Correction2  float32 // Adam: 1 - Beta2^(Index+1)
}

// SquaredNorm sums the squares of a dense F32 tensor.
type SquaredNorm struct {
	X   Tensor `use:"in"`
	Sum Tensor `use:"out"` // F64 [1]
}

// Update is one optimizer pass over all parameters. If Halted is not zero, or
// SquaredNorm is not finite, it changes nothing but a zero Halted, which
// becomes Step.Index+1. Otherwise, with λ = WeightDecay for the first Decayed
// parameters and 0 for the rest:
//
//	g = Grads · min(1, MaxNorm / (sqrt(SquaredNorm) + 1e-6))     if MaxNorm > 0
//	p -= LearningRate·λ·p  if Decoupled,  else  g += λ·p
//
//	SGD (no V):  M = Beta1·M + g
//	             p -= LearningRate·M
//	Adam:        M = Beta1·M + (1-Beta1)·g
//	             V = Beta2·V + (1-Beta2)·g²
//	             p -= LearningRate · (M/Correction1) / (sqrt(V/Correction2) + Epsilon)
//
// Without clipping, SquaredNorm may be left out, which spares a pass over Grads
// and lets a device update some layers while it still works on others. A gradient
// that is not finite then sets Halted in the same way and leaves its own
// parameter unchanged; which other parameters that step still changes is unspecified.
type Update struct {
	Params      Tensor `use:"inout"` // dense F32, as are the next three
	Grads       Tensor `use:"in"`
	M           Tensor `use:"inout"`
	V           Tensor `use:"inout"` // optional
	SquaredNorm Tensor `use:"in"`    // optional if MaxNorm is 0: F64 [1], of Grads
	Step        Tensor `use:"in"`    // the bytes of one [Step]
	Halted      Tensor `use:"inout"` // I32 [1]
	Beta2       float32
	Epsilon     float32
	MaxNorm     float32
	WeightDecay float32
	Decayed     int
	Decoupled   bool
}

func (*SquaredNorm) op() {}
func (*Update) op()      {}
