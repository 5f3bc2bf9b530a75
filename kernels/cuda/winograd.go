package cuda

import (
	"math"
	"slices"

	"github.com/quell/quell/kernels"
)

// This file plans src/winograd.cu. The 36 products run as one, of a 1x1
// convolution, whose sum is cut into a part for each plane and never added up.

const planeCount = 36

type planes struct {
	Data                   pointer
	RowStride, PlaneStride int32
}

type winogradParams struct {
	X                             view
	Out                           output
	Bias                          pointer
	Planes                        planes
	Tiles                         items
	PadH, PadW, Transposed, Parts int32
}

// winogradTiles returns how many 4x4 tiles cover y.
func winogradTiles(y kernels.Tensor) int {
	return y.N * kernels.CeilDiv(y.H, 4) * kernels.CeilDiv(y.W, 4)
}

// tilesOf numbers the channels of count tiles of y.
func tilesOf(y kernels.Tensor, count, channels int) items {
	return items{by(channels), by(kernels.CeilDiv(y.W, 4)), by(kernels.CeilDiv(y.H, 4)), int32(count * channels)}
}

// suitsWinograd reports whether the arithmetic saved outweighs the transforms'
// traffic, of pixels for few channels and of weights for few tiles.
func suitsWinograd(x, y kernels.Tensor, w kernels.Window) bool {
	const leastTiles = 32
	tiles := winogradTiles(y)
	return x.Type == kernels.F32 && w.Rows.Size == 3 && w.Cols.Size == 3 && w.Rows.Stride == 1 && w.Cols.Stride == 1 &&
		x.C*y.C >= 32*(x.C+y.C) && x.C%8 == 0 && y.C%8 == 0 && tiles >= leastTiles && min(y.H, y.W) > 2 &&
		planeCount*max(2*tiles, x.C, y.C)*max(x.C, y.C) < math.MaxInt32
}

// pixelRow returns the patches of a 1x1 convolution of count pixels that lie side by side.
func pixelRow(data pointer, count, channels int) patches {
	point := kernels.Axis{Size: 1, Stride: 1}
	p := patchesOf(kernels.Dense(nil, 0, kernels.F32, kernels.Shape{N: 1, H: 1, W: count, C: channels}),
		sweep{Axis: point, positions: 1}, sweep{Axis: point, positions: count})
	p.X.Data = data
	return p
}

// transformed wraps each variant of a product, whose scratch memory then starts
// with its results and goes on with `operands` floats of transformed operands.
func transformed(family []variant, operands int, before, after func(scratch pointer) []launch) []variant {
	for i, v := range family {
		family[i].name, family[i].scratch = "winograd"+v.name, v.scratch+4*operands
		family[i].launches = func(at placement) ([]launch, error) {
			launches, err := v.launches(at)
			return slices.Concat(before(at.scratch), launches[:1], after(at.scratch)), err
		}
	}
	return family
}

func (d *Device) winogradConv(c convolution) []variant {
	if !suitsWinograd(c.x, c.y, c.Window) {
		return nil
	}
	tiles, inputs, outputs := winogradTiles(c.y), c.x.C, c.y.C
	size := product{kernel: "conv", as: kernels.F32, rows: tiles, chunks: outputs / 4, terms: planeCount * inputs, parts: planeCount, each: inputs}
	// Both operands have their planes side by side in each row.
	pixels, weights := pointer(size.scratch()), pointer(size.scratch()+4*tiles*size.terms)
	operand := func(at pointer) planes { return planes{at, int32(size.terms), int32(inputs)} }
	family := tiled(d, size, layout{}, func(at placement) convParams {
		return convParams{
			Patches: pixelRow(at.scratch+pixels, tiles, size.terms), Parts: size.partsAt(at.scratch),
			Weights: matrix{at.scratch + weights, int32(outputs), int32(size.terms), int32(size.terms)},
		}
	})
	return transformed(family, (tiles+outputs)*size.terms, func(scratch pointer) []launch {
		return []launch{
			onGrid("winograd/winograd_weights", kernels.CeilDiv(inputs, 32), outputs/8, blockThreads,
				winogradParams{X: viewOf(c.w), Planes: operand(scratch + weights), Transposed: flag(c.transposed)}),
			forEach("winograd/winograd_input", tiles*inputs, winogradParams{
				X: viewOf(c.x), Planes: operand(scratch + pixels), Tiles: tilesOf(c.y, tiles, inputs),
				PadH: int32(c.sweepOf(c.Rows, c.y.H).Pad), PadW: int32(c.sweepOf(c.Cols, c.y.W).Pad),
			}),
		}
	}, func(scratch pointer) []launch {
		return []launch{forEach("winograd/winograd_output", tiles*outputs, winogradParams{
			Out: outputOf(c.y, c.Epilogue), Bias: address(c.bias),
			Planes: stacked(scratch, tiles, outputs), Tiles: tilesOf(c.y, tiles, outputs),
		})}
	})
}

// stacked returns planes that lie one after another.
func stacked(data pointer, rows, channels int) planes {
	return planes{data, int32(channels), int32(rows * channels)}
}

func (d *Device) winogradWeightGrad(op *kernels.ConvWeightGrad) []variant {
	if !suitsWinograd(op.X, op.DY, op.Window) {
		return nil
	}
	inputs, outputs := op.X.C, op.DY.C
	plane := product{kernel: "weight_grad", as: kernels.F32, rows: outputs, chunks: inputs / 4, terms: winogradTiles(op.DY), copies: planeCount}.split(256)
	size := plane
	size.each = kernels.RoundUp(kernels.CeilDiv(plane.terms, plane.parts), 8)
	tiles := plane.parts * size.each
	size.terms, size.parts = planeCount*tiles, planeCount*plane.parts
	pixels, gradients := pointer(size.scratch()), pointer(size.scratch()+4*size.terms*inputs)
	family := tiled(d, size, layout{}, func(at placement) weightGradParams {
		return weightGradParams{
			Patches: pixelRow(at.scratch+pixels, size.terms, inputs), Parts: size.partsAt(at.scratch),
			DY: matrix{at.scratch + gradients, int32(size.terms), int32(outputs), int32(outputs)},
		}
	})
	return transformed(family, size.terms*(inputs+outputs), func(scratch pointer) []launch {
		return []launch{
			forEach("winograd/winograd_input", tiles*inputs, winogradParams{
				X: viewOf(op.X), Planes: stacked(scratch+pixels, tiles, inputs), Tiles: tilesOf(op.DY, tiles, inputs),
				PadH: int32(op.Rows.Pad), PadW: int32(op.Cols.Pad),
			}),
			forEach("winograd/winograd_gradient", tiles*outputs, winogradParams{
				X: viewOf(op.DY), Planes: stacked(scratch+gradients, tiles, outputs), Tiles: tilesOf(op.DY, tiles, outputs),
			}),
		}
	}, func(scratch pointer) []launch {
		return []launch{forEach("winograd/winograd_weight_grad", outputs*inputs, winogradParams{
			Out: output{Y: viewOf(op.DW)}, Planes: stacked(scratch, outputs, inputs), Parts: int32(plane.parts),
		})}
	})
}
