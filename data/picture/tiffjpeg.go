package picture

import (
	"bytes"
	"errors"
	"image"
	"image/draw"
	"image/jpeg"
	"slices"
)

const (
	jpegStart = "\xff\xd8"
	jpegEnd   = "\xff\xd9"
	// adobeRGB is a segment which says that a JPEG's planes are not YCbCr.
	adobeRGB = "\xff\xee\x00\x0eAdobe\x00\x64\x00\x00\x00\x00\x00"
)

// holdsJPEG reports whether [directory.decodeJPEG] is the way to read the file.
func (d directory) holdsJPEG() bool {
	return d.short(tagCompression) == compressionJPEG && d.short(tagPlanar) != 2 && d.short(tagExtraSamples) == 0 &&
		slices.Contains([]uint16{photometricGrey, photometricRGB, photometricYCbCr}, d.short(tagPhotometric))
}

// decodeJPEG reads strips or tiles that are each a JPEG file, less the tables that they share.
func (d directory) decodeJPEG(size image.Point) (image.Image, error) {
	field := func(tag uint16) int { return int(min(d.number(tag, 0), 1<<16)) } // no JPEG is larger
	var offsets, lengths uint16 = tagTileOffsets, tagTileBytes
	piece := image.Pt(field(tagTileWidth), field(tagTileHeight))
	if piece.X == 0 || piece.Y == 0 {
		offsets, lengths, piece = tagStripOffsets, tagStripBytes, size
		if rows := field(tagRowsPerStrip); rows > 0 {
			piece.Y = rows
		}
	}
	tables, _ := d.field(tagJPEGTables)
	head := slices.Concat([]byte(jpegStart), bytes.TrimSuffix(bytes.TrimPrefix(tables, []byte(jpegStart)), []byte(jpegEnd)))
	if d.short(tagPhotometric) == photometricRGB {
		head = append(head, adobeRGB...)
	}
	img, grid := image.NewRGBA(image.Rectangle{Max: size}), cover(size, piece)
	for i := range grid.X * grid.Y {
		file := slices.Concat(head, bytes.TrimPrefix(d.span(d.number(offsets, i), d.number(lengths, i)), []byte(jpegStart)))
		place := image.Rectangle{Max: piece}.Add(image.Pt(i%grid.X*piece.X, i/grid.X*piece.Y)).Intersect(img.Rect)
		config, err := jpeg.DecodeConfig(bytes.NewReader(file))
		if err != nil {
			return nil, err
		}
		const padding = 4096 // the most that a piece may reach past the image
		if spare := image.Pt(config.Width, config.Height).Sub(place.Size()); !spare.In(image.Rect(0, 0, padding, padding)) ||
			config.Width > piece.X || config.Height > piece.Y || config.Width > MaxPixels/config.Height {
			return nil, errors.New("tiff: the JPEG strips or tiles do not fit the image")
		}
		part, err := jpeg.Decode(bytes.NewReader(file))
		if err != nil {
			return nil, err
		}
		draw.Draw(img, place, part, image.Point{}, draw.Src)
	}
	return img, nil
}
