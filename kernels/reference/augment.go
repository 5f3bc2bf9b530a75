package reference

import (
	"math"

	"github.com/quell/quell/kernels"
)

func augment(op *kernels.Augment) {
	images, input, target := load(op.Images), zeros(op.Input.Shape), zeros(op.Input.Shape)
	samples := loadStructs[kernels.Sample](op.Samples, images.N)
	eachPixel(input.Shape, func(n, h, w int) {
		s := samples[n]
		x := float64(s.Warp[0])*float64(w) + float64(s.Warp[1])*float64(h) + float64(s.Warp[2])
		y := float64(s.Warp[3])*float64(w) + float64(s.Warp[4])*float64(h) + float64(s.Warp[5])
		var u [4]float64
		for i, word := range kernels.Philox(s.Key, [4]uint32{s.Cell(h, w, input.W)}) {
			u[i] = float64(kernels.Unit(word))
		}
		for c := range input.C {
			clean := clip(float64(s.Gain)*bilinear(&images, n, y, x, c)/255 + float64(s.Shift))
			mean, std := float64(op.Mean[c]), float64(op.Std[c])
			target.pixel(n, h, w)[c] = (clean - mean) / std
			input.pixel(n, h, w)[c] = (clip(corrupt(clean, s, u, c)) - mean) / std
		}
	})
	store(op.Input, input.values)
	store(op.Target, target.values)
}

func clip(v float64) float64 { return min(max(v, 0), 1) }

// bilinear reads channel c of image n at (y, x), clamped to the image.
func bilinear(images *array, n int, y, x float64, c int) float64 {
	y, x = min(max(y, 0), float64(images.H-1)), min(max(x, 0), float64(images.W-1))
	top, left := int(y), int(x)
	bottom, right := min(top+1, images.H-1), min(left+1, images.W-1)
	down, across := y-float64(top), x-float64(left)
	row := func(h int) float64 {
		return (1-across)*images.pixel(n, h, left)[c] + across*images.pixel(n, h, right)[c]
	}
	return (1-down)*row(top) + down*row(bottom)
}

// corrupt applies s's noise to v, channel c of a pixel that drew u.
func corrupt(v float64, s kernels.Sample, u [4]float64, c int) float64 {
	level := float64(s.Level)
	switch {
	case s.Noise == kernels.Gaussian:
		f := math.Cos
		if c%2 == 1 {
			f = math.Sin
		}
		return v + level*math.Sqrt(-2*math.Log(u[c&2]))*f(2*math.Pi*u[c|1])
	case s.Noise == kernels.Uniform:
		return v + level*(2*u[c]-1)
	case s.Noise == kernels.SaltPepper && u[0] < level && u[1] < 0.5:
		return 1
	case s.Noise == kernels.SaltPepper && u[0] < level:
		return 0
	}
	return v
}
