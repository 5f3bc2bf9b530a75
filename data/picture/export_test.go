package picture

import "image"

// LumaCell returns the side of the cells in which a JPEG file is read for a
// square input, or 0 if it is left to the standard decoder.
func LumaCell(content []byte, side int) int {
	h, _ := readHeader(content)
	for _, p := range jpegPlanes(content, image.Pt(h.Width, h.Height), image.Pt(side, side)) {
		return p.block.X
	}
	return 0
}
