package plan

import (
	"slices"

	"github.com/quell/quell/kernels"
)

// users returns the position of each call that writes, or else reads, t's
// block, once for each operand that does.
func (l *List) users(t kernels.Tensor, written bool) []int {
	if _, ok := t.Buffer.(*block); !ok {
		return nil
	}
	var positions []int
	for at, call := range l.calls {
		for _, operand := range call.operands {
			if operand.Written == written && operand.Tensor.Buffer == t.Buffer {
				positions = append(positions, at)
			}
		}
	}
	return positions
}

// readyAt returns the position of the last call that writes t, or -1.
func (l *List) readyAt(t kernels.Tensor) int { return slices.Max(append(l.users(t, true), -1)) }

// source returns the call that writes all of t and nothing beside it in its
// block, or an empty call.
func (l *List) source(t kernels.Tensor) *Call {
	if writers := l.users(t, true); len(writers) == 1 && isWhole(t) {
		return l.calls[writers[0]]
	}
	return &Call{}
}

// soleSource is source for a tensor that is read only once, and so can vanish.
func (l *List) soleSource(t kernels.Tensor) *Call {
	if len(l.users(t, false)) != 1 || l.isKept(t) {
		return &Call{}
	}
	return l.source(t)
}

func (l *List) isKept(t kernels.Tensor) bool {
	return slices.ContainsFunc(l.kept, func(kept *kernels.Tensor) bool { return kept.Buffer == t.Buffer })
}

// canMove reports whether the tensor from could live at to instead.
func (l *List) canMove(from, to kernels.Tensor) bool {
	return isWhole(from) && (!from.Buffer.(*block).activation || to.Offset%l.align == 0)
}

// move turns the whole block from, and each channel view of it, into a view of to.
func (l *List) move(from, to kernels.Tensor) {
	for t := range l.tensors {
		if t.Buffer == from.Buffer {
			*t = to.Channels(t.Offset/t.Type.Size(), t.C)
		}
	}
}

func isWhole(t kernels.Tensor) bool {
	b, ok := t.Buffer.(*block)
	return ok && b.whole == t
}

func isStored(t kernels.Tensor) bool { return t.Buffer == State }

// isPlain reports whether c only moves values.
func isPlain(c *kernels.Copy) bool { return c.X.Shape == c.Y.Shape && c.Epilogue == kernels.Epilogue{} }
