package cuda

import (
	"errors"
	"fmt"
	"slices"

	"github.com/quell/quell/kernels"
	"github.com/quell/quell/kernels/cuda/driver"
)

// This file plans the kernels of src/hopper.cu.

const (
	rowBytes    = 128 // a pixel's 64 channels in shared memory
	weightTile  = 64 * rowBytes
	maxSlots    = 16
	ringBytes   = 2 * maxSlots * 8 // a ring's barriers
	haloThreads = 320
	// haloChannels is the fewest channels that are worth padding to 64.
	haloChannels = 32
	// hopperBlocks is how many blocks share a weight gradient: an H100's multiprocessors.
	hopperBlocks = 132
)

// haloPositions lists the sizes that halo_conv is built for.
var haloPositions = []int{64, 112, 192, 208, 224, 256}

type tiling struct {
	Across, Down  divisor
	Width, Height int32
}

func tilingOf(s kernels.Shape, width, height int) (t tiling, count int) {
	across, down := kernels.CeilDiv(s.W, width), kernels.CeilDiv(s.H, height)
	return tiling{by(across), by(down), int32(width), int32(height)}, s.N * across * down
}

// boxes returns the map that copies 64 channels of width x height pixels of t.
func boxes(t view, width, height int) (driver.TensorMap, error) {
	pixel := 2 * int(t.Stride)
	return driver.Tiling{
		Type: driver.BFloat16, Base: t.Data, Swizzle: driver.Swizzle128, Promotion: driver.Promote128,
		Dims: []int{int(t.C), int(t.W), int(t.H), int(t.N)}, Strides: []int{pixel, pixel * int(t.W), pixel * int(t.W*t.H)},
		Box: []int{64, width, height, 1},
	}.Encode()
}

// withMaps returns a launch whose parameters C++ pads to the alignment of a tensor map.
func withMaps[P any](kernel string, across, rows, threads, shared int, params P) launch {
	l := onGrid("hopper/"+kernel, across, rows, threads, params)
	l.params, l.shared = append(l.params, make([]byte, -len(l.params)&63)...), shared
	return l
}

// suitsHalo reports whether a convolution from x to y has the shape for these kernels.
func (d *Device) suitsHalo(x, y kernels.Tensor, w kernels.Window) bool {
	return d.card.hopper() && x.Type == kernels.BF16 && w.Rows.Stride == 1 && w.Cols.Stride == 1 &&
		w.Rows.Size*w.Cols.Size > 1 && max(w.Rows.Size, w.Cols.Size) <= 7 && !w.Covers(x.Shape) && !w.Covers(y.Shape) &&
		min(x.C, y.C) >= haloChannels && y.C%8 == 0
}

// patch is the shape of a tile of pixels, and how a product's positions run through it.
type patch struct {
	width, height int // outputs
	pitch         int // pixels in a row, halo included
	line, group   int // see HaloConvParams
	count         int // tiles in the batch
	slotBytes     int
}

// bestPatch covers y with the fewest tiles of n positions. A tile is a strip 8
// wide, whose groups of positions skip the halo, or has any width and lets the
// positions run on through the halo, to be thrown away.
func bestPatch(y kernels.Shape, w kernels.Window, n int) patch {
	halo := w.Cols.Size - 1
	candidates := []patch{{width: 8, height: n / 8, pitch: 8 + halo, line: 8, group: 8 + halo}}
	for width := 1; width <= min(y.W, n, 64); width++ {
		candidates = append(candidates, patch{width: width, height: (n-width)/(width+halo) + 1, pitch: width + halo, line: width + halo, group: 8})
	}
	for i := range candidates {
		p := &candidates[i]
		p.height = kernels.CeilDiv(y.H, kernels.CeilDiv(y.H, min(p.height, 128)))
		_, p.count = tilingOf(y, p.width, p.height)
		lastTap := (w.Rows.Size-1)*p.pitch + halo
		p.slotBytes = rowBytes * kernels.RoundUp(max(p.pitch*(p.height+w.Rows.Size-1), (n/8-1)*p.group+8+lastTap), 8)
	}
	return slices.MinFunc(candidates, func(a, b patch) int {
		if a.count != b.count {
			return a.count - b.count
		}
		return a.slotBytes - b.slotBytes
	})
}

type haloConvParams struct {
	X, W                               driver.TensorMap
	Out                                output
	Bias                               pointer
	Tiling                             tiling
	Blocks, Line                       divisor
	Units, Gang, Slices                int32
	SizeH, SizeW, PadH, PadW           int32
	Pitch, Group                       int32
	XBytes, XSlotBytes, XSlots, WSlots int32
	Resident                           int32
}

func (d *Device) haloConv(c convolution) (family []variant) {
	if !d.suitsHalo(c.x, c.y, c.Window) {
		return nil
	}
	for _, n := range haloPositions {
		for gang := 1; gang <= 2; gang++ {
			if v, fits := d.haloVariant(c, n, gang); fits {
				family = append(family, v)
			}
		}
	}
	return family
}

