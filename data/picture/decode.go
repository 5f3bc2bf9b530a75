package picture

import (
	"bytes"
	"errors"
	"fmt"
	"image"
	"image/draw"
	"io"
	"strings"

	"github.com/disintegration/imaging"
	_ "golang.org/x/image/webp" // imaging registers the other formats
)

var (
	errNotAFile   = errors.New("not a regular file")
	errEmpty      = errors.New("the file is empty")
	errNotAnImage = errors.New("not a JPEG, PNG, BMP, TIFF, GIF or WebP image")
)

// header is what is known of a file before its pixels are decoded.
type header struct {
	image.Config
	format      string
	orientation orientation
}

func readHeader(content []byte) (header, error) {
	if len(content) == 0 {
		return header{}, errEmpty
	}
	if variant := unreadVariant(content); variant != "" {
		return header{}, fmt.Errorf("%s cannot be read: save it as an ordinary JPEG or as PNG", variant)
	}
	content, err := readableTIFF(content)
	if err != nil {
		return header{}, err
	}
	config, format, err := image.DecodeConfig(bytes.NewReader(content))
	switch {
	case err != nil:
		return header{}, explain(err)
	case config.Width < 1 || config.Height < 1:
		return header{}, errors.New("the image has no pixels")
	case config.Width > MaxPixels/config.Height:
		return header{}, fmt.Errorf("the image is %dx%d and the limit is %d million pixels: save a smaller copy",
			config.Width, config.Height, MaxPixels/1_000_000)
	case max(config.Width, config.Height) > MaxFileSide:
		return header{}, fmt.Errorf("the image is %dx%d and the limit for a side is %d: cut it into pieces", config.Width, config.Height, MaxFileSide)
	}
	return header{Config: config, format: format, orientation: orientationOf(content, format)}, nil
}

// unreadVariant names a kind of photograph that no decoder here reads, or returns "".
func unreadVariant(content []byte) string {
	switch start := string(content[:min(len(content), 12)]); {
	case strings.HasSuffix(start, "ftypavif"):
		return "an AVIF image"
	case strings.HasSuffix(start, "ftypheic"), strings.HasSuffix(start, "ftypheix"), strings.HasSuffix(start, "ftypmif1"):
		return "a HEIC image"
	case !strings.HasPrefix(start, jpegStart):
		return ""
	}
	for marker, body := range jpegSegments(content) {
		switch {
		case marker == markLossless:
			return "a lossless JPEG"
		case marker == markArithmetic, marker == markArithmetic+1:
			return "an arithmetic-coded JPEG"
		case marker >= markBaseline && marker <= markProgressive:
			if len(body) > 0 && body[0] != 8 {
				return fmt.Sprintf("a %d-bit JPEG", body[0])
			}
			return ""
		}
	}
	return ""
}

// Size returns the width and height that a viewer shows for a file with this
// content, without decoding it.
func Size(content []byte) (width, height int, err error) {
	h, err := readHeader(content)
	width, height = h.orientation.size(h.Width, h.Height)
	return width, height, err
}

// Decode returns the image in a JPEG, PNG, BMP, TIFF, GIF or WebP file, upright.
func Decode(content []byte) (image.Image, error) {
	h, err := readHeader(content)
	if err != nil {
		return nil, err
	}
	return h.decode(content)
}

func (h header) decode(content []byte) (img image.Image, err error) {
	var origin image.Point
	switch h.format {
	case "webp":
		img, origin, err = decodeWebP(content, h.Config)
	case "tiff":
		img, err = decodeTIFF(content, image.Pt(h.Width, h.Height))
	case "jpeg":
		img, err = decodeJPEG(content, image.Pt(h.Width, h.Height))
	default:
		img, err = imaging.Decode(bytes.NewReader(content))
	}
	if err != nil {
		return nil, explain(err)
	}
	// The first frame of an animation may cover only part of its canvas.
	if whole := image.Rect(0, 0, h.Width, h.Height); img.Bounds() != whole {
		canvas := image.NewNRGBA(whole)
		draw.Draw(canvas, img.Bounds().Add(origin), img, img.Bounds().Min, draw.Src)
		img = canvas
	}
	if h.orientation != upright {
		img = oriented{img, h.orientation}
	}
	return img, nil
}

// explain rewords the decoders' two least helpful errors.
func explain(err error) error {
	switch {
	case errors.Is(err, image.ErrFormat):
		return errNotAnImage
	case errors.Is(err, io.ErrUnexpectedEOF), errors.Is(err, io.EOF):
		return errors.New("the file is cut short")
	}
	return err
}
