package nn

import (
	"math"

	"gonum.org/v1/gonum/floats"

	"github.com/quell/quell/data/picture"
	"github.com/quell/quell/kernels"
)

// maxPhases is the most offsets, along each axis, at which reshade samples an image.
const maxPhases = 4

// reshade corrects the broad shading of restored, the denoiser's result for an
// image larger than those it was trained on. At that size it keeps the detail
// but meets shapes wider than any it knows, which it hollows out or discolours.
//
// So restore also gets the image at the trained size, small: sampled and not
// averaged, which keeps its noise as it is. The mean difference of the two
// results, smoothed, is added as far as it accounts for what the first one lacks
// of the image. An image that is large because it shows more gets none of it.
func reshade(restored, pixels []uint8, f, small picture.Format, restore func([]uint8) ([]uint8, error)) error {
	across, down := min(kernels.CeilDiv(f.Width, small.Width), maxPhases), min(kernels.CeilDiv(f.Height, small.Height), maxPhases)
	correction, sampled, places := make([]float64, small.Len()), make([]uint8, small.Len()), make([]int, small.Len())
	for phase := range across * down {
		at := func(i, phase, phases, from, to int) int { return (2*(i*phases+phase) + 1) * to / (2 * phases * from) }
		for i := range places {
			pixel := i / f.Channels
			x, y := at(pixel%small.Width, phase%across, across, small.Width, f.Width), at(pixel/small.Width, phase/across, down, small.Height, f.Height)
			places[i] = (y*f.Width+x)*f.Channels + i%f.Channels
			sampled[i] = pixels[places[i]]
		}
		coarse, err := restore(sampled)
		if err != nil {
			return err
		}
		for i, place := range places {
			correction[i] += (float64(coarse[i]) - float64(restored[place])) / float64(across*down)
		}
	}
	correction = smooth(smooth(correction, f.Channels, small.Width), f.Channels*small.Width, small.Height)

	tone, lacking := cellMeans(restored, f, small), cellMeans(pixels, f, small)
	for i := range lacking {
		lacking[i] -= tone[i]
	}
	// Clipped noise shifts the mean by an amount that goes with the tone, so the
	// least-squares weight is fitted beside a constant and the tone.
	ones := make([]float64, len(tone))
	for i := range ones {
		ones[i] = 1
	}
	own := without(without(correction, ones), without(tone, ones))
	if weight := min(slope(lacking, own), 1); weight > 0 {
		addStretched(restored, f, correction, small, weight)
	}
	return nil
}

// slope returns the multiple of x that is nearest to y.
func slope(y, x []float64) float64 {
	const slack = 1e-6 // for an x of nothing but rounding errors
	return floats.Dot(x, y) / (floats.Dot(x, x) + slack)
}

// without returns the part of y that is at right angles to x.
func without(y, x []float64) []float64 {
	return floats.AddScaledTo(make([]float64, len(y)), y, -slope(y, x), x)
}

// smooth filters an axis of n values that lie step apart with [1 2 1]/4.
func smooth(values []float64, step, n int) []float64 {
	smoothed := make([]float64, len(values))
	for i, value := range values {
		at := i / step % n
		smoothed[i] = (values[i-step*min(at, 1)] + 2*value + values[i+step*min(n-1-at, 1)]) / 4
	}
	return smoothed
}

// cellMeans shrinks an image by averaging.
func cellMeans(pixels []uint8, f, small picture.Format) []float64 {
	means := make([]float64, small.Len())
	cell := func(i, cells, length int) (from, to int) {
		return i * length / cells, max((i+1)*length/cells, i*length/cells+1)
	}
	for i := range means {
		left, right := cell(i/f.Channels%small.Width, small.Width, f.Width)
		top, bottom := cell(i/f.Channels/small.Width, small.Height, f.Height)
		sum := 0
		for y := top; y < bottom; y++ {
			for x := left; x < right; x++ {
				sum += int(pixels[(y*f.Width+x)*f.Channels+i%f.Channels])
			}
		}
		means[i] = float64(sum) / float64((right-left)*(bottom-top))
	}
	return means
}

// addStretched adds weight times values, stretched bilinearly, to an image.
func addStretched(pixels []uint8, f picture.Format, values []float64, small picture.Format, weight float64) {
	type tap struct {
		first, second int
		share         float64 // of the second
	}
	taps := func(from, to int) []tap {
		list := make([]tap, to)
		for i := range list {
			whole, share := math.Modf(max((float64(i)+0.5)*float64(from)/float64(to)-0.5, 0))
			list[i] = tap{int(whole), min(int(whole)+1, from-1), share}
		}
		return list
	}
	columns, row := taps(small.Width, f.Width), make([]float64, small.Width*f.Channels)
	for y, t := range taps(small.Height, f.Height) {
		floats.ScaleTo(row, weight*(1-t.share), values[t.first*len(row):][:len(row)])
		floats.AddScaled(row, weight*t.share, values[t.second*len(row):][:len(row)])
		for x, t := range columns {
			pixel := pixels[(y*f.Width+x)*f.Channels:][:f.Channels]
			for c, value := range pixel {
				sum := float64(value) + (1-t.share)*row[t.first*f.Channels+c] + t.share*row[t.second*f.Channels+c]
				pixel[c] = uint8(min(max(int(sum+0.5), 0), 255))
			}
		}
	}
}
