package nn

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"image"
	"math"

	"gorgonia.org/gorgonia"

	"github.com/quell/quell/data/picture"
	"github.com/quell/quell/kernels"
)

// ErrNoDenoiser reports a model that [NewRestorer] cannot serve.
var ErrNoDenoiser = errors.New("the model has no denoiser: train one with --denoiser")

const (
	// tileUnit is a pixel of the U-Net's lowest level. Tiles start at multiples
	// of it, so that they pool the same pixels together as the whole image would.
	tileUnit = 1 << nanetDepth
	// halo is more than the 107 pixels that the U-Net sees to each side. What
	// lies further than that inside a tile does not depend on where the tile ends.
	halo = 7 * tileUnit
	// A tile has about tileValues values in a layer at full size.
	tileValues  = 8 << 20
	minTileSide = 5 * halo
	maxTileSide = 1024
	maxPrograms = 16
)

// Restorer runs a model's denoiser on images of any size. It works on
// overlapping tiles, so its memory on the device is bounded, and the result is
// that of one pass over the whole. An image larger than the model's input also
// has its broad shading corrected from passes at that size. Any number of
// goroutines may call it; they take turns.
type Restorer struct {
	predictor *Predictor
	side      int                      // of the largest tile
	programs  map[image.Point]*program // by the size of a tile
}

// NewRestorer copies model to a device. The options' Batch and Concurrency are not used.
func NewRestorer(model *Model, options PredictOptions) (*Restorer, error) {
	if g, err := build(model.spec, 1); err != nil || g.Restored == nil {
		return nil, cmp.Or(err, ErrNoDenoiser)
	}
	predictor, err := NewPredictor(model, PredictOptions{Device: options.Device, Precision: options.Precision, Batch: 1})
	if err != nil {
		return nil, err
	}
	side := int(math.Sqrt(tileValues / float64(max(model.spec.Architecture.Width, 1))))
	return &Restorer{predictor: predictor, programs: map[image.Point]*program{}, side: kernels.RoundUp(min(max(side, minTileSide), maxTileSide), tileUnit)}, nil
}

// Restore returns the restoration of an image in format f, in that format. A
// model of grey images restores each colour by itself.
func (d *Restorer) Restore(ctx context.Context, pixels []uint8, f picture.Format) ([]uint8, error) {
	if min(f.Width, f.Height) < 1 || f.Channels != 1 && f.Channels != 3 || len(pixels) != f.Len() {
		return nil, fmt.Errorf("%d bytes are not a grey or RGB image of %dx%d pixels and %d channels", len(pixels), f.Width, f.Height, f.Channels)
	}
	small := picture.Format{Width: d.predictor.network.spec.Width, Height: d.predictor.network.spec.Height, Channels: f.Channels}
	restored, err := d.tiled(ctx, pixels, f)
	if err != nil || f.Width <= small.Width && f.Height <= small.Height {
		return restored, err
	}
	return restored, reshade(restored, pixels, f, small, func(sampled []uint8) ([]uint8, error) { return d.tiled(ctx, sampled, small) })
}

// tiled runs the network on an image's own pixels.
func (d *Restorer) tiled(ctx context.Context, pixels []uint8, f picture.Format) ([]uint8, error) {
	spec, restored := d.predictor.network.spec, make([]uint8, len(pixels))
	across, down := d.divide(f.Width, spec.Width), d.divide(f.Height, spec.Height)
	return restored, d.predictor.use(func(r *runner) error {
		p, err := d.programFor(image.Pt(across[0].length, down[0].length))
		if err != nil {
			return err
		}
		t := tile{Format: f, program: p, depth: spec.Channels, pixels: make([]uint8, p.images.Len())}
		for _, t.down = range down {
			for _, t.across = range across {
				for t.channel = 0; t.channel < f.Channels; t.channel += t.depth {
					if err := cmp.Or(ctx.Err(), t.restore(r, restored, pixels)); err != nil {
						return err
					}
				}
			}
		}
		return nil
	})
}

