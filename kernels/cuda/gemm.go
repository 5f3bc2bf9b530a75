package cuda

import (
	"math/bits"

	"github.com/quell/quell/kernels"
)

// This file states convolutions as the matrix products of src/gemm.cuh.

// convolution is a Conv or a ConvTranspose.
type convolution struct {
	x, w, bias, y kernels.Tensor
	kernels.Window
	kernels.Epilogue
	transposed, depthwise bool
}

func convolutionOf(op kernels.Op) (c convolution, ok bool) {
	switch op := op.(type) {
	case *kernels.Conv:
		return convolution{op.X, op.W, op.Bias, op.Y, op.Window, op.Epilogue, false, op.Depthwise}, true
	case *kernels.ConvTranspose:
		return convolution{op.X, op.W, op.Bias, op.Y, op.Window, op.Epilogue, true, op.Depthwise}, true
	}
	return c, false
}

// dense reports whether the window is the whole of the larger image.
func (c convolution) dense() bool {
	if c.transposed {
		return c.Covers(c.y.Shape)
	}
	return c.Covers(c.x.Shape)
}

// sweep is one axis of the patches: a window at each position, which yields
// `phases` outputs, of which the first `crop` fall before the image.
type sweep struct {
	kernels.Axis
	positions, phases, crop int
}

// sweepOf turns one axis of a convolution into a sweep. A transposed convolution
// becomes a plain one of stride 1 with a set of outputs for each phase of the
// stride, so that no tap is spent on the zeros between inputs.
func (c convolution) sweepOf(axis kernels.Axis, outputs int) sweep {
	if !c.transposed {
		return sweep{Axis: axis, positions: outputs, phases: 1}
	}
	if c.dense() {
		axis.Stride = axis.Size
	}
	taps, first := kernels.CeilDiv(axis.Size, axis.Stride), axis.Pad/axis.Stride
	return sweep{
		Axis:      kernels.Axis{Size: taps, Stride: 1, Pad: taps - 1 - first},
		positions: (outputs-1+axis.Pad)/axis.Stride - first + 1, phases: axis.Stride, crop: axis.Pad % axis.Stride,
	}
}

type matrix struct {
	Data               pointer
	Rows, Cols, Stride int32
}

type patches struct {
	X                                                view
	Ones                                             pointer
	Cols, Rows, Chunks, TapCols                      divisor
	Positions, TapRows, StrideH, StrideW, PadH, PadW int32
}

func patchesOf(x kernels.Tensor, rows, cols sweep) patches {
	return patches{
		X: viewOf(x), Cols: by(cols.positions), Rows: by(rows.positions), Chunks: by(chunksOf(x)), TapCols: by(cols.Size),
		Positions: int32(x.N * rows.positions * cols.positions), TapRows: int32(rows.Size),
		StrideH: int32(rows.Stride), StrideW: int32(cols.Stride), PadH: int32(rows.Pad), PadW: int32(cols.Pad),
	}
}

type parts struct {
	Data                       pointer
	Count, Rows                int32
	Chunks                     divisor
	Terms, TermsEach, LanesLog int32
}

// product is the size of a matrix product, and how its sum is cut into parts.
type product struct {
	kernel              string // "conv" or "weight_grad"
	as                  kernels.DType
	rows, chunks, terms int
	copies              int // of the product, that run as one launch; 0 stands for 1
	parts, each         int // each is the terms in a part
}

// split cuts a sum so that enough tiles of 64x64 results are at work to fill a
// card, each on `least` terms or more. It looks at the shape alone.
func (p product) split(least int) product {
	blocks := reductionBlocks
	if p.as == kernels.F32 { // beside whose slower sums, adding more parts costs little
		blocks *= 2
	}
	tiles := max(p.copies, 1) * kernels.CeilDiv(p.rows, 64) * kernels.CeilDiv(p.chunks*lanes(p.as), 64)
	p.each = kernels.RoundUp(kernels.CeilDiv(p.terms, max(min(blocks/tiles, p.terms/least), 1)), 64)
	p.parts = kernels.CeilDiv(p.terms, p.each)
	return p
}

