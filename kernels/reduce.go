package kernels

// Ranks is the processes that share a job, each with a device of its own. All
// of them make the same calls in the same order. A failure to communicate ends
// the job, so no call returns an error.
type Ranks interface {
	// Sum replaces values, which are F32 or F64, with their sum over all ranks.
	// Every rank gets the same bits.
	Sum(t DType, values []byte)
	// Begin is Sum, but may return early. The values are in use until End.
	Begin(t DType, values []byte)
	// End waits for all that was begun.
	End()
}

// Phase says which part of a sum over ranks an [AllReduce] is.
type Phase int

// The phases, which match the methods of [Ranks].
const (
	WholeSum Phase = iota // later ops see the sum
	BeginSum              // later ops run meanwhile, and leave X alone until an EndSum
	EndSum                // waits for all that was begun, which lies within X
)

// AllReduce replaces X with its sum over all ranks. A device may reach the
// other ranks' devices by a faster way than Ranks, if it has been given one.
type AllReduce struct {
	X     Tensor `use:"inout"` // dense F32 or F64
	Ranks Ranks
	Phase Phase
}

func (*AllReduce) op() {}
