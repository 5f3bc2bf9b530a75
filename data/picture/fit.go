package picture

import (
	"image"
	"image/color"

	"github.com/disintegration/imaging"
)

// Fit fills dst, of f.Len() bytes, with img resized by [ResizeRule].
func Fit(dst []uint8, img image.Image, f Format) {
	view, turned := img.(oriented)
	if turned {
		img = view.Image
	}
	width, height := view.size(f.Width, f.Height)
	view.arrange(dst, resized(img, width, height), f)
}

// arrange fills dst with grey or RGB pixels of f's size that lie as they were stored.
func (o orientation) arrange(dst, pixels []uint8, f Format) {
	if o == upright {
		Convert(dst[:f.Len()], pixels)
		return
	}
	width, height := o.size(f.Width, f.Height)
	stored := make([]uint8, f.Len())
	Convert(stored, pixels)
	for y := range f.Height {
		for x := range f.Width {
			sx, sy := o.source(x, y, width, height)
			copy(dst[(y*f.Width+x)*f.Channels:][:f.Channels], stored[(sy*width+sx)*f.Channels:])
		}
	}
}

// resized returns img at the given size, in grey or RGB.
func resized(img image.Image, width, height int) []uint8 {
	size := img.Bounds().Size()
	switch img := img.(type) {
	case *image.Gray:
		return plane{pix: img.Pix, stride: img.Stride, size: size, step: 1, channels: 1}.resize(width, height)
	case *image.YCbCr:
		if block, ok := chromaBlocks[img.SubsampleRatio]; ok && img.Rect.Min == (image.Point{}) {
			return resizedPlanes([]plane{
				{pix: img.Y, stride: img.YStride, size: size, step: 1, channels: 1},
				{pix: img.Cb, stride: img.CStride, size: size, block: block, step: 1, channels: 1},
				{pix: img.Cr, stride: img.CStride, size: size, block: block, step: 1, channels: 1},
			}, width, height)
		}
	case *image.RGBA:
		if img.Opaque() {
			return plane{pix: img.Pix, stride: img.Stride, size: size, step: 4, channels: 3}.resize(width, height)
		}
	}
	flat := onWhite(img)
	return plane{pix: flat.Pix, stride: flat.Stride, size: size, step: 4, channels: 3}.resize(width, height)
}

// chromaBlocks gives the pixels that share one chroma sample.
var chromaBlocks = map[image.YCbCrSubsampleRatio]image.Point{
	image.YCbCrSubsampleRatio444: {1, 1},
	image.YCbCrSubsampleRatio422: {2, 1},
	image.YCbCrSubsampleRatio420: {2, 2},
	image.YCbCrSubsampleRatio440: {1, 2},
	image.YCbCrSubsampleRatio411: {4, 1},
	image.YCbCrSubsampleRatio410: {4, 2},
}

// resizedPlanes resizes Y, or Y, Cb and Cr, as they are stored. The conversion to
// RGB is linear but for its clipping, so it can wait until few pixels are left.
func resizedPlanes(planes []plane, width, height int) []uint8 {
	luma := planes[0].resize(width, height)
	if len(planes) == 1 {
		return luma
	}
	blue, red := planes[1].resize(width, height), planes[2].resize(width, height)
	rgb := make([]uint8, 3*len(luma))
	for i, y := range luma {
		rgb[3*i], rgb[3*i+1], rgb[3*i+2] = color.YCbCrToRGB(y, blue[i], red[i])
	}
	return rgb
}

// onWhite returns img laid over a white ground; the alpha bytes are left as they were.
func onWhite(img image.Image) *image.NRGBA {
	flat := imaging.Clone(img)
	for i := 0; i < len(flat.Pix); i += 4 {
		p := flat.Pix[i : i+4]
		if alpha := uint32(p[3]); alpha != 0xff {
			for c := range 3 {
				p[c] = 0xff - uint8(((0xff-uint32(p[c]))*alpha+0x7f)/0xff)
			}
		}
	}
	return flat
}
