package picture

import (
	"bytes"
	"encoding/binary"
	"errors"
	"fmt"
	"image"
	"math"
	"slices"

	"golang.org/x/image/tiff"
)

// Tags and values of TIFF 6.0, whose layout EXIF shares.
const (
	tagBitsPerSample = 258
	tagCompression   = 259
	tagStripOffsets  = 273
	tagSamples       = 277
	tagRowsPerStrip  = 278
	tagStripBytes    = 279
	tagTileWidth     = 322
	tagTileHeight    = 323
	tagTileOffsets   = 324
	tagTileBytes     = 325
	tagJPEGTables    = 347
	tagPhotometric   = 262
	tagOrientation   = 274
	tagPlanar        = 284
	tagExtraSamples  = 338
	tagSampleFormat  = 339

	compressionJPEG  = 7
	photometricGrey  = 1
	photometricRGB   = 2
	photometricYCbCr = 6
	photometricCMYK  = 5
	straightAlpha    = 2
	typeShort        = 3
	typeLong         = 4
	entryBytes       = 12
)

// unreadTIFFs are the variants that the decoder refuses in numbers, or misreads.
var unreadTIFFs = []struct {
	tag, value uint16
	variant    string
}{
	{tagCompression, 6, "the old kind of JPEG compression"},
	{tagCompression, compressionJPEG, "JPEG compression of other than grey or three interleaved colours"},
	{tagCompression, 34712, "JPEG 2000 compression"},
	{tagCompression, 34925, "LZMA compression"},
	{tagCompression, 50000, "Zstandard compression"},
	{tagCompression, 50001, "WebP compression"},
	{tagSampleFormat, 2, "signed samples"},
	{tagSampleFormat, 3, "floating-point samples"},
	{tagPhotometric, photometricYCbCr, "YCbCr colour"},
	{tagBitsPerSample, 32, "32-bit samples"},
	{tagPhotometric, 8, "L*a*b* colour"},
}

// directory is the first image file directory of a TIFF file or an EXIF block.
// The zero directory has no tags.
type directory struct {
	order interface {
		binary.ByteOrder
		binary.AppendByteOrder
	}
	content, entries []byte
}

func directoryOf(content []byte) directory {
	d := directory{content: content}
	switch {
	case len(content) < 8:
		return directory{}
	case string(content[:4]) == "II*\x00":
		d.order = binary.LittleEndian
	case string(content[:4]) == "MM\x00*":
		d.order = binary.BigEndian
	default:
		return directory{}
	}
	if rest := d.span(d.order.Uint32(content[4:]), math.MaxUint32); len(rest) >= 2 {
		d.entries = rest[2:][:entryBytes*min(int(d.order.Uint16(rest)), (len(rest)-2)/entryBytes)]
	}
	return d
}

// span returns as much of a range as the file holds.
func (d directory) span(offset, size uint32) []byte {
	end := uint64(len(d.content))
	return d.content[min(uint64(offset), end):min(uint64(offset)+uint64(size), end)]
}

// field returns a tag's values, and the bytes in each.
func (d directory) field(tag uint16) (values []byte, width int) {
	for entry := range slices.Chunk(d.entries, entryBytes) {
		if d.order.Uint16(entry) != tag {
			continue
		}
		width = 1
		if kind := d.order.Uint16(entry[2:]); kind == typeShort || kind == typeLong {
			width = 2 << (kind - typeShort)
		}
		size := min(d.order.Uint32(entry[4:]), 1<<29) * uint32(width)
		if size <= 4 {
			return entry[8:][:size], width
		}
		return d.span(d.order.Uint32(entry[8:]), size), width
	}
	return nil, 1
}

// number returns value i of a tag, or 0 if there is none.
func (d directory) number(tag uint16, i int) uint32 {
	switch values, width := d.field(tag); {
	case i >= len(values)/width:
		return 0
	case width == 4:
		return d.order.Uint32(values[4*i:])
	case width == 2:
		return uint32(d.order.Uint16(values[2*i:]))
	default:
		return uint32(values[i])
	}
}

// short returns a tag's first value, or 0 if the tag is absent.
func (d directory) short(tag uint16) uint16 { return uint16(d.number(tag, 0)) }

// with returns a copy of the file in which the given tags have new values.
func (d directory) with(shorts map[uint16]uint16) []byte {
	entries := slices.DeleteFunc(slices.Collect(slices.Chunk(d.entries, entryBytes)), func(entry []byte) bool {
		_, replaced := shorts[d.order.Uint16(entry)]
		return replaced
	})
	for tag, value := range shorts {
		entry := d.order.AppendUint32(d.order.AppendUint16(d.order.AppendUint16(nil, tag), typeShort), 1)
		entries = append(entries, append(d.order.AppendUint16(entry, value), 0, 0))
	}
	slices.SortFunc(entries, func(a, b []byte) int { return int(d.order.Uint16(a)) - int(d.order.Uint16(b)) })
	file := slices.Concat(d.content, d.order.AppendUint16(nil, uint16(len(entries))), slices.Concat(entries...), make([]byte, 4))
	d.order.PutUint32(file[4:], uint32(len(d.content)))
	return file
}

// readableTIFF names the variant of a TIFF file that cannot be read. It labels
// the four samples of a CMYK one as RGBA, which the decoder unpacks alike, and
// a JPEG one as grey, so that it gives the size. Other content passes unchanged.
func readableTIFF(content []byte) ([]byte, error) {
	d := directoryOf(content)
	if bytes.HasPrefix(content, []byte("II+\x00")) || bytes.HasPrefix(content, []byte("MM\x00+")) {
		return nil, errors.New("a BigTIFF cannot be read: save it as PNG")
	}
	if d.holdsJPEG() {
		return d.with(map[uint16]uint16{tagPhotometric: photometricGrey, tagBitsPerSample: 8, tagSamples: 1}), nil
	}
	for _, unread := range unreadTIFFs {
		if d.short(unread.tag) == unread.value {
			return nil, fmt.Errorf("a TIFF with %s cannot be read: save it as PNG", unread.variant)
		}
	}
	photometric := d.short(tagPhotometric)
	if d.short(tagPlanar) == 2 && (photometric == photometricRGB || photometric == photometricCMYK) {
		return nil, errors.New("a TIFF with separate colour planes cannot be read: save it as PNG")
	}
	if photometric == photometricCMYK {
		return d.with(map[uint16]uint16{tagPhotometric: photometricRGB, tagExtraSamples: straightAlpha}), nil
	}
	return content, nil
}

func decodeTIFF(content []byte, size image.Point) (image.Image, error) {
	if d := directoryOf(content); d.holdsJPEG() {
		return d.decodeJPEG(size)
	}
	readable, err := readableTIFF(content)
	if err != nil {
		return nil, err
	}
	img, err := tiff.Decode(bytes.NewReader(readable))
	if err != nil || directoryOf(content).short(tagPhotometric) != photometricCMYK {
		return img, err
	}
	inks, ok := img.(*image.NRGBA)
	if !ok {
		return nil, errors.New("a TIFF with 16-bit CMYK samples cannot be read: save it as PNG")
	}
	return &image.CMYK{Pix: inks.Pix, Stride: inks.Stride, Rect: inks.Rect}, nil
}
