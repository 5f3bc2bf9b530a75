package micro

import "unsafe"

// Matrix is a small linear map, row by row.
type Matrix [][]float64

// T returns the transpose.
func (m Matrix) T() Matrix {
	t := make(Matrix, len(m[0]))
	for j := range t {
		for _, row := range m {
			t[j] = append(t[j], row[j])
		}
	}
	return t
}

// Algorithm is Winograd's minimal filtering F(m,3) along one axis: the m
// outputs of taps g on m+2 inputs d are Output·((Filter·g) ⊙ (Input·d)).
type Algorithm struct{ Input, Filter, Output Matrix }

// F2 returns F(2,3), which interpolates at 0, ±1 and ∞.
func F2() Algorithm {
	return Algorithm{
		Input:  Matrix{{1, 0, -1, 0}, {0, 1, 1, 0}, {0, -1, 1, 0}, {0, -1, 0, 1}},
		Filter: Matrix{{1, 0, 0}, {.5, .5, .5}, {.5, -.5, .5}, {0, 0, 1}},
		Output: Matrix{{1, 1, 1, 0}, {0, 1, -1, 1}},
	}
}

// F4 returns F(4,3). It interpolates at 0, ±2/3, ±3/2 and ∞, which amplify
// rounding errors less than the customary ±1 and ±2 do.
func F4() Algorithm {
	const (
		a, b   = 2.0 / 3, 3.0 / 2
		aa, bb = a * a, b * b
		p, q   = 1 / (2 * aa * (aa - bb)), 1 / (2 * bb * (bb - aa))
	)
	return Algorithm{
		Input: Matrix{
			{1, 0, -aa - bb, 0, 1, 0},
			{0, -a * bb, -bb, a, 1, 0}, {0, a * bb, -bb, -a, 1, 0},
			{0, -b * aa, -aa, b, 1, 0}, {0, b * aa, -aa, -b, 1, 0},
			{0, 1, 0, -aa - bb, 0, 1},
		},
		Filter: Matrix{{1, 0, 0}, {p, p * a, p * aa}, {p, -p * a, p * aa}, {q, q * b, q * bb}, {q, -q * b, q * bb}, {0, 0, 1}},
		Output: Matrix{
			{1, 1, 1, 1, 1, 0},
			{0, a, -a, b, -b, 0},
			{0, aa, aa, bb, bb, 0},
			{0, a * aa, -a * aa, b * bb, -b * bb, 1},
		},
	}
}

// TileHeight is the number of output rows in a Winograd tile.
const TileHeight = 4

// Winograd is the transforms of a two-dimensional algorithm. Where they round
// to BF16, Filter, GradInput and GradOutput yield interleaved pairs.
type Winograd struct {
	TileWidth             int
	Input, Filter, Output func(*Transform)
	// The weight gradient is GradFilter(Σ GradInput(x) ⊙ GradOutput(dy)).
	GradInput, GradOutput, GradFilter func(*Transform)
}

// Grid is a sequence of small matrices whose elements are rows of channels.
type Grid struct {
	At             unsafe.Pointer
	Row, Col, Next int
}

// Transform maps Count matrices X to L·X·Rᵀ, a whole vector of channels at a
// time. A transform that yields pairs takes the second X from Partner bytes
// after the first.
type Transform struct {
	Src, Dst       Grid
	Count, Vectors int
	Partner        int
	// Dst skips Jump bytes after every Group vectors, to fill panels for [Gemm].
	Group, Jump int
}

func genericWinograd() Winograd {
	f := F4()
	return Winograd{
		TileWidth: 4,
		Input:     transformBy(f.Input), Filter: transformBy(f.Filter), Output: transformBy(f.Output),
		GradInput: transformBy(f.Input), GradOutput: transformBy(f.Output.T()), GradFilter: transformBy(f.Filter.T()),
	}
}

// transformBy returns the transform with L = R = m.
func transformBy(m Matrix) func(*Transform) {
	const size = 4 * genericLanes
	return func(t *Transform) {
		var half [6][6][genericLanes]float32
		for n := range t.Count {
			for v := range t.Vectors {
				src := unsafe.Add(t.Src.At, n*t.Src.Next+v*size)
				dst := unsafe.Add(t.Dst.At, n*t.Dst.Next+v*size+v/t.Group*t.Jump)
				for i, row := range m {
					for j := range row {
						half[i][j] = combine(row, Strided{unsafe.Add(src, j*t.Src.Col), t.Src.Row})
					}
					for j, col := range m {
						*(*[genericLanes]float32)(unsafe.Add(dst, i*t.Dst.Row+j*t.Dst.Col)) = combine(col, Strided{unsafe.Pointer(&half[i]), size})
					}
				}
			}
		}
	}
}

func combine(weights []float64, vectors Strided) [genericLanes]float32 {
	var s0, s1, s2, s3 float32
	for i, weight := range weights {
		if weight != 0 {
			w, v := float32(weight), (*[genericLanes]float32)(vectors.Row(i))
			s0, s1, s2, s3 = s0+w*v[0], s1+w*v[1], s2+w*v[2], s3+w*v[3]
		}
	}
	return [...]float32{s0, s1, s2, s3}
}