func (d *Device) haloVariant(c convolution, n, gang int) (v variant, fits bool) {
	shape := bestPatch(c.y.Shape, c.Window, n)
	blocks, depth, taps := kernels.CeilDiv(c.y.C, 64), kernels.CeilDiv(c.x.C, 64), c.Rows.Size*c.Cols.Size
	units := kernels.CeilDiv(shape.count, gang) * blocks
	grid := min(units, d.card.multiprocessors)

	// Each warpgroup of a gang needs two slots of pixels. Taking turns, they
	// need one to multiply, one to store from and one to load into.
	xSlots, fixed := 2+gang, 2*ringBytes+16+2*4*n
	wSlots := min((d.card.shared-fixed-xSlots*shape.slotBytes)/weightTile, maxSlots)
	if wSlots < 4 {
		return variant{}, false
	}
	resident := depth*taps <= wSlots && grid%blocks == 0
	if resident {
		wSlots = depth * taps
		xSlots = min((d.card.shared-fixed-wSlots*weightTile)/shape.slotBytes, 4)
	}

	rows, cols := c.sweepOf(c.Rows, c.y.H), c.sweepOf(c.Cols, c.y.W)
	p := haloConvParams{
		Out: outputOf(c.y, c.Epilogue), Bias: address(c.bias), Blocks: by(blocks), Line: by(shape.line),
		Units: int32(units), Gang: int32(gang), Slices: int32(depth),
		SizeH: int32(rows.Size), SizeW: int32(cols.Size), PadH: int32(rows.Pad), PadW: int32(cols.Pad),
		Pitch: int32(shape.pitch), Group: int32(shape.group), XBytes: int32(rowBytes * shape.pitch * (shape.height + rows.Size - 1)),
		XSlotBytes: int32(shape.slotBytes), XSlots: int32(xSlots), WSlots: int32(wSlots), Resident: flag(resident),
	}
	p.Tiling, _ = tilingOf(c.y.Shape, shape.width, shape.height)
	kernel := fmt.Sprintf("halo_conv_%d", n)
	if c.transposed {
		kernel = fmt.Sprintf("halo_conv_transposed_%d", n)
	}
	return variant{
		name: fmt.Sprintf("halo%dx%d", n, gang), weights: layout{w: c.w, as: kernels.BF16},
		cost: float64(kernels.CeilDiv(units, grid) * gang * (n + 64)),
		launches: func(at placement) ([]launch, error) {
			var errX, errW error
			p.X, errX = boxes(viewOf(c.x), shape.pitch, shape.height+rows.Size-1)
			p.W, errW = boxes(view{at.weights, 1, int32(c.w.N), int32(taps), int32(c.w.C), int32(kernels.RoundUp(c.w.C, 8))}, 1, 64)
			shared := xSlots*shape.slotBytes + wSlots*weightTile + fixed
			return []launch{withMaps(kernel, grid, 1, haloThreads, shared, p)}, errors.Join(errX, errW)
		},
	}, true
}

type haloWeightGradParams struct {
	X, DY                              driver.TensorMap
	DW, DBias                          pointer
	Tiling                             tiling
	Slices                             divisor
	Tiles, Outputs, Inputs, PadH, PadW int32
	DWStride, DBiasStride, PartStride  int32
	Slots, SlotBytes                   int32
}

func (d *Device) haloWeightGrad(op *kernels.ConvWeightGrad) []variant {
	if !d.suitsHalo(op.DY, op.X, op.Window) || op.Rows.Size != 3 || op.Cols.Size != 3 {
		return nil
	}
	const threads, width, maxHeight = 448, 8, 16
	height := kernels.RoundUp(kernels.CeilDiv(op.DY.H, kernels.CeilDiv(op.DY.H, maxHeight)), 2)
	tiling, tiles := tilingOf(op.DY.Shape, width, height)
	depth := kernels.CeilDiv(op.X.C, 64)
	blocks := kernels.CeilDiv(op.DY.C, 64) * depth
	size, sums := d.weightGradOf(op)
	size.parts = max(min(hopperBlocks/blocks, tiles/2), 1)

	slotBytes := rowBytes * (width*height + kernels.RoundUp((width+2)*(height+2), 8))
	slots := min((d.card.shared-ringBytes)/slotBytes, maxSlots, kernels.CeilDiv(tiles, size.parts)+1)
	base := haloWeightGradParams{
		DW: address(op.DW), DBias: address(op.DBias), DWStride: int32(9 * op.X.C), DBiasStride: 1,
		Tiling: tiling, Slices: by(depth), Tiles: int32(tiles), Outputs: int32(op.DY.C), Inputs: int32(op.X.C),
		PadH: int32(op.Rows.Pad), PadW: int32(op.Cols.Pad), Slots: int32(slots), SlotBytes: int32(slotBytes),
	}
	return []variant{{
		name: "halo", scratch: size.scratch(), transient: true,
		launches: func(at placement) ([]launch, error) {
			p := base
			if sums.Parts = size.partsAt(at.scratch); size.parts > 1 {
				p.DW, p.PartStride = at.scratch, int32(size.partFloats())
				p.DWStride, p.DBiasStride = int32(8*size.chunks), int32(8*size.chunks)
				if op.DBias.Present() {
					p.DBias = at.scratch + pointer(4*9*op.X.C)
				}
			}
			var errX, errDY error
			p.X, errX = boxes(viewOf(op.X), width+2, height+2)
			p.DY, errDY = boxes(viewOf(op.DY), width, height)
			first := withMaps("halo_weight_grad", blocks, size.parts, threads, slots*slotBytes+ringBytes, p)
			return finished(first, size, sums), errors.Join(errX, errDY)
		},
	}}
}
