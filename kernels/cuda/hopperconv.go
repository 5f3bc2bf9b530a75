package cuda

import (
	"errors"
	"fmt"
	"slices"

	"github.com/quell/quell/kernels"
	"github.com/quell/quell/kernels/cuda/driver"
)

// This file plans the kernels of src/hopper_conv.cu.

const (
	weightTile  = 64 * rowBytes
	haloThreads = 320
	// haloTaps is the most taps in a window. Larger ones belong to first layers, whose
	// few channels are better served by packing several taps into one product.
	haloTaps = 49
)

// haloPositions lists the sizes that halo_conv is built for.
var haloPositions = []int{64, 112, 192, 208, 224}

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
func bestPatch(y kernels.Shape, rows, cols sweep, n int) patch {
	const maxBox = 256
	halo := cols.Size - 1
	candidates := []patch{{width: 8, height: n / 8, pitch: 8 + halo, line: 8, group: 8 + halo}}
	for width := 1; width <= min(y.W, n, maxBox/cols.Stride-halo); width++ {
		candidates = append(candidates, patch{width: width, height: (n-width)/(width+halo) + 1, pitch: width + halo, line: width + halo, group: 8})
	}
	for i := range candidates {
		p := &candidates[i]
		p.height = kernels.CeilDiv(y.H, kernels.CeilDiv(y.H, min(p.height, maxBox/rows.Stride-rows.Size+1)))
		_, p.count = tilingOf(y, p.width, p.height)
		lastTap := (rows.Size-1)*p.pitch + halo
		p.slotBytes = rowBytes * kernels.RoundUp(max(p.pitch*(p.height+rows.Size-1), (n/8-1)*p.group+8+lastTap), 8)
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
	Y, Other                           [4]driver.TensorMap
	Bias                               pointer
	Tiling                             tiling
	Blocks, Channels, PhaseCols, Line  divisor
	Units, Gang, Outputs, Finish       int32
	Slices, Depth                      int32
	TapRows, TapCols, StrideH, StrideW int32
	PadH, PadW                         int32
	Pitch, Group                       int32
	XBytes, XSlotBytes, XSlots, WSlots int32
	Resident                           int32
}

// asPointwise restates a dense layer's input gradient as a 1x1 convolution of one
// row of pixels, so that a tile spans the batch.
func (c convolution) asPointwise() (_ convolution, ok bool) {
	ok = c.transposed && (c.y.H*c.y.W == 1 || !c.bias.Present())
	for _, t := range []*kernels.Tensor{&c.x, &c.y, &c.Add, &c.Gate} {
		if area := t.H * t.W; t.Present() {
			ok = ok && (area == 1 || t.Stride == t.C)
			t.Shape, t.Stride = kernels.Shape{N: 1, H: 1, W: t.N, C: area * t.C}, area*t.Stride
		}
	}
	return c, ok
}

// The kinds of epilogue, as Finish in the kernel.
const (
	finishPlain = iota
	finishRectify
	finishAdd
	finishGate
	finishOther // which the kernel lacks
)

func finishOf(e kernels.Epilogue) (finish int32, operand kernels.Tensor) {
	switch {
	case flag(e.ReLU)+flag(e.Add.Present())+flag(e.Gate.Present()) > 1 || e.Ceiling > 0:
		return finishOther, operand
	case e.Add.Present():
		return finishAdd, e.Add
	case e.Gate.Present():
		return finishGate, e.Gate
	}
	return flag(e.ReLU), operand
}

func (c convolution) suitsHalo() bool {
	// Thin layers waste most of a tile. The copy engine stores whole chunks, and
	// cannot start before an image's first pixel.
	suits := (c.x.C >= 32 && c.y.C >= 16 || c.y.C >= 64) && c.y.C%8 == 0 && c.Rows.Size*c.Cols.Size <= haloTaps
	for axis, outputs := range []int{c.y.H, c.y.W} {
		a := []kernels.Axis{c.Rows, c.Cols}[axis]
		s := c.sweepOf(a, outputs)
		suits = suits && a.Size <= 16 && a.Stride <= 2 && s.crop == 0 && s.phases <= outputs
	}
	finish, _ := finishOf(c.Epilogue)
	return suits && finish != finishOther
}

func (d *Device) haloConv(c convolution) (family []variant) {
	if !d.card.hopper() || c.x.Type != kernels.BF16 {
		return nil
	}
	weights := layout{w: c.w, as: kernels.BF16}
	if c.dense() {
		var ok bool
		if c, ok = c.asPointwise(); !ok {
			return nil
		}
		c.Window, c.w.Shape = kernels.Square(1, 1, 0), kernels.Shape{N: c.w.N, H: 1, W: 1, C: c.y.C}
	}
	if !c.suitsHalo() {
		return nil
	}
	for _, n := range haloPositions {
		for gang := 1; gang <= 2; gang++ {
			if v, fits := d.haloVariant(c, n, gang); fits {
				v.weights = weights
				family = append(family, v)
			}
		}
	}
	return family
}

// haloSlots shares a block's memory between pixels and weights, given how many
// tiles of each it loads in all. It returns no slots of weights
// if too few fit.
func haloSlots(room, xBytes, gang, taps, xLoads, wLoads int) (x, w int) {
	// A warpgroup needs a slot of pixels to multiply and one to load into. With
	// few taps a slot is soon used up, and more must be on their way.
	x = min(max(2, room/(xBytes*gang+min(taps, 3)*weightTile))*gang, xLoads, maxSlots)
	if w = min((room-x*xBytes)/weightTile, maxSlots, wLoads); w < min(4, wLoads) {
		return x, 0
	}
	return x, w
}

func (d *Device) haloVariant(c convolution, n, gang int) (v variant, fits bool) {
	rows, cols := c.sweepOf(c.Rows, c.y.H), c.sweepOf(c.Cols, c.y.W)
	blocks, depth := kernels.CeilDiv(c.y.C, 64), kernels.CeilDiv(c.x.C, 64)
	p := haloConvParams{Channels: by(blocks), PhaseCols: by(cols.phases)}
	if blocks *= rows.phases * cols.phases; !c.transposed {
		p.Channels, p.PhaseCols = by(depth), by(min(cols.Stride, cols.Size))
		depth *= min(rows.Stride, rows.Size) * min(cols.Stride, cols.Size)
		rows.Size, cols.Size = kernels.CeilDiv(rows.Size, rows.Stride), kernels.CeilDiv(cols.Size, cols.Stride)
	}
	positions, taps := kernels.Shape{N: c.y.N, H: rows.positions, W: cols.positions}, rows.Size*cols.Size
	shape := bestPatch(positions, rows, cols, n)
	units := kernels.CeilDiv(shape.count, gang) * blocks
	grid := min(units, d.card.multiprocessors)
	rounds := kernels.CeilDiv(units, grid)

	fixed := 2*n*rowBytes + 2*ringBytes + 4*8
	room := d.card.shared - fixed
	xSlots, wSlots := haloSlots(room, shape.slotBytes, gang, taps, rounds*depth*gang, rounds*depth*taps)
	if wSlots == 0 {
		return variant{}, false
	}
	resident := depth*taps <= wSlots && grid%blocks == 0
	if resident {
		wSlots = depth * taps
		xSlots = min((room-wSlots*weightTile)/shape.slotBytes/gang*gang, rounds*depth*gang, maxSlots)
	}

	finish, other := finishOf(c.Epilogue)
	p.Outputs, p.Finish = int32(c.y.C), finish
	p.Bias, p.Blocks, p.Line = address(c.bias), by(blocks), by(shape.line)
	p.Tiling, _ = tilingOf(positions, shape.width, shape.height)
	p.Units, p.Gang, p.Slices, p.Depth = int32(units), int32(gang), int32(depth), int32(kernels.CeilDiv(c.x.C, 16))
	p.TapRows, p.TapCols, p.StrideH, p.StrideW = int32(rows.Size), int32(cols.Size), int32(c.Rows.Stride), int32(c.Cols.Stride)
	p.PadH, p.PadW = int32(rows.Pad), int32(cols.Pad)
	p.Pitch, p.Group, p.XBytes = int32(shape.pitch), int32(shape.group), int32(rowBytes*shape.pitch*(shape.height+rows.Size-1))
	p.XSlotBytes, p.XSlots, p.WSlots, p.Resident = int32(shape.slotBytes), int32(xSlots), int32(wSlots), flag(resident)
	kernel := fmt.Sprintf("hopper_conv/halo_conv_%d", n)
	if c.transposed {
		kernel = fmt.Sprintf("hopper_conv/halo_conv_transposed_%d", n)
	}
	return variant{
		name: fmt.Sprintf("halo%dx%d", n, gang), cost: float64(rounds * gang * (n + 64)),
		launches: func(at placement) ([]launch, error) {
			errs := make([]error, 2)
			packed := c.w
			packed.Type, packed.Stride = kernels.BF16, kernels.RoundUp(c.w.C, 8)
			p.X, errs[0] = latticeOf(c.x, address(c.x)).boxes([3]int{shape.pitch, shape.height + rows.Size - 1, 1}, [2]int{cols.Stride, rows.Stride})
			p.W, errs[1] = latticeOf(packed, at.weights).boxes([3]int{1, 1, 64}, everyPixel)
			for phase := range rows.phases * cols.phases {
				for i, t := range []kernels.Tensor{c.y, other} {
					if t.Present() {
						maps := []*[4]driver.TensorMap{&p.Y, &p.Other}[i]
						var err error
						maps[phase], err = latticeOf(t, address(t)).phase(cols.phases, rows.phases, phase).boxes([3]int{shape.width, shape.height, 1}, everyPixel)
						errs = append(errs, err)
					}
				}
			}
			shared := xSlots*shape.slotBytes + wSlots*weightTile + fixed
			return []launch{withMaps(kernel, grid, 1, haloThreads, shared, p)}, errors.Join(errs...)
		},
	}, true
}