func (d *Restorer) programFor(size image.Point) (*program, error) {
	if p := d.programs[size]; p != nil {
		return p, nil
	}
	sized := *d.predictor.network
	sized.spec.Width, sized.spec.Height = size.X, size.Y
	c, err := sized.newCompiler(1)
	if err != nil {
		trained := d.predictor.network.spec
		return nil, fmt.Errorf("the model cannot take images of another size (%w): resize them to %dx%d", err, trained.Width, trained.Height)
	}
	if len(d.programs) == maxPrograms {
		clear(d.programs)
	}
	c.augment(1)
	d.programs[size], err = c.finish(gorgonia.Nodes{c.graph.Restored}, []*kernels.Tensor{&c.restored})
	return d.programs[size], err
}

// stretch is a tile's extent along one axis, and the part of that which is kept.
type stretch struct{ start, length, from, to int }

// divide covers an axis with stretches of one length. They may reach past its
// end: to the length that the model was trained on, and otherwise to a whole
// unit, so that the U-Net need not pad where it never has.
func (d *Restorer) divide(pixels, trained int) []stretch {
	if pixels <= trained {
		return []stretch{{0, trained, 0, pixels}}
	}
	padded := kernels.RoundUp(pixels, tileUnit)
	count := max(kernels.CeilDiv(padded-2*halo, d.side-2*halo), 1)
	length := kernels.RoundUp(kernels.CeilDiv(padded+2*halo*(count-1), count), tileUnit)
	var stretches []stretch
	for from := 0; from < pixels; {
		s := stretch{start: min(max(from-halo, 0), padded-length), length: length, from: from, to: pixels}
		if s.start+length < padded {
			s.to = s.start + length - halo
		}
		stretches, from = append(stretches, s), s.to
	}
	return stretches
}

// tile is a part of an image in some format, as the network takes it.
type tile struct {
	picture.Format
	program        *program
	across, down   stretch
	channel, depth int // the image's first channel in the tile, and the network's channels
	pixels         []uint8
	restored       []float32
}

// mirror reflects i into an axis of n pixels.
func mirror(i, n int) int {
	i %= 2 * n
	return min(i, 2*n-1-i)
}

func (t *tile) restore(r *runner, dst, src []uint8) error {
	line := t.across.length * t.depth
	sources := make([]int, line) // for each value of a tile's row, its place in the image's
	for i := range sources {
		sources[i] = mirror(t.across.start+i/t.depth, t.Width)*t.Channels + (t.channel+i%t.depth)%t.Channels
	}
	for y := range t.down.length {
		from, to := src[mirror(t.down.start+y, t.Height)*t.Width*t.Channels:], t.pixels[y*line:]
		for i, source := range sources {
			to[i] = from[source]
		}
	}
	r.stage(t.program)
	r.putImages(t.program, Batch{Images: t.pixels})
	if err := r.run(t.program); err != nil {
		return err
	}
	t.restored = t.restored[:0]
	if err := r.appendPixels(&t.restored, t.program.restored, 1); err != nil {
		return err
	}

	kept := t.across.to - t.across.from
	row := make([]uint8, kept*t.depth)
	for y := t.down.from; y < t.down.to; y++ {
		values := t.restored[(y-t.down.start)*line+(t.across.from-t.across.start)*t.depth:][:len(row)]
		if !picture.Quantise(row, values) {
			return errDamaged
		}
		to := dst[(y*t.Width+t.across.from)*t.Channels:][:kept*t.Channels]
		if t.depth >= t.Channels {
			picture.Convert(to, row)
			continue
		}
		for x, value := range row {
			to[x*t.Channels+t.channel] = value
		}
	}
	return nil
}

// Close releases the restorer's memory, as [Predictor.Close] does.
func (d *Restorer) Close() { d.predictor.Close() }
