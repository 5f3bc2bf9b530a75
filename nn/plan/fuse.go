package plan

import (
	"slices"

	"github.com/quell/quell/kernels"
)

// fuse applies each rule to each call in turn. A rule returns true when it has
// made the call needless. The order matters: slices become views before they
// are added to anything, batch norm takes its sum and ReLU before a neighbour
// does, and results move into their concatenations once their producers are settled.
func (l *List) fuse() {
	for _, rule := range []func(at int) bool{
		l.readInPlace, l.foldNorm, l.addToNorm, l.rectifyNorm, l.rectifyNormGrad, l.joinEpilogue, l.joinSums, l.writeInPlace, l.addInPlace,
	} {
		for at, call := range l.calls {
			if rule(at) {
				*call = Call{}
			}
		}
		l.calls = slices.DeleteFunc(l.calls, func(call *Call) bool { return call.Op == nil })
	}
}

// readInPlace lets the readers of a plain copy read its source.
func (l *List) readInPlace(at int) bool {
	c, ok := l.calls[at].Op.(*kernels.Copy)
	if !ok || !isPlain(c) || !l.canMove(c.Y, c.X) {
		return false
	}
	l.move(c.Y, c.X)
	return true
}

// writeInPlace lets the writers of a plain copy's source write its destination.
func (l *List) writeInPlace(at int) bool {
	c, ok := l.calls[at].Op.(*kernels.Copy)
	if !ok || !isPlain(c) || !l.canMove(c.X, c.Y) {
		return false
	}
	l.move(c.X, c.Y)
	return true
}

// addInPlace lets an epilogue write over its Add, if nothing reads that again,
// which spares the traffic of one tensor. A tensor then has several writers, so
// no rule may follow this one.
func (l *List) addInPlace(at int) bool {
	e, output := epilogueOf(l.calls[at].Op)
	if e == nil || !isWhole(e.Add) || !e.Add.Buffer.(*block).activation || l.isKept(e.Add) || l.source(*output) != l.calls[at] {
		return false
	}
	if readers := l.users(e.Add, false); slices.Index(readers, at) == len(readers)-1 {
		l.move(*output, e.Add)
	}
	return false
}

// foldNorm merges a batch norm that uses its running statistics into the
// weights of the convolution before it.
func (l *List) foldNorm(at int) bool {
	norm, ok := l.calls[at].Op.(*kernels.BatchNorm)
	if !ok || norm.Sums.Present() {
		return false
	}
	producer := l.soleSource(norm.X)
	conv, ok := producer.Op.(*kernels.Conv)
	if !ok || !isStored(conv.W) {
		return false
	}
	fold := &kernels.FoldNorm{
		W: conv.W, Bias: conv.Bias, Gamma: norm.Gamma, Beta: norm.Beta,
		RunningMean: norm.RunningMean, RunningVar: norm.RunningVar, Epsilon: norm.Epsilon,
		FoldedW:    newDense(Derived, kernels.F32, conv.W.Shape),
		FoldedBias: newDense(Derived, kernels.F32, norm.Beta.Shape),
	}
	l.prepare = append(l.prepare, &Call{Op: fold, Layer: l.calls[at].Layer, operands: kernels.Operands(fold)})
	conv.W, conv.Bias, conv.Y = fold.FoldedW, fold.FoldedBias, norm.Y
	producer.refresh()
	return true
}

// addToNorm gives a sum to the batch norm that produces its later term.
func (l *List) addToNorm(at int) bool {
	c, ok := l.calls[at].Op.(*kernels.Copy)
	if !ok || !c.Add.Present() || c.Epilogue != (kernels.Epilogue{Add: c.Add}) {
		return false
	}
	terms := l.terms(c)
	producer := l.soleSource(terms[0])
	norm, ok := producer.Op.(*kernels.BatchNorm)
	if !ok || norm.Add.Present() {
		return false
	}
	norm.Add, norm.Y = terms[1], c.Y
	producer.refresh()
	return true
}

// terms returns what c adds up. The later one comes first, as the other is ready by then.
func (l *List) terms(c *kernels.Copy) [2]kernels.Tensor {
	if l.readyAt(c.Add) > l.readyAt(c.X) {
		return [2]kernels.Tensor{c.Add, c.X}
	}
	return [2]kernels.Tensor{c.X, c.Add}
}

