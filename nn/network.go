package nn

import (
	"errors"
	"fmt"
	"strings"
	"unsafe"

	"github.com/quell/quell/kernels"
	"github.com/quell/quell/nn/plan"
)

// MaxBatch is the most images in one pass through a network.
const MaxBatch = 1 << 16

// network is a model on a device. Its state is one buffer: the parts up to
// last and, if it is being trained, the gradients, a status and some zeros.
type network struct {
	device    kernels.Device
	spec      Spec
	layout    *layout
	precision kernels.DType
	options   TrainOptions
	last      part
	state     kernels.Buffer
	version   int // counts changes to the parameters
}

// status is what training leaves on the device for the host to read when it
// likes. Each field is a tensor, and so starts at a multiple of 16 bytes.
type status struct {
	losses      [2]total // cross-entropy, MSE
	squaredNorm total
	halted      int32
	_           [3]int32
}

type total struct{ sum, _ float64 }

func (n *network) gradientPart() part { return n.last + 1 }
func (n *network) statusOffset() int  { return 4 * n.layout.start(n.gradientPart()+1) }
func (n *network) zerosOffset() int   { return n.statusOffset() + int(unsafe.Sizeof(status{})) }

func (n *network) statusField(t kernels.DType, offset uintptr) kernels.Tensor {
	return kernels.Dense(plan.State, n.statusOffset()+int(offset), t, kernels.Vector(1))
}

func (n *network) stateBytes() int {
	if n.last == values {
		return 4 * n.layout.start(firstMoment)
	}
	return n.zerosOffset() + 4*n.layout.zerosLen()
}

// open puts model on the device. The mode and batch are those of the first use.
func (n *network) open(model *Model, m mode, batch int) error {
	n.spec, n.layout = model.spec, model.layout
	if err := checkBatchSize(batch); err != nil {
		return err
	}
	if info := n.device.Info(); n.precision != kernels.F32 && (n.precision != kernels.BF16 || !info.BF16) {
		return fmt.Errorf("%s (%s) does not offer that precision: use fp32", info.ID, info.Name)
	}
	state, err := n.device.Alloc(n.stateBytes())
	if cause, full := errors.AsType[*kernels.OutOfMemoryError](err); full {
		p, err := n.compile(m, batch)
		if err != nil {
			return err
		}
		return n.shortage(cause, p, batch)
	} else if err != nil {
		return err
	}
	n.state = state
	if err := model.upload(n.device, state, n.last); err != nil {
		state.Free()
		return err
	}
	return nil
}

func checkBatchSize(batch int) error {
	if batch < 1 || batch > MaxBatch {
		return fmt.Errorf("the batch size is %d, and must be from 1 to %d", batch, MaxBatch)
	}
	return nil
}

// spare returns the memory that a plan may draw on to let calls overlap. Only a
// GPU overlaps them; a CPU gains by reusing what is still in its caches.
func (n *network) spare() int {
	if !strings.HasPrefix(n.device.Info().ID, "cuda") {
		return 0
	}
	return n.device.Memory().Free
}

// MemoryError reports a batch that does not fit on a device.
type MemoryError struct {
	// OutOfMemoryError counts the whole model: Need is the least that it takes
	// at this batch size, and Free is what the device has for it.
	kernels.OutOfMemoryError
	Batch int
	Fits  int // a smaller batch that was found to fit, or 0 if none does
}

// Error names the sizes and the remedy.
func (e *MemoryError) Error() string {
	remedy := "no batch fits, so use a smaller width or image size, or another device"
	if e.Fits > 0 {
		remedy = fmt.Sprintf("a batch of %d fits", e.Fits)
	}
	return fmt.Sprintf("%s, at a batch of %d; %s", e.OutOfMemoryError.Error(), e.Batch, remedy)
}

// Unwrap returns the sizes alone.
func (e *MemoryError) Unwrap() error { return &e.OutOfMemoryError }

// shortage describes a failure to load p, once p's memory has been released.
func (n *network) shortage(cause *kernels.OutOfMemoryError, p *program, batch int) *MemoryError {
	free := n.device.Memory().Free
	if n.state != nil {
		free += n.stateBytes()
	}
	// The second term covers memory that the device wanted for itself.
	need := max(n.stateBytes()+p.Size(), free+cause.Need-cause.Free)
	return &MemoryError{OutOfMemoryError: kernels.OutOfMemoryError{Device: cause.Device, Need: need, Free: free}, Batch: batch}
}
