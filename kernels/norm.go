package kernels

// Moments sums each channel of X and its squares. The sums stand apart from
// their use so that ranks can add theirs together in between.
type Moments struct {
	X    Tensor `use:"in"`
	Sums Tensor `use:"out"` // F64 [2·C]: Σx for each channel, then Σx²
}

// Norm is batch normalisation with an optional ReLU:
//
//	mean = Σx / Count        variance = max(Σx² / Count - mean², 0)
//	x̂ = (x - mean) / sqrt(variance + Epsilon)
//	y = Gamma·x̂ + Beta
//	y = max(y, 0)            if Rectify
//	y = min(y, Ceiling)      if Rectify, and Ceiling > 0
//
// The backward ops work y out again to learn where the ReLU passed it: above 0,
// and below any Ceiling.
type Norm struct {
	Sums    Tensor `use:"in"` // from [Moments]
	Gamma   Tensor `use:"in"`
	Beta    Tensor `use:"in"`
	Count   int    // pixels behind Sums
	Epsilon float32
	Rectify bool
	Ceiling float32
}

// BatchNorm applies Norm. With Sums it also moves the running statistics, by
// Momentum, towards the mean and the unbiased variance (variance·Count /
// max(Count-1, 1)). Without Sums it normalises by the running statistics and
// leaves them as they are.
//
// Add, a residual connection, is added to y before the ReLU. The backward ops
// know nothing of it: they then get no Rectify, and a DY that Y has gated.
type BatchNorm struct {
	X           Tensor `use:"in"`
	Add         Tensor `use:"in"` // optional, an activation of X's shape
	Y           Tensor `use:"out"`
	RunningMean Tensor `use:"inout"`
	RunningVar  Tensor `use:"inout"`
	Momentum    float32
	Norm
}

// NormGradSums is the first half of [BatchNorm]'s backward pass. With g = DY
// where the ReLU passed y and 0 elsewhere, DBeta = Σg and DGamma = Σg·x̂.
type NormGradSums struct {
	X        Tensor `use:"in"`
	DY       Tensor `use:"in"`
	GradSums Tensor `use:"out"` // F64 [2·C]: Σg, then Σg·x̂
	DGamma   Tensor `use:"out"`
	DBeta    Tensor `use:"out"`
	Norm
}

// NormGrad is the second half:
//
//	DX = Gamma / sqrt(variance + Epsilon) · (g - Σg/Count - x̂·Σg·x̂/Count)
type NormGrad struct {
	X        Tensor `use:"in"`
	DY       Tensor `use:"in"`
	GradSums Tensor `use:"in"`
	DX       Tensor `use:"out"`
	Norm
}

// FoldNorm merges a batch norm's running statistics into the [Conv] before it,
// for inference. With s = Gamma / sqrt(RunningVar + Epsilon) for each output:
//
//	FoldedW = s·W        FoldedBias = s·(Bias - RunningMean) + Beta
type FoldNorm struct {
	W           Tensor `use:"in"`
	Bias        Tensor `use:"in"` // optional
	Gamma       Tensor `use:"in"`
	Beta        Tensor `use:"in"`
	RunningMean Tensor `use:"in"`
	RunningVar  Tensor `use:"in"`
	FoldedW     Tensor `use:"out"`
	FoldedBias  Tensor `use:"out"`
	Epsilon     float32
}

func (*Moments) op()      {}
func (*BatchNorm) op()    {}
func (*NormGradSums) op() {}
func (*NormGrad) op()     {}
func (*FoldNorm) op()     {}
