package micro

// Flags choose the optional parts of a [Rows] kernel.
const (
	WithBias  = 1 << iota // Move adds the first row of Params
	WithAdd               // Move and Normalize add P
	WithReLU              // Move rectifies
	WithGate              // Move yields 0 where Q <= 0 or Q >= Ceiling
	WithStore             // Residual writes Y
	WithIndex             // Route consults P
)

// The rows of Params in the kernels of batch normalisation, where
// y = (x - Mean)·Gain + Shift and dx = g·Gain + (x - Mean)·Slope + Offset.
const (
	Mean = iota
	Gain
	Shift
	Slope
	Offset
	NormParams // their number
)

// Rows is the arguments of the kernels that walk over pixels. They write only
// the given channels of Y.
type Rows struct {
	Pixels, Channels int
	X, Y, P, Q       Strided
	Params           Strided // float32 rows with a value for each channel
	// Sums is two float64 rows, padded to whole vectors, that are added to. One
	// call's share is summed in float32, so callers keep Pixels small.
	Sums    Strided
	Flags   int
	Scale   float32
	Floor   float32 // 0 for a ReLU after normalisation, NaN for none
	Ceiling float32 // of a ReLU and its gate, or NaN for none
	Tap     int32
}

// move copies X to Y through the epilogue that Flags describe.
func move(r *Rows) {
	for i := range r.Pixels {
		x, y := r.X.Floats(i, r.Channels), r.Y.Floats(i, r.Channels)
		if r.Flags == 0 {
			copy(y, x)
			continue
		}
		for c, v := range x {
			if r.Flags&WithBias != 0 {
				v += *float(r.Params.At, 4*c)
			}
			if r.Flags&WithAdd != 0 {
				v += *float(r.P.Row(i), 4*c)
			}
			if r.Flags&WithReLU != 0 {
				v = r.limit(max(v, 0))
			}
			if r.Flags&WithGate != 0 && r.blocks(*float(r.Q.Row(i), 4*c), 0) {
				v = 0
			}
			y[c] = v
		}
	}
}

func (r *Rows) limit(v float32) float32 {
	if v > r.Ceiling {
		return r.Ceiling
	}
	return v
}

func (r *Rows) blocks(v, floor float32) bool { return v <= floor || v >= r.Ceiling }

func (r *Rows) param(row, c int) float32 { return *float(r.Params.Row(row), 4*c) }

// normalized returns x - Mean and y at channel c of pixel i.
func (r *Rows) normalized(i, c int) (centred, y float32) {
	centred = *float(r.X.Row(i), 4*c) - r.param(Mean, c)
	return centred, centred*r.param(Gain, c) + r.param(Shift, c)
}

// passed returns x - Mean, and the gradient P where the ReLU passed y.
func (r *Rows) passed(i, c int) (centred, g float32) {
	centred, y := r.normalized(i, c)
	if r.blocks(y, r.Floor) {
		return centred, 0
	}
	return centred, *float(r.P.Row(i), 4*c)
}

func normalize(r *Rows) {
	for i := range r.Pixels {
		for c := range r.Channels {
			_, y := r.normalized(i, c)
			if r.Flags&WithAdd != 0 {
				y += *float(r.P.Row(i), 4*c)
			}
			if y < r.Floor {
				y = r.Floor
			}
			*float(r.Y.Row(i), 4*c) = r.limit(y)
		}
	}
}

func normGrad(r *Rows) {
	for i := range r.Pixels {
		for c := range r.Channels {
			centred, g := r.passed(i, c)
			*float(r.Y.Row(i), 4*c) = g*r.param(Gain, c) + centred*r.param(Slope, c) + r.param(Offset, c)
		}
	}
}

// reduce adds Σa to the first row of Sums and Σa·b to the second.
func (r *Rows) reduce(terms func(i, c int) (a, b float32)) {
	for c := range r.Channels {
		var first, second float32
		for i := range r.Pixels {
			a, b := terms(i, c)
			first, second = first+a, second+a*b
		}
		Slice[float64](r.Sums.Row(0), r.Channels)[c] += float64(first)
		Slice[float64](r.Sums.Row(1), r.Channels)[c] += float64(second)
	}
}

func moments(r *Rows) {
	r.reduce(func(i, c int) (a, b float32) {
		x := *float(r.X.Row(i), 4*c)
		return x, x
	})
}

func normGradSums(r *Rows) {
	r.reduce(func(i, c int) (a, b float32) {
		centred, g := r.passed(i, c)
		return g, centred
	})
}

// residual takes the moments of X - P, and writes Scale times it to Y.
func residual(r *Rows) {
	r.reduce(func(i, c int) (a, b float32) {
		d := *float(r.X.Row(i), 4*c) - *float(r.P.Row(i), 4*c)
		if r.Flags&WithStore != 0 {
			*float(r.Y.Row(i), 4*c) = r.Scale * d
		}
		return d, d
	})
}

// route adds Scale·X to Y, which is float32 and padded to whole vectors, where
// the uint16 in P equals Tap.
func route(r *Rows) {
	for i := range r.Pixels {
		y := r.Y.Floats(i, r.Channels)
		for c, v := range r.X.Floats(i, r.Channels) {
			if r.Flags&WithIndex == 0 || int32(Slice[uint16](r.P.Row(i), r.Channels)[c]) == r.Tap {
				y[c] += r.Scale * v
			}
		}
	}
}
