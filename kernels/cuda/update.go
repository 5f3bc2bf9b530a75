package cuda

import (
	"cmp"
	"slices"

	"github.com/quell/quell/kernels"
)

const (
	// ownUpdate is the number of weights from which a layer has a launch of the optimizer to itself.
	ownUpdate = 1 << 19
	// An update is short of bandwidth, not of arithmetic, so while other work
	// remains it takes few multiprocessors for long. A block gets a parameter for
	// each flopPerParameter of that work, which lets it finish well before.
	flopPerParameter = 400_000
	mostPerBlock     = 1 << 19
)

type updateParams struct {
	Params, Grads, M, V, SquaredNorm, Step, Halted, Packed pointer
	Count, Decayed, Decoupled                              int32
	Beta2, Epsilon, MaxNorm, WeightDecay                   float32
}

// lowerUpdate returns the variant for op, which also renews the packed copy of
// its parameters unless that is the zero layout. A block takes perBlock parameters or more.
func lowerUpdate(op *kernels.Update, packed layout, perBlock int) variant {
	const threads, perPass = 512, 512 * 16
	return variant{weights: packed, renews: packed.w.Present(), launches: func(at placement) ([]launch, error) {
		l := onGrid("update/update", kernels.CeilDiv(op.Params.Len(), max(perBlock, perPass)), 1, threads, updateParams{
			Params: address(op.Params), Grads: address(op.Grads), M: address(op.M), V: address(op.V),
			SquaredNorm: address(op.SquaredNorm), Step: address(op.Step), Halted: address(op.Halted), Packed: at.weights,
			Count: int32(op.Params.Len()), Decayed: int32(op.Decayed), Decoupled: flag(op.Decoupled),
			Beta2: op.Beta2, Epsilon: op.Epsilon, MaxNorm: op.MaxNorm, WeightDecay: op.WeightDecay,
		})
		l.alone = kernels.CeilDiv(op.Params.Len(), perPass)
		return []launch{l}, nil
	}}
}

// sliceUpdate returns the part of op that is about parameters [from, to).
func sliceUpdate(op kernels.Update, from, to int) *kernels.Update {
	for _, t := range []*kernels.Tensor{&op.Params, &op.Grads, &op.M, &op.V} {
		if t.Present() {
			*t = kernels.Dense(t.Buffer, t.Offset+4*from, kernels.F32, kernels.Vector(to-from))
		}
	}
	op.Decayed -= from
	return &op
}

// spreadUpdate cuts the Update that ends a program at the large layers' weights.
// Such a piece also writes its layer's bf16 copy, which spares the next run
// reading the weights again. And if the pieces need not wait for the norm of all
// gradients, each starts when its own are ready, beside the remaining convolutions.
func (d *Device) spreadUpdate(steps []step) []step {
	if len(steps) == 0 {
		return nil
	}
	last, earlier := steps[len(steps)-1], steps[:len(steps)-1:len(steps)-1]
	op, ok := last.op.(*kernels.Update)
	if !ok {
		return steps
	}
	var large []layout
	for _, s := range earlier {
		w := s.weights.w
		if w.Buffer == op.Params.Buffer && w.Len() >= ownUpdate && w.Len()%4 == 0 && !s.weights.transposed &&
			w.Offset >= op.Params.Offset && w.Offset+w.Bytes() <= op.Params.Offset+op.Params.Bytes() {
			large = append(large, s.weights)
		}
	}
	slices.SortFunc(large, func(a, b layout) int { return cmp.Compare(a.w.Offset, b.w.Offset) })

	done := 0
	cut := func(to int, packed layout) {
		if to > done {
			piece := sliceUpdate(*op, done, to)
			v := lowerUpdate(piece, packed, min(arithmeticAfter(piece, steps[:len(steps)-1])/flopPerParameter, mostPerBlock))
			earlier, done = append(earlier, step{source: last.source, op: piece, variant: v, shared: &piece.Halted}), to
		}
	}
	for _, l := range large {
		if from := (l.w.Offset - op.Params.Offset) / 4; from >= done {
			cut(from, layout{})
			if to := from + l.w.Len(); l.as == kernels.BF16 && l.w.C%lanes(l.as) == 0 {
				cut(to, l)
			} else {
				cut(to, layout{})
			}
		}
	}
	cut(op.Params.Len(), layout{})
	return earlier
}

// arithmeticAfter returns the FLOP of the steps that follow the last one that op waits for.
func arithmeticAfter(op *kernels.Update, steps []step) (flop int) {
	mine := step{op: op, shared: &op.Halted}.task()
	for _, s := range slices.Backward(steps) {
		if other := s.task(); mine.conflicts(&other) {
			break
		}
		flop += kernels.WorkOf(s.op).FLOP
	}
	return flop
}
