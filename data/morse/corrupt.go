package morse

import (
	"errors"
	"image"

	"github.com/quell/quell/kernels"
)

// corrupter runs [kernels.Augment] on one grey image at a time, so that saved
// copies carry the very noise that training and evaluation add.
type corrupter struct {
	device  kernels.Device
	op      kernels.Augment
	program kernels.Program
	values  []float32 // the host's copy of op.Input
}

func newCorrupter(device kernels.Device, size int) (*corrupter, error) {
	shape := kernels.Shape{N: 1, H: size, W: size, C: 1}
	input := kernels.Activation(nil, 0, kernels.F32, shape, device.Info().Align)
	sampleBytes := len(kernels.AsBytes(make([]kernels.Sample, 1)))
	c := &corrupter{device: device, values: make([]float32, shape.Pixels()*input.Stride)}

	// One buffer holds the result, the sample and the image, in that order.
	sampleAt := kernels.RoundUp(len(c.values)*kernels.F32.Size(), 16)
	imageAt := kernels.RoundUp(sampleAt+sampleBytes, 16)
	buffer, err := device.Alloc(imageAt + shape.Len())
	if err != nil {
		return nil, err
	}
	input.Buffer = buffer
	c.op = kernels.Augment{
		Images:  kernels.Dense(buffer, imageAt, kernels.U8, shape),
		Samples: kernels.Dense(buffer, sampleAt, kernels.U8, kernels.Vector(sampleBytes)),
		Input:   input,
		Std:     [kernels.MaxImageChannels]float32{1},
	}
	if c.program, err = device.Compile([]kernels.Op{&c.op}); err != nil {
		buffer.Free()
		return nil, err
	}
	return c, nil
}

func (c *corrupter) apply(img *image.Gray, sample kernels.Sample) (*image.Gray, error) {
	buffer := c.op.Input.Buffer
	err := errors.Join(
		c.device.Write(buffer, c.op.Images.Offset, img.Pix),
		c.device.Write(buffer, c.op.Samples.Offset, kernels.AsBytes([]kernels.Sample{sample})),
		c.program.Run(false),
		c.device.Read(kernels.AsBytes(c.values), buffer, 0),
	)
	if err != nil {
		return nil, err
	}
	noisy := image.NewGray(img.Rect)
	for i := range noisy.Pix {
		noisy.Pix[i] = uint8(c.values[i*c.op.Input.Stride]*255 + 0.5)
	}
	return noisy, nil
}

func (c *corrupter) close() {
	c.program.Close()
	c.op.Input.Buffer.Free()
}
