// Package picture turns an image file into the pixels that a network takes. It
// is the one path from a file to pixels, for training and prediction alike.
//
// A file is read as a viewer shows it: its format comes from its content, its
// EXIF orientation is applied, transparent parts lie on white, and an animation
// gives its first frame. Pixels are uint8, row by row, channels last.
package picture

import (
	"context"
	"fmt"
	"image"
	"os"
	"sync"

	"golang.org/x/sync/semaphore"

	"github.com/quell/quell/internal/hostmem"
)

// ResizeRule names the way that [Fit] resizes, for model files to record: the
// whole image is stretched to the target with a triangle filter that widens as
// the image shrinks, so that every source pixel counts. It is Pillow's
// Image.resize with BILINEAR.
const ResizeRule = "stretch-bilinear-antialias"

// Input past these limits is refused before it is decoded.
const (
	MaxFileBytes = 1 << 30     // in an image file
	MaxPixels    = 150_000_000 // in an image file
	MaxFileSide  = 1_000_000   // of an image file
	MaxSide      = 8192        // of a [Format]
)

// bytesPerPixel is the most that decoding takes: 16-bit RGBA, and a copy in 8 bits.
const bytesPerPixel = 12

// inFlight bounds the pixels being decoded at once, however many goroutines
// there are, to what a quarter of the memory holds. A larger image goes alone.
var inFlight = sync.OnceValues(func() (*semaphore.Weighted, int64) {
	pixels := min(MaxPixels, int64(hostmem.Limit()/4/bytesPerPixel))
	return semaphore.NewWeighted(pixels), pixels
})

// Format is the size of a network's input.
type Format struct {
	Width, Height int
	Channels      int // 1 for grey, 3 for RGB
}

// Len returns the bytes in one image.
func (f Format) Len() int { return f.Width * f.Height * f.Channels }

// Check reports whether images can be given in this format.
func (f Format) Check() error {
	if min(f.Width, f.Height) < 1 || max(f.Width, f.Height) > MaxSide {
		return fmt.Errorf("the image size is %dx%d: each side must be from 1 to %d", f.Width, f.Height, MaxSide)
	}
	if f.Channels != 1 && f.Channels != 3 {
		return fmt.Errorf("images have 1 channel or 3, not %d", f.Channels)
	}
	return nil
}

// Load fills dst, of f.Len() bytes, from the image file at path. Any number of
// goroutines may call it: large images wait their turn for memory.
func Load(dst []uint8, path string, f Format) error {
	content, err := ReadFile(path)
	if err == nil {
		err = LoadBytes(dst, content, f)
	}
	if err != nil {
		return fmt.Errorf("%s: %w", path, err)
	}
	return nil
}

// LoadBytes is [Load] for the content of a file.
func LoadBytes(dst []uint8, content []byte, f Format) error {
	h, err := readHeader(content)
	if err != nil {
		return err
	}
	memory, most := inFlight()
	pixels := min(int64(h.Width)*int64(h.Height), most)
	if err := memory.Acquire(context.Background(), pixels); err != nil {
		return err
	}
	defer memory.Release(pixels)
	if h.format == "jpeg" {
		width, height := h.orientation.size(f.Width, f.Height)
		if planes := jpegPlanes(content, image.Pt(h.Width, h.Height), image.Pt(width, height)); planes != nil {
			h.orientation.arrange(dst, resizedPlanes(planes, width, height), f)
			return nil
		}
	}
	img, err := h.decode(content)
	if err != nil {
		return err
	}
	Fit(dst, img, f)
	return nil
}

// ReadFile returns the content of a file of at most [MaxFileBytes].
func ReadFile(path string) ([]byte, error) {
	info, err := os.Stat(path)
	switch {
	case err != nil:
		return nil, err
	case !info.Mode().IsRegular():
		return nil, errNotAFile
	case info.Size() > MaxFileBytes:
		return nil, fmt.Errorf("the file has %d MiB and the limit is %d: save a smaller copy", info.Size()>>20, MaxFileBytes>>20)
	}
	return os.ReadFile(path)
}

// Image returns a copy of pixels, which are in format f, as an image.
func Image(pixels []uint8, f Format) image.Image {
	bounds := image.Rect(0, 0, f.Width, f.Height)
	if f.Channels == 1 {
		img := image.NewGray(bounds)
		copy(img.Pix, pixels)
		return img
	}
	img := image.NewRGBA(bounds)
	for i := range f.Width * f.Height {
		copy(img.Pix[4*i:], pixels[3*i:3*i+3])
		img.Pix[4*i+3] = 0xff
	}
	return img
}

// Convert fills dst with the image in src. Their lengths say which is grey and
// which RGB; colour becomes grey by the luma of ITU-R BT.601. A grey src may be
// the last third of dst.
func Convert(dst, src []uint8) {
	switch {
	case len(dst) == len(src):
		copy(dst, src)
	case len(dst) > len(src):
		for i, v := range src {
			p := dst[3*i : 3*i+3]
			p[0], p[1], p[2] = v, v, v
		}
	default:
		for i := range dst {
			p := src[3*i : 3*i+3]
			dst[i] = uint8((19595*uint32(p[0]) + 38470*uint32(p[1]) + 7471*uint32(p[2]) + 1<<15) >> 16)
		}
	}
}
