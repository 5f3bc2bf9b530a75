package driver

import (
	"structs"
	"unsafe"
)

// Graph is a set of launches and the order among them, under construction.
type Graph uintptr

// Node is a launch in a graph.
type Node uintptr

// NewGraph returns an empty graph.
func NewGraph() (g Graph, err error) {
	err = cuGraphCreate.call(uintptr(unsafe.Pointer(&g)), 0)
	return g, err
}

// kernelNodeParams is CUDA_KERNEL_NODE_PARAMS_v2.
type kernelNodeParams struct {
	_           structs.HostLayout
	function    uintptr
	grid, block [3]uint32
	shared      uint32
	arguments   *unsafe.Pointer
	_           [3]uintptr // extra, kern and ctx
}

// AddKernel adds a launch that starts when the distinct nodes in after have finished.
func (g Graph) AddKernel(l *Launch, after []Node) (n Node, err error) {
	f, err := l.stage(cuGraphAddKernelNode)
	if err != nil {
		return 0, err
	}
	defer frames.Put(f)
	params := kernelNodeParams{function: l.Func.handle, shared: uint32(l.Shared), arguments: &f.pointer}
	for i := range 3 {
		params.grid[i], params.block[i] = uint32(l.Grid[i]), uint32(l.Block[i])
	}
	var first *Node
	if len(after) > 0 {
		first = &after[0]
	}
	err = cuGraphAddKernelNode.call(uintptr(unsafe.Pointer(&n)), uintptr(g),
		uintptr(unsafe.Pointer(first)), uintptr(len(after)), uintptr(unsafe.Pointer(&params)))
	return n, err
}

// AddProgrammaticEdge lets node to start once every block of from has run
// griddepcontrol.launch_dependents or ended; to then waits for from's results
// with griddepcontrol.wait. No other edge may join the two. It needs compute
// capability 9.0 and a driver for CUDA 12.3.
func (g Graph) AddProgrammaticEdge(from, to Node) error {
	const portProgrammatic, portDefault, typeProgrammatic = 1, 0, 1
	edge := [8]byte{portProgrammatic, portDefault, typeProgrammatic} // a CUgraphEdgeData
	return cuGraphAddDependencies.call(uintptr(g),
		uintptr(unsafe.Pointer(&from)), uintptr(unsafe.Pointer(&to)), uintptr(unsafe.Pointer(&edge)), 1)
}

// Instantiate returns the graph in a form that can be launched, and that
// outlives it.
func (g Graph) Instantiate() (e Executable, err error) {
	err = cuGraphInstantiateWithFlags.call(uintptr(unsafe.Pointer(&e)), uintptr(g), 0)
	return e, err
}

// Destroy releases the graph and its nodes.
func (g Graph) Destroy() error { return cuGraphDestroy.pass(uintptr(g)) }

// Executable is an instantiated graph.
type Executable uintptr

// LaunchGraph queues all of a graph's launches.
func (s Stream) LaunchGraph(e Executable) error { return cuGraphLaunch.pass(uintptr(e), uintptr(s)) }

// Destroy releases the executable once its queued launches are done.
func (e Executable) Destroy() error { return cuGraphExecDestroy.pass(uintptr(e)) }
