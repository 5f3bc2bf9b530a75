package micro

import "unsafe"

// The depthwise kernels work in whole tiles, so their operands need room for those.
const (
	DepthwisePixels = 7 // in a tile of Y; it divides the usual widths of an image
	DepthwiseTaps   = 9 // in a tile of W
)

// Depthwise is a row of a convolution of each channel alone, or its gradient in
// one tile of the weights:
//
//	Y[i][c]  = Σ X[i][Offsets[t] + c] · W[t][c]     over t < Taps
//	W[t][c] += Σ X[i][Offsets[t] + c] · Y[i][c]     over i < Pixels
type Depthwise struct {
	X, W, Y      Strided
	Offsets      *int
	Pixels, Taps int
	Channels     int // in whole vectors
}

func (d *Depthwise) eachTerm(taps int, add func(x, w, y []float32)) {
	for t, offset := range unsafe.Slice(d.Offsets, taps) {
		for i := range d.Pixels {
			add(Slice[float32](unsafe.Add(d.X.Row(i), offset), d.Channels), d.W.Floats(t, d.Channels), d.Y.Floats(i, d.Channels))
		}
	}
}

func depthwise(d *Depthwise) {
	for i := range d.Pixels {
		clear(d.Y.Floats(i, d.Channels))
	}
	d.eachTerm(d.Taps, func(x, w, y []float32) {
		for c, v := range x {
			y[c] += v * w[c]
		}
	})
}

func depthwiseGrad(d *Depthwise) {
	d.eachTerm(DepthwiseTaps, func(x, w, y []float32) {
		for c, v := range x {
			w[c] += v * y[c]
		}
	})
}