// partFloats returns the floats in one part.
func (p product) partFloats() int { return p.rows * p.chunks * lanes(p.as) }

func (p product) scratch() int {
	if p.parts == 1 {
		return 0
	}
	return 4 * p.parts * p.partFloats()
}

// partsAt describes the parts, which lie in scratch.
func (p product) partsAt(scratch pointer) parts {
	if p.parts == 1 {
		scratch = 0
	}
	const partsPerThread = 8
	return parts{
		Data: scratch, Count: int32(p.parts), Rows: int32(p.rows), Chunks: by(p.chunks),
		Terms: int32(p.terms), TermsEach: int32(p.each), LanesLog: int32(min(bits.Len(uint((p.parts-1)/partsPerThread)), 5)),
	}
}

// finished appends the launch that adds up the parts, if there are several.
func finished[P any](first launch, p product, params P) []launch {
	if p.parts == 1 {
		return []launch{first}
	}
	return []launch{first, forEach(p.kernelNamed("parts"), p.rows*p.chunks<<p.partsAt(0).LanesLog, params)}
}

type convParams struct {
	Patches                 patches
	Weights                 matrix
	Parts                   parts
	Out                     output
	Bias                    pointer
	Chunks, PhaseCols       divisor
	PhaseRows, CropH, CropW int32
}

func (d *Device) gemmConv(c convolution) []variant {
	rows, cols := c.sweepOf(c.Rows, c.y.H), c.sweepOf(c.Cols, c.y.W)
	weights := layout{w: c.w, as: c.x.Type}
	if c.transposed {
		weights.transposed, weights.phases = true, [2]int{rows.phases, cols.phases}
	}
	weightRows, _, rowChunks := weights.extent()
	base := convParams{
		Patches: patchesOf(c.x, rows, cols), Out: outputOf(c.y, c.Epilogue), Bias: address(c.bias),
		Chunks: by(chunksOf(c.y)), PhaseCols: by(cols.phases), PhaseRows: int32(rows.phases), CropH: int32(rows.crop), CropW: int32(cols.crop),
	}
	size := product{
		kernel: "conv", as: c.x.Type,
		rows: int(base.Patches.Positions), chunks: rows.phases * cols.phases * chunksOf(c.y), terms: rowChunks * lanes(c.x.Type),
	}
	size = size.split(map[kernels.DType]int{kernels.F32: 128, kernels.BF16: 512}[size.as])
	return tiled(d, size, weights, func(at placement) convParams {
		p := base
		p.Weights, p.Parts = matrix{at.weights, int32(weightRows), int32(size.terms), int32(size.terms)}, size.partsAt(at.scratch)
		return p
	})
}

type weightGradParams struct {
	Patches   patches
	DY        matrix
	Parts     parts
	DW, DBias pointer
}

// weightGradOf returns op's uncut product, and its parameters but for the parts.
func (d *Device) weightGradOf(op *kernels.ConvWeightGrad) (product, weightGradParams) {
	p := weightGradParams{
		Patches: patchesOf(op.X, sweep{Axis: op.Rows, positions: op.DY.H}, sweep{Axis: op.Cols, positions: op.DY.W}),
		DY:      matrix{address(op.DY), int32(op.DY.Pixels()), int32(op.DY.C), int32(op.DY.Stride)},
		DW:      address(op.DW), DBias: address(op.DBias),
	}
	size := product{kernel: "weight_grad", as: op.X.Type, rows: op.DY.C, chunks: op.Rows.Size * op.Cols.Size * chunksOf(op.X), terms: op.DY.Pixels()}
	if op.DBias.Present() {
		size.chunks++
		p.Patches.Ones = d.ones.base + pointer(chunkBytes*flag(size.as == kernels.BF16))
	}
	return size, p
}

func (d *Device) gemmWeightGrad(op *kernels.ConvWeightGrad) []variant {
	size, base := d.weightGradOf(op)
	size = size.split(256)
	return tiled(d, size, layout{}, func(at placement) weightGradParams {
		p := base
		p.Parts = size.partsAt(at.scratch)
		return p
	})
}
