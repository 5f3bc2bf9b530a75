package reference

import (
	"errors"

	"github.com/quell/quell/kernels"
)

// runPairwise runs the ops of the kernel methods.
func runPairwise(kernels.Op) error { return errors.ErrUnsupported }
