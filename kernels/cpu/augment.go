package cpu

import (
	"math"
	"unsafe"

	"github.com/quell/quell/kernels"
	"github.com/quell/quell/kernels/cpu/internal/micro"
)

// augment works on one row at a time, with its pixels along the vectors: a
// plane for each channel.
func (p *planner) augment(op *kernels.Augment) {
	images, input, target := viewOf(op.Images), viewOf(op.Input), viewOf(op.Target)
	samples := values[kernels.Sample](op.Samples)
	planeBytes, pixelBytes := 4*p.vectors(input.W), 4*p.set.Lanes
	planes, pixels := p.slot(kernels.MaxImageChannels*planeBytes), p.slot(p.vectors(input.W)*pixelBytes)
	table := new([micro.NormParams][micro.Slack / 4]float32)
	for c := range input.C {
		table[micro.Mean][c], table[micro.Gain][c] = op.Mean[c], 1/op.Std[c]
	}
	standardise := func(w *worker, y *view, line int) {
		row := w.strided(pixels, 0, pixelBytes)
		w.transpose(row, w.strided(planes, 0, planeBytes), y.C, y.W)
		w.rows = micro.Rows{
			Pixels: y.W, Channels: y.C, X: row, Y: y.at(line*y.W, 0),
			Params: micro.Strided{At: unsafe.Pointer(table), Stride: micro.Slack}, Floor: float32(math.NaN()), Ceiling: ceilingOf(0),
		}
		if y.dtype == kernels.F32 {
			w.set.Normalize[kernels.F32](&w.rows)
			return
		}
		w.rows.Y, w.rows.Channels = row, w.set.Lanes
		w.set.Normalize[kernels.F32](&w.rows)
		w.move(y.at(line*y.W, 0), row, y.dtype, kernels.F32, y.W, y.C)
	}
	p.each(byBytes(input.N*input.H, input.W*pixelBytes), func(w *worker, lines span) {
		for line := lines.from; line < lines.to; line++ {
			n, h := line/input.H, line%input.H
			s := &samples[n]
			w.warp = micro.Warp{
				Image:  micro.Grid{At: images.at(images.pixel(n, 0, 0), 0).At, Row: images.W * images.C, Col: images.C},
				Planes: w.strided(planes, 0, planeBytes), Pixels: input.W, Gain: s.Gain / 255, Shift: s.Shift,
				X: s.Warp[1]*float32(h) + s.Warp[2], DX: s.Warp[0], MaxX: float32(input.W - 1),
				Y: s.Warp[4]*float32(h) + s.Warp[5], DY: s.Warp[3], MaxY: float32(input.H - 1),
			}
			w.set.Warp(&w.warp)
			if target.present() {
				standardise(w, target, line)
			}
			w.noise = micro.Noise{
				Planes: w.warp.Planes, Pixels: input.W, Channels: input.C, Key: s.Key, Level: s.Level,
				First: s.Cell(h, 0, input.W), Phase: s.Key[1] & (1<<s.Grain - 1), Grain: s.Grain,
			}
			switch s.Noise {
			case kernels.Gaussian:
				w.set.Gaussian(&w.noise)
			case kernels.Uniform:
				w.set.Uniform(&w.noise)
			case kernels.SaltPepper:
				w.set.Pepper(&w.noise)
			case kernels.NoNoise:
			}
			standardise(w, input, line)
		}
	})
}
