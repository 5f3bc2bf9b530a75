package picture

import (
	"image"
	"image/color"
	"sync"
)

// Quantise fills dst with the nearest bytes to values, which are on [0, 1]. It
// reports whether they all were.
func Quantise(dst []uint8, values []float32) bool {
	valid := true
	for i, value := range values {
		valid = valid && value >= 0 && value <= 1
		dst[i] = uint8(255*value + 0.5)
	}
	return valid
}

// FromFloats returns pixels on [0, 1], which are in format f, as an image.
func FromFloats(values []float32, f Format) image.Image {
	pixels := make([]uint8, len(values))
	Quantise(pixels, values)
	return Image(pixels, f)
}

// Pixels returns img at its own size: in grey if no pixel has a colour, else in RGB.
func Pixels(img image.Image) ([]uint8, Format) {
	f := Format{Width: img.Bounds().Dx(), Height: img.Bounds().Dy(), Channels: 3}
	if img.ColorModel() == color.GrayModel {
		f.Channels = 1
	}
	pixels := make([]uint8, f.Len())
	Fit(pixels, img, f)
	if f.Channels == 1 {
		return pixels, f
	}
	for i := 0; i < len(pixels); i += 3 {
		if pixels[i] != pixels[i+1] || pixels[i] != pixels[i+2] {
			return pixels, f
		}
	}
	f.Channels = 1
	grey := make([]uint8, f.Len())
	Convert(grey, pixels)
	return grey, f
}

// heatColours runs from dark blue through red to yellow, ever lighter, so that
// its order survives a grey print.
var heatColours = sync.OnceValue(func() (colours [256][3]int) {
	stops := [][3]int{{10, 15, 80}, {110, 25, 150}, {225, 45, 70}, {255, 150, 0}, {255, 250, 60}}
	for level := range colours {
		stop, part := level/64, level%64
		for c := range 3 {
			colours[level][c] = (stops[stop][c]*(64-part) + stops[stop+1][c]*part) / 64
		}
	}
	return colours
})

// Overlay returns img in grey, under heat in colour. Heat is rows of cols values
// on [0, 1], and is stretched over the whole image.
func Overlay(img image.Image, heat []float32, cols int) image.Image {
	f := Format{Width: img.Bounds().Dx(), Height: img.Bounds().Dy(), Channels: 1}
	grey, levels := make([]uint8, f.Len()), make([]uint8, f.Len())
	Fit(grey, img, f)
	Fit(levels, FromFloats(heat, Format{Width: cols, Height: len(heat) / cols, Channels: 1}), f)
	out, colours := image.NewRGBA(image.Rect(0, 0, f.Width, f.Height)), heatColours()
	for i, level := range levels {
		for c, colour := range colours[level] {
			out.Pix[4*i+c] = uint8((5*colour + 4*int(grey[i])) / 9)
		}
		out.Pix[4*i+3] = 0xff
	}
	return out
}
