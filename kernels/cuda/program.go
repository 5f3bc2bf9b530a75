package cuda

import (
	"errors"
	"time"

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
	graphs  map[int]driver.Executable // by the number of layouts that they pack first
	fresh   bool                      // the weights have been packed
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
	graph, ok := p.graphs[stale]
	if !ok {
		if graph, err = p.device.record(append(p.packing(stale), p.tasks...)); err != nil {
			return err
		}
		p.graphs[stale] = graph
	}
	p.ran()
	return p.device.stream.LaunchGraph(graph)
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
		_ = graph.Destroy()
	}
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
