package cpu

import (
	"github.com/quell/quell/kernels"
	"github.com/quell/quell/kernels/cpu/internal/micro"
)

// allReduce hands the ranks the device's own memory.
func (p *planner) allReduce(op *kernels.AllReduce) {
	x := micro.Slice[byte](placeOf(op.X).ptr(0), op.X.Bytes())
	p.serial(func() {
		switch op.Phase {
		case kernels.WholeSum:
			op.Ranks.Sum(op.X.Type, x)
		case kernels.BeginSum:
			op.Ranks.Begin(op.X.Type, x)
		case kernels.EndSum:
			op.Ranks.End()
		}
	})
}
