package cpu

import (
	"fmt"

	"github.com/quell/quell/kernels"
)

// pairwise plans the ops of the kernel methods.
func (p *planner) pairwise(op kernels.Op) {
	panic(fmt.Sprintf("cpu: no kernel for %T", op)) // only package kernels can define an op
}
