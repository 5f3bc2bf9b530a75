package cases

import (
	"fmt"

	"github.com/quell/quell/kernels"
)

// fixture is a case built for one device: an op over the Maker's blocks, and a
// device buffer for each block.
type fixture struct {
	*Maker
	op      kernels.Op
	device  kernels.Device
	buffers map[kernels.Buffer]kernels.Buffer
	program kernels.Program
}

// snapshot is what each block's buffer held at some moment.
type snapshot map[kernels.Buffer][]byte

func newFixture(device kernels.Device, c Case, dtype kernels.DType) *fixture {
	m := newMaker(c, dtype, device.Info().Align)
	return &fixture{Maker: m, op: c.Build(m), device: device, buffers: map[kernels.Buffer]kernels.Buffer{}}
}

// compile puts the blocks on the device and compiles the op over them.
func (f *fixture) compile() error {
	for _, b := range f.blocks {
		buffer, err := f.device.Alloc(b.Size())
		if err != nil {
			return err
		}
		f.buffers[b] = buffer
	}
	if err := f.upload(); err != nil {
		return err
	}
	op := kernels.Clone(f.op)
	for _, operand := range kernels.Operands(op) {
		operand.Tensor.Buffer = f.buffers[operand.Tensor.Buffer]
	}
	program, err := f.device.Compile([]kernels.Op{op})
	if err != nil {
		return fmt.Errorf("compile: %w", err)
	}
	f.program = program
	return nil
}

func (f *fixture) upload() error {
	for _, b := range f.blocks {
		if err := f.device.Write(f.buffers[b], 0, b.bytes); err != nil {
			return err
		}
	}
	return nil
}

func (f *fixture) download() (snapshot, error) {
	s := snapshot{}
	for _, b := range f.blocks {
		s[b] = make([]byte, b.Size())
		if err := f.device.Read(s[b], f.buffers[b], 0); err != nil {
			return nil, err
		}
	}
	return s, nil
}

// run runs the op once, starting from the blocks as they are on the host.
func (f *fixture) run(weightsChanged bool) (snapshot, error) {
	if err := f.upload(); err != nil {
		return nil, err
	}
	if err := f.program.Run(weightsChanged); err != nil {
		return nil, err
	}
	return f.download()
}

// mirror negates a convolution's input and weights on the host. That leaves the
// right answer as it was, but not that of a device with stale weights. It
// reports whether the op has weights.
func (f *fixture) mirror() bool {
	var factors []kernels.Tensor
	switch op := f.op.(type) {
	case *kernels.Conv:
		factors = append(factors, op.X, op.W)
	case *kernels.ConvTranspose:
		factors = append(factors, op.X, op.W)
	}
	for _, t := range factors {
		values := contents(t)
		f.Fill(t, func(i int) float64 { return -values[i] })
	}
	return len(factors) > 0
}

func (f *fixture) close() {
	if f.program != nil {
		f.program.Close()
	}
	for _, buffer := range f.buffers {
		buffer.Free()
	}
}
