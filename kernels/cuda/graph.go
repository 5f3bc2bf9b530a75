package cuda

import (
	"fmt"
	"math/big"

	"github.com/quell/quell/kernels/cuda/driver"
)

// access is a range of device memory that a task reads or writes.
type access struct {
	from, to pointer
	written  bool
}

// task is launches that run one after another.
type task struct {
	launches []launch
	accesses []access
}

// brief reports whether the task touches so little memory that its start-up shows.
func (t *task) brief() bool {
	bytes := pointer(0)
	for _, a := range t.accesses {
		bytes += a.to - a.from
	}
	return bytes < 8<<20
}

// conflicts reports whether the order of two tasks matters.
func (t *task) conflicts(other *task) bool {
	for _, a := range t.accesses {
		for _, b := range other.accesses {
			if (a.written || b.written) && a.from < b.to && b.from < a.to {
				return true
			}
		}
	}
	return false
}

// dependencies returns, for each task, the earlier ones that it must wait for,
// latest first and without those that the others already imply.
func dependencies(tasks []task) [][]int {
	direct, ancestors := make([][]int, len(tasks)), make([]big.Int, len(tasks))
	for i := range tasks {
		for j := i - 1; j >= 0; j-- {
			if ancestors[i].Bit(j) == 0 && tasks[i].conflicts(&tasks[j]) {
				direct[i] = append(direct[i], j)
				ancestors[i].Or(&ancestors[i], &ancestors[j]).SetBit(&ancestors[i], j, 1)
			}
		}
	}
	return direct
}

// record builds a CUDA graph in which tasks that do not conflict run side by
// side. It is zero for no tasks.
func (d *Device) record(tasks []task) (driver.Executable, error) {
	if len(tasks) == 0 {
		return 0, nil
	}
	graph, err := driver.NewGraph()
	if err != nil {
		return 0, err
	}
	defer func() { _ = graph.Destroy() }()
	last := make([]driver.Node, len(tasks))
	for i, waitsFor := range dependencies(tasks) {
		var after []driver.Node
		for _, j := range waitsFor {
			after = append(after, last[j])
		}
		for _, l := range tasks[i].launches {
			if last[i], err = d.addNode(graph, l, after, tasks[i].brief()); err != nil {
				return 0, fmt.Errorf("kernel %s: %w", l.kernel, err)
			}
			after = []driver.Node{last[i]}
		}
	}
	return graph.Instantiate()
}

func (d *Device) launch(graph driver.Executable) error {
	if graph == 0 {
		return nil
	}
	return d.stream.LaunchGraph(graph)
}

func destroy(graph driver.Executable) {
	if graph != 0 {
		_ = graph.Destroy()
	}
}

// addNode adds a launch to graph. Where the card can, an early one starts before
// its latest input is ready and waits for it itself (await_inputs in src/ptx.cuh).
// That hides its start-up, but a large one would hold multiprocessors idle.
func (d *Device) addNode(graph driver.Graph, l launch, after []driver.Node, early bool) (driver.Node, error) {
	resolved, err := d.resolve(l)
	if err != nil {
		return 0, err
	}
	if !d.card.hopper() || d.card.cuda < 12030 || len(after) == 0 || !early {
		return graph.AddKernel(resolved, after)
	}
	node, err := graph.AddKernel(resolved, after[1:])
	if err != nil {
		return 0, err
	}
	return node, graph.AddProgrammaticEdge(after[0], node)
}
