package picture

import (
	"bytes"
	"encoding/binary"
	"image"
	"image/color"
)

// orientation says how stored pixels are arranged for viewing.
type orientation struct{ transpose, mirrorX, mirrorY bool }

var upright orientation

// exifOrientations is indexed by the value of the EXIF tag.
var exifOrientations = [...]orientation{
	2: {mirrorX: true},
	3: {mirrorX: true, mirrorY: true},
	4: {mirrorY: true},
	5: {transpose: true},
	6: {transpose: true, mirrorY: true},
	7: {transpose: true, mirrorX: true, mirrorY: true},
	8: {transpose: true, mirrorX: true},
}

const exifPrefix = "Exif\x00\x00"

func orientationOf(content []byte, format string) orientation {
	switch format {
	case "jpeg":
		content = jpegEXIF(content)
	case "png":
		content = pngEXIF(content)
	case "webp":
		content = riffChunk(content, "EXIF")
	}
	value := directoryOf(bytes.TrimPrefix(content, []byte(exifPrefix))).short(tagOrientation)
	if int(value) >= len(exifOrientations) {
		return upright
	}
	return exifOrientations[value]
}

func jpegEXIF(content []byte) []byte {
	for marker, body := range jpegSegments(content) {
		if marker == markEXIF && bytes.HasPrefix(body, []byte(exifPrefix)) {
			return body
		}
		if marker == markScan {
			break
		}
	}
	return nil
}

func pngEXIF(content []byte) []byte {
	for rest := content[8:]; len(rest) >= 12; {
		size := int(min(uint64(binary.BigEndian.Uint32(rest)), uint64(len(rest)-12)))
		if string(rest[4:8]) == "eXIf" {
			return rest[8 : 8+size]
		}
		rest = rest[12+size:]
	}
	return nil
}

// size maps a stored size to the viewed one, or the other way round.
func (o orientation) size(width, height int) (int, int) {
	if o.transpose {
		return height, width
	}
	return width, height
}

// source returns where viewed pixel (x, y) lies in a stored image of this size.
func (o orientation) source(x, y, width, height int) (int, int) {
	x, y = o.size(x, y)
	if o.mirrorX {
		x = width - 1 - x
	}
	if o.mirrorY {
		y = height - 1 - y
	}
	return x, y
}

// oriented is a view of a stored image at the origin. [Fit] sees through it,
// and so turns the few resized pixels in place of the many stored ones.
type oriented struct {
	image.Image
	orientation
}

// Bounds returns the viewed rectangle.
func (o oriented) Bounds() image.Rectangle {
	width, height := o.size(o.Image.Bounds().Dx(), o.Image.Bounds().Dy())
	return image.Rect(0, 0, width, height)
}

// At returns a viewed pixel.
func (o oriented) At(x, y int) color.Color {
	return o.Image.At(o.source(x, y, o.Image.Bounds().Dx(), o.Image.Bounds().Dy()))
}
