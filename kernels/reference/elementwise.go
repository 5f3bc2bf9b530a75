package reference

import "github.com/quell/quell/kernels"

// rectify is ReLU, limited to ceiling if that is above 0.
func rectify(v float64, ceiling float32) float64 {
	if ceiling > 0 {
		v = min(v, float64(ceiling))
	}
	return max(v, 0)
}

// blocked reports whether rectify has no slope at v.
func blocked(v float64, ceiling float32) bool { return v <= 0 || ceiling > 0 && v >= float64(ceiling) }

// finish applies an epilogue to y, in place, and stores it.
func finish(output kernels.Tensor, y array, e kernels.Epilogue) {
	for i, v := range load(e.Add).values {
		y.values[i] += v
	}
	if e.ReLU {
		for i, v := range y.values {
			y.values[i] = rectify(v, e.Ceiling)
		}
	}
	for i, gate := range load(e.Gate).values {
		if blocked(gate, e.Ceiling) {
			y.values[i] = 0
		}
	}
	store(output, y.values)
}

func copyOp(op *kernels.Copy) {
	x, y := load(op.X), zeros(op.Y.Shape)
	eachPixel(y.Shape, func(n, h, w int) {
		if h < x.H && w < x.W {
			copy(y.pixel(n, h, w), x.pixel(n, h, w))
		}
	})
	finish(op.Y, y, op.Epilogue)
}

func dropout(op *kernels.Dropout) {
	x, y := load(op.X), zeros(op.Y.Shape)
	step := loadStructs[kernels.Step](op.Step, 1)[0]
	for n := range x.N {
		out := y.sample(n)
		for e, v := range x.sample(n) {
			counter := [4]uint32{uint32(e / 4), step.FirstSample + uint32(n), step.Index, op.Purpose}
			if kernels.Philox(step.Key, counter)[e%4] >= op.Threshold() {
				out[e] = v / (1 - float64(op.P))
			}
		}
	}
	finish(op.Y, y, op.Epilogue)
}
