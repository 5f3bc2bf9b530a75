package picture

import (
	"bytes"
	"encoding/binary"
	"errors"
	"image"
	"math"
	"slices"

	"golang.org/x/image/webp"
)

// riffChunk returns the payload of the first chunk with this name in a WebP file.
func riffChunk(content []byte, name string) []byte {
	for rest := content[min(12, len(content)):]; len(rest) >= 8; {
		size := int(min(uint64(binary.LittleEndian.Uint32(rest[4:])), uint64(len(rest)-8)))
		if string(rest[:4]) == name {
			return rest[8 : 8+size]
		}
		rest = rest[min(8+size+size&1, len(rest)):]
	}
	return nil
}

// decodeWebP returns the first frame, and its place on the canvas.
func decodeWebP(content []byte, canvas image.Config) (image.Image, image.Point, error) {
	var origin image.Point
	if frame := riffChunk(content, "ANMF"); len(frame) > 20 {
		field := func(i int) int { return int(binary.LittleEndian.Uint32(frame[3*i:]) & 0xffffff) }
		origin = image.Pt(2*field(0), 2*field(1))
		if origin.X+field(2) >= canvas.Width || origin.Y+field(3) >= canvas.Height {
			return nil, origin, errors.New("webp: a frame lies outside the canvas")
		}
		content = stillWebP(frame[6:12], frame[16:])
	}
	img, err := webp.Decode(bytes.NewReader(content))
	switch img := img.(type) {
	case *image.YCbCr:
		widenRange(img)
	case *image.NYCbCrA:
		widenRange(&img.YCbCr)
	}
	return img, origin, err
}

// stillWebP makes a file of one frame's size field and chunks, since the
// decoder reads no animations.
func stillWebP(size, chunks []byte) []byte {
	var flags byte
	if bytes.HasPrefix(chunks, []byte("ALPH")) {
		flags = 0x10
	}
	body := slices.Concat([]byte("WEBPVP8X"), []byte{10, 0, 0, 0, flags, 0, 0, 0}, size, chunks)
	return append(binary.LittleEndian.AppendUint32([]byte("RIFF"), uint32(len(body))), body...)
}

// widenRange maps lossy WebP's video range (luma 16 to 235, chroma 16 to 240)
// to the full range that image.YCbCr stands for.
func widenRange(img *image.YCbCr) {
	var luma, chroma [256]uint8
	for v := range 256 {
		luma[v] = uint8(min(max(math.Round(float64(v-16)*255/219), 0), 255))
		chroma[v] = uint8(min(max(math.Round(float64(v-128)*255/224+128), 0), 255))
	}
	for i, v := range img.Y {
		img.Y[i] = luma[v]
	}
	for i := range img.Cb {
		img.Cb[i], img.Cr[i] = chroma[img.Cb[i]], chroma[img.Cr[i]]
	}
}
