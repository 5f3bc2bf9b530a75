// Package morse generates the image set of Wang, Leng and Xu's Noise Adaption
// Network (arXiv:2410.19180): the 26 letters in Morse code, with circles for
// dots and rectangles for dashes.
package morse

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"image"
	"image/png"
	"os"
	"path/filepath"
	"runtime"
	"strings"
	"sync"

	"golang.org/x/sync/errgroup"

	"github.com/quell/quell/checkpoints"
	"github.com/quell/quell/data"
	"github.com/quell/quell/data/picture"
	"github.com/quell/quell/kernels"
)

// Limits on [Options].
const (
	MinSize      = 32 // below it, neighbouring marks run together
	MaxPerLetter = 100_000
)

// Options says what to generate.
type Options struct {
	Train, Test int // images of each letter
	Size        int // width and height in pixels
	Seed        uint64
	// Noise asks for a corrupted copy of the test images for each entry, made on Device.
	Noise  []data.Noise
	Device kernels.Device
	// Progress, if set, follows the images. Its calls do not overlap.
	Progress func(done, total int)
}

// Defaults returns the paper's counts and size.
func Defaults() Options { return Options{Train: 40, Test: 10, Size: 512} }

func (o Options) check() error {
	switch {
	case o.Size < MinSize || o.Size > picture.MaxSide:
		return fmt.Errorf("the image size is %d and must be from %d to %d", o.Size, MinSize, picture.MaxSide)
	case o.Train < 1 || o.Test < 0 || max(o.Train, o.Test) > MaxPerLetter:
		return fmt.Errorf("%d training and %d test images a letter: there must be from 1 to %d of the first, and at most as many of the second",
			o.Train, o.Test, MaxPerLetter)
	case len(o.Noise) > 0 && o.Test == 0:
		return errors.New("noise is added to copies of the test images, and none are asked for")
	case len(o.Noise) > 0 && o.Device == nil:
		return errors.New("noisy copies need a device to make them")
	}
	return nil
}

// Generate writes grey PNG files to out/train/A, out/test/A and so on, and each
// noisy copy to a folder such as out/test-gaussian-0.3. The folder out must be
// absent or empty, and after a failure it is left empty. An image depends only
// on the seed, the size, its part, its letter and its number.
func Generate(ctx context.Context, out string, o Options) error {
	if err := o.check(); err != nil {
		return err
	}
	return checkpoints.FillFolder(out, func(staging string) error { return write(ctx, staging, o) })
}

// place identifies an image of the set.
type place struct {
	test           bool
	letter, number int
}

// writer is one goroutine's share of the work.
type writer struct {
	Options
	dir       string
	corrupter *corrupter // nil without noise
	encoded   bytes.Buffer
	deflater  *png.EncoderBuffer
}

func write(ctx context.Context, dir string, o Options) error {
	total, workers := len(codes)*(o.Train+o.Test), runtime.GOMAXPROCS(0)
	var mu sync.Mutex
	var done int
	group, ctx := errgroup.WithContext(ctx)
	for first := range workers {
		group.Go(func() (err error) {
			w := &writer{Options: o, dir: dir}
			if len(o.Noise) > 0 {
				if w.corrupter, err = newCorrupter(o.Device, o.Size); err != nil {
					return err
				}
				defer w.corrupter.close()
			}
			for i := first; i < total; i += workers {
				at := place{letter: i % len(codes), number: i / len(codes)}
				if at.number >= o.Train {
					at.test, at.number = true, at.number-o.Train
				}
				if err := errors.Join(ctx.Err(), w.write(at)); err != nil {
					return err
				}
				mu.Lock()
				if done++; o.Progress != nil {
					o.Progress(done, total)
				}
				mu.Unlock()
			}
			return nil
		})
	}
	return group.Wait()
}

// write saves one image and its noisy copies.
func (w *writer) write(at place) error {
	img := render(w.Seed, at, w.Size)
	if !at.test {
		return w.save(string(data.TrainPart), at, img)
	}
	for _, noise := range w.Noise {
		noisy, err := w.corrupter.apply(img, noise.Sample(at.number*len(codes)+at.letter))
		if err != nil {
			return fmt.Errorf("adding %v: %w", noise, err)
		}
		if err := w.save(string(data.TestPart)+"-"+strings.ReplaceAll(noise.String(), ":", "-"), at, noisy); err != nil {
			return err
		}
	}
	return w.save(string(data.TestPart), at, img)
}

func (w *writer) save(part string, at place, img *image.Gray) error {
	letter := string(rune('A' + at.letter))
	dir := filepath.Join(w.dir, part, letter)
	if err := os.MkdirAll(dir, 0o777); err != nil {
		return err
	}
	w.encoded.Reset()
	encoder := png.Encoder{CompressionLevel: png.BestSpeed, BufferPool: w}
	if err := encoder.Encode(&w.encoded, img); err != nil {
		return err
	}
	return os.WriteFile(filepath.Join(dir, fmt.Sprintf("%s%03d.png", letter, at.number)), w.encoded.Bytes(), 0o666)
}

// Get implements [png.EncoderBufferPool].
func (w *writer) Get() *png.EncoderBuffer { return w.deflater }

// Put implements [png.EncoderBufferPool].
func (w *writer) Put(b *png.EncoderBuffer) { w.deflater = b }
