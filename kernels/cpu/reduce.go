package cpu

import "github.com/quell/quell/kernels"

// allReduce hands the ranks the device's own memory.
func (p *planner) allReduce(op *kernels.AllReduce) {
	x := values[byte](op.X)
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
