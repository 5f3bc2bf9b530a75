package cuda

import (
	"errors"
	"fmt"

	"github.com/quell/quell/kernels"
	"github.com/quell/quell/kernels/cuda/driver"
)

// allocationUnit rounds allocations up, which lets kernels read whole chunks.
const allocationUnit = 256

type buffer struct {
	device *Device
	base   pointer
	size   int
	writes int // counts the copies and runs that wrote to it
}

func (b *buffer) Size() int { return b.size }

func (b *buffer) Free() {
	_ = b.device.with(func() error {
		b.release()
		return nil
	})
}

// release frees b, if it is still held. A driver that fails here fails the next call too.
func (b *buffer) release() {
	d := b.device
	if !d.buffers[b] {
		return
	}
	_ = d.stream.Synchronize()
	_ = driver.Free(b.base)
	delete(d.buffers, b)
	d.used -= b.size
}

// Alloc returns zeroed memory on the card.
func (d *Device) Alloc(bytes int) (b kernels.Buffer, err error) {
	err = d.with(func() error {
		allocated, err := d.alloc(bytes)
		if err == nil {
			b = allocated
		}
		return err
	})
	return b, err
}

func (d *Device) alloc(bytes int) (*buffer, error) {
	rounded := kernels.RoundUp(max(bytes, 1), allocationUnit)
	base, err := driver.Alloc(rounded)
	if errors.Is(err, driver.OutOfMemory) {
		free, _, _ := driver.MemoryInfo()
		return nil, &kernels.OutOfMemoryError{Device: d.Info().ID, Need: bytes, Free: free}
	}
	if err != nil {
		return nil, err
	}
	b := &buffer{device: d, base: base, size: bytes}
	d.buffers[b] = true
	d.used += bytes
	d.peak = max(d.peak, d.used)
	return b, d.stream.Memset(base, 0, rounded)
}

// constant returns a new buffer that holds contents.
func (d *Device) constant(contents []byte) (*buffer, error) {
	b, err := d.alloc(len(contents))
	if err != nil {
		return nil, err
	}
	return b, d.stream.CopyToDevice(b.base, contents)
}

// Memory reports what the device has allocated, and what the card has free.
func (d *Device) Memory() (m kernels.Memory) {
	_ = d.with(func() (err error) {
		m.Used, m.Peak = d.used, d.peak
		m.Free, _, err = driver.MemoryInfo()
		return err
	})
	return m
}

// locate returns the address of bytes [offset, offset+length) of b.
func (d *Device) locate(b kernels.Buffer, offset, length int) (pointer, error) {
	own, _ := b.(*buffer)
	if !d.buffers[own] {
		return 0, fmt.Errorf("the buffer was freed, or is not on %s", d.Info().ID)
	}
	if offset < 0 || offset+length > own.size {
		return 0, fmt.Errorf("bytes %d to %d lie outside a buffer of %d", offset, offset+length, own.size)
	}
	return own.base + pointer(offset), nil
}

// Write queues a copy of src to the card. The transfer overlaps earlier work.
func (d *Device) Write(dst kernels.Buffer, offset int, src []byte) error {
	return d.with(func() error {
		to, err := d.locate(dst, offset, len(src))
		if err == nil {
			dst.(*buffer).writes++
		}
		for done := 0; err == nil && done < len(src); done += uploadBytes {
			err = d.uploads.send(d.stream, to+pointer(done), src[done:min(done+uploadBytes, len(src))])
		}
		return err
	})
}

// Read waits for earlier work and copies from the card.
func (d *Device) Read(dst []byte, src kernels.Buffer, offset int) error {
	return d.with(func() error {
		from, err := d.locate(src, offset, len(dst))
		if err != nil {
			return err
		}
		if err := d.stream.CopyToHost(dst, from); err != nil {
			return err
		}
		return d.stream.Synchronize()
	})
}
