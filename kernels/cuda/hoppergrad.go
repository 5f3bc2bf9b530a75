package cuda

import (
	"errors"

	"github.com/quell/quell/kernels"
	"github.com/quell/quell/kernels/cuda/driver"
)

// This file plans the kernels of src/hopper_grad.cu.

// gradForm is a way to share a weight gradient among blocks and their warpgroups.
type gradForm struct {
	name               string
	threads, maxHeight int
	dyTiles, xTiles    int // in a slot
	halo               int // pixels
}

var (
	haloForm  = gradForm{name: "halo", threads: 448, maxHeight: 16, dyTiles: 1, xTiles: 1, halo: 2}
	boxesForm = gradForm{name: "boxes", threads: 352, maxHeight: 8, dyTiles: 2, xTiles: 4}
)

type hopperGradParams struct {
	X, DY                             driver.TensorMap
	DW, DBias                         pointer
	Tiling                            tiling
	Across, Slices, TapCols           divisor
	Tiles, Outputs, Inputs, Taps      int32
	StrideH, StrideW, PadH, PadW      int32
	DWStride, DBiasStride, PartStride int32
	Slots, SlotBytes                  int32
}

// hopperParts returns how many parts to cut a sum over so many pixels into, when
// each part takes `blocks` blocks. A block's start and its store of results cost
// as much as a thousand pixels, so a short sum takes only half of an H100 and
// leaves the rest to the ops beside it.
func hopperParts(blocks, pixels int) int {
	const multiprocessors = 132
	if parts := multiprocessors / blocks; parts > 0 && pixels/parts >= 8000 {
		return parts
	}
	return max(min(multiprocessors/2/blocks, pixels/256), 1)
}

// evenHeight returns the even height of tile, near most, that pads an image's rows the least.
func evenHeight(rows, most int) int {
	best := most
	for height := most - 2; height >= min(most/2, rows); height -= 2 {
		if kernels.RoundUp(rows, height) < kernels.RoundUp(rows, best) {
			best = height
		}
	}
	return best
}

func (d *Device) hopperWeightGrad(op *kernels.ConvWeightGrad) []variant {
	const width = 8
	// compute-sanitizer takes the overlapping runs of a halo to lie end to end,
	// and without some slack reports that the last slot is overrun.
	const fixed = ringBytes + 4<<10
	const leastChannels = 32 // that are worth padding to 64
	if !d.card.hopper() || op.X.Type != kernels.BF16 || op.Covers(op.X.Shape) || min(op.X.C, op.DY.C) < leastChannels ||
		op.X.C%8 != 0 || max(op.Rows.Stride, op.Cols.Stride) > 8 {
		return nil
	}
	taps, depth := op.Rows.Size*op.Cols.Size, kernels.CeilDiv(op.X.C, 64)
	form, across := boxesForm, kernels.CeilDiv(taps*depth, boxesForm.xTiles)
	if op.Rows.Size == 3 && op.Cols.Size == 3 && op.Rows.Stride == 1 && op.Cols.Stride == 1 {
		form, across = haloForm, depth
	}
	height := evenHeight(op.DY.H, form.maxHeight)
	tiling, tiles := tilingOf(op.DY.Shape, width, height)
	blocks := kernels.CeilDiv(op.DY.C, 64*form.dyTiles) * across
	size, sums := d.weightGradOf(op)
	size.parts = hopperParts(blocks, tiles*width*height)

	slotBytes := rowBytes * (form.dyTiles*width*height + form.xTiles*kernels.RoundUp((width+form.halo)*(height+form.halo), 8))
	slots := min((d.card.shared-fixed)/slotBytes, maxSlots, kernels.CeilDiv(tiles, size.parts))
	base := hopperGradParams{
		DW: address(op.DW), DBias: address(op.DBias), DWStride: int32(taps * op.X.C), DBiasStride: 1,
		Tiling: tiling, Across: by(across), Slices: by(depth), TapCols: by(op.Cols.Size),
		Tiles: int32(tiles), Outputs: int32(op.DY.C), Inputs: int32(op.X.C), Taps: int32(taps),
		StrideH: int32(op.Rows.Stride), StrideW: int32(op.Cols.Stride), PadH: int32(op.Rows.Pad), PadW: int32(op.Cols.Pad),
		Slots: int32(slots), SlotBytes: int32(slotBytes),
	}
	return []variant{{
		name: form.name, scratch: size.scratch(), transient: true,
		launches: func(at placement) ([]launch, error) {
			p := base
			if sums.Parts = size.partsAt(at.scratch); size.parts > 1 {
				p.DW, p.PartStride = at.scratch, int32(size.partFloats())
				p.DWStride, p.DBiasStride = int32(8*size.chunks), int32(8*size.chunks)
				if op.DBias.Present() {
					p.DBias = at.scratch + pointer(4*taps*op.X.C)
				}
			}
			var errX, errDY error
			p.X, errX = latticeOf(op.X, address(op.X)).boxes([3]int{width + form.halo, height + form.halo, 1}, [2]int{op.Cols.Stride, op.Rows.Stride})
			p.DY, errDY = latticeOf(op.DY, address(op.DY)).boxes([3]int{width, height, 1}, everyPixel)
			first := withMaps("hopper_grad/weight_grad_"+form.name, blocks, size.parts, form.threads, slots*slotBytes+fixed, p)
			return finished(first, size, sums), errors.Join(errX, errDY)
		},
	}}
}
