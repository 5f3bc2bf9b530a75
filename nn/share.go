package nn

import (
	"cmp"
	"slices"

	"github.com/quell/quell/kernels"
	"github.com/quell/quell/nn/plan"
)

// Share makes a [Trainer] one of several that take each step together, on a part
// of its batch each. They start from the same model and keep equal weights, which
// are those of one trainer on the whole batch, up to the order of summation. Each
// one's Step.FirstSample says where its part begins, and its losses are of that
// part alone.
type Share struct {
	Ranks kernels.Ranks // nil for a trainer that is alone
	Batch int           // the images of all ranks in a step
}

// Gradients are summed a bucket at a time: early, so as to overlap the rest of the
// backward pass, but not so often that latency shows.
const (
	wantedBuckets            = 8
	leastBucket, greatBucket = 64 << 10, 16 << 20 // bytes
)

// among rewrites the placed calls of a training step on batch images, so that it
// is this rank's part of the whole step. gradients is the flat buffer.
func (s Share) among(calls []*plan.Call, batch int, gradients kernels.Tensor) []*plan.Call {
	if s.Ranks == nil {
		return calls
	}
	var shared []*plan.Call
	sum := func(layer string, x kernels.Tensor, phase kernels.Phase) {
		shared = append(shared, &plan.Call{Layer: layer, Op: &kernels.AllReduce{X: x, Ranks: s.Ranks, Phase: phase}})
	}
	buckets := bucketsOf(calls, gradients)
	for at, call := range calls {
		shared = append(shared, call)
		if statistics := s.widen(call.Op, batch); statistics.Present() {
			sum(call.Layer, statistics, kernels.WholeSum)
		}
		for len(buckets) > 0 && buckets[0].ready == at {
			sum("gradients", kernels.Dense(plan.State, buckets[0].from, kernels.F32, kernels.Vector((buckets[0].to-buckets[0].from)/4)), kernels.BeginSum)
			if buckets = buckets[1:]; len(buckets) == 0 {
				sum("gradients", gradients, kernels.EndSum)
			}
		}
	}
	return shared
}

// widen turns op's means over this rank's images into its terms of the means over
// all. It returns the statistics that op writes, if any, which later ops need whole.
func (s Share) widen(op kernels.Op, batch int) (statistics kernels.Tensor) {
	pixels := func(norm *kernels.Norm) { norm.Count = norm.Count / batch * s.Batch }
	mean := func(scale *float32) { *scale = float32(float64(*scale) * float64(batch) / float64(s.Batch)) }
	switch op := op.(type) {
	case *kernels.Conv:
		return op.Sums
	case *kernels.Moments:
		return op.Sums
	case *kernels.BatchNorm:
		pixels(&op.Norm)
	case *kernels.NormGradSums:
		pixels(&op.Norm)
		return op.GradSums // DGamma and DBeta stay this rank's, and are summed with the other gradients
	case *kernels.NormGrad:
		pixels(&op.Norm)
	case *kernels.MSE:
		mean(&op.Scale)
	case *kernels.CrossEntropy:
		mean(&op.Scale)
	}
	return kernels.Tensor{}
}

// bucket is some neighbouring gradients.
type bucket struct {
	from, to int // bytes in the state
	ready    int // the position of the last call that writes any of them
}

// bucketsOf returns the buckets in the order in which they are ready. The
// backward pass fills the buffer from its end, twice over: weights lie apart from
// biases. The buckets depend on the model alone, so every rank has the same.
func bucketsOf(calls []*plan.Call, gradients kernels.Tensor) []bucket {
	var written, buckets []bucket
	for at, call := range calls {
		for _, operand := range kernels.Operands(call.Op) {
			t := operand.Tensor
			if operand.Written && t.Buffer == plan.State && t.Offset >= gradients.Offset && t.Offset < gradients.Offset+gradients.Bytes() {
				written = append(written, bucket{t.Offset, t.Offset + t.Bytes(), at})
			}
		}
	}
	slices.SortFunc(written, func(a, b bucket) int { return cmp.Compare(b.from, a.from) })
	full, open := min(max(gradients.Bytes()/wantedBuckets, leastBucket), greatBucket), false
	for i, next := range written {
		// The last layer's weights follow the first layer's bias, and must not wait for it.
		if startsOver := i > 0 && written[i-1].ready-next.ready > len(calls)/4; !open || startsOver {
			buckets = append(buckets, next)
		}
		last := &buckets[len(buckets)-1]
		last.from, last.ready = next.from, max(last.ready, next.ready)
		open = last.to-last.from < full
	}
	slices.SortStableFunc(buckets, func(a, b bucket) int { return cmp.Compare(a.ready, b.ready) })
	return buckets
}
