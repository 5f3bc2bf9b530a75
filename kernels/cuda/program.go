package cuda

import (
	"errors"
	"time"

	"github.com/quell/quell/kernels"
	"github.com/quell/quell/kernels/cuda/driver"
)

// program implements kernels.Program.
type program struct {
	device *Device
	ops    int
	steps  []step
	tasks  []task // one for each step
	memory *buffer
	packer packer
	packed map[layout]pointer
	// The packer's layouts from `renewed` on are those that the program's own
	// Update keeps current, so long as nothing else writes to their buffer.
	renewed int
	written map[*buffer]int           // the buffers that a run writes, and their counts after the last
	graphs  map[int]driver.Executable // of the tasks before any cut, by the number of layouts that they pack first
	cuts    []cut
	staging staging
	fresh   bool // the weights have been packed
}

// cut is a sum over ranks, with the graph of the tasks up to the next one.
type cut struct {
	sum   *kernels.AllReduce
	graph driver.Executable // zero if there are none
}

// packing returns the task that packs the first count layouts.
func (p *program) packing(count int) []task {
	t := task{launches: p.packer.launches(0, count)}
	for _, l := range p.packer.layouts[:count] {
		t.accesses = append(t.accesses, accessOf(l.w, false), access{p.packed[l], p.packed[l] + pointer(l.bytes()), true})
	}
	if len(t.launches) == 0 {
		return nil
	}
	return []task{t}
}

func (p *program) Run(weightsChanged bool) error {
	return p.device.with(func() error { return p.run(weightsChanged) })
}

// stale returns how many of the layouts a run must pack first.
func (p *program) stale(weightsChanged bool) int {
	all := len(p.packer.layouts)
	switch {
	case !p.fresh:
		return all
	case !weightsChanged:
		return 0
	case p.renewed < all:
		if b := p.packer.layouts[p.renewed].w.Buffer.(*buffer); b.writes == p.written[b] {
			return p.renewed
		}
	}
	return all
}

// ran notes that a run has been queued.
func (p *program) ran() {
	p.fresh = true
	for b := range p.written {
		b.writes++
		p.written[b] = b.writes
	}
}

func (p *program) run(weightsChanged bool) (err error) {
	if !p.device.programs[p] {
		return errors.New("the program is closed")
	}
	stale := p.stale(weightsChanged)
	if _, ok := p.graphs[stale]; !ok {
		if err := p.record(stale); err != nil {
			return err
		}
	}
	p.ran()
	err = p.device.launch(p.graphs[stale])
	for i := 0; i < len(p.cuts) && err == nil; i++ {
		if err = p.sum(p.cuts[i].sum); err == nil {
			err = p.device.launch(p.cuts[i].graph)
		}
	}
	return err
}

// record makes the graph that packs stale layouts first, and the cuts if they are not made yet.
func (p *program) record(stale int) error {
	var ends []int // of each run of tasks between sums
	for i, s := range p.steps {
		if _, ok := s.op.(*kernels.AllReduce); ok {
			ends = append(ends, i)
		}
	}
	ends = append(ends, len(p.steps))
	for i := len(p.cuts); i < len(ends)-1; i++ {
		graph, err := p.device.record(p.tasks[ends[i]+1 : ends[i+1]])
		if err != nil {
			return err
		}
		p.cuts = append(p.cuts, cut{p.steps[ends[i]].op.(*kernels.AllReduce), graph})
	}
	graph, err := p.device.record(append(p.packing(stale), p.tasks[:ends[0]]...))
	if err == nil {
		p.graphs[stale] = graph
	}
	return err
}

func (p *program) Profile() ([]time.Duration, error) {
	times := make([]time.Duration, p.ops)
	return times, p.device.with(func() error {
		if err := p.device.enqueue(p.packer.launches(p.renewed, len(p.packer.layouts))...); err != nil {
			return err
		}
		p.ran()
		packed := 0
		each, err := p.device.timed(len(p.steps), func(i int) error {
			if sum, ok := p.steps[i].op.(*kernels.AllReduce); ok {
				return p.sum(sum)
			}
			launches := p.tasks[i].launches
			if packed < p.renewed && p.packer.layouts[packed] == p.steps[i].weights {
				launches = append(p.packer.launches(packed, packed+1), launches...)
				packed++
			}
			return p.device.enqueue(launches...)
		})
		for i, t := range each {
			times[p.steps[i].source] += t
		}
		return err
	})
}

func (p *program) Close() {
	_ = p.device.with(func() error {
		p.release()
		return nil
	})
}

func (p *program) release() {
	if !p.device.programs[p] {
		return
	}
	for _, b := range []*buffer{p.memory, p.packer.table} {
		if b != nil {
			b.release()
		}
	}
	for _, graph := range p.graphs {
		destroy(graph)
	}
	for _, c := range p.cuts {
		destroy(c.graph)
	}
	p.staging.release()
	delete(p.device.programs, p)
}

// timed queues count pieces of work, and returns how long each took on the card.
func (d *Device) timed(count int, work func(i int) error) ([]time.Duration, error) {
	for len(d.events) <= count {
		event, err := driver.NewEvent(true)
		if err != nil {
			return nil, err
		}
		d.events = append(d.events, event)
	}
	err := d.stream.Record(d.events[0])
	for i := 0; i < count && err == nil; i++ {
		err = errors.Join(work(i), d.stream.Record(d.events[i+1]))
	}
	if err == nil {
		err = d.stream.Synchronize()
	}
	times := make([]time.Duration, count)
	for i := 0; i < count && err == nil; i++ {
		times[i], err = d.events[i+1].Since(d.events[i])
	}
	return times, err
}