// rectifyNorm gives a ReLU to the batch norm before it.
func (l *List) rectifyNorm(at int) bool {
	c, ok := l.calls[at].Op.(*kernels.Copy)
	if !ok || c.Epilogue != (kernels.Epilogue{ReLU: true, Ceiling: c.Ceiling}) {
		return false
	}
	norm, ok := l.soleSource(c.X).Op.(*kernels.BatchNorm)
	if !ok || norm.Rectify {
		return false
	}
	norm.Y, norm.Rectify, norm.Ceiling = c.Y, true, c.Ceiling
	return true
}

// rectifyNormGrad drops the gradient of such a ReLU, since batch norm's
// backward kernels work it out from what they read anyway.
func (l *List) rectifyNormGrad(at int) bool {
	c, ok := l.calls[at].Op.(*kernels.Copy)
	if !ok || !c.Gate.Present() || c.Epilogue != (kernels.Epilogue{Gate: c.Gate, Ceiling: c.Ceiling}) || l.isKept(c.Y) {
		return false
	}
	forward, ok := l.source(c.Gate).Op.(*kernels.BatchNorm)
	if !ok || !forward.Rectify || forward.Add.Present() {
		return false
	}
	var norms []*kernels.Norm
	for _, reader := range l.users(c.Y, false) {
		switch op := l.calls[reader].Op.(type) {
		case *kernels.NormGradSums:
			norms = append(norms, &op.Norm)
		case *kernels.NormGrad:
			norms = append(norms, &op.Norm)
		default:
			return false
		}
	}
	same := forward.Norm
	same.Rectify, same.Ceiling = false, 0
	if slices.ContainsFunc(norms, func(norm *kernels.Norm) bool { return *norm != same }) {
		return false
	}
	for _, norm := range norms {
		*norm = forward.Norm
	}
	l.move(c.Y, c.X)
	return true
}

// joinEpilogue gives a sum, a ReLU or a ReLU's gradient to the call that
// produces its input.
func (l *List) joinEpilogue(at int) bool {
	c, ok := l.calls[at].Op.(*kernels.Copy)
	if !ok || c.Epilogue == (kernels.Epilogue{}) {
		return false
	}
	terms := l.terms(c)
	for i, term := range terms {
		producer := l.soleSource(term)
		epilogue, output := epilogueOf(producer.Op)
		if epilogue == nil || !canFollow(*epilogue, c.Epilogue) {
			continue
		}
		late := max(l.readyAt(terms[1-i]), l.readyAt(c.Gate)) > l.readyAt(term)
		if c.Add.Present() {
			epilogue.Add = terms[1-i]
		}
		epilogue.ReLU = epilogue.ReLU || c.ReLU
		epilogue.Gate, epilogue.Ceiling, *output = c.Gate, c.Ceiling, c.Y
		producer.refresh()
		if late { // the producer takes the copy's place, where all its inputs exist
			*l.calls[at], *producer = *producer, Call{}
		}
		return !late
	}
	return false
}

// epilogueOf returns op's epilogue and the output that it applies to, or nil.
func epilogueOf(op kernels.Op) (*kernels.Epilogue, *kernels.Tensor) {
	switch op := op.(type) {
	case *kernels.Conv:
		return &op.Epilogue, &op.Y
	case *kernels.ConvTranspose:
		return &op.Epilogue, &op.Y
	case *kernels.PoolGrad:
		return &op.Epilogue, &op.DX
	case *kernels.Dropout:
		return &op.Epilogue, &op.Y
	case *kernels.Copy:
		return &op.Epilogue, &op.Y
	}
	return nil, nil
}

// canFollow reports whether one epilogue, with its fixed order of Add, ReLU and
// Gate and its one Ceiling, can do the work of first and then second.
func canFollow(first, second kernels.Epilogue) bool {
	return !first.Gate.Present() && (!second.Add.Present() || first == kernels.Epilogue{}) &&
		(!first.ReLU || first.Ceiling == second.Ceiling)
}

// joinSums gives a sum over channels to a convolution kernel that passes over
// the same tensor.
func (l *List) joinSums(at int) bool {
	switch op := l.calls[at].Op.(type) {
	case *kernels.Moments:
		producer := l.source(op.X)
		if conv, ok := producer.Op.(*kernels.Conv); ok {
			conv.Sums = op.Sums
			producer.refresh()
			return true
		}
	case *kernels.ChannelSum:
		for _, reader := range l.calls[:at] {
			if grad, ok := reader.Op.(*kernels.ConvWeightGrad); ok && grad.DY == op.X && !grad.DBias.Present() {
				grad.DBias = op.Sum
				reader.refresh()
				return true
			}
		}
	}
	return false
}
