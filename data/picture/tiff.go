package picture

import (
	"bytes"
	"encoding/binary"
	"errors"
	"fmt"
	"image"
	"slices"

	"golang.org/x/image/tiff"
)

// Tags and values of TIFF 6.0, whose layout EXIF shares.
const (
	tagCompression  = 259
	tagPhotometric  = 262
	tagOrientation  = 274
	tagPlanar       = 284
	tagExtraSamples = 338
	tagSampleFormat = 339

	photometricRGB  = 2
	photometricCMYK = 5
	straightAlpha   = 2
	typeShort       = 3
	entryBytes      = 12
)

// unreadTIFFs are the variants that the decoder refuses in numbers, or misreads.
var unreadTIFFs = []struct {
	tag, value uint16
	variant    string
}{
	{tagCompression, 6, "JPEG compression"},
	{tagCompression, 7, "JPEG compression"},
	{tagSampleFormat, 2, "signed samples"},
	{tagSampleFormat, 3, "floating-point samples"},
	{tagPhotometric, 6, "YCbCr colour"},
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
	if rest := d.at(content[4:]); rest != nil {
		d.entries = rest[2:][:entryBytes*min(int(d.order.Uint16(rest)), (len(rest)-2)/entryBytes)]
	}
	return d
}

// at follows an offset. It returns at least two bytes, or nil.
func (d directory) at(offset []byte) []byte {
	if start := uint64(d.order.Uint32(offset)); start+2 <= uint64(len(d.content)) {
		return d.content[start:]
	}
	return nil
}

// short returns a tag's first value, or 0 if the tag is absent.
func (d directory) short(tag uint16) uint16 {
	for entry := range slices.Chunk(d.entries, entryBytes) {
		if d.order.Uint16(entry) != tag {
			continue
		}
		if d.order.Uint16(entry[2:]) != typeShort {
			return uint16(d.order.Uint32(entry[8:]))
		}
		if d.order.Uint32(entry[4:]) <= 2 {
			return d.order.Uint16(entry[8:])
		}
		if values := d.at(entry[8:]); values != nil {
			return d.order.Uint16(values)
		}
	}
	return 0
}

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

// readableTIFF names the variant of a TIFF file that cannot be read, and labels
// the four samples of a CMYK one as RGBA, which the decoder unpacks alike. Other
// content passes unchanged.
func readableTIFF(content []byte) ([]byte, error) {
	d := directoryOf(content)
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

func decodeTIFF(content []byte) (image.Image, error) {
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
