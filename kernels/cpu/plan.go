package cpu

import (
	"slices"

	"github.com/quell/quell/kernels"
	"github.com/quell/quell/kernels/cpu/internal/micro"
)

const (
	cacheLine = 64
	// maxTasks bounds the tasks of a stage that keeps partial sums for each.
	maxTasks = 128
	// grain is about the bytes that make a task worth handing to another thread.
	grain = 32 << 10
)

// arena hands out parts of memory that is allocated once all ops are planned.
type arena struct {
	region
	used, most int
}

func (a *arena) take(bytes int) place {
	at := place{&a.region, a.used}
	a.used += kernels.RoundUp(bytes, cacheLine) + micro.Slack
	a.most = max(a.most, a.used)
	return at
}

// planner turns ops into stages.
type planner struct {
	set      *micro.Set
	threads  int
	training bool
	// Each op reuses the shared and the private arena, of which each thread
	// has a copy. The kept one holds packed weights.
	kept, shared, private arena
	stages                []stage
}

func newPlanner(d *Device, ops []kernels.Op) *planner {
	training := slices.ContainsFunc(ops, func(op kernels.Op) bool {
		_, ok := op.(*kernels.ConvWeightGrad)
		return ok
	})
	return &planner{set: d.set, threads: d.threads, training: training}
}

func (p *planner) op(op kernels.Op) []stage {
	p.stages, p.shared.used, p.private.used = nil, 0, 0
	switch op := op.(type) {
	case *kernels.Conv:
		c := p.convolution(op.X, op.W, op.Window, p.output(op.Y, op.Bias, op.Epilogue))
		c.depthwise = op.Depthwise
		p.convolve(c, op.Sums)
	case *kernels.ConvTranspose:
		c := p.convolution(op.X, op.W, op.Window, p.output(op.Y, op.Bias, op.Epilogue))
		c.transposed, c.depthwise = true, op.Depthwise
		p.convolve(c, kernels.Tensor{})
	case *kernels.ConvWeightGrad:
		p.weightGrad(op)
	case *kernels.ChannelSum:
		p.channelSum(op)
	case *kernels.Copy:
		p.copy(op)
	case *kernels.Dropout:
		p.dropout(op)
	case *kernels.Moments:
		p.storeSums(p.moments(viewOf(op.X)), op.Sums)
	case *kernels.BatchNorm:
		p.batchNorm(op)
	case *kernels.NormGradSums:
		p.normGradSums(op)
	case *kernels.NormGrad:
		p.normGrad(op)
	case *kernels.FoldNorm:
		p.foldNorm(op)
	case *kernels.Pool:
		p.pool(op)
	case *kernels.PoolGrad:
		p.poolGrad(op)
	case *kernels.MSE:
		p.mse(op)
	case *kernels.CrossEntropy:
		p.crossEntropy(op)
	case *kernels.Tally:
		p.tally(op)
	case *kernels.SquaredNorm:
		p.squaredNorm(op)
	case *kernels.Update:
		p.update(op)
	case *kernels.AllReduce:
		p.allReduce(op)
	case *kernels.Augment:
		p.augment(op)
	default:
		p.pairwise(op)
	}
	return p.stages
}

func (p *planner) parallel(tasks int, task func(w *worker, i int)) {
	p.stages = append(p.stages, stage{tasks: tasks, task: task})
}

func (p *planner) serial(task func()) { p.parallel(1, func(*worker, int) { task() }) }

// each adds a stage with a task for each part of s.
func (p *planner) each(s split, task func(w *worker, part span)) {
	p.parallel(s.parts, func(w *worker, i int) { task(w, s.part(i)) })
}

// pack adds a stage that packs weights into the memory that it returns.
// Training changes them at every step, so it does not keep them.
func (p *planner) pack(bytes, tasks int, task func(w *worker, i int)) place {
	p.stages = append(p.stages, stage{tasks: tasks, task: task, keeps: !p.training})
	if p.training {
		return p.shared.take(bytes)
	}
	return p.kept.take(bytes)
}

// slot is scratch memory of which each thread has its own copy.
type slot int

func (p *planner) slot(bytes int) slot { return slot(p.private.take(bytes).offset) }

// vectors rounds channels up to whole vectors.
func (p *planner) vectors(channels int) int { return kernels.RoundUp(channels, p.set.Lanes) }

// span is the indices [from, to).
type span struct{ from, to int }

func (s span) len() int { return s.to - s.from }

// within returns the part of s that lies in other, which may be empty.
func (s span) within(other span) span {
	from := max(s.from, other.from)
	return span{from, max(from, min(s.to, other.to))}
}

// pieces is a span cut into consecutive pieces of at most size.
type pieces struct {
	span
	size int
}

func (s span) by(size int) pieces { return pieces{s, size} }

// each is for ranging over. It is a method, because a function that returned a
// closure would allocate wherever it was not inlined.
func (p pieces) each(yield func(span) bool) {
	for from := p.from; from < p.to; from += p.size {
		if !yield(span{from, min(from+p.size, p.to)}) {
			return
		}
	}
}

// share returns the indices of s that belong to item i, where each item has
// size of them, counted from the item's first.
func (s span) share(i, size int) span {
	return span{s.from - i*size, s.to - i*size}.within(span{0, size})
}

// split divides [0, total) as evenly as possible at multiples of unit.
type split struct{ total, unit, parts int }

// into returns a split with about the given number of parts.
func into(total, unit, parts int) split {
	return split{total, unit, max(1, min(parts, kernels.CeilDiv(total, unit)))}
}

// atMost returns a split whose parts hold at most size, or else one unit.
func atMost(total, unit, size int) split {
	return into(total, unit, kernels.CeilDiv(total, max(size/unit, 1)*unit))
}

// byBytes splits items of the given size into tasks.
func byBytes(items, bytes int) split {
	return into(items, 1, min(even(items*bytes/grain), maxTasks))
}

// even rounds a number of tasks up so that two threads can share them equally.
func even(tasks int) int {
	if tasks <= 1 {
		return 1
	}
	return tasks + tasks%2
}

func (s split) part(i int) span {
	units := kernels.CeilDiv(s.total, s.unit)
	return span{i * units / s.parts * s.unit, min((i+1)*units/s.parts*s.unit, s.total)}
}

// largest returns the most that a part holds.
func (s split) largest() int {
	return min(kernels.CeilDiv(kernels.CeilDiv(s.total, s.unit), s.parts)*s.unit, s.total)
}
