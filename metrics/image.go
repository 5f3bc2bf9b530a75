package metrics

import "math"

// MaxPSNR stands for the infinite PSNR of two equal images.
const MaxPSNR = 100

// PSNR returns the peak signal-to-noise ratio, in decibels, of two images on [0, 1].
func PSNR(a, b []float32) float64 {
	var sum float64
	for i, value := range a {
		difference := float64(value - b[i])
		sum += difference * difference
	}
	return min(-10*math.Log10(sum/float64(len(a))), MaxPSNR)
}

// moments is the sums of a, b, a² + b² and ab over some pixels.
type moments struct{ a, b, squares, product float64 }

func (m moments) plus(sign float64, o moments) moments {
	return moments{m.a + sign*o.a, m.b + sign*o.b, m.squares + sign*o.squares, m.product + sign*o.product}
}

// SSIM returns the mean structural similarity of two channels-last images on
// [0, 1], as scikit-image does by default: over every 7x7 window and channel,
// with uniform weights and sample variances. In a smaller image the window shrinks.
func SSIM(a, b []float32, width, channels int) float64 {
	const c1, c2 = 0.01 * 0.01, 0.03 * 0.03
	line := width * channels
	height := len(a) / line
	side := min(7, width, height)
	area := float64(side * side)
	perPixel, perDegree := 1/area, 1/max(area-1, 1)

	columns := make([]moments, line) // over the window's rows
	addRow := func(y int, sign float64) {
		rowA, rowB := a[y*line:][:line], b[y*line:][:line]
		for i := range columns {
			u, v := float64(rowA[i]), float64(rowB[i])
			columns[i] = columns[i].plus(sign, moments{u, v, u*u + v*v, u * v})
		}
	}
	var total float64
	for y := range height {
		if addRow(y, 1); y < side-1 {
			continue
		}
		for c := range channels {
			var window moments
			for x := range width {
				if window = window.plus(1, columns[x*channels+c]); x < side-1 {
					continue
				}
				meanA, meanB := window.a*perPixel, window.b*perPixel
				product, squares := meanA*meanB, meanA*meanA+meanB*meanB
				covariance, variances := (window.product-area*product)*perDegree, (window.squares-area*squares)*perDegree
				total += (2*product + c1) * (2*covariance + c2) / ((squares + c1) * (variances + c2))
				window = window.plus(-1, columns[(x-side+1)*channels+c])
			}
		}
		addRow(y-side+1, -1)
	}
	return total / float64((width-side+1)*(height-side+1)*channels)
}
